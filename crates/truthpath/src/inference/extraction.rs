//! Loads a model once, and writes its missing chunks and further passes to the run folder.

use std::io::{self, Write};
use std::path::Path;
use std::thread::{self, ScopedJoinHandle};
use std::time::Instant;

use truthpath_extract::Engine;
use truthpath_model::PromptStyle;

use super::passes::{PassContext, Prompters};
use super::{Generation, Generator, Job, load_engine, passes};
use crate::base::{At, Events, Result, Unit};
use crate::store::rows::{ACTIVATIONS, ANSWERS, Answer};
use crate::store::{Folder, Manifest, Pair, State, atomic, table, tensors};

/// Makes a model's missing chunks and passes. The model is gone from memory when this returns.
pub fn extract(
    job: Job,
    manifest: &Manifest,
    style: &PromptStyle,
    folder: &Folder,
    events: &Events,
) -> Result<()> {
    let name = &manifest.models[job.model].name;
    let mut engine = load_engine(name, &job.checkpoint.weights()?, &job.plan, events)?;
    let runner = JobRunner {
        job: &job,
        generator: Generator {
            checkpoint: job.checkpoint,
            prompter: &job.prompter,
            style,
            settings: &manifest.settings.extraction,
        },
        manifest,
        folder,
        events,
    };
    if !job.chunks.is_empty() {
        runner.answer(&mut engine, &format!("Answering with {name}"))?;
    }
    if !job.pending_passes.is_empty() {
        runner.run_passes(&mut engine, &format!("Further passes with {name}"))?;
    }
    Ok(())
}

/// One chunk is written while the next is computed, so at most two are in memory.
struct JobRunner<'a> {
    job: &'a Job<'a>,
    generator: Generator<'a>,
    manifest: &'a Manifest,
    folder: &'a Folder,
    events: &'a Events,
}

impl JobRunner<'_> {
    fn answer(&self, engine: &mut Engine, task: &str) -> Result<()> {
        let (total, mut done) = (self.job.questions(), 0);
        let mut advance = |questions| {
            done += questions;
            self.events.progress(task, Unit::Questions, done, total);
        };
        advance(0);
        thread::scope(|scope| {
            let mut writing = None;
            for chunk in &self.job.chunks {
                let pair = self.manifest.pair(self.job.model, chunk.dataset);
                let sealed = self.folder.chunk(pair, chunk.index);
                let claim = sealed.claim()?;
                if sealed.state() == State::Sound {
                    // Another shard wrote this chunk while we waited for its lock.
                    advance(chunk.rows.len());
                    continue;
                }
                let start = Instant::now();
                let rows = self
                    .generator
                    .generate(engine, chunk.records(), &mut || advance(1))?;
                let seconds = start.elapsed().as_secs_f64();
                join_writer(writing.take())?;
                writing = Some(scope.spawn(move || {
                    let _claim = claim;
                    sealed.write(seconds, |folder| write_chunk(folder, &rows, pair))
                }));
            }
            join_writer(writing)
        })
    }

    fn run_passes(&self, engine: &mut Engine, task: &str) -> Result<()> {
        let (total, mut done) = (self.job.pass_questions(), 0);
        let progress = |done| self.events.progress(task, Unit::Questions, done, total);
        let prompters = Prompters::default();
        progress(0);
        thread::scope(|scope| {
            let mut writing = None;
            for (chunk, passes) in &self.job.pending_passes {
                let pair = self.manifest.pair(self.job.model, chunk.dataset);
                let mut missing = Vec::new();
                for pass in passes {
                    let sealed = pass.chunk(self.folder, pair, chunk.index);
                    let claim = sealed.claim()?;
                    if sealed.state() != State::Sound {
                        missing.push((pass, (sealed, claim)));
                    }
                }
                let (passes, claimed): (Vec<_>, Vec<_>) = missing.into_iter().unzip();

                let start = Instant::now();
                let answers = self.folder.chunk(pair, chunk.index).path().join(ANSWERS);
                let answers = chunk
                    .rows
                    .clone()
                    .zip(table::read_parquet::<Answer>(&answers)?);
                let context = PassContext {
                    pair,
                    generator: &self.generator,
                    records: chunk.all,
                    answers: answers.filter(|(_, one)| one.left_out.is_none()).collect(),
                    prompters: &prompters,
                };
                let size = chunk.rows.len();
                let mut on_progress = |share| progress(done + (share * size as f64) as usize);
                let outputs = passes::run(engine, &context, &passes, &mut on_progress)?;
                let seconds = start.elapsed().as_secs_f64() / outputs.len().max(1) as f64;
                done += size;
                progress(done);

                join_writer(writing.take())?;
                writing = Some(scope.spawn(move || {
                    for (output, (sealed, _claim)) in outputs.into_iter().zip(claimed) {
                        sealed.write(seconds, |folder| output.write(folder, pair))?;
                    }
                    Ok(())
                }));
            }
            join_writer(writing)
        })
    }
}

fn join_writer(writing: Option<ScopedJoinHandle<'_, Result<()>>>) -> Result<()> {
    writing.map_or(Ok(()), |thread| {
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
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
        tensors::write_by_layer(file, &values, [layers, width])?;
    }
    Ok(())
}
