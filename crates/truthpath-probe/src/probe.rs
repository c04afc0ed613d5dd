//! One fitted probe.

use crate::detection::logistic;
use crate::error::check_length;
use crate::solver::{self, vector};
use crate::{Matrix, Params, Result};

/// An L2-regularised logistic probe, with the objective of scikit-learn's `LogisticRegression`:
/// `C` times the summed log-loss, plus half the squared weights. The bias is not penalised.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub(crate) weights: Vec<f64>,
    pub(crate) bias: f64,
    pub(crate) strength: f64,
    pub(crate) converged: bool,
}

impl Probe {
    /// Fits a probe to all rows. Given several strengths, it takes the one with the least
    /// log-loss over up to five stratified splits, each of which keeps `groups` whole.
    ///
    /// # Errors
    /// With one class, constant features, too few rows to choose a strength, lengths that
    /// differ, or settings out of range.
    pub fn fit(x: Matrix<'_>, labels: &[bool], groups: &[usize], params: &Params) -> Result<Self> {
        check_length("labels", x.rows(), labels.len())?;
        check_length("groups", x.rows(), groups.len())?;
        let rows: Vec<usize> = (0..x.rows()).collect();
        solver::fit_rows(x, labels, groups, &rows, &params.checked()?)
    }

    /// Each row's probability of `true`.
    ///
    /// # Errors
    /// If `x` has another number of columns than the training rows had.
    pub fn predict(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        (0..x.rows())
            .map(|row| self.logit(x.row(row)).map(logistic))
            .collect()
    }

    /// The weights of the raw features: any standardisation is folded in, so the logit is
    /// `weights · x + bias`.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The logit of a row of zeros.
    pub fn bias(&self) -> f64 {
        self.bias
    }

    /// The `C` that it was fitted with.
    pub fn strength(&self) -> f64 {
        self.strength
    }

    /// Whether the fit reached [`Params::tolerance`]. If not, it ran out of iterations or of
    /// 32-bit precision, and the weights are its last.
    pub fn converged(&self) -> bool {
        self.converged
    }

    /// The logit of one row.
    pub fn logit(&self, features: &[f32]) -> Result<f64> {
        check_length("columns", self.weights.len(), features.len())?;
        Ok(vector::wide_dot(&self.weights, features) + self.bias)
    }
}
