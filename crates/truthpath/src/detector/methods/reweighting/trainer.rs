//! Learns α and the probe together. A round takes gradient steps on α, then fits the probe again.

use std::ops::Range;

use truthpath_probe::detection::logistic;
use truthpath_probe::{CrossFit, Folds, Matrix, Params};

use super::adam::Adam;
use crate::base::{Result, SeededRng, Unit};
use crate::config::Site;
use crate::detector::corpus::FOLDS;
use crate::detector::methods::narrow;
use crate::detector::reweighting::{Alpha, Example, activations, gradients};
use crate::inference::ModelLoader;
use crate::store::rows::Answer;

/// The steps of a round. A training of a single round is not validated.
pub const ROUND: usize = 20;
/// A step takes this many right and this many wrong replies from each training fold.
const DRAWN: usize = 2;
pub const QUESTIONS_PER_STEP: usize = 2 * FOLDS * DRAWN;
const LEARNING_RATE: f64 = 0.1;
/// One row in so many gives no gradient, and validates α.
const VALIDATING: usize = 4;
/// A round must lower the validation loss by this much to be kept.
const LEAST_GAIN: f64 = 1e-3;
/// Training ends after so many rounds in a row are not kept.
const PATIENCE: usize = 3;
/// No training can be seen to have ended in fewer steps.
pub const FEWEST_STEPS: usize = PATIENCE * ROUND;
const ROWS_AT_ONCE: usize = 128;

/// An α, the activations that it gives, and the probes that were fitted to them.
pub struct Reweighted {
    pub alpha: Alpha,
    pub values: Vec<f32>,
    pub probes: CrossFit,
}

/// The training that leaves out one fold.
pub struct Learner {
    held_out: usize,
    gates: Vec<f64>,
    pub best: Reweighted,
    adam: Adam,
    rate: f64,
    /// The rounds since the last one that was kept.
    misses: usize,
}

impl Learner {
    /// `probes` were fitted to `values`, the clean activations at `layer`.
    pub fn new(
        held_out: usize,
        gates: Vec<f64>,
        layer: usize,
        values: Vec<f32>,
        probes: CrossFit,
    ) -> Self {
        Self {
            held_out,
            gates,
            best: Reweighted {
                alpha: Alpha::zeros(layer + 1),
                values,
                probes,
            },
            adam: Adam::default(),
            rate: LEARNING_RATE,
            misses: 0,
        }
    }

    pub fn has_converged(&self) -> bool {
        self.misses >= PATIENCE
    }
}

pub struct Trainer<'a> {
    pub loader: &'a ModelLoader,
    /// Names the replies in messages.
    pub label: String,
    pub answers: &'a [Answer],
    pub labels: &'a [bool],
    pub folds: &'a Folds,
    pub site: Site,
    pub width: usize,
    pub seed: u64,
}

