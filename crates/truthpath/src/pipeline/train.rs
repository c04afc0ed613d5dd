//! Questions or a run folder in, a detector's folder out.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::run::{extract, open};
use super::{Needs, RunOptions, dry_run, training_data};
use crate::base::{At, Error, Event, Events, Result, hex};
use crate::config::{Experiment, Method, Study};
use crate::detector::card::{CARD, Card, FORMAT_VERSION, Training, WEIGHTS};
use crate::detector::corpus::{Corpus, Split};
use crate::detector::evaluation::threshold;
use crate::detector::methods::{self, Entry, Fitted, Fitter, Stage};
use crate::detector::{Evaluation, LoadOptions, identity};
use crate::probing::Chunks;
use crate::store::output::{Author, OutputFolder, WORK, is_our_json};
use crate::store::{Folder, Lock, Manifest, atomic};

const HELD_OUT: &str = "held_out.jsonl";
const FILES: [&str; 3] = [HELD_OUT, WEIGHTS, CARD];
const AUTHOR: Author = Author {
    command: "train",
    wrote: |card| is_our_json(card, "weights_sha256"),
};
/// The hexadecimal digits in the name of a study's folder under [`WORK`].
const KEY_DIGITS: usize = 16;
const TEST_FOLD: usize = 0;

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
        training_data::check_target(self.run.as_deref(), &self.study, self.entry()?)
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
    let ((folder, lock, mut manifest), model, data) = match &job.run {
        Some(run) => (
            open_run(run, job.wait, &events)?,
            job.study.models.first(),
            &job.study.data[..],
        ),
        None => (answer(job, &events)?, None, &[][..]),
    };
    let model = training_data::model(&mut manifest, model, &events)?;
    let pairs = training_data::pairs(&manifest, model, data)?.into_iter();
    let chunks: Vec<_> = pairs.map(|pair| Chunks::new(pair, &folder)).collect();
    let corpus = training_data::corpus(&chunks, &events)?;
    corpus.show_exact_answers(&events);
    let fitted = fit(job, &corpus, &events)?;
    if let Some(note) = &fitted.note {
        events.notice(format!("Note: {note}."));
    }
    let evaluation = save(job, &out, corpus.split(TEST_FOLD), fitted, &events)?;

    drop(lock);
    if job.run.is_none() {
        clear_work(&job.out.join(WORK))?;
    }
    Ok(evaluation)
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
        return Ok(TrainingPlan::Answer(Box::new(needs?)));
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
fn answer(job: &TrainJob, events: &Events) -> Result<(Folder, Option<Lock>, Manifest)> {
    let (study, work) = work_study(job)?;
    let attempt = || {
        let (folder, inputs) = open(&study, events)?;
        let options = RunOptions::default();
        let (lock, manifest, _) = extract(&study, &folder, &inputs, None, &options, events)?;
        Ok((folder, Some(lock), manifest))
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
    study.clean_only = !job.entry()?.knockout;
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
        let options = LoadOptions {
            model: None,
            device: job.study.device.clone(),
            dtype: job.study.dtype,
            thinking: None,
        };
        let sites = [corpus.primary().site];
        let loader = identity::open(corpus.pair.model, &options, &sites, events)?;
        fitter.gradients = Some((loader, job.pr_steps));
    }
    Ok((method.fit)(&mut fitter)?.remove(0))
}

fn save(
    job: &TrainJob,
    out: &OutputFolder,
    split: Split,
    fitted: Fitted,
    events: &Events,
) -> Result<Evaluation> {
    let corpus = split.corpus;
    let calibration = split.calibration(&fitted.scores)?;
    let p_correct: Vec<_> = fitted
        .scores
        .iter()
        .map(|&score| calibration.apply(score))
        .collect();
    let threshold = job.target_precision.map_or(Ok(0.5), |precision| {
        threshold(
            &split.training(&p_correct),
            &split.training(&corpus.labels),
            precision,
        )
    })?;
    let held_out = Evaluation::new(
        &split.test(&p_correct),
        &split.test(&corpus.labels),
        &split.test(&corpus.groups),
        threshold,
        corpus.seed(),
    )?;
    if held_out.auroc.interval.is_none_or(|[low, _]| low <= 0.5) {
        events.notice("The held-out replies do not show that this detector beats chance; give more questions.");
    }
    if let Some((target, found)) = job.target_precision.zip(held_out.precision.value)
        && found < target
    {
        events.notice(format!(
            "The threshold gave a precision of {target} on the validation replies, and gives {found:.3} on the held-out ones."
        ));
    }

    let context_field = training_data::context_field(corpus);
    let line = |row: usize| {
        let answer = &corpus.answers[row];
        let mut line = json!({
            "id": answer.id,
            "question": answer.question,
            "subject": answer.subject,
            "property": answer.property,
            "reply": answer.reasoning.clone().unwrap_or_default() + &answer.reply,
            "exact_answer": answer.exact_answer.as_ref().filter(|_| answer.exact_answer_source.as_deref() == Some("data")),
            "correct": corpus.labels[row],
            "p_correct": p_correct[row],
        });
        training_data::add_setting(&mut line, answer, context_field.as_ref());
        format!("{line}\n")
    };
    let rows = (0..p_correct.len()).filter(|&row| !split.trains_on(row));
    let lines: String = rows.map(line).collect();

    let extraction = corpus.pair.extraction();
    let mut card = Card {
        format_version: FORMAT_VERSION,
        truthpath_version: env!("CARGO_PKG_VERSION").into(),
        method: job.method,
        model: corpus.pair.model.clone(),
        prompt: extraction.prompt.clone(),
        system: extraction.system.clone(),
        context_field,
        max_new_tokens: extraction.max_new_tokens,
        thinking: extraction.thinking,
        span_rule: extraction.span_rule,
        knockout: extraction.knockout,
        scorer: fitted.scorer,
        calibration,
        threshold,
        training: Training {
            datasets: corpus
                .datasets
                .iter()
                .map(|dataset| dataset.name.clone())
                .collect(),
            questions: p_correct.len() - held_out.questions,
            seed: corpus.seed(),
            grading: corpus.pair.manifest.settings.probing.grading,
            target_precision: job.target_precision,
            note: fitted.note,
        },
        held_out,
        weights_sha256: String::new(),
    };
    out.replace(|folder| {
        atomic::write(&folder.join(HELD_OUT), lines)?;
        card.write(folder)
    })?;
    Ok(card.held_out)
}
