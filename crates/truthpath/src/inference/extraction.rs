//! Loads a model once, and writes its missing chunks and further passes to the run folder.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;

use truthpath_model::PromptStyle;

use super::passes::{Pass, PassContext, Prompters};
use super::workers::{SharedEngine, deal, in_parallel, lock};
use super::{Chunk, Generation, Generator, Job, load_engine, passes, read_answers};
use crate::base::{At, Events, Result, Unit};
use crate::config::Sample;
use crate::store::rows::{ACTIVATIONS, ANSWERS, Answer, LeftOut};
use crate::store::{Folder, Manifest, Pair, State, all_sound, atomic, table, tensors};

/// Makes a model's missing chunks and passes, with a copy of the model on each group of free cards.
/// The model is gone from memory when this returns.
pub fn extract(
    job: Job,
    manifest: &Manifest,
    style: &PromptStyle,
    folder: &Folder,
    events: &Events,
) -> Result<()> {
    let name = &manifest.models[job.model].name;
    let (weights, mut plans) = (job.checkpoint.weights()?, job.plan.copies());
    plans.truncate(job.chunks.len().max(job.pending_passes.len()));
    let engines = in_parallel(plans, |plan| {
        load_engine(name, &weights, &plan, events).map(Mutex::new)
    });
    let engines = engines.into_iter().collect::<Result<Vec<_>>>()?;
    let runner = JobRunner {
        model: job.model,
        generator: Generator {
            checkpoint: job.checkpoint,
            prompter: &job.prompter,
            style,
            settings: &manifest.settings.extraction,
        },
        manifest,
        folder,
        unclosed: Mutex::new(0),
    };
    let progress = |task: String, total: usize| {
        events.progress(&task, Unit::Questions, 0, total);
        let done = Mutex::new(0);
        move |questions: usize| {
            let mut done = lock(&done);
            *done += questions;
            events.progress(&task, Unit::Questions, *done, total);
        }
    };
    if !job.chunks.is_empty() {
        let advance = progress(format!("Answering with {name}"), job.questions());
        deal(&engines, &job.chunks, |chunk, engine, (): &()| {
            runner.answer(chunk, engine, &advance)
        })?;
        let unclosed = *lock(&runner.unclosed);
        if unclosed > 0 {
            events.notice(format!(
                "{name}: {unclosed} replies never close their reasoning block and are left out; \
                 a larger --max-new-tokens lets the model finish"
            ));
        }
    }
    if !job.pending_passes.is_empty() {
        let samples = balanced_samples(&job.pending_passes, job.model, manifest, folder, events)?;
        let advance = progress(format!("Further passes with {name}"), job.pass_questions());
        deal(
            &engines,
            &job.pending_passes,
            |(chunk, passes), engine, prompters| {
                let sample = samples.get(&chunk.dataset).map(Vec::as_slice);
                runner.run_passes(chunk, passes, sample, engine, prompters, &advance)
            },
        )?;
    }
    Ok(())
}

/// The answers of each dataset whose passes need its balanced sample. A shard lacks those that other
/// shards have yet to finish.
fn balanced_samples(
    pending: &[(Chunk, Vec<Pass>)],
    model: usize,
    manifest: &Manifest,
    folder: &Folder,
    events: &Events,
) -> Result<HashMap<usize, Vec<Answer>>> {
    let needs_sample = |(chunk, passes): &&(Chunk, Vec<Pass>)| {
        let pair = manifest.pair(model, chunk.dataset);
        (passes.iter()).any(|pass| pass.sample(pair) == Sample::Balanced)
    };
    let datasets = pending.iter().filter(needs_sample).map(|one| one.0.dataset);
    let mut samples = HashMap::new();
    for dataset in BTreeSet::from_iter(datasets) {
        let pair = manifest.pair(model, dataset);
        match all_sound(&folder.chunks(pair), "chunks") {
            Ok(()) => _ = samples.insert(dataset, read_answers(pair, folder, Sample::Balanced)?),
            Err(missing) => events.notice(format!(
                "{}: {missing}, so the passes on its balanced sample wait. To share them out too, run \
                 the shards again once all are done.",
                pair.label()
            )),
        }
    }
    Ok(samples)
}

/// Computes and writes one chunk at a time. Its methods call `advance` with the questions done.
struct JobRunner<'a> {
    model: usize,
    generator: Generator<'a>,
    manifest: &'a Manifest,
    folder: &'a Folder,
    /// How many of its replies never closed their reasoning block.
    unclosed: Mutex<usize>,
}

