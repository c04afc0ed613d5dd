//! Each method's held-out probabilities, as a step stores them and as the tables read them.

use std::collections::HashMap;
use std::path::Path;

use truthpath_probe::detection::Forecast;

use super::scoring_steps;
use crate::base::{Error, Result};
use crate::detector::corpus::{Corpus, FOLDS, Split};
use crate::detector::methods::Fitted;
use crate::experiments::steps;
use crate::experiments::steps::StepContext;
use crate::probing::Probed;
use crate::store::rows::Question;
use crate::store::table;
use crate::store::table::row;

const HELD_OUT: &str = "held_out.parquet";
pub const FITS: &str = "fits.parquet";
/// Its reason holds for each method that has neither scores nor a reason of its own.
pub const ANY_METHOD: &str = "any";

row! {
    /// A row of [`HELD_OUT`].
    HeldOut {
        row: usize,
        id: String,
        method: String,
        fold: usize,
        correct: bool,
        p_correct: f64,
    }
}

row! {
    /// A row of [`FITS`]: one method with one fold held out, or without a fold why it has no scores.
    #[derive(Default)]
    FoldFit {
        method: String,
        fold: Option<usize>,
        layers: Vec<usize>,
        /// On the training folds, after all that was chosen on them.
        validation_auroc: Option<f64>,
        alpha_q: Vec<f64>,
        alpha_a: Vec<f64>,
        note: Option<String>,
    }
}

/// One step's methods.
pub struct ScoreWriter<'a> {
    corpus: &'a Corpus<'a>,
    questions: &'a [Question],
    scores: Vec<HeldOut>,
    fits: Vec<FoldFit>,
}

impl ScoreWriter<'_> {
    /// Stores what `fill` adds. If it cannot go on, that is the reason why `method` has no scores.
    pub fn write(
        context: &StepContext,
        into: &Path,
        method: &str,
        fill: impl FnOnce(&Corpus, &mut ScoreWriter) -> Result<()>,
    ) -> Result<()> {
        let (mut scores, mut fits) = (Vec::new(), Vec::new());
        let filled = Corpus::new(&[(context.probed.pair, context.sample)]).and_then(|corpus| {
            let mut writer = ScoreWriter {
                corpus: &corpus,
                questions: &context.probed.questions,
                scores: Vec::new(),
                fits: Vec::new(),
            };
            let filled = fill(&corpus, &mut writer);
            (scores, fits) = (writer.scores, writer.fits);
            filled
        });
        fits.extend(unfitted(method, filled)?);
        table::write_parquet(&into.join(HELD_OUT), &scores)?;
        table::write_parquet(&into.join(FITS), &fits)
    }

    /// Fits a method with each fold held out, and calibrates it. Returns the fits, if all succeed.
    pub fn add(
        &mut self,
        method: &str,
        mut fit: impl FnMut(Split) -> Result<Fitted>,
    ) -> Result<Vec<Fitted>> {
        let mut fitted = Vec::new();
        let added = (0..FOLDS)
            .try_for_each(|fold| fit(self.corpus.split(fold)).map(|one| fitted.push(one)))
            .and_then(|()| self.record(method, &fitted));
        if let Some(reason) = unfitted(method, added)? {
            self.fits.push(reason);
            fitted.clear();
        }
        Ok(fitted)
    }

    fn record(&mut self, method: &str, fitted: &[Fitted]) -> Result<()> {
        let (mut calibrations, mut fits) = (Vec::new(), Vec::new());
        for (fold, one) in fitted.iter().enumerate() {
            let (split, alpha) = (self.corpus.split(fold), one.scorer.alpha());
            let mut layers: Vec<_> = one.scorer.reads().map(|(_, layer)| layer).collect();
            layers.sort_unstable();
            layers.dedup();
            calibrations.push(split.calibration(&one.scores)?);
            fits.push(FoldFit {
                method: method.into(),
                fold: Some(fold),
                layers,
                validation_auroc: Some(split.validation_auroc(&one.scores)?),
                alpha_q: alpha.map(|alpha| alpha.q.clone()).unwrap_or_default(),
                alpha_a: alpha.map(|alpha| alpha.a.clone()).unwrap_or_default(),
                note: one.note.clone(),
            });
        }
        self.fits.extend(fits);
        for (index, question) in self.questions.iter().enumerate() {
            let fold = self.corpus.folds.of(index);
            self.scores.push(HeldOut {
                row: question.row,
                id: question.id.clone(),
                method: method.into(),
                fold,
                correct: self.corpus.labels[index],
                p_correct: calibrations[fold].apply(fitted[fold].scores[index]),
            });
        }
        Ok(())
    }
}

/// Data that does not suffice gives a reason; any other fault stays an error.
fn unfitted(method: &str, outcome: Result<()>) -> Result<Option<FoldFit>> {
    match outcome {
        Err(Error::Untrainable(reason)) => Ok(Some(FoldFit {
            method: method.into(),
            note: Some(reason),
            ..FoldFit::default()
        })),
        other => other.map(|()| None),
    }
}

/// One model on one dataset, with every method that is done.
pub struct MethodScores<'r, 'a> {
    pub probed: &'r Probed<'a>,
    /// Each method's probabilities, by question.
    pub methods: HashMap<String, (Vec<f64>, Forecast)>,
    fits: Vec<FoldFit>,
}

impl<'r, 'a> MethodScores<'r, 'a> {
    pub fn read(probed: &'r Probed<'a>) -> Result<Self> {
        let (mut methods, mut fits) = (HashMap::new(), Vec::new());
        for step in scoring_steps(probed.pair).chunks(1) {
            fits.extend(
                steps::read(probed, step, FITS)?
                    .unwrap_or_default()
                    .concat(),
            );
            let scores: Vec<HeldOut> = steps::read(probed, step, HELD_OUT)?
                .unwrap_or_default()
                .concat();
            for rows in scores.chunk_by(|a, b| a.method == b.method) {
                let (p, folds): (Vec<_>, Vec<_>) =
                    rows.iter().map(|row| (row.p_correct, row.fold)).unzip();
                let forecast = Forecast::new(&p, &probed.labels, &folds)?;
                methods.insert(rows[0].method.clone(), (p, forecast));
            }
        }
        Ok(Self {
            probed,
            methods,
            fits,
        })
    }

    /// Why a method has no scores, or else where it departs from its definition.
    pub fn note(&self, method: &str) -> Option<String> {
        let notes = |of: &str| -> Vec<_> {
            let own = self.fits.iter().filter(|fit| fit.method == of);
            own.filter_map(|fit| fit.note.clone()).collect()
        };
        let own = notes(method);
        if self.methods.contains_key(method) {
            return Some(format!(
                "in {} of {FOLDS} folds, {}",
                own.len(),
                own.first()?
            ));
        }
        let reason = own.into_iter().chain(notes(ANY_METHOD)).next();
        reason.or_else(|| Some("it has not been computed yet".into()))
    }
}
