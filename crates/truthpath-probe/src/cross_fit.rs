//! Probes that score only rows they never saw.

use crate::error::check_length;
use crate::{Folds, Matrix, Params, Probe, Result, solver};

/// One probe a fold, fitted to the rows outside that fold.
#[derive(Clone, Debug, PartialEq)]
pub struct CrossFit {
    pub(crate) probes: Vec<Probe>,
    pub(crate) folds: Folds,
}

impl CrossFit {
    /// Fits the probes. A fold's standardisation, class weights and strength come from its
    /// training rows alone.
    ///
    /// # Errors
    /// If a fold lacks a class under `labels`, and as [`Probe::fit`].
    pub fn new(x: Matrix<'_>, labels: &[bool], folds: &Folds, params: &Params) -> Result<Self> {
        check_length("labels", x.rows(), labels.len())?;
        let probes = solver::fit_folds(x, labels, folds, &params.checked()?)?;
        Ok(Self {
            probes,
            folds: folds.clone(),
        })
    }

    /// Each row's probability of `true`, from the probe that never saw it. `x` holds the same
    /// questions in the same order as in fitting, but may hold other activations of them, such as
    /// those after a knockout.
    ///
    /// # Errors
    /// If `x` has another shape than in fitting.
    pub fn predict(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        check_length("rows", self.folds.rows(), x.rows())?;
        (0..x.rows())
            .map(|row| self.probes[self.folds.of(row)].probability(x.row(row)))
            .collect()
    }

    /// The probes, indexed by the fold that each one left out.
    pub fn probes(&self) -> &[Probe] {
        &self.probes
    }
}
