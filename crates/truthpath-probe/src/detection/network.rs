//! A probe with one hidden layer, as a baseline for the linear ones.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::logistic;
use crate::error::check_length;
use crate::solver::vector::{add_scaled, dot, vectorised};
use crate::{Error, Folds, Matrix, Result};

const HIDDEN: usize = 32;
const BATCH: usize = 32;
const LEARNING_RATE: f32 = 1e-3;
const WEIGHT_DECAY: f32 = 0.1;
/// Training ends after so many steps and at least as many epochs without a lower validation loss.
const PATIENCE: [usize; 2] = [200, 3];
const MOST_STEPS: usize = 20_000;

/// Each row's logit from multilayer perceptrons (MLPs) that never saw the fold `held_out`.
///
/// Each other fold validates one network, which is trained on the rest and stopped where that
/// fold's log-loss is least. It scores that fold, and the held-out rows get the networks' mean.
/// A network has 32 rectified units on standardised features, and is trained with AdamW.
///
/// # Errors
/// With fewer than three folds, a fold that lacks a class, or lengths that differ.
pub fn mlp_logits(
    x: Matrix<'_>,
    labels: &[bool],
    folds: &Folds,
    held_out: usize,
    seed: u64,
) -> Result<Vec<f64>> {
    check_length("labels", x.rows(), labels.len())?;
    let members = folds.members(labels)?;
    if members.len() < 3 || held_out >= members.len() {
        return Err(Error::Parameter {
            name: "the held-out fold",
            requirement: "one of three or more folds",
        });
    }
    let others = Vec::from_iter((0..members.len()).filter(|&fold| fold != held_out));
    let fit = |&fold: &usize| {
        let trains = |row: &usize| ![held_out, fold].contains(&folds.of(*row));
        let training = Vec::from_iter((0..x.rows()).filter(trains));
        let rows = Standardised::new(x, &training);
        let network = Network::train(&rows, labels, training, &members[fold], seed);
        Vec::from_iter((0..x.rows()).map(|row| network.forward(rows.get(row)).1))
    };
    let logits: Vec<_> = others.par_iter().map(fit).collect();
    let of_row = |row| match others.binary_search(&folds.of(row)) {
        Ok(network) => logits[network][row],
        Err(_) => logits.iter().map(|all| all[row]).sum::<f64>() / logits.len() as f64,
    };
    Ok((0..x.rows()).map(of_row).collect())
}

/// Every row, scaled by the training rows' mean and spread, with a last feature of 1 for the biases.
struct Standardised {
    values: Vec<f32>,
    width: usize,
}

impl Standardised {
    fn new(x: Matrix<'_>, training: &[usize]) -> Self {
        let mean_of = |term: &dyn Fn(usize, f64) -> f64| {
            let mut sums = vec![0.0; x.columns()];
            for &row in training {
                for (column, &value) in x.row(row).iter().enumerate() {
                    sums[column] += term(column, value.into()) / training.len() as f64;
                }
            }
            sums
        };
        let means = mean_of(&|_, value| value);
        let variances = mean_of(&|column, value| (value - means[column]).powi(2));
        let scaled = |((&value, mean), variance): ((&f32, &f64), &f64)| {
            let is_constant = variance.sqrt() <= 1e-9 * mean.abs();
            let spread = if is_constant {
                f64::INFINITY
            } else {
                variance.sqrt()
            };
            ((f64::from(value) - mean) / spread) as f32
        };
        let of_row = |row| (x.row(row).iter().zip(&means).zip(&variances).map(scaled)).chain([1.0]);
        Self {
            values: (0..x.rows()).flat_map(of_row).collect(),
            width: x.columns() + 1,
        }
    }

    fn get(&self, row: usize) -> &[f32] {
        &self.values[row * self.width..][..self.width]
    }
}

/// `[HIDDEN, width]` weights, then the output's `HIDDEN` weights, and then its bias.
#[derive(Clone)]
struct Network(Vec<f32>);

impl Network {
    fn train(
        rows: &Standardised,
        labels: &[bool],
        mut training: Vec<usize>,
        validation: &[usize],
        seed: u64,
    ) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let inputs = std::iter::repeat_n(rows.width, HIDDEN * rows.width).chain([HIDDEN; HIDDEN]);
        let weights = inputs.map(|inputs| random.random_range(-1.0..1.0) / (inputs as f32).sqrt());
        let mut network = Self(weights.chain([0.0]).collect());
        let mut moments = vec![[0.0; 2]; network.0.len()];
        let mut gradient = vec![0.0; network.0.len()];

        let patience = PATIENCE[0].max(PATIENCE[1] * training.len().div_ceil(BATCH));
        let (mut best, mut least, mut best_step, mut step) = (network.clone(), f64::MAX, 0, 0);
        while step < MOST_STEPS.min(best_step + patience) {
            training.shuffle(&mut random);
            for batch in training.chunks(BATCH) {
                gradient.fill(0.0);
                for &row in batch {
                    network.add_gradient(rows.get(row), labels[row], batch.len(), &mut gradient);
                }
                step += 1;
                network.descend(&gradient, &mut moments, step);
            }
            let loss = validation.iter().map(|&row| {
                let logit = network.forward(rows.get(row)).1;
                -logistic(if labels[row] { logit } else { -logit }).ln()
            });
            let loss = loss.sum::<f64>();
            if loss < least {
                (best, least, best_step) = (network.clone(), loss, step);
            }
        }
        best
    }

    /// The hidden units, and the logit.
    fn forward(&self, row: &[f32]) -> ([f32; HIDDEN], f64) {
        let (first, last) = self.0.split_at(HIDDEN * row.len());
        let hidden: [f32; HIDDEN] =
            std::array::from_fn(|unit| dot(&first[unit * row.len()..][..row.len()], row).max(0.0));
        (
            hidden,
            f64::from(dot(&last[..HIDDEN], &hidden) + last[HIDDEN]),
        )
    }

    /// Adds one row's part of the gradient of a batch's mean log-loss.
    fn add_gradient(&self, row: &[f32], label: bool, batch: usize, gradient: &mut [f32]) {
        let (hidden, logit) = self.forward(row);
        let error = (logistic(logit) - f64::from(label)) as f32 / batch as f32;
        let output = &self.0[HIDDEN * row.len()..];
        let (first, last) = gradient.split_at_mut(HIDDEN * row.len());
        for (unit, weights) in first.chunks_exact_mut(row.len()).enumerate() {
            if hidden[unit] > 0.0 {
                add_scaled(weights, error * output[unit], row);
            }
        }
        add_scaled(&mut last[..HIDDEN], error, &hidden);
        last[HIDDEN] += error;
    }

    /// One step of AdamW, counted from 1.
    fn descend(&mut self, gradient: &[f32], moments: &mut [[f32; 2]], step: usize) {
        let [first, second] = [0.9_f32, 0.999].map(|rate| 1.0 - rate.powi(step as i32));
        let all = self.0.iter_mut().zip(gradient).zip(moments);
        vectorised!(for ((weight, &slope), [mean, square]) in all {
            // The moments of an idle unit would shrink to subnormal numbers, which are slow.
            let slope = slope + 1e-15;
            *mean += 0.1 * (slope - *mean);
            *square += 0.001 * (slope * slope - *square);
            let direction = *mean / first / ((*square / second).sqrt() + 1e-8);
            *weight -= LEARNING_RATE * (direction + WEIGHT_DECAY * *weight);
        });
    }
}