impl Trainer<'_> {
    /// Trains each learner until its validation loss stops falling, for at most `steps`.
    pub fn train(&self, learners: &mut [Learner], steps: usize) -> Result<()> {
        let (mut strata, mut validation) = (self.strata(), Vec::new());
        for rows in &mut strata {
            validation.extend(rows.drain(..rows.len() / VALIDATING));
        }
        for start in (0..steps).step_by(ROUND) {
            let mut active = Vec::from_iter(learners.iter_mut().filter(|one| !one.has_converged()));
            if active.is_empty() {
                break;
            }
            let end = steps.min(start + ROUND);
            let alphas = self.descend(&mut active, &strata, start..end)?;
            let fits = self.refit(&active, alphas)?;
            let mut losses = Vec::new();
            for (learner, fit) in active.into_iter().zip(fits) {
                let loss = |fit| self.loss(fit, &validation, learner.held_out);
                let (before, after) = (loss(&learner.best)?, loss(&fit)?);
                losses.push(format!("{before:.4} to {after:.4}"));
                if after < before - LEAST_GAIN {
                    (learner.best, learner.misses) = (fit, 0);
                } else {
                    (learner.rate, learner.misses) = (learner.rate / 2.0, learner.misses + 1);
                }
            }
            let losses = losses.join(", ");
            let notice = format!("Validation loss in the round up to step {end}: {losses}");
            self.loader.events.notice(notice);
        }
        Ok(())
    }

    /// The rows of each class in each fold. Each stratum is shuffled separately, so that the held-out
    /// fold's labels cannot change which training rows are drawn.
    fn strata(&self) -> Vec<Vec<usize>> {
        let mut strata = vec![Vec::new(); 2 * FOLDS];
        for (row, &label) in self.labels.iter().enumerate() {
            strata[2 * self.folds.of(row) + usize::from(label)].push(row);
        }
        let shuffled = |(stratum, rows)| {
            SeededRng::new("reweighting", self.seed, stratum).pick(rows, usize::MAX)
        };
        strata.into_iter().enumerate().map(shuffled).collect()
    }

    /// Each learner's α after these steps from its best one.
    fn descend(
        &self,
        learners: &mut [&mut Learner],
        strata: &[Vec<usize>],
        steps: Range<usize>,
    ) -> Result<Vec<Alpha>> {
        let mut alphas = Vec::from_iter(learners.iter().map(|one| one.best.alpha.clone()));
        let mut engine = self.loader.engine(depth(&alphas), true)?;
        let task = format!("Learning the reweighting for {}", self.label);
        let advance = self.loader.events.counting(task, Unit::Steps, steps.len());
        for step in steps {
            let mut batch = Vec::new();
            for rows in strata {
                let share = rows.len() as f64 / (DRAWN * self.labels.len()) as f64;
                let drawn = rows.iter().cycle().skip(step * DRAWN % rows.len());
                for &row in drawn.take(DRAWN) {
                    batch.push((&self.answers[row], self.examples(learners, row, share)));
                }
            }
            batch.retain(|(_, examples)| !examples.is_empty());
            let found = gradients(&mut engine, &batch, &alphas, self.site)?;
            for ((alpha, learner), gradient) in alphas.iter_mut().zip(&mut *learners).zip(found) {
                learner.adam.step(alpha, &gradient, learner.rate);
            }
            advance();
        }
        Ok(alphas)
    }

    /// One for each learner that trains on the row.
    fn examples(&self, learners: &[&mut Learner], row: usize, share: f64) -> Vec<Example> {
        let fold = self.folds.of(row);
        let training = learners
            .iter()
            .enumerate()
            .filter(|one| one.1.held_out != fold);
        training
            .map(|(variant, learner)| {
                // The probe that left out the row's fold: one trained on the row has almost no loss on it.
                let probe = &learner.best.probes.probes()[fold];
                Example {
                    variant,
                    gate: learner.gates[row],
                    weights: narrow(probe.weights()),
                    bias: probe.bias(),
                    correct: self.labels[row],
                    share,
                }
            })
            .collect()
    }

    /// Reads every row under each learner's new α, and fits its probes again.
    fn refit(&self, learners: &[&mut Learner], alphas: Vec<Alpha>) -> Result<Vec<Reweighted>> {
        let mut engine = self.loader.engine(depth(&alphas), false)?;
        let (events, total) = (&self.loader.events, self.answers.len());
        let task = format!("Reweighting {}", self.label);
        events.progress(&task, Unit::Questions, 0, total);
        let mut matrices = vec![Vec::new(); learners.len()];
        for start in (0..total).step_by(ROWS_AT_ONCE) {
            let rows = start..total.min(start + ROWS_AT_ONCE);
            let gates = learners.iter().map(|one| &one.gates[rows.clone()]);
            let variants = Vec::from_iter(alphas.iter().zip(gates));
            let answers = &self.answers[rows.clone()];
            let read = activations(&mut engine, answers, &variants, self.site, self.width)?;
            for (matrix, values) in matrices.iter_mut().zip(read) {
                matrix.extend(values);
            }
            events.progress(&task, Unit::Questions, rows.end, total);
        }
        let mut fits = Vec::new();
        for ((learner, alpha), values) in learners.iter().zip(alphas).zip(matrices) {
            fits.push(Reweighted {
                probes: self.probes(&values, learner.held_out)?,
                alpha,
                values,
            });
        }
        Ok(fits)
    }

    pub fn probes(&self, values: &[f32], held_out: usize) -> Result<CrossFit> {
        let (x, params) = (Matrix::new(values, self.width)?, Params::default());
        Ok(CrossFit::nested(x, self.labels, self.folds, &[held_out], None, &params)?.remove(0))
    }

    /// The mean log-loss of those of the rows that are not held out.
    fn loss(&self, fit: &Reweighted, rows: &[usize], held_out: usize) -> Result<f64> {
        let logits = fit.probes.logits(Matrix::new(&fit.values, self.width)?)?;
        let own = rows.iter().filter(|&&row| self.folds.of(row) != held_out);
        let loss = |&row: &usize| {
            let sign = if self.labels[row] { 1.0 } else { -1.0 };
            -logistic(sign * logits[row]).ln()
        };
        Ok(own.clone().map(loss).sum::<f64>() / own.count() as f64)
    }
}

/// How many of the model's layers these need.
fn depth(alphas: &[Alpha]) -> usize {
    alphas.iter().map(|alpha| alpha.q.len()).max().unwrap_or(1)
}