impl JobRunner<'_> {
    fn answer(
        &self,
        chunk: &Chunk,
        engine: &mut SharedEngine,
        advance: &dyn Fn(usize),
    ) -> Result<()> {
        let pair = self.manifest.pair(self.model, chunk.dataset);
        let sealed = self.folder.chunk(pair, chunk.index);
        let _claim = sealed.claim()?;
        if sealed.state() == State::Sound {
            // Another shard wrote this chunk while we waited for its lock.
            advance(chunk.rows.len());
            return Ok(());
        }
        let rows = self
            .generator
            .generate(engine, chunk.records(), &mut || advance(1))?;
        let is_unclosed =
            |row: &&Generation| row.answer.left_out == Some(LeftOut::UnclosedReasoning);
        *lock(&self.unclosed) += rows.iter().filter(is_unclosed).count();
        sealed.write(engine.seconds, |folder| write_chunk(folder, &rows, pair))
    }

    /// The passes are one experiment's, and so run on the same replies.
    fn run_passes(
        &self,
        chunk: &Chunk,
        passes: &[Pass],
        balanced: Option<&[Answer]>,
        engine: &mut SharedEngine,
        prompters: &Prompters,
        advance: &dyn Fn(usize),
    ) -> Result<()> {
        let pair = self.manifest.pair(self.model, chunk.dataset);
        let answers = match (passes[0].sample(pair), balanced) {
            (Sample::All, _) => {
                table::read_parquet(&self.folder.chunk(pair, chunk.index).path().join(ANSWERS))?
            }
            (Sample::Balanced, Some(answers)) => answers[chunk.rows.clone()].to_vec(),
            (Sample::Balanced, None) => {
                advance(chunk.rows.len());
                return Ok(());
            }
        };
        let mut missing = Vec::new();
        for pass in passes {
            let sealed = pass.chunk(self.folder, pair, chunk.index);
            let claim = sealed.claim()?;
            if sealed.state() != State::Sound {
                missing.push((pass, (sealed, claim)));
            }
        }
        let (passes, claimed): (Vec<_>, Vec<_>) = missing.into_iter().unzip();

        let answers = chunk.rows.clone().zip(answers);
        let context = PassContext {
            pair,
            generator: &self.generator,
            records: chunk.all,
            answers: answers.filter(|(_, one)| one.left_out.is_none()).collect(),
            prompters,
        };
        let mut reported = 0;
        let mut on_progress = |share: f64| {
            let done = (share * chunk.rows.len() as f64) as usize;
            advance(done - std::mem::replace(&mut reported, done));
        };
        let outputs = passes::run(engine, &context, &passes, &mut on_progress)?;
        on_progress(1.0);

        let seconds = engine.seconds / outputs.len().max(1) as f64;
        for (output, (sealed, _claim)) in outputs.into_iter().zip(claimed) {
            sealed.write(seconds, |folder| output.write(folder, pair))?;
        }
        Ok(())
    }
}

fn write_chunk(folder: &Path, rows: &[Generation], pair: Pair) -> Result<()> {
    let answers: Vec<_> = rows.iter().map(|row| row.answer.clone()).collect();
    table::write_parquet(&folder.join(ANSWERS), &answers)?;
    let path = folder.join(ACTIVATIONS);
    atomic::write_with(&path, |file| write_activations(file, rows, pair).at(&path))
}

fn write_activations(file: &mut impl Write, rows: &[Generation], pair: Pair) -> io::Result<()> {
    let settings = pair.extraction();
    let (layers, width) = (pair.model.layers, pair.model.width);
    let captures = settings.captures();
    let stored: Vec<_> = settings
        .sites
        .iter()
        .flat_map(|&site| captures.iter().map(move |&c| (site, c)))
        .collect();
    let names: Vec<_> = stored
        .iter()
        .map(|&(site, capture)| capture.tensor(site))
        .collect();
    let (shape, dtype) = ([layers, rows.len(), width], pair.dtype());
    tensors::write_header_with(file, &names, shape, dtype, Default::default())?;

    let left_out = vec![0; layers * width * tensors::value_bytes(dtype)];
    for (site, capture) in stored {
        let values = rows.iter().map(|row| match row.answer.left_out {
            Some(_) => Some(left_out.as_slice()),
            None => (row.reading(capture, settings))
                .and_then(|(all, reading)| tensors::stored(all, site, reading, dtype)),
        });
        let lacking =
            || io::Error::other(format!("the engine returned no {}", capture.tensor(site)));
        let values: Vec<_> = values.collect::<Option<_>>().ok_or_else(lacking)?;
        tensors::write_by_layer(file, &values, layers)?;
    }
    Ok(())
}
