//! One regression: its training blocks, and the standardisation that follows from them.
//!
//! Its coefficients are the weights of the standardised features and then the intercept. The
//! standardisation is applied to the coefficients, so all regressions read the same data.

use super::design::{Design, Operand};
use super::loss::Loss;
use super::panel::Panel;
use super::vector::{add_scaled, dot, sum, update};
use crate::error::class_counts;
use crate::{Error, Params, Result};

/// A feature with less variance counts as constant: its scale would not fit in `f32`.
const LEAST_VARIANCE: f64 = 1e-60;

/// What a centred feature is multiplied by: 0 for a constant one.
pub(super) fn scale_for(variance: f64, standardise: bool) -> f32 {
    match (variance > LEAST_VARIANCE, standardise) {
        (false, _) => 0.0,
        (true, false) => 1.0,
        (true, true) => variance.sqrt().recip() as f32,
    }
}

pub(super) struct Problem<'a> {
    design: &'a Design,
    /// The training blocks, ascending.
    pub(super) blocks: Vec<usize>,
    pub(super) rows: usize,
    /// The mean loss over the training rows.
    pub(super) loss: Loss,
    class_weights: [f32; 2],
    prior_logit: f32,
    mean: Vec<f64>,
    scale: Vec<f32>,
    /// For every block of the design, its mean less `mean`.
    offsets: Vec<Vec<f32>>,
}

impl<'a> Problem<'a> {
    pub(super) fn new(design: &'a Design, blocks: &[usize], params: &Params) -> Result<Self> {
        let training = || blocks.iter().map(|&block| &design.blocks[block]);
        let counts = class_counts(training().flat_map(|block| block.labels.iter().copied()))?;
        let rows = counts[0] + counts[1];
        let class_weights =
            counts.map(|count| 1.0 / if params.balanced { 2 * count } else { rows } as f32);

        let mut mean = vec![0.0; design.width];
        for block in training() {
            let size = block.labels.len() as f64;
            update(&mut mean, &block.mean, |total, mean| total + size * mean);
        }
        mean.iter_mut().for_each(|total| *total /= rows as f64);
        let mut squares = vec![0.0; design.width];
        let mut loss = Loss::default();
        for block in training() {
            let size = block.labels.len() as f64;
            for (j, squares) in squares.iter_mut().enumerate() {
                *squares += block.squares[j] + size * (block.mean[j] - mean[j]).powi(2);
            }
            loss.extend(&block.labels, class_weights, block.centred.rows());
        }
        let scale = squares
            .iter()
            .map(|s| scale_for(s / rows as f64, params.standardise))
            .collect();
        let offset = |of: &[f64]| of.iter().zip(&mean).map(|(a, b)| (a - b) as f32).collect();
        let offsets = design
            .blocks
            .iter()
            .map(|block| offset(&block.mean))
            .collect();
        let [negative, positive] = [0, 1].map(|class| counts[class] as f32 * class_weights[class]);
        Ok(Self {
            design,
            blocks: blocks.to_vec(),
            rows,
            loss,
            class_weights,
            prior_logit: (positive / negative).ln(),
            mean,
            scale,
            offsets,
        })
    }

    pub(super) fn check_features(&self) -> Result<()> {
        let varies = self.scale.iter().any(|&scale| scale > 0.0);
        if varies {
            Ok(())
        } else {
            Err(Error::ConstantFeatures)
        }
    }

    /// The best coefficients that ignore the features.
    pub(super) fn baseline(&self) -> Vec<f32> {
        let mut coefficients = vec![0.0; self.design.width];
        coefficients.push(self.prior_logit);
        coefficients
    }

    /// The loss of a held-out block, with the training rows' class weights.
    pub(super) fn loss_of(&self, block: usize) -> Loss {
        let block = &self.design.blocks[block];
        let mut loss = Loss::default();
        loss.extend(&block.labels, self.class_weights, block.centred.rows());
        loss
    }

    /// The weights and bias that give the same logits from raw features.
    pub(super) fn raw(&self, coefficients: &[f32]) -> Result<(Vec<f64>, f64)> {
        let scaled = coefficients.iter().zip(&self.scale[..self.design.columns]);
        let weights: Vec<f64> = scaled
            .map(|(&c, &scale)| f64::from(c) * f64::from(scale))
            .collect();
        let at_mean: f64 = weights
            .iter()
            .zip(&self.mean)
            .map(|(w, mean)| w * mean)
            .sum();
        let bias = f64::from(coefficients[self.design.width]) - at_mean;
        if bias.is_finite() {
            Ok((weights, bias))
        } else {
            Err(Error::Overflow)
        }
    }

    /// Each listed block's offset, and its place in a vector over those blocks' rows.
    fn spans(&self, blocks: &[usize]) -> impl Iterator<Item = (&[f32], std::ops::Range<usize>)> {
        blocks.iter().scan(0, |end, &block| {
            let start = *end;
            *end += self.design.blocks[block].centred.rows();
            Some((&self.offsets[block][..], start..*end))
        })
    }
}

/// The logits that each operand's coefficients give to its blocks, in one pass over the data.
pub(super) fn logits(design: &Design, batch: &[(&Problem<'_>, Operand<'_>)]) -> Vec<Vec<f32>> {
    let mut weights = Panel::zeros(batch.len(), design.width);
    for (index, (problem, operand)) in batch.iter().enumerate() {
        let weights = weights.row_mut(index);
        weights.copy_from_slice(&problem.scale);
        update(weights, operand.vector, |scale, coefficient| {
            scale * coefficient
        });
    }
    let scaled = |index: usize| Operand {
        vector: weights.row(index),
        ..batch[index].1
    };
    let mut results = design.dots(&(0..batch.len()).map(scaled).collect::<Vec<_>>());
    for (index, ((problem, operand), logits)) in batch.iter().zip(&mut results).enumerate() {
        for (offset, span) in problem.spans(operand.blocks) {
            let shift = operand.vector[design.width] + dot(offset, weights.row(index));
            logits[span].iter_mut().for_each(|logit| *logit += shift);
        }
    }
    results
}

/// Turns derivatives by the logits of each operand's blocks into gradients by the coefficients,
/// in one pass over the data.
pub(super) fn gradients(design: &Design, batch: &[(&Problem<'_>, Operand<'_>)]) -> Vec<Vec<f32>> {
    let mut results = design.combinations(&batch.iter().map(|item| item.1).collect::<Vec<_>>());
    for ((problem, operand), gradient) in batch.iter().zip(&mut results) {
        let mut by_intercept = 0.0;
        for (offset, span) in problem.spans(operand.blocks) {
            let total = sum(&operand.vector[span]);
            add_scaled(gradient, total, offset);
            by_intercept += total;
        }
        update(gradient, &problem.scale, |slope, scale| slope * scale);
        gradient.push(by_intercept);
    }
    results
}
