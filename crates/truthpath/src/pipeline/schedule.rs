//! What is left to compute, and where each model will run.

use rayon::prelude::*;
use truthpath_data::Record;
use truthpath_extract::{Options, Plan};
use truthpath_model::{Checkpoint, Prompter};

use super::inputs::Inputs;
use super::resume::{Merged, merge};
use super::{chunk_size, withdrawn};
use crate::base::{Error, Events, Result};
use crate::config::{DEFAULT_CHUNK_SIZE, Experiment, Shard, Study};
use crate::experiments::steps::Step;
use crate::experiments::{passes_of, steps_of};
use crate::inference::passes::Pass;
use crate::inference::{Chunk, Job, ModelLoader};
use crate::store::{Folder, Manifest, Pair, Sealed, State};

/// Fixed, so that gradients do not depend on how much memory happens to be free.
const GRADIENT_TOKEN_BUDGET: usize = 2048;

pub struct Schedule<'a> {
    pub manifest: Manifest,
    /// Only the models that have chunks or passes to make.
    pub jobs: Vec<Job<'a>>,
    /// Only the models that have gradient steps to make.
    pub gradients: Vec<GradientJob<'a>>,
}

/// One model's remaining steps that need gradients.
pub struct GradientJob<'a> {
    pub model: usize,
    pub loader: ModelLoader,
    /// The plan for all layers, since the best layer is not known before probing, or why it does not fit.
    pub plan: Result<Plan, String>,
    /// The experiments that do not fit and were not asked for by name.
    pub left_out: Vec<Experiment>,
    pub questions: usize,
    /// A sample of the questions, from which `--dry-run` estimates their length.
    pub examples: &'a [Record],
    /// Each step's dataset and name.
    steps: Vec<(String, String)>,
}

impl GradientJob<'_> {
    pub fn includes(&self, pair: Pair, step: &Step) -> bool {
        let is_it = |(data, name): &(_, _)| *data == pair.dataset.name && *name == step.name;
        self.steps.iter().any(is_it)
    }
}

impl<'a> Schedule<'a> {
    /// Merges the study into the `stored` manifest, and lists what is missing.
    /// Writes nothing, and touches no device unless a model has work left.
    pub fn new(
        stored: Option<Manifest>,
        study: &Study,
        inputs: &'a Inputs,
        folder: &Folder,
        shard: Option<Shard>,
        events: &Events,
    ) -> Result<Self> {
        let chooses_chunk_size = stored.is_none() && study.chunk_size.is_none();
        let Merged {
            mut manifest,
            models,
            datasets,
        } = merge(stored, study, inputs)?;
        withdrawn::retire(&mut manifest, study, folder, events)?;
        let datasets: Vec<_> = datasets
            .into_iter()
            .map(|(input, dataset)| (dataset, &inputs.datasets[input].records[..]))
            .collect();
        let mut planner = Planner {
            study,
            experiments: study.members(),
            datasets,
            folder,
            shard: shard.unwrap_or(Shard::WHOLE),
            events,
            chunks_counted: 0,
            steps_counted: 0,
        };
        if chooses_chunk_size {
            // A model that has no plan is refused below.
            let size = |&(input, model): &(usize, usize)| {
                let config = inputs.models[input].checkpoint.config();
                let plan = Plan::new(config, &planner.options(&manifest, model)).ok()?;
                Some(chunk_size::for_plan(
                    &plan,
                    config,
                    &manifest.settings.extraction,
                ))
            };
            let smallest = models.iter().filter_map(size).min();
            manifest.settings.extraction.chunk_size = smallest.unwrap_or(DEFAULT_CHUNK_SIZE);
        }
        let (mut jobs, mut gradients) = (Vec::new(), Vec::new());
        for (input, model) in models {
            let checkpoint = &inputs.models[input].checkpoint;
            let owned = planner.owned_chunks(&manifest, model);
            let pending_passes = planner.pending_passes(&owned, &manifest, model);
            let chunks = planner.pending_chunks(owned, &manifest, model);
            if !chunks.is_empty() {
                withdrawn::check_answering(&manifest, folder)?;
            }
            if !(chunks.is_empty() && pending_passes.is_empty()) {
                let options = planner.options(&manifest, model);
                let entry = &mut manifest.models[model];
                let plan = Plan::new(checkpoint.config(), &options)
                    .map_err(|cause| Error::placement(&entry.name, cause))?;
                entry.dtype = Some(plan.precision());
                entry.token_budget = Some(plan.token_budget());
                jobs.push(Job {
                    model,
                    checkpoint,
                    prompter: Prompter::with_thinking(
                        checkpoint,
                        &inputs.style,
                        !study.thinking.is_off(),
                    )?,
                    plan,
                    chunks,
                    pending_passes,
                });
            }
            gradients.extend(planner.gradients(&manifest, model, checkpoint));
        }
        Ok(Self {
            manifest,
            jobs,
            gradients,
        })
    }
}

struct Planner<'p, 'a> {
    study: &'p Study,
    /// Those of this command. Experiments that only an earlier command named never load a model.
    experiments: Vec<Experiment>,
    /// Each one's index in the manifest, and its records.
    datasets: Vec<(usize, &'a [Record])>,
    folder: &'p Folder,
    shard: Shard,
    events: &'p Events,
    /// Running counts over all models and datasets, by which chunks and steps are dealt to shards.
    chunks_counted: usize,
    steps_counted: usize,
}

impl<'a> Planner<'_, 'a> {
    fn options(&self, manifest: &Manifest, model: usize) -> Options {
        let (entry, mut options) = (&manifest.models[model], Options::default());
        options.devices = self.study.device.clone();
        options.precision = entry.dtype.or(self.study.dtype);
        options.prefer_int16 = true;
        options.token_budget = entry.token_budget.or(self.study.token_budget);
        options.sites = manifest.settings.extraction.sites.clone();
        options
    }

