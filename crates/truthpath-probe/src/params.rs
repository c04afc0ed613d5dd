//! Settings of a fit.

use crate::{Error, Result};

/// How probes are fitted. Start from [`Params::default`] and set fields.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Params {
    /// Candidates for scikit-learn's `C`, in any order; a smaller value regularises more. A single
    /// value is used as it is. Default: 10⁻⁵ to 100 in half decades.
    pub strengths: Vec<f64>,
    /// Scale each feature to unit variance over the training rows. Default: true.
    pub standardise: bool,
    /// Give both classes the same total weight, as `class_weight="balanced"`. Default: false.
    pub balanced: bool,
    /// A fit ends when no component of the mean objective's gradient, over centred features,
    /// exceeds this. Default: 10⁻⁴, scikit-learn's `tol`.
    pub tolerance: f64,
    /// The most iterations of one fit; see [`Probe::converged`](crate::Probe::converged).
    /// Default: 1,000.
    pub max_iterations: usize,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            strengths: (-10..=4)
                .map(|half| 10f64.powf(f64::from(half) / 2.0))
                .collect(),
            standardise: true,
            balanced: false,
            tolerance: 1e-4,
            max_iterations: 1000,
        }
    }
}

impl Params {
    /// The same settings, checked, with the strengths distinct and ascending.
    pub(crate) fn checked(&self) -> Result<Self> {
        let refuse = |name, requirement| Err(Error::Parameter { name, requirement });
        let in_range = |strength| (1e-12..=1e12).contains(strength);
        if self.strengths.is_empty() || !self.strengths.iter().all(in_range) {
            return refuse("strengths", "one or more numbers from 1e-12 to 1e12");
        }
        if !(self.tolerance.is_finite() && self.tolerance > 0.0) {
            return refuse("tolerance", "a number above 0");
        }
        if self.max_iterations == 0 {
            return refuse("max_iterations", "1 or more");
        }
        let mut checked = self.clone();
        checked.strengths.sort_by(f64::total_cmp);
        checked.strengths.dedup();
        Ok(checked)
    }
}
