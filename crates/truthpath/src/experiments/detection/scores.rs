//! Each method's held-out probabilities, as a step stores them and as the tables read them.

use std::collections::HashMap;
use std::path::Path;

use truthpath_probe::Bootstrap;
use truthpath_probe::detection::Forecast;

use super::{can_train_pr, scoring_steps};
use crate::base::{Error, Result};
use crate::detector::corpus::{Corpus, FOLDS};
use crate::detector::methods::{
    Entry, Fitted, Fitter, METHODS, PR, QUESTIONS_PER_STEP, STEPS, Stage,
};
use crate::experiments::steps::{self, StepContext};
use crate::probing::{Probed, RESAMPLES};
use crate::store::table::{self, row};

const HELD_OUT: &str = "held_out.parquet";
pub const FITS: &str = "fits.parquet";
/// Its reason holds for each method that has neither scores nor a reason of its own.
const ANY_METHOD: &str = "any";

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

/// Fits and calibrates every method of a stage with each fold held out, and stores their scores.
/// Returns the fits of those that succeeded. `prepare` gives the fitter what the stage adds.
pub fn write_scores(
    context: &StepContext,
    into: &Path,
    stage: Stage,
    prepare: impl FnOnce(&mut Fitter),
) -> Result<Vec<(&'static Entry, Vec<Fitted>)>> {
    let (mut writer, mut fitted) = (ScoreWriter::default(), Vec::new());
    let corpus = Corpus::new(&[(context.probed.pair, context.sample)]);
    if let Some(corpus) = writer.unless_untrainable(ANY_METHOD, corpus)? {
        let every_fold = Vec::from_iter(0..FOLDS);
        let mut fitter = Fitter::new(&corpus, &every_fold, context.events);
        prepare(&mut fitter);
        for method in METHODS.iter().filter(|method| method.stage == stage) {
            let outcome = (method.fit)(&mut fitter).and_then(|folds| {
                writer.add(method.name, &folds, &corpus, context.probed)?;
                Ok((method, folds))
            });
            fitted.extend(writer.unless_untrainable(method.name, outcome)?);
        }
    }
    table::write_parquet(&into.join(HELD_OUT), &writer.scores)?;
    table::write_parquet(&into.join(FITS), &writer.fits)?;
    Ok(fitted)
}

#[derive(Default)]
struct ScoreWriter {
    scores: Vec<HeldOut>,
    fits: Vec<FoldFit>,
}

impl ScoreWriter {
    /// Data that does not suffice is stored as the reason why `method` has no scores. Any other fault
    /// stays an error.
    fn unless_untrainable<T>(&mut self, method: &str, outcome: Result<T>) -> Result<Option<T>> {
        let Err(Error::Untrainable(reason)) = outcome else {
            return outcome.map(Some);
        };
        self.fits.push(FoldFit {
            method: method.into(),
            note: Some(reason),
            ..FoldFit::default()
        });
        Ok(None)
    }

    fn add(
        &mut self,
        method: &str,
        fitted: &[Fitted],
        corpus: &Corpus,
        probed: &Probed,
    ) -> Result<()> {
        let (mut calibrations, mut fits) = (Vec::new(), Vec::new());
        for (fold, one) in fitted.iter().enumerate() {
            let (split, alpha) = (corpus.split(fold), one.scorer.alpha());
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
        for (index, question) in probed.graded().enumerate() {
            let fold = corpus.folds.of(index);
            self.scores.push(HeldOut {
                row: question.row,
                id: question.id.clone(),
                method: method.into(),
                fold,
                correct: corpus.labels[index],
                p_correct: calibrations[fold].apply(fitted[fold].scores[index]),
            });
        }
        Ok(())
    }
}

/// One model on one dataset, with every method that is done.
pub struct MethodScores<'r, 'a> {
    pub probed: &'r Probed<'a>,
    /// Of every graded reply, as are `groups` and `bootstrap`.
    pub labels: Vec<bool>,
    pub groups: Vec<usize>,
    pub bootstrap: Bootstrap,
    /// Each method's probabilities, by question.
    pub methods: HashMap<String, (Vec<f64>, Forecast)>,
    fits: Vec<FoldFit>,
}

impl<'r, 'a> MethodScores<'r, 'a> {
    pub fn read(probed: &'r Probed<'a>) -> Result<Self> {
        let (mut methods, mut fits) = (HashMap::new(), Vec::new());
        let graded = probed.graded().filter_map(|one| one.correct.zip(one.group));
        let (labels, groups): (Vec<_>, Vec<_>) = graded.unzip();
        for step in &scoring_steps(probed.pair) {
            fits.extend(steps::read_rows(probed, step, FITS)?);
            let scores: Vec<HeldOut> = steps::read_rows(probed, step, HELD_OUT)?;
            for rows in scores.chunk_by(|a, b| a.method == b.method) {
                let (p, folds): (Vec<_>, Vec<_>) =
                    rows.iter().map(|row| (row.p_correct, row.fold)).unzip();
                let forecast = Forecast::new(&p, &labels, &folds)?;
                methods.insert(rows[0].method.clone(), (p, forecast));
            }
        }
        Ok(Self {
            probed,
            bootstrap: Bootstrap::new(&groups, RESAMPLES, probed.pair.manifest.seed),
            labels,
            groups,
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
        reason.or_else(|| match method == PR && !can_train_pr(self.probed.pair) {
            true => Some(format!(
                "it was not run, since training it to the end takes a --gradient-sample of about {}",
                STEPS * QUESTIONS_PER_STEP
            )),
            false => Some("it has not been computed yet".into()),
        })
    }
}
