//! What a method is given for training, and the end of every training: calibration, the threshold,
//! the test, and the detector's folder.

use std::path::PathBuf;

use serde_json::{Value, json};
use truthpath_data::Record;
use truthpath_probe::Folds;
use truthpath_probe::detection::Calibration;

use super::card::{Card, FORMAT_VERSION, Training};
use super::corpus::Corpus;
use super::evaluation::threshold;
use super::lines::add_setting;
use super::methods::Saved;
use super::{Evaluation, LoadOptions};
use crate::base::{Events, Result};
use crate::config::{Extraction, Grading, Method, Study, Target};
use crate::store::output::OutputFolder;
use crate::store::{DatasetEntry, ModelEntry, atomic};

pub const HELD_OUT: &str = "held_out.jsonl";
pub const TEST_FOLD: usize = 0;

/// How a method that can be saved is trained.
pub trait Trainer {
    fn title(&self) -> &'static str;

    fn demand(&self) -> Demand;

    /// Refuses settings that it cannot honour. `target` is what the replies' knockout blocks.
    fn check(&self, study: &Study, target: &Target) -> Result<()>;

    /// The most that it has yet to write into the lesson's `work`.
    fn work_bytes(&self, _lesson: &Lesson) -> Result<u64> {
        Ok(0)
    }

    fn train(&self, lesson: &Lesson) -> Result<Tested>;
}

/// What is needed of the questions besides graded replies.
#[derive(Clone, Copy)]
pub struct Demand {
    /// The activations that a run stores. Without them, supplied replies need no run.
    pub activations: bool,
    pub knockout: bool,
    /// The marked stretches of each reply.
    pub marks: bool,
}

impl Demand {
    pub const STUDY: Self = Self {
        activations: true,
        knockout: true,
        marks: false,
    };
}

pub struct Lesson<'a> {
    pub method: Method,
    pub origin: Origin,
    /// As the model read them, with their grades. In a dry run, some may have no reply yet.
    pub records: Vec<Record>,
    /// For each record, its place among the origin's datasets.
    pub datasets: Vec<usize>,
    /// The same rows in a run, if there is one.
    pub corpus: Option<&'a Corpus<'a>>,
    pub load: LoadOptions,
    pub token_budget: Option<usize>,
    pub target_precision: Option<f64>,
    pub gradient_steps: usize,
    pub makes_contradictions: bool,
    pub keeps_texts: bool,
    /// A folder that stays until the detector is saved.
    pub work: PathBuf,
    pub events: &'a Events,
}

/// How the replies were asked for and graded.
#[derive(Clone)]
pub struct Origin {
    pub model: ModelEntry,
    pub extraction: Extraction,
    pub datasets: Vec<DatasetEntry>,
    pub grading: Grading,
    pub seed: u64,
}

impl Origin {
    pub fn of(corpus: &Corpus) -> Self {
        Self {
            model: corpus.pair.model.clone(),
            extraction: corpus.pair.extraction().clone(),
            datasets: corpus.datasets.iter().copied().cloned().collect(),
            grading: corpus.pair.manifest.settings.probing.grading,
            seed: corpus.seed(),
        }
    }
}

/// One value for each reply.
pub struct Graded<'a> {
    pub labels: &'a [bool],
    pub groups: &'a [usize],
    pub folds: &'a Folds,
    /// From a detector that never saw [`TEST_FOLD`].
    pub scores: &'a [f64],
    /// Whether the scores can be calibrated. If not, they are taken for logits as they are.
    pub has_both_grades: bool,
    pub records: Vec<&'a Record>,
}

impl Graded<'_> {
    fn part<T: Copy>(&self, held_out: bool, values: &[T]) -> Vec<T> {
        let rows = (0..values.len()).filter(|&row| (self.folds.of(row) == TEST_FOLD) == held_out);
        rows.map(|row| values[row]).collect()
    }
}

/// A detector that has been tested, and the held-out rows with its scores for them.
pub struct Tested {
    pub card: Card,
    lines: String,
}

impl Tested {
    pub fn new(
        lesson: &Lesson,
        scorer: Saved,
        note: Option<String>,
        graded: &Graded,
    ) -> Result<Self> {
        let origin = lesson.origin.clone();
        let training_labels = graded.part(false, graded.labels);
        let calibration = match graded.has_both_grades {
            true => Calibration::fit(&graded.part(false, graded.scores), &training_labels)?,
            false => Calibration {
                slope: 1.0,
                intercept: 0.0,
            },
        };
        let p_correct = Vec::from_iter(graded.scores.iter().map(|&score| calibration.apply(score)));
        let threshold = lesson.target_precision.map_or(Ok(0.5), |precision| {
            threshold(&graded.part(false, &p_correct), &training_labels, precision)
        })?;
        let held_out = Evaluation::new(
            &graded.part(true, &p_correct),
            &graded.part(true, graded.labels),
            &graded.part(true, graded.groups),
            threshold,
            origin.seed,
        )?;
        if graded.has_both_grades {
            warn(lesson, &held_out);
        }

        let mut datasets = origin.datasets.iter();
        let context_field = datasets.find_map(|dataset| dataset.selection.context_field.clone());
        let rows = (0..p_correct.len()).filter(|&row| graded.folds.of(row) == TEST_FOLD);
        let lines = rows.map(|row| {
            let record = graded.records[row];
            let mut line = json!({"id": record.id, "correct": graded.labels[row], "p_correct": p_correct[row]});
            if lesson.keeps_texts {
                add_texts(&mut line, record, context_field.as_deref());
            }
            format!("{line}\n")
        });
        let (lines, extraction) = (lines.collect(), origin.extraction);
        let card = Card {
            format_version: FORMAT_VERSION,
            truthpath_version: env!("CARGO_PKG_VERSION").into(),
            method: lesson.method,
            model: origin.model,
            prompt: extraction.prompt,
            system: extraction.system,
            context_field,
            max_new_tokens: extraction.max_new_tokens,
            thinking: extraction.thinking,
            span_rule: extraction.span_rule,
            knockout: extraction.knockout,
            scorer,
            calibration,
            threshold,
            training: Training {
                datasets: origin.datasets.into_iter().map(|one| one.name).collect(),
                questions: training_labels.len(),
                seed: origin.seed,
                grading: origin.grading,
                target_precision: lesson.target_precision,
                note,
            },
            held_out,
            weights_sha256: String::new(),
        };
        Ok(Self { card, lines })
    }

    pub fn save(mut self, out: &OutputFolder) -> Result<Evaluation> {
        out.replace(|folder| {
            atomic::write(&folder.join(HELD_OUT), self.lines)?;
            self.card.write(folder)
        })?;
        Ok(self.card.held_out)
    }
}

fn warn(lesson: &Lesson, held_out: &Evaluation) {
    let events = lesson.events;
    if held_out.auroc.interval.is_none_or(|[low, _]| low <= 0.5) {
        events.notice("The held-out replies do not show that this detector beats chance; give more questions.");
    }
    if let Some((target, found)) = lesson.target_precision.zip(held_out.precision.value)
        && found < target
    {
        events.notice(format!(
            "The threshold gave a precision of {target} on the validation replies, and gives {found:.3} on the held-out ones."
        ));
    }
}

fn add_texts(line: &mut Value, record: &Record, context_field: Option<&str>) {
    (line["question"], line["reply"]) = (json!(record.question), json!(record.reply));
    if let Some(spans) = &record.spans {
        line["spans"] = json!(spans);
    }
    line["exact_answer"] = json!(record.exact_answer);
    add_setting(line, record, context_field);
}
