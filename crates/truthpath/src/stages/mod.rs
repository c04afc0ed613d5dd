//! The stages, each of which reads only the last one's files:
//! questions → chunks → probe scores → tables → figures and page.

mod answer;
mod extraction;
mod page;
mod probing;
mod stop;
mod tables;
mod verdict;

pub use answer::Asker;
pub use extraction::extract;
pub use probing::bytes_per_layer;
use rayon::prelude::*;

use crate::event::Events;
use crate::store::Folder;
use crate::store::manifest::{Manifest, Pair};
use crate::store::sealed::State;
use crate::{Error, Result, Summary};
use probing::Scored;
use tables::Tables;

/// Every stage after extraction, for each pair whose chunks are complete. Needs the folder to itself.
pub fn analyse(folder: &Folder, mut manifest: Manifest, events: &Events) -> Result<Summary> {
    let chunks = manifest.pairs().flat_map(|pair| folder.chunks(pair));
    let seconds: f64 = chunks.filter_map(|chunk| chunk.seconds()).sum();
    // Chunks may have been deleted to free the disk; the time that they took stays true.
    manifest.extract_seconds = manifest.extract_seconds.max(seconds);
    folder.save_manifest(&manifest)?;

    let (mut tables, mut unfinished) = (Tables::default(), Vec::new());
    for pair in manifest.pairs().filter(|pair| manifest.shows(pair.dataset)) {
        let scores = folder.scores(pair);
        let state = scores.state();
        if let State::Damaged(fault) = &state {
            events.notice(format!("{} is damaged ({fault})", scores.path().display()));
        }
        if state != State::Sound {
            if let Some(why) = incomplete(pair, folder) {
                events.notice(&why);
                unfinished.push(why);
                continue;
            }
            probing::probe(pair, folder, events)?;
        }
        tables.add(pair, Scored::read(&scores)?);
    }
    if tables.counts.is_empty() {
        return Err(Error::Unfinished(folder.root().to_owned()));
    }
    tables.write(folder, &manifest.settings.reporting.experiments)?;
    let summary = verdict::summarise(&tables, &manifest, folder.root().join("report.html"));
    page::write(folder, &manifest, &tables, &summary, &unfinished)?;
    Ok(summary)
}

fn incomplete(pair: Pair, folder: &Folder) -> Option<String> {
    let sound = folder
        .chunks(pair)
        .par_iter()
        .filter(|chunk| chunk.state() == State::Sound)
        .count();
    (sound < pair.chunks()).then(|| {
        let (label, all) = (pair.label(), pair.chunks());
        format!("{label} is not in the results: {sound} of its {all} chunks are done. Name both in `truthpath run` to finish it.")
    })
}
