//! Graded replies from a run folder, split into folds.

use truthpath_data::Record;
use truthpath_probe::detection::{Calibration, logistic};
use truthpath_probe::{CrossFit, Folds, Matrix, Params, auroc};

use super::features::{Features, Source};
use crate::base::{Error, Events, Result, list};
use crate::probing::{Labels, Sample};
use crate::store::rows::{Answer, Capture};
use crate::store::{DatasetEntry, Pair};

/// One fold is held out, and the others are cross-validated. The number is fixed because a study's
/// `folds` may be too few for that.
pub const FOLDS: usize = 5;
/// How many correct replies are shown, and how many wrong ones.
const SHOWN: usize = 2;
const SHOWN_CHARACTERS: usize = 80;

/// The start of a text, for a notice.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("\"{}…\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}

/// One model's replies to one or more datasets, without those that are left out.
pub struct Corpus<'a> {
    /// The model on the first dataset. The other datasets share its model and settings.
    pub pair: Pair<'a>,
    pub answers: Vec<Answer>,
    pub labels: Vec<bool>,
    pub groups: Vec<usize>,
    pub folds: Folds,
    /// Says so if the folds pass over the subjects.
    pub notice: Option<String>,
    pub datasets: Vec<&'a DatasetEntry>,
    samples: Vec<&'a Sample<'a>>,
}

impl<'a> Corpus<'a> {
    /// `parts` is not empty.
    pub fn new(parts: &[(Pair<'a>, &'a Sample<'a>)]) -> Result<Self> {
        let (pairs, samples): (Vec<_>, Vec<_>) = parts.iter().copied().unzip();
        let answers: Vec<_> = samples.iter().flat_map(|one| one.kept()).cloned().collect();
        let graded = Labels::new(pairs[0], answers.iter(), FOLDS, 0);
        let (labels, groups) = (graded.correct, graded.groups);
        let folds = graded.folds.map_err(|reason| {
            let (right, all) = (labels.iter().filter(|&&right| right).count(), labels.len());
            Error::Untrainable(format!(
                "{right} of {all} replies are correct ({reason}); give more questions, some that \
                 the model gets right and some that it gets wrong"
            ))
        })?;
        Ok(Self {
            pair: pairs[0],
            answers,
            labels,
            groups,
            folds,
            notice: graded.notice,
            datasets: pairs.iter().map(|pair| pair.dataset).collect(),
            samples,
        })
    }

    pub fn label(&self) -> String {
        let titles = list(self.datasets.iter().map(|dataset| &dataset.title));
        format!("{} on {titles}", self.pair.model.name)
    }

    /// Shows a few exact answers, since a detector that reads the wrong words fails without a sign.
    pub fn show_exact_answers(&self, events: &Events) {
        events.notice("These are a few of the exact answers that were found in the replies:");
        for (wanted, grade) in [(true, "correct"), (false, "wrong")] {
            let graded = self.answers.iter().zip(&self.labels);
            for (answer, _) in graded.filter(|(_, label)| **label == wanted).take(SHOWN) {
                let exact = quoted(answer.exact_answer.as_deref().unwrap_or_default());
                events.notice(format!(
                    "  {exact} in the {grade} reply {}",
                    quoted(&answer.reply)
                ));
            }
        }
    }

    /// The dataset of each row.
    pub fn row_datasets(&self) -> impl Iterator<Item = &'a DatasetEntry> {
        let parts = self.samples.iter().zip(&self.datasets);
        parts.flat_map(|(sample, &dataset)| sample.kept().map(move |_| dataset))
    }

    /// A row as the model read it, with its reasoning block and the user's own marks.
    pub fn record(&self, row: usize) -> Record {
        let (answer, mut record) = (&self.answers[row], self.answers[row].record());
        let is_marked = answer.exact_answer_source.as_deref() == Some("data");
        record.exact_answer = answer.exact_answer.clone().filter(|_| is_marked);
        record.property = answer.property.clone();
        record.reply = Some(answer.reasoning.clone().unwrap_or_default() + &answer.reply);
        record
    }

    pub fn seed(&self) -> u64 {
        self.pair.manifest.seed
    }

    /// Every site and position that the run stored: clean, and with `knockout` also knocked out.
    pub fn sources(&self, knockout: bool) -> Vec<Source> {
        let extraction = self.pair.extraction();
        let mut sources = Source::all(&extraction.sites, &extraction.positions);
        sources.retain(|one| one.position().is_some() && (knockout || !one.is_knocked_out()));
        sources
    }

    /// Where single probes read: at the run's first site and position.
    pub fn primary(&self) -> Source {
        let (site, position) = self.pair.reading();
        Source {
            site,
            capture: Capture::Clean(position),
        }
    }

    pub fn split(&self, held_out: usize) -> Split<'_> {
        Split {
            corpus: self,
            held_out,
        }
    }
}

