//! Questions or a run folder in, a detector's folder out.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use sha2::{Digest, Sha256};
use truthpath_model::Checkpoint;

use super::inputs::Questions;
use super::run::{extract, open};
use super::train_output::{Graded, HELD_OUT, Origin, TEST_FOLD, Tested};
use super::train_spans::{self, Replies};
use super::{Needs, RunOptions, dry_run, training_data};
use crate::base::{At, Error, Event, Events, Result, bytes, hex};
use crate::config::{Experiment, Method, Study};
use crate::detector::card::{CARD, WEIGHTS};
use crate::detector::corpus::Corpus;
use crate::detector::methods::{self, Entry, Fitted, Fitter, Stage};
use crate::detector::{Evaluation, LoadOptions, identity, spans};
use crate::probing::Chunks;
use crate::store::output::{Author, OutputFolder, WORK, is_our_json};
use crate::store::{Folder, Lock, Manifest, atomic};

const FILES: [&str; 3] = [HELD_OUT, WEIGHTS, CARD];
const AUTHOR: Author = Author {
    command: "train",
    wrote: |card| is_our_json(card, "weights_sha256"),
};
/// The hexadecimal digits in the name of a study's folder under [`WORK`].
const KEY_DIGITS: usize = 16;
/// The folder under [`WORK`] that holds a span detector's activations.
const TOKENS_KEY: &str = "0000000000000000";

/// What [`train`] is told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrainJob {
    /// One model, the data, and how it is asked and graded. Its datasets are pooled. Its `out`,
    /// `experiments`, `folds` and `balanced` play no part.
    pub study: Study,
    /// A run folder whose answers and activations are used in place of new ones. The study's
    /// `models` and `data` then choose among the run's, and the run's settings hold.
    pub run: Option<PathBuf>,
    /// The detector's folder. A detector that is already there is replaced.
    pub out: PathBuf,
    /// The kind of detector.
    pub method: Method,
    /// The share of flagged replies that should be wrong. Without it the threshold is 0.5.
    pub target_precision: Option<f64>,
    /// The most gradient steps that [`Method::Pr`] takes. It stops sooner once the validation loss
    /// stops falling.
    pub pr_steps: usize,
    /// Whether to wait for an `out` or a `run` that another process holds, instead of failing.
    pub wait: bool,
}

impl TrainJob {
    /// A job for [`Method::Ensemble`].
    pub fn new(study: Study, out: impl Into<PathBuf>) -> Self {
        Self {
            study,
            run: None,
            out: out.into(),
            method: Method::Ensemble,
            target_precision: None,
            pr_steps: methods::STEPS,
            wait: false,
        }
    }

    fn entry(&self) -> Result<&'static Entry> {
        Entry::named(&self.method.to_string())
    }

    pub(super) fn load_options(&self) -> LoadOptions {
        LoadOptions {
            device: self.study.device.clone(),
            dtype: self.study.dtype,
            ..LoadOptions::default()
        }
    }

    fn check(&self) -> Result<()> {
        if self.study.models.len() > 1 {
            return Err(Error::Setting(
                "a detector belongs to one model; name one".into(),
            ));
        }
        if self
            .target_precision
            .is_some_and(|p| !(p > 0.0 && p <= 1.0))
        {
            let fault = "the target precision must be above 0 and at most 1, such as 0.9";
            return Err(Error::Setting(fault.into()));
        }
        if self.method != Method::Spans {
            return training_data::check_target(self.run.as_deref(), &self.study, self.entry()?);
        }
        let (study, usual) = (&self.study, Study::default());
        let is_usual = study.sites == usual.sites || study.sites == [spans::SITE];
        if !is_usual || study.positions != usual.positions {
            return Err(Error::Setting(format!(
                "a span detector reads {} at every token; leave out --sites and --positions",
                spans::SITE
            )));
        }
        Ok(())
    }
}

