//! Probes that score only rows they never saw.

use crate::detection::logistic;
use crate::error::check_length;
use crate::{Error, Folds, Matrix, Params, Probe, Result, solver};

/// One probe a fold, fitted to the rows outside that fold.
#[derive(Clone, Debug, PartialEq)]
pub struct CrossFit {
    probes: Vec<Probe>,
    /// For each fold, the regressions that chose its strength, each without one more fold.
    trials: Vec<Vec<Probe>>,
    folds: Folds,
}

impl CrossFit {
    /// Fits the probes. A fold's standardisation, class weights and strength come from its
    /// training rows alone.
    ///
    /// # Errors
    /// If a fold lacks a class under `labels`, and as [`Probe::fit`].
    pub fn new(x: Matrix<'_>, labels: &[bool], folds: &Folds, params: &Params) -> Result<Self> {
        check_length("labels", x.rows(), labels.len())?;
        let (probes, trials) = solver::fit_folds(x, labels, folds, &params.checked()?)?;
        Ok(Self {
            probes,
            trials: trials.into_iter().flatten().collect(),
            folds: folds.clone(),
        })
    }

    /// One fit for each fold of `held_out`, none of whose probes sees that fold.
    ///
    /// In each, the held-out fold's probe is fitted to all other folds. Another fold's probe leaves
    /// out that fold too, and has the same strength. So the scores of the training rows are
    /// validation scores, fit for choosing a layer, a calibration or a threshold. With `among`,
    /// only the rows that it marks are trained on.
    ///
    /// # Errors
    /// If the rows that one of the probes trains on lack a class, and as [`CrossFit::new`].
    pub fn nested(
        x: Matrix<'_>,
        labels: &[bool],
        folds: &Folds,
        held_out: &[usize],
        among: Option<&[bool]>,
        params: &Params,
    ) -> Result<Vec<Self>> {
        check_length("labels", x.rows(), labels.len())?;
        check_length("rows", folds.rows(), x.rows())?;
        check_length("marks", x.rows(), among.map_or(x.rows(), <[_]>::len))?;
        if held_out.iter().any(|&fold| fold >= folds.count()) {
            return Err(Error::Parameter {
                name: "a held-out fold",
                requirement: "below the number of folds",
            });
        }
        let mut members = vec![Vec::new(); folds.count()];
        for row in (0..x.rows()).filter(|&row| among.is_none_or(|marks| marks[row])) {
            members[folds.of(row)].push(row);
        }
        let fits = solver::nested::fit(x, labels, &members, held_out, &params.checked()?)?;
        let with_folds = |probes| Self {
            probes,
            trials: Vec::new(),
            folds: folds.clone(),
        };
        Ok(fits.into_iter().map(with_folds).collect())
    }

    /// What [`CrossFit::nested`] gives with every fold held out, if choosing the strengths has
    /// fitted all of that already. It has with four or five folds.
    pub fn as_nested(&self) -> Option<Vec<Self>> {
        let count = self.probes.len();
        let of_fold = |fold: usize| {
            let mut probes = self.trials[fold].clone();
            probes.insert(fold, self.probes[fold].clone());
            Self {
                probes,
                trials: Vec::new(),
                folds: self.folds.clone(),
            }
        };
        let is_whole =
            self.trials.len() == count && self.trials.iter().all(|own| own.len() + 1 == count);
        is_whole.then(|| (0..count).map(of_fold).collect())
    }

    /// Each row's probability of `true`, from the probe that never saw it. `x` holds the same
    /// questions in the same order as in fitting, but may hold other activations of them, such as
    /// those after a knockout.
    ///
    /// # Errors
    /// If `x` has another shape than in fitting.
    pub fn predict(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        Ok(self.logits(x)?.into_iter().map(logistic).collect())
    }

    /// As [`CrossFit::predict`], before the logistic function rounds confident scores together.
    ///
    /// # Errors
    /// If `x` has another shape than in fitting.
    pub fn logits(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        self.logits_of(x, &self.folds)
    }

    /// As [`CrossFit::logits`], for other rows than in fitting, such as more tokens of the same
    /// texts. Each gets the probe that left out its fold in `folds`.
    ///
    /// # Errors
    /// If `x` has another width than in fitting, or `folds` does not fit.
    pub fn logits_of(&self, x: Matrix<'_>, folds: &Folds) -> Result<Vec<f64>> {
        check_length("rows", folds.rows(), x.rows())?;
        check_length("folds", self.probes.len(), folds.count())?;
        (0..x.rows())
            .map(|row| self.probes[folds.of(row)].logit(x.row(row)))
            .collect()
    }

    /// The probes, indexed by the fold that each one left out.
    pub fn probes(&self) -> &[Probe] {
        &self.probes
    }
}
