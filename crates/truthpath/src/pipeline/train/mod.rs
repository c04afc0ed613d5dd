//! Questions or a run folder in, a detector's folder out.

mod lesson;
mod stored;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::inputs::Inputs;
use super::run::{extract, needs, open};
use super::{Needs, RunOptions, withdrawn};
use crate::base::{At, Error, Event, Events, Result, bytes};
use crate::config::{Experiment, Grading, Method, Study};
use crate::detector::Evaluation;
use crate::detector::card::{CARD, WEIGHTS};
use crate::detector::methods::{self, trainer};
use crate::detector::training::{Demand, HELD_OUT, Lesson, Trainer};
use crate::probing::Chunks;
use crate::store::output::{Author, OutputFolder, WORK, is_our_json, work_folder};
use crate::store::{Folder, Manifest};

const FILES: [&str; 3] = [HELD_OUT, WEIGHTS, CARD];
const AUTHOR: Author = Author {
    command: "train",
    wrote: |card| is_our_json(card, "weights_sha256"),
};
/// The folder under [`WORK`] that holds a method's own work.
const METHOD_KEY: &str = "0000000000000000";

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
    /// Whether [`Method::Spans`] also learns from contradictions, which it makes from the right
    /// replies to passages.
    pub contradictions: bool,
    /// Whether the folder keeps the held-out rows whole. By default it keeps their ids and scores.
    pub keep_texts: bool,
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
            contradictions: true,
            keep_texts: false,
            wait: false,
        }
    }

    fn checked_trainer(&self) -> Result<&'static dyn Trainer> {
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
        let target = match &self.run {
            Some(run) => {
                Folder::of_run(run)?
                    .run_manifest()?
                    .settings
                    .extraction
                    .target
            }
            None => self.study.target(),
        };
        let trainer = trainer(self.method)?;
        trainer.check(&self.study, &target)?;
        Ok(trainer)
    }
}

