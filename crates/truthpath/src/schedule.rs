//! What is left to compute, and where each model will run.

use rayon::prelude::*;
use truthpath_data::Record;
use truthpath_extract::{Options, Plan};
use truthpath_model::{Checkpoint, Prompter};

use crate::event::Events;
use crate::inputs::Inputs;
use crate::resume::Merged;
use crate::store::Folder;
use crate::store::manifest::Manifest;
use crate::store::sealed::State;
use crate::{Error, Result, Shard, Study};

pub struct Schedule<'a> {
    pub manifest: Manifest,
    /// Only the models that have chunks to make.
    pub jobs: Vec<Job<'a>>,
}

/// One model's remaining chunks.
pub struct Job<'a> {
    /// Its index in the manifest.
    pub model: usize,
    pub checkpoint: &'a Checkpoint,
    pub prompter: Prompter,
    pub plan: Plan,
    pub chunks: Vec<Chunk<'a>>,
}

pub struct Chunk<'a> {
    /// Its dataset's index in the manifest.
    pub dataset: usize,
    pub index: usize,
    pub records: &'a [Record],
}

impl Job<'_> {
    pub fn questions(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.records.len()).sum()
    }
}

impl<'a> Schedule<'a> {
    /// Writes nothing, and touches no device unless a chunk is missing.
    pub fn new(
        merged: Merged,
        study: &Study,
        inputs: &'a Inputs,
        folder: &Folder,
        shard: Shard,
        events: &Events,
    ) -> Result<Self> {
        let Merged {
            mut manifest,
            models,
            datasets,
        } = merged;
        let mut jobs = Vec::new();
        let mut counted = 0..;
        for (input, model) in models {
            let mut chunks = Vec::new();
            for &(input, dataset) in &datasets {
                let pair = manifest.pair(model, dataset);
                let records = &inputs.datasets[input].records;
                let all = (0..pair.chunks()).map(|index| Chunk {
                    dataset,
                    index,
                    records: &records[pair.rows(index)],
                });
                chunks.extend(
                    all.zip(&mut counted)
                        .filter(|(_, nth)| shard.owns(*nth))
                        .map(|(chunk, _)| chunk),
                );
            }
            let chunks = unfinished(chunks, &manifest, model, folder, events);
            if chunks.is_empty() {
                continue;
            }
            let checkpoint = &inputs.models[input].checkpoint;
            let entry = &mut manifest.models[model];
            let mut options = Options::default();
            options.devices = study.device.clone();
            options.precision = entry.dtype.or(study.dtype);
            options.token_budget = entry.token_budget.or(study.token_budget);
            options.sites = manifest.settings.extraction.sites.clone();
            let plan =
                Plan::new(checkpoint.config(), &options).map_err(|cause| Error::Placement {
                    model: entry.name.clone(),
                    cause: Box::new(cause),
                })?;
            entry.dtype = Some(plan.precision());
            entry.token_budget = Some(plan.token_budget());
            let prompter = Prompter::new(checkpoint, &inputs.style)?;
            jobs.push(Job {
                model,
                checkpoint,
                prompter,
                plan,
                chunks,
            });
        }
        Ok(Self { manifest, jobs })
    }
}

fn unfinished<'a>(
    chunks: Vec<Chunk<'a>>,
    manifest: &Manifest,
    model: usize,
    folder: &Folder,
    events: &Events,
) -> Vec<Chunk<'a>> {
    let total = chunks.len();
    let needed = |chunk: &Chunk| {
        let sealed = folder.chunk(manifest.pair(model, chunk.dataset), chunk.index);
        let fault = match sealed.state() {
            State::Sound => return false,
            State::Missing => return true,
            State::Stale => "it was made from other inputs".into(),
            State::Damaged(fault) => fault,
        };
        events.notice(format!(
            "{} is damaged ({fault}) and will be made again",
            sealed.path().display()
        ));
        true
    };
    let chunks: Vec<_> = chunks.into_par_iter().filter(needed).collect();
    if chunks.len() < total {
        let name = &manifest.models[model].name;
        events.notice(format!(
            "{name}: {} of {total} chunks are already done",
            total - chunks.len()
        ));
    }
    chunks
}
