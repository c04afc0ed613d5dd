//! Questions in, chunks out. The only stage that loads a model.

use std::io::{self, Write};
use std::path::Path;
use std::thread::{self, ScopedJoinHandle};
use std::time::Instant;

use truthpath_extract::Engine;
use truthpath_model::PromptStyle;

use super::answer::{Answered, Asker};
use crate::error::At;
use crate::event::Events;
use crate::schedule::Job;
use crate::store::manifest::{Manifest, Pair};
use crate::store::rows::{ACTIVATIONS, ANSWERS, Capture};
use crate::store::sealed::State;
use crate::store::{Folder, atomic, table, tensors};
use crate::text::list;
use crate::{Result, Unit};

/// Makes a model's missing chunks. The model is gone from memory when this returns.
pub fn extract(
    job: Job,
    manifest: &Manifest,
    style: &PromptStyle,
    folder: &Folder,
    events: &Events,
) -> Result<()> {
    let name = &manifest.models[job.model].name;
    let devices = list(job.plan.shares().iter().map(|share| &share.device));
    events.notice(format!(
        "Loading {name} on {devices} in {}",
        job.plan.precision()
    ));
    let mut engine = Engine::load(&job.checkpoint.weights()?, &job.plan)?;
    let settings = &manifest.settings.extraction;
    let asker = Asker {
        checkpoint: job.checkpoint,
        prompter: &job.prompter,
        style,
        settings,
    };

    let (task, total, mut done) = (format!("Answering with {name}"), job.questions(), 0);
    let mut advance = |questions| {
        done += questions;
        events.progress(&task, Unit::Questions, done, total);
    };
    advance(0);

    // One chunk is written while the next is computed, so at most two are in memory.
    thread::scope(|scope| {
        let mut writing = None;
        for chunk in &job.chunks {
            let pair = manifest.pair(job.model, chunk.dataset);
            let sealed = folder.chunk(pair, chunk.index);
            let claim = sealed.claim()?;
            if sealed.state() == State::Sound {
                // An overlapping shard got there first.
                advance(chunk.records.len());
                continue;
            }
            let start = Instant::now();
            let rows = asker.ask(&mut engine, chunk.records, &mut || advance(1))?;
            let seconds = start.elapsed().as_secs_f64();
            finish(writing.take())?;
            writing = Some(scope.spawn(move || {
                let _claim = claim;
                sealed.write(seconds, |folder| write_chunk(folder, &rows, pair))
            }));
        }
        finish(writing)
    })
}

fn finish(writing: Option<ScopedJoinHandle<'_, Result<()>>>) -> Result<()> {
    writing.map_or(Ok(()), |thread| {
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn write_chunk(folder: &Path, rows: &[Answered], pair: Pair) -> Result<()> {
    let answers: Vec<_> = rows.iter().map(|row| row.answer.clone()).collect();
    table::write_parquet(&folder.join(ANSWERS), &answers)?;
    let path = folder.join(ACTIVATIONS);
    atomic::write_with(&path, |file| write_activations(file, rows, pair).at(&path))
}

/// Layers come first, so that a probe reads its layer of a chunk in one piece.
fn write_activations(file: &mut impl Write, rows: &[Answered], pair: Pair) -> io::Result<()> {
    let settings = pair.extraction();
    let (layers, width) = (pair.model.layers, pair.model.width);
    let captures = Capture::all(&settings.positions);
    let stored: Vec<_> = settings
        .sites
        .iter()
        .flat_map(|&site| captures.iter().map(move |&c| (site, c)))
        .collect();
    let names: Vec<_> = stored
        .iter()
        .map(|&(site, capture)| capture.tensor(site))
        .collect();
    tensors::write_header(file, &names, [layers, rows.len(), width])?;

    let left_out = vec![0.0; layers * width];
    for (site, capture) in stored {
        let values: Vec<_> = rows
            .iter()
            .map(|row| match row.answer.left_out {
                Some(_) => Ok(left_out.as_slice()),
                None => row.activations(site, capture, settings).ok_or_else(|| {
                    io::Error::other(format!("the engine returned no {}", capture.tensor(site)))
                }),
            })
            .collect::<io::Result<_>>()?;
        for layer in 0..layers {
            for row in &values {
                tensors::write_values(file, &row[layer * width..][..width])?;
            }
        }
    }
    Ok(())
}