/// Trains a detector on four fifths of the replies, tests it on the rest, and saves it.
///
/// After an interruption or a refusal, the same data is not put to the model again.
pub fn train(
    job: &TrainJob,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<Evaluation> {
    let (trainer, events) = (job.checked_trainer()?, &Events::new(on_event));
    let out = OutputFolder::claim(&job.out, &FILES, AUTHOR, job.wait, events)?;
    for data in &job.study.data {
        out.spare(data.as_ref())?;
    }
    let (demand, learn) = (trainer.demand(), |lesson: &Lesson| trainer.train(lesson));
    let tested = match &job.run {
        Some(run) => from_users_run(job, run, demand, events, learn)?,
        None => from_questions(job, demand, events, learn)?,
    };
    let evaluation = tested.save(&out)?;
    if job.run.is_none() || job.out.join(WORK).join(METHOD_KEY).exists() {
        out.clear_work()?;
    }
    Ok(evaluation)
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
    let (trainer, events) = (job.checked_trainer()?, &Events::new(on_event));
    AUTHOR.check_folder(&job.out, &FILES)?;
    let demand = trainer.demand();
    if let Some(run) = &job.run {
        return from_users_run(job, run, demand, events, |lesson| {
            let right = lesson
                .records
                .iter()
                .filter(|one| one.correct == Some(true));
            Ok(TrainingPlan::Reuse(format!(
                "The run holds {} replies of {}, and {} are correct. No question has to be answered, and training takes {} of disk.",
                lesson.records.len(),
                lesson.origin.model.name,
                right.count(),
                bytes(trainer.work_bytes(lesson)?)
            )))
        });
    }
    let (mut study, work) = work_study(job, demand)?;
    let (folder, inputs) = open(&study, demand, events)?;
    let mut found = match needs(&study, &folder, &inputs, None, events) {
        // Training would start afresh, as it does in a folder that does not exist.
        Err(Error::Changed { .. }) => {
            study.out = Some(work.join("afresh"));
            needs(&study, &Folder::at(study.check()?)?, &inputs, None, events)?
        }
        found => found?,
    };
    let lesson = lesson::of_inputs(job, &inputs, events);
    let of_run = if needs_run(demand, &inputs) {
        found.disk
    } else {
        0
    };
    found.disk = of_run + trainer.work_bytes(&lesson)?;
    Ok(TrainingPlan::Answer(Box::new(found)))
}

fn needs_run(demand: Demand, inputs: &Inputs) -> bool {
    let mut records = inputs.datasets.iter().flat_map(|data| &data.records);
    demand.activations || records.any(|record| record.reply.is_none())
}

/// The run is only read, so it may be a colleague's, and several detectors can be trained at once.
fn from_users_run<T>(
    job: &TrainJob,
    run: &Path,
    demand: Demand,
    events: &Events,
    learn: impl Fn(&Lesson) -> Result<T>,
) -> Result<T> {
    let folder = Folder::of_run(run)?;
    let _lock = folder.lock_to_read(job.wait, events)?;
    let manifest = folder.run_manifest()?;
    if manifest.settings.probing.grading_version != Grading::VERSION {
        events.notice("The run's grading rule is withdrawn, so the detector learns today's grades");
    }
    withdrawn::announce_spans(&manifest, events);
    if demand.marks {
        events.notice("A run stores no `spans`; if your data has them, train without --run");
    }
    from_run(job, &folder, manifest, None, events, learn)
}

/// `inputs` are at hand if the run is the job's own.
fn from_run<T>(
    job: &TrainJob,
    folder: &Folder,
    mut manifest: Manifest,
    inputs: Option<&Inputs>,
    events: &Events,
    learn: impl Fn(&Lesson) -> Result<T>,
) -> Result<T> {
    // The job's own folder holds nothing else to choose from.
    let (model, data, questions) = match inputs {
        Some(inputs) => (None, &[][..], &inputs.datasets[..]),
        None => (job.study.models.first(), &job.study.data[..], &[][..]),
    };
    let model = stored::model(&mut manifest, model, events)?;
    let pairs = stored::pairs(&manifest, model, data)?.into_iter();
    let chunks: Vec<_> = pairs.map(|pair| Chunks::new(pair, folder)).collect();
    let corpus = stored::corpus(&chunks, events)?;
    learn(&lesson::of_run(job, &corpus, questions, events))
}

/// Puts the questions to the model, in a run folder that only this study uses. It stays until the
/// detector is written, so that training resumes like a run.
fn from_questions<T>(
    job: &TrainJob,
    demand: Demand,
    events: &Events,
    learn: impl Fn(&Lesson) -> Result<T>,
) -> Result<T> {
    let (study, work) = work_study(job, demand)?;
    let (folder, inputs) = open(&study, demand, events)?;
    if !needs_run(demand, &inputs) {
        return learn(&lesson::of_inputs(job, &inputs, events));
    }
    let answer = || {
        extract(
            &study,
            &folder,
            &inputs,
            None,
            &RunOptions::default(),
            events,
        )
    };
    let (_lock, manifest, _) = match answer() {
        // A file was edited since the last try, as after being told to give more questions.
        Err(Error::Changed { setting, .. }) => {
            events.notice(format!(
                "`{setting}` has changed since the last try; starting afresh"
            ));
            fs::remove_dir_all(&work).at(&work)?;
            answer()?
        }
        answered => answered?,
    };
    from_run(job, &folder, manifest, Some(&inputs), events, learn)
}

/// The study that answers the job's questions, and its folder.
fn work_study(job: &TrainJob, demand: Demand) -> Result<(Study, PathBuf)> {
    let mut study = job.study.clone();
    (study.out, study.experiments) = (None, vec![Experiment::ProbeAuroc]);
    let key = json!([study.to_toml()?, demand.knockout]).to_string();
    let work = work_folder(&job.out, &key);
    study.out = Some(work.clone());
    Ok((study, work))
}
