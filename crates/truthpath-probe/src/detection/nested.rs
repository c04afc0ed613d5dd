//! Cross-fitting inside the training folds, so that later choices need no held-out row.

use crate::error::check_length;
use crate::solver::{nested, vector};
use crate::{CrossFit, Error, Folds, Matrix, Params, Result};

impl CrossFit {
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
        let fits = nested::fit(x, labels, &members, held_out, &params.checked()?)?;
        let with_folds = |probes| Self {
            probes,
            folds: folds.clone(),
        };
        Ok(fits.into_iter().map(with_folds).collect())
    }

    /// As [`CrossFit::predict`], before the logistic function rounds confident scores together.
    ///
    /// # Errors
    /// If `x` has another shape than in fitting.
    pub fn logits(&self, x: Matrix<'_>) -> Result<Vec<f64>> {
        check_length("rows", self.folds.rows(), x.rows())?;
        let logit = |row| {
            let probe = &self.probes[self.folds.of(row)];
            check_length("columns", probe.weights.len(), x.columns())?;
            Ok(vector::wide_dot(&probe.weights, x.row(row)) + probe.bias)
        };
        (0..x.rows()).map(logit).collect()
    }
}

impl Matrix<'_> {
    /// Each row's dot product with `weights`, summed in `f64`: a stored probe, without its bias.
    ///
    /// # Errors
    /// If there is not one weight a column.
    pub fn dots(&self, weights: &[f32]) -> Result<Vec<f64>> {
        check_length("weights", self.columns(), weights.len())?;
        let weights: Vec<f64> = weights.iter().map(|&weight| weight.into()).collect();
        let dot = |row| vector::wide_dot(&weights, self.row(row));
        Ok((0..self.rows()).map(dot).collect())
    }
}