    fn owned_chunks(&mut self, manifest: &Manifest, model: usize) -> Vec<Chunk<'a>> {
        let mut chunks = Vec::new();
        for &(dataset, all) in &self.datasets {
            let pair = manifest.pair(model, dataset);
            let owned = (0..pair.chunks()).filter(|i| self.shard.owns(self.chunks_counted + i));
            chunks.extend(owned.map(|index| Chunk {
                dataset,
                index,
                rows: pair.rows(index),
                all,
            }));
            self.chunks_counted += pair.chunks();
        }
        chunks
    }

    fn pending_chunks(
        &self,
        chunks: Vec<Chunk<'a>>,
        manifest: &Manifest,
        model: usize,
    ) -> Vec<Chunk<'a>> {
        let total = chunks.len();
        let needed = |chunk: &Chunk| {
            let pair = manifest.pair(model, chunk.dataset);
            self.is_needed(&self.folder.chunk(pair, chunk.index), true)
        };
        let chunks: Vec<_> = chunks.into_par_iter().filter(needed).collect();
        if chunks.len() < total {
            let (name, done) = (&manifest.models[model].name, total - chunks.len());
            self.events
                .notice(format!("{name}: {done} of {total} chunks are already done"));
        }
        chunks
    }

    fn pending_passes(
        &self,
        chunks: &[Chunk<'a>],
        manifest: &Manifest,
        model: usize,
    ) -> Vec<(Chunk<'a>, Vec<Pass>)> {
        let missing = |chunk: &Chunk<'a>, experiment: &Experiment| {
            let pair = manifest.pair(model, chunk.dataset);
            let mut passes = passes_of(*experiment, pair);
            passes
                .retain(|pass| self.is_needed(&pass.chunk(self.folder, pair, chunk.index), false));
            (!passes.is_empty()).then(|| (chunk.clone(), passes))
        };
        let of_chunk = |chunk| -> Vec<_> {
            let experiments = self.experiments.iter();
            experiments.filter_map(|one| missing(chunk, one)).collect()
        };
        chunks.par_iter().flat_map_iter(of_chunk).collect()
    }

    /// Whether `sealed` must be computed. If its key cannot change within a folder, as a chunk's
    /// cannot, a mismatch is reported as damage.
    fn is_needed(&self, sealed: &Sealed, key_is_fixed: bool) -> bool {
        let fault = match sealed.state() {
            State::Sound => return false,
            State::Stale if key_is_fixed => "it was made from other inputs".into(),
            State::Missing | State::Stale => return true,
            State::Damaged(fault) => fault,
        };
        self.events.notice(format!(
            "{} is damaged ({fault}) and will be made again",
            sealed.path().display()
        ));
        true
    }

    fn gradients(
        &mut self,
        manifest: &Manifest,
        model: usize,
        checkpoint: &'a Checkpoint,
    ) -> Option<GradientJob<'a>> {
        let mut missing = Vec::new();
        for &(dataset, _) in &self.datasets {
            let pair = manifest.pair(model, dataset);
            for &experiment in &self.experiments {
                let steps = steps_of(&[experiment], pair).into_iter();
                for step in steps.filter(|step| step.gradients > 0) {
                    if self.shard.owns(self.steps_counted)
                        && step.sealed(self.folder, pair).state() != State::Sound
                    {
                        missing.push((experiment, pair.dataset.name.clone(), step));
                    }
                    self.steps_counted += 1;
                }
            }
        }
        let &(_, records) = self.datasets.first().filter(|_| !missing.is_empty())?;

        let mut options = self.options(manifest, model);
        options.gradients = missing.iter().any(|(_, _, step)| !step.only_forwards);
        options.token_budget = Some(GRADIENT_TOKEN_BUDGET);
        // A gradient runs from the question to the reply's end, and a token has about four bytes.
        let rows = |record: &Record| {
            let written = manifest.settings.extraction.max_new_tokens;
            record.question.len() / 4 + record.reply.as_ref().map_or(written, |it| it.len() / 4)
        };
        let all = self.datasets.iter().flat_map(|(_, records)| records.iter());
        options.gradient_rows = all.map(rows).max().unwrap_or(0);
        let plan = Plan::new(checkpoint.config(), &options).map_err(|why| why.to_string());
        let runs = |experiment: &_| plan.is_ok() || self.study.experiments.contains(experiment);
        let (steps, others): (Vec<_>, Vec<_>) = missing
            .into_iter()
            .partition(|one| one.2.only_forwards || runs(&one.0));
        let mut left_out: Vec<_> = others.into_iter().map(|one| one.0).collect();
        left_out.sort();
        left_out.dedup();
        let loader = ModelLoader {
            checkpoint: checkpoint.clone(),
            name: manifest.models[model].name.clone(),
            options,
            events: self.events.clone(),
        };
        Some(GradientJob {
            model,
            loader,
            plan,
            left_out,
            questions: steps.iter().map(|(_, _, step)| step.gradients).sum(),
            examples: &records[..records.len().min(DEFAULT_CHUNK_SIZE)],
            steps: (steps.into_iter().map(|(_, data, step)| (data, step.name))).collect(),
        })
    }
}