/// Trains a detector on four fifths of the replies, tests it on the rest, and saves it.
///
/// After an interruption or a refusal, the same data is not put to the model again.
pub fn train(
    job: &TrainJob,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<Evaluation> {
    job.check()?;
    let events = Events::new(on_event);
    let out = OutputFolder::claim(&job.out, &FILES, AUTHOR, job.wait, &events)?;
    for data in &job.study.data {
        out.spare(data.as_ref())?;
    }
    let tokens = job.out.join(WORK).join(TOKENS_KEY);
    let source = match &job.run {
        Some(run) => Source::Run(Box::new(open_run(run, job.wait, &events)?), Vec::new()),
        None => answer(job, &events)?,
    };
    let tested = match source {
        Source::Supplied(replies) => train_spans::train(job, *replies, &tokens, &events)?,
        Source::Run(run, inputs) => {
            let (folder, _lock, mut manifest) = *run;
            // The study's own folder holds nothing else to choose from.
            let chooses = job.run.is_some();
            let model = job.study.models.first().filter(|_| chooses);
            let model = training_data::model(&mut manifest, model, &events)?;
            let data = if chooses { &job.study.data[..] } else { &[] };
            let pairs = training_data::pairs(&manifest, model, data)?.into_iter();
            let chunks: Vec<_> = pairs.map(|pair| Chunks::new(pair, &folder)).collect();
            let corpus = training_data::corpus(&chunks, &events)?;
            match job.method {
                Method::Spans => {
                    train_spans::train(job, Replies::answered(&corpus, &inputs), &tokens, &events)?
                }
                _ => fit_and_test(job, &corpus, &events)?,
            }
        }
    };
    let evaluation = tested.save(&out)?;
    if job.run.is_none() || tokens.exists() {
        clear_work(&job.out.join(WORK))?;
    }
    Ok(evaluation)
}

/// Where the graded replies are.
enum Source {
    /// With the questions that it was given, if they are at hand.
    Run(Box<(Folder, Option<Lock>, Manifest)>, Vec<Questions>),
    /// A span detector needs no run if the data holds every reply.
    Supplied(Box<Replies>),
}

fn fit_and_test(job: &TrainJob, corpus: &Corpus, events: &Events) -> Result<Tested> {
    corpus.show_exact_answers(events);
    let fitted = fit(job, corpus, events)?;
    if let Some(note) = &fitted.note {
        events.notice(format!("Note: {note}."));
    }
    let graded = Graded {
        labels: &corpus.labels,
        groups: &corpus.groups,
        folds: &corpus.folds,
    };
    let record = |row| corpus.record(row);
    Tested::new(job, Origin::of(corpus), fitted, &graded, record, events)
}

/// Removes the activations of this try and of earlier ones, and nothing of the user's.
fn clear_work(work: &Path) -> Result<()> {
    for entry in fs::read_dir(work).at(work)?.flatten() {
        let name = entry.file_name().into_encoded_bytes();
        if name.len() == KEY_DIGITS && name.iter().all(u8::is_ascii_hexdigit) {
            atomic::remove_folder(&entry.path())?;
        }
    }
    let _ = fs::remove_dir(work);
    Ok(())
}

/// What [`plan_training`] finds.
pub enum TrainingPlan {
    /// The model has to answer the questions first.
    Answer(Box<Needs>),
    /// The run holds the replies, which this text describes.
    Reuse(String),
}

/// Checks a job and reads its data as [`train`] would, without loading weights or leaving a file.
pub fn plan_training(
    job: &TrainJob,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<TrainingPlan> {
    job.check()?;
    AUTHOR.check_folder(&job.out, &FILES)?;
    let Some(run) = &job.run else {
        let (mut study, work) = work_study(job)?;
        let on_event = Arc::new(on_event);
        let needs = |study: &Study| {
            let on_event = Arc::clone(&on_event);
            dry_run(study, None, &RunOptions::default(), move |event| {
                on_event(event)
            })
        };
        let needs = match needs(&study) {
            // Training would start afresh, as it does in a folder that does not exist.
            Err(Error::Changed { .. }) => {
                study.out = Some(work.join("afresh"));
                needs(&study)
            }
            needs => needs,
        };
        let needs = needs?;
        if study.with_spans {
            let events = Events::new(move |event| on_event(event));
            let checkpoint = Checkpoint::open(&study.models[0], &events.hub())?;
            let config = checkpoint.config();
            events.notice(format!(
                "Until it is saved, a span detector also takes {} of disk for every 1,000 tokens of the replies",
                bytes(1000 * spans::bytes_per_token(config.layers, config.width) as u64)
            ));
        }
        return Ok(TrainingPlan::Answer(Box::new(needs)));
    };
    let events = Events::new(on_event);
    let (folder, _lock, mut manifest) = open_run(run, job.wait, &events)?;
    let model = training_data::model(&mut manifest, job.study.models.first(), &events)?;
    let pairs = training_data::pairs(&manifest, model, &job.study.data)?.into_iter();
    let chunks: Vec<_> = pairs.map(|pair| Chunks::new(pair, &folder)).collect();
    let corpus = training_data::corpus(&chunks, &events)?;
    let right = corpus.labels.iter().filter(|&&right| right).count();
    Ok(TrainingPlan::Reuse(format!(
        "The run holds {} replies of {}, and {right} are correct. No question has to be answered.",
        corpus.labels.len(),
        corpus.label()
    )))
}

/// The run is only read, so it may be a colleague's, and several detectors can be trained at once.
fn open_run(run: &Path, wait: bool, events: &Events) -> Result<(Folder, Option<Lock>, Manifest)> {
    let folder = Folder::of_run(run)?;
    let lock = folder.lock_to_read(wait, events)?;
    let manifest = folder.run_manifest()?;
    Ok((folder, lock, manifest))
}

/// Puts the questions to the model, in a run folder that only this study uses. It stays until the
/// detector is written, so that training resumes like a run.
fn answer(job: &TrainJob, events: &Events) -> Result<Source> {
    let (study, work) = work_study(job)?;
    let attempt = || {
        let (folder, inputs) = open(&study, events)?;
        if study.with_spans
            && let Some(replies) = Replies::supplied(&study, &inputs)
        {
            return Ok(Source::Supplied(Box::new(replies)));
        }
        let options = RunOptions::default();
        let (lock, manifest, _) = extract(&study, &folder, &inputs, None, &options, events)?;
        Ok(Source::Run(
            Box::new((folder, Some(lock), manifest)),
            inputs.datasets,
        ))
    };
    match attempt() {
        // A file was edited since the last try, as after being told to give more questions.
        Err(Error::Changed { setting, .. }) => {
            events.notice(format!(
                "`{setting}` has changed since the last try; starting afresh"
            ));
            fs::remove_dir_all(&work).at(&work)?;
            attempt()
        }
        answered => answered,
    }
}

/// The study that answers the job's questions, and its folder.
fn work_study(job: &TrainJob) -> Result<(Study, PathBuf)> {
    let mut study = job.study.clone();
    (study.out, study.experiments) = (None, vec![Experiment::ProbeAuroc]);
    study.with_spans = job.method == Method::Spans;
    study.clean_only = study.with_spans || !job.entry()?.knockout;
    let key = json!([study.to_toml()?, study.clean_only]).to_string();
    let work = job
        .out
        .join(WORK)
        .join(hex(&Sha256::digest(key)[..KEY_DIGITS / 2]));
    study.out = Some(work.clone());
    Ok((study, work))
}

fn fit(job: &TrainJob, corpus: &Corpus, events: &Events) -> Result<Fitted> {
    let (method, mut fitter) = (job.entry()?, Fitter::new(corpus, &[TEST_FOLD], events));
    if method.everywhere {
        fitter.sources = corpus.sources(method.knockout);
    }
    if method.stage == Stage::Gradients {
        let options = job.load_options();
        let sites = [corpus.primary().site];
        let loader = identity::open(corpus.pair.model, &options, &sites, events)?;
        fitter.gradients = Some((loader, job.pr_steps));
    }
    Ok((method.fit)(&mut fitter)?.remove(0))
}
