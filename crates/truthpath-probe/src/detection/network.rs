//! A probe with one hidden layer.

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
    Ok(fit(x, labels, folds, held_out, seed, false)?.1)
}

/// The mean of some networks, as one. It takes features as they are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mlp {
    /// `[units, features]`.
    pub weights: Vec<f32>,
    /// One for each unit.
    pub biases: Vec<f32>,
    /// The weight of each unit in the logit.
    pub outputs: Vec<f32>,
    /// The logit's own bias.
    pub bias: f32,
}

impl Mlp {
    /// As [`mlp_logits`], but each step hides a quarter of each row's features. Also gives the
    /// network that scored the held-out fold.
    ///
    /// # Errors
    /// As [`mlp_logits`].
    pub fn with_dropout(
        x: Matrix<'_>,
        labels: &[bool],
        folds: &Folds,
        held_out: usize,
        seed: u64,
    ) -> Result<(Self, Vec<f64>)> {
        fit(x, labels, folds, held_out, seed, true)
    }

    /// The logit of one row, which must not be empty.
    pub fn logit(&self, row: &[f32]) -> f64 {
        let units = self
            .weights
            .chunks(row.len())
            .zip(&self.biases)
            .zip(&self.outputs);
        let terms =
            units.map(|((weights, bias), output)| (dot(weights, row) + bias).max(0.0) * output);
        terms.map(f64::from).sum::<f64>() + f64::from(self.bias)
    }

    /// Adds a `share` of a network that takes standardised rows.
    fn add(&mut self, network: &Network, rows: &Standardised, share: f32) {
        let (first, last) = network.0.split_at(HIDDEN * rows.width);
        for unit in first.chunks(rows.width) {
            let weights = unit
                .iter()
                .zip(&rows.spreads)
                .map(|(&weight, spread)| f64::from(weight) / spread);
            let shift: f64 = weights
                .clone()
                .zip(&rows.means)
                .map(|(weight, mean)| weight * mean)
                .sum();
            self.weights.extend(weights.map(|weight| weight as f32));
            self.biases.push(unit[rows.width - 1] - shift as f32);
        }
        self.outputs
            .extend(last[..HIDDEN].iter().map(|output| share * output));
        self.bias += share * last[HIDDEN];
    }
}

fn fit(
    x: Matrix<'_>,
    labels: &[bool],
    folds: &Folds,
    held_out: usize,
    seed: u64,
    drops: bool,
) -> Result<(Mlp, Vec<f64>)> {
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
        let network = Network::train(&rows, labels, training, &members[fold], seed, drops);
        let logits = Vec::from_iter((0..x.rows()).map(|row| network.forward(rows.get(row)).1));
        let values = Vec::new();
        ((network, Standardised { values, ..rows }), logits)
    };
    let ((networks, logits), mut mean): ((Vec<_>, Vec<_>), _) =
        (others.par_iter().map(fit).unzip(), Mlp::default());
    for (network, rows) in &networks {
        mean.add(network, rows, 1.0 / networks.len() as f32);
    }
    let of_row = |row| match others.binary_search(&folds.of(row)) {
        Ok(network) => logits[network][row],
        Err(_) => logits.iter().map(|all| all[row]).sum::<f64>() / logits.len() as f64,
    };
    Ok((mean, (0..x.rows()).map(of_row).collect()))
}

/// Every row, scaled by the training rows' mean and spread, with a last feature of 1 for the biases.
struct Standardised {
    values: Vec<f32>,
    width: usize,
    means: Vec<f64>,
    /// Infinite for a constant feature.
    spreads: Vec<f64>,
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
        let spread = |(variance, mean): (&f64, &f64)| match variance.sqrt() {
            spread if spread <= 1e-9 * mean.abs() => f64::INFINITY,
            spread => spread,
        };
        let spreads = Vec::from_iter(variances.iter().zip(&means).map(spread));
        let scaled = |((&value, mean), spread): ((&f32, &f64), &f64)| {
            ((f64::from(value) - mean) / spread) as f32
        };
        let of_row = |row| (x.row(row).iter().zip(&means).zip(&spreads).map(scaled)).chain([1.0]);
        Self {
            values: (0..x.rows()).flat_map(of_row).collect(),
            width: x.columns() + 1,
            means,
            spreads,
        }
    }

    fn get(&self, row: usize) -> &[f32] {
        &self.values[row * self.width..][..self.width]
    }
}

/// The others grow, so that the expected row stays the same.
fn drop_a_quarter(features: &mut [f32], random: &mut ChaCha8Rng) {
    for features in features.chunks_mut(32) {
        let bits: u64 = random.random();
        for (at, feature) in features.iter_mut().enumerate() {
            *feature *= f32::from(bits >> (2 * at) & 3 != 0) * (4.0 / 3.0);
        }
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
        drops: bool,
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
                    let mut shown = rows.get(row).to_vec();
                    if drops {
                        drop_a_quarter(&mut shown[..rows.width - 1], &mut random);
                    }
                    network.add_gradient(&shown, labels[row], batch.len(), &mut gradient);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_network_scores_the_held_out_fold_and_learns_what_no_line_can() {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let signs = Vec::from_iter((0..400).map(|row| [row % 2, row / 2 % 2]));
        let mut feature = |sign: usize| 50.0 + 3.0 * sign as f32 + random.random_range(-0.5..0.5);
        let values = Vec::from_iter(
            signs
                .iter()
                .flat_map(|&[a, b]| [a, a, a, b, b, b].map(&mut feature)),
        );
        let labels = Vec::from_iter(signs.iter().map(|[a, b]| a == b));
        let folds = Folds::stratified(&labels, &Vec::from_iter(0..400), 4, 0).unwrap();
        let x = Matrix::new(&values, 6).unwrap();
        let (mlp, logits) = Mlp::with_dropout(x, &labels, &folds, 1, 0).unwrap();
        for row in (0..400).filter(|&row| folds.of(row) == 1) {
            assert!((mlp.logit(x.row(row)) - logits[row]).abs() < 1e-2);
            assert_eq!(logits[row] > 0.0, labels[row]);
        }
    }
}
