//! The caller's features.

use crate::error::check_length;
use crate::solver::vector;
use crate::{Error, Result};

/// Borrowed, finite features in row-major order: one row a question.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    values: &'a [f32],
    columns: usize,
}

impl<'a> Matrix<'a> {
    /// Views `values` as rows of `columns` features.
    ///
    /// # Errors
    /// If the values do not fill whole rows, or one is NaN or infinite.
    pub fn new(values: &'a [f32], columns: usize) -> Result<Self> {
        if columns == 0 || !values.len().is_multiple_of(columns) {
            return Err(Error::Shape {
                values: values.len(),
                columns,
            });
        }
        for (row, features) in values.chunks_exact(columns).enumerate() {
            // A scan with no early exit is vectorised; `position` is not.
            if features.iter().fold(false, |bad, x| bad | !x.is_finite()) {
                let column = features.iter().take_while(|x| x.is_finite()).count();
                return Err(Error::NonFinite { row, column });
            }
        }
        Ok(Self { values, columns })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.len() / self.columns
    }

    /// The number of features in a row.
    pub fn columns(&self) -> usize {
        self.columns
    }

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

    pub(crate) fn row(&self, row: usize) -> &'a [f32] {
        &self.values[row * self.columns..][..self.columns]
    }
}
