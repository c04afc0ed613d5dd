//! From scores to probabilities.

use crate::Result;
use crate::error::{check_scores, class_counts};

/// For standardised scores. It is above 0, so that calibrating never changes a ranking.
const LEAST_SLOPE: f64 = 1e-3;
const NEWTON_STEPS: usize = 100;

/// The probability that a logit stands for.
pub fn logistic(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// Platt's map from a score to a probability: `logistic(slope · score + intercept)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Calibration {
    /// Above 0.
    pub slope: f64,
    /// The logit of a score of 0.
    pub intercept: f64,
}

impl Calibration {
    /// Fits the map with Platt's smoothed targets, as scikit-learn's `sigmoid` method does. Scores
    /// that do not rise with the label get a nearly flat map, not a falling one.
    ///
    /// # Errors
    /// If a class is missing, a score is not finite, or the lengths differ.
    pub fn fit(scores: &[f64], labels: &[bool]) -> Result<Self> {
        check_scores(scores, labels)?;
        let [negatives, positives] = class_counts(labels.iter().copied())?.map(|n| n as f64);
        let targets = [
            1.0 / (negatives + 2.0),
            (positives + 1.0) / (positives + 2.0),
        ];
        let n = negatives + positives;
        let mean = scores.iter().sum::<f64>() / n;
        let variance = scores.iter().map(|s| (s - mean).powi(2)).sum::<f64>() / n;
        // Equal scores differ from their mean by rounding alone.
        let varies = variance.sqrt() > 1e-12 * mean.abs();
        let spread = if varies { variance.sqrt() } else { 1.0 };
        let rows: Vec<(f64, f64)> = std::iter::zip(scores, labels)
            .map(|(score, &label)| ((score - mean) / spread, targets[usize::from(label)]))
            .collect();

        let rate = rows.iter().map(|row| row.1).sum::<f64>() / n;
        let flat = [0.0, (rate / (1.0 - rate)).ln()];
        let [slope, intercept] = Some(flat)
            .filter(|_| varies)
            .map(|start| minimise(&rows, start))
            .filter(|[slope, _]| *slope > LEAST_SLOPE)
            .unwrap_or([LEAST_SLOPE, flat[1]]);
        Ok(Self {
            slope: slope / spread,
            intercept: intercept - slope * mean / spread,
        })
    }

    /// The probability of `true` at this score.
    pub fn apply(&self, score: f64) -> f64 {
        logistic(self.slope * score + self.intercept)
    }
}

/// Newton's method with step halving, on rows of a score and a target.
fn minimise(rows: &[(f64, f64)], mut point: [f64; 2]) -> [f64; 2] {
    let loss = |[slope, intercept]: [f64; 2]| -> f64 {
        let of_row = |&(score, target): &(f64, f64)| {
            let logit = slope * score + intercept;
            logit.max(0.0) + (-logit.abs()).exp().ln_1p() - target * logit
        };
        rows.iter().map(of_row).sum()
    };
    for _ in 0..NEWTON_STEPS {
        let (mut gradient, mut hessian) = ([0.0; 2], [0.0; 3]);
        for &(score, target) in rows {
            let p = logistic(point[0] * score + point[1]);
            let (first, second) = (p - target, p * (1.0 - p));
            gradient = [gradient[0] + first * score, gradient[1] + first];
            let [a, b, c] = hessian;
            hessian = [a + second * score * score, b + second * score, c + second];
        }
        let [a, b, c] = hessian;
        let step = [
            c * gradient[0] - b * gradient[1],
            a * gradient[1] - b * gradient[0],
        ]
        .map(|part| part / (a * c - b * b));
        let before = loss(point);
        let better = (0..30)
            .map(|halvings| [0, 1].map(|i| point[i] - step[i] * 0.5f64.powi(halvings)))
            .find(|&next| loss(next) < before);
        match better {
            Some(next) => point = next,
            None => break,
        }
    }
    point
}