impl Features for Corpus<'_> {
    fn answers(&self) -> &[Answer] {
        &self.answers
    }

    fn width(&self) -> usize {
        self.pair.model.width
    }

    fn layer(&self, source: Source, layer: usize) -> Result<Vec<f32>> {
        let mut matrix = self.samples[0].layer(source.site, source.capture, layer)?;
        for sample in &self.samples[1..] {
            matrix.extend(sample.layer(source.site, source.capture, layer)?);
        }
        Ok(matrix)
    }
}

/// A corpus with one fold held out. No choice made here depends on that fold's labels.
///
/// A method gives every row a score. A held-out row's comes from a fit to all other folds. A training
/// row's comes from a fit that also left out that row's fold.
#[derive(Clone, Copy)]
pub struct Split<'a> {
    pub corpus: &'a Corpus<'a>,
    pub held_out: usize,
}

impl Split<'_> {
    pub fn trains_on(self, row: usize) -> bool {
        self.corpus.folds.of(row) != self.held_out
    }

    /// The training rows' values.
    pub fn training<T: Copy>(self, values: &[T]) -> Vec<T> {
        let rows = (0..values.len()).filter(|&row| self.trains_on(row));
        rows.map(|row| values[row]).collect()
    }

    /// Tuned probes for `labels`, on the training rows that `among` marks.
    pub fn probes(
        self,
        x: Matrix,
        labels: &[bool],
        among: Option<&[bool]>,
    ) -> truthpath_probe::Result<CrossFit> {
        let (folds, params) = (&self.corpus.folds, Params::default());
        Ok(CrossFit::nested(x, labels, folds, &[self.held_out], among, &params)?.remove(0))
    }

    /// The mean of the training folds' AUROCs.
    pub fn validation_auroc(self, scores: &[f64]) -> Result<f64> {
        let mut folds = vec![(Vec::new(), Vec::new()); FOLDS];
        for (row, (&score, &label)) in scores.iter().zip(&self.corpus.labels).enumerate() {
            folds[self.corpus.folds.of(row)].extend([(score, label)]);
        }
        folds.remove(self.held_out);
        let each = folds.iter().map(|(scores, labels)| auroc(scores, labels));
        Ok(each.sum::<truthpath_probe::Result<f64>>()? / folds.len() as f64)
    }

    /// The training rows' mean log-loss.
    pub fn validation_loss(self, logits: &[f64]) -> f64 {
        let (logits, labels) = (self.training(logits), self.training(&self.corpus.labels));
        let loss =
            |(&logit, label): (&f64, bool)| -logistic(if label { logit } else { -logit }).ln();
        logits.iter().zip(labels).map(loss).sum::<f64>() / logits.len() as f64
    }

    pub fn calibration(self, scores: &[f64]) -> Result<Calibration> {
        Ok(Calibration::fit(
            &self.training(scores),
            &self.training(&self.corpus.labels),
        )?)
    }
}
