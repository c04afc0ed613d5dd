//! Questions or a run folder in, a detector's folder out.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::run::{extract, open};
use super::{RunOptions, training_data};
use crate::base::{At, Error, Event, Events, Result, hex};
use crate::config::{Experiment, Method, Study};
use crate::detector::card::{CARD, Card, FORMAT_VERSION, SpanRule, Training, WEIGHTS};
use crate::detector::corpus::{Corpus, Split};
use crate::detector::evaluation::threshold;
use crate::detector::methods::{self, Entry, Fitted, Fitter, Stage};
use crate::detector::{Evaluation, LoadOptions, identity};
use crate::probing::Chunks;
use crate::store::{Folder, Lock, Manifest, Occupancy, atomic};

const HELD_OUT: &str = "held_out.jsonl";
/// Holds the activations until the detector is written, so that training resumes like a run.
const WORK: &str = ".work";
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
    /// How many gradient steps [`Method::Pr`] takes.
    pub pr_steps: usize,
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
        let found = Occupancy::of(&self.out, &[CARD, WEIGHTS, HELD_OUT, WORK])?;
        if found == Occupancy::Free || self.out.join(CARD).is_file() {
            return Ok(());
        }
        Err(Error::content(
            &self.out,
            "it holds something other than a detector; choose a new or empty folder",
        ))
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
    let ((folder, lock, mut manifest), model, data) = match &job.run {
        Some(run) => (
            open_run(run, &events)?,
            job.study.models.first(),
            &job.study.data[..],
        ),
        None => (answer(job, &events)?, None, &[][..]),
    };
    let model = training_data::model(&mut manifest, model, &events)?;
    let pairs = training_data::pairs(&manifest, model, data)?.into_iter();
    let chunks: Vec<_> = pairs.map(|pair| Chunks::new(pair, &folder)).collect();
    let corpus = training_data::corpus(&chunks)?;
    let fitted = fit(job, &corpus, &events)?;
    if let Some(note) = &fitted.note {
        events.notice(format!("Note: {note}."));
    }
    let evaluation = save(job, corpus.split(TEST_FOLD), fitted, &events)?;

    drop(lock);
    if job.run.is_none() {
        let work = job.out.join(WORK);
        fs::remove_dir_all(&work).at(&work)?;
    }
    Ok(evaluation)
}

/// The run is only read, so it may be a colleague's, and several detectors can be trained at once.
fn open_run(run: &Path, events: &Events) -> Result<(Folder, Option<Lock>, Manifest)> {
    let folder = Folder::of_run(run)?;
    let lock = folder.lock_to_read(false, events)?;
    let manifest = folder.run_manifest()?;
    Ok((folder, lock, manifest))
}

/// Puts the questions to the model, in a run folder that only this study uses.
fn answer(job: &TrainJob, events: &Events) -> Result<(Folder, Option<Lock>, Manifest)> {
    let mut study = job.study.clone();
    (study.out, study.experiments) = (None, vec![Experiment::ProbeAuroc]);
    study.clean_only = !job.entry()?.knockout;
    let key = json!([study.to_toml()?, study.clean_only]).to_string();
    let work = job.out.join(WORK).join(hex(&Sha256::digest(key)[..8]));
    study.out = Some(work.clone());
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
        };
        let sites = [corpus.primary().site];
        let loader = identity::open(corpus.pair.model, &options, &sites, events)?;
        fitter.gradients = Some((loader, job.pr_steps));
    }
    Ok((method.fit)(&mut fitter)?.remove(0))
}

fn save(job: &TrainJob, split: Split, fitted: Fitted, events: &Events) -> Result<Evaluation> {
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

    let line = |row: usize| {
        let answer = &corpus.answers[row];
        let line = json!({
            "id": answer.id,
            "question": answer.question,
            "subject": answer.subject,
            "property": answer.property,
            "reply": answer.reply,
            "exact_answer": answer.exact_answer.as_ref().filter(|_| answer.exact_answer_source.as_deref() == Some("data")),
            "correct": corpus.labels[row],
            "p_correct": p_correct[row],
        });
        format!("{line}\n")
    };
    let rows = (0..p_correct.len()).filter(|&row| !split.trains_on(row));
    atomic::write(&job.out.join(HELD_OUT), rows.map(line).collect::<String>())?;

    let extraction = corpus.pair.extraction();
    let mut card = Card {
        format_version: FORMAT_VERSION,
        truthpath_version: env!("CARGO_PKG_VERSION").into(),
        method: job.method,
        model: corpus.pair.model.clone(),
        prompt: extraction.prompt.clone(),
        max_new_tokens: extraction.max_new_tokens,
        span_rule: SpanRule::FirstClause,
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
    card.write(&job.out)?;
    Ok(card.held_out)
}
