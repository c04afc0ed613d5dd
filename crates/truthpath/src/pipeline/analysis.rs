//! From a folder's chunks to its report: the later stages and the experiments, put in order.

use super::schedule::GradientJob;
use super::steps::StepRunner;
use crate::base::{Error, Events, Result};
use crate::experiments::Run;
use crate::probing::{self, Chunks, Probed};
use crate::report::{FigureStyle, Summary, present};
use crate::store::{Folder, Manifest, Pair};

/// Every stage after extraction, for each pair whose chunks are complete. Only the `jobs` load a
/// model. With a reason to be `frozen`, only what is stored is shown. Needs the folder to itself.
pub fn analyse(
    folder: &Folder,
    mut manifest: Manifest,
    jobs: &[GradientJob],
    frozen: Option<&str>,
    style: FigureStyle,
    events: &Events,
) -> Result<Summary> {
    let chunks = manifest.pairs().flat_map(|pair| folder.chunks(pair));
    let seconds: f64 = chunks.filter_map(|chunk| chunk.seconds()).sum();
    // Chunks may have been deleted to free the disk; the time that they took stays true.
    manifest.extract_seconds = manifest.extract_seconds.max(seconds);
    folder.save_manifest(&manifest)?;

    let (mut pairs, mut unfinished) = (Vec::new(), Vec::new());
    for model in 0..manifest.models.len() {
        let (first, said) = (pairs.len(), unfinished.len());
        for pair in manifest.shown_pairs(model) {
            match probe(pair, folder, frozen, events)? {
                Ok(probed) => pairs.push(probed),
                Err(missing) => unfinished.push(format!(
                    "{} is not in the results: {missing}. Name both in `truthpath run` to finish it.",
                    pair.label()
                )),
            }
        }
        let steps = StepRunner {
            pairs: &pairs[first..],
            job: jobs.iter().find(|job| job.model == model),
            only_gradients: false,
            events,
        };
        unfinished.extend(steps.run()?);
        unfinished[said..].iter().for_each(|why| events.notice(why));
    }
    if pairs.is_empty() {
        return Err(Error::Unfinished(folder.root().to_owned()));
    }

    let run = Run {
        name: "",
        manifest: &manifest,
    };
    present(&[run], &pairs, &unfinished, style, folder.root()).map(|(summary, _)| summary)
}

/// A shard's part of the gradient steps, on the pairs whose probes are already fitted.
pub fn run_gradient_steps(
    folder: &Folder,
    manifest: &Manifest,
    job: &GradientJob,
    events: &Events,
) -> Result<()> {
    let pairs = manifest.shown_pairs(job.model);
    let probed = pairs.filter(|&pair| folder.is_probed(pair));
    let probed = probed.map(|pair| Probed::open(Chunks::new(pair, folder)));
    let steps = StepRunner {
        pairs: &probed.collect::<Result<Vec<_>>>()?,
        job: Some(job),
        only_gradients: true,
        events,
    };
    steps.run().map(drop)
}

/// Fits the probes of each seed that has none. The inner error says what is missing for that.
fn probe<'a>(
    pair: Pair<'a>,
    folder: &'a Folder,
    frozen: Option<&str>,
    events: &Events,
) -> Result<Result<Probed<'a>, String>> {
    let chunks = Chunks::new(pair, folder).withheld(frozen);
    for repeat in pair.repeats() {
        let scores = folder.scores(pair, repeat);
        if !scores.check(events) {
            match chunks.sample() {
                Ok(sample) => {
                    scores.make(|into| probing::probe(into, pair, repeat, sample, events))?
                }
                Err(missing) => return Ok(Err(missing)),
            }
        }
    }
    Probed::open(chunks).map(Ok)
}
