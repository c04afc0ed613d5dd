//! The AUROC of cross-fitted scores, with intervals that cover the fitting too.

use truthpath_probe::{Bootstrap, Ranking};

use super::measures::{Stat, stat};

/// Held-out scores from one or more repeats of a fit.
pub struct Rankings(pub Vec<Ranking>);

impl Rankings {
    /// The mean over repeats and folds.
    pub fn auroc(&self, weights: &[f64]) -> Option<f64> {
        let sum: Option<f64> = self.0.iter().map(|one| one.auroc(weights)).sum();
        Some(sum? / self.0.len() as f64)
    }

    pub fn estimate(&self, bootstrap: &Bootstrap) -> Stat {
        let found = stat(bootstrap.estimate(|weights| self.auroc(weights)))?;
        Ok(found.cross_fitted().as_share(self.trials()))
    }

    /// How far its AUROC lies above another's on the same rows.
    pub fn lead(&self, other: &Self, bootstrap: &Bootstrap) -> Stat {
        let lead = |weights: &[f64]| Some(self.auroc(weights)? - other.auroc(weights)?);
        let found = stat(bootstrap.estimate(lead))?;
        Ok(found.cross_fitted().as_difference(self.trials()))
    }

    /// Its AUROC, that of its control, and its lead.
    pub fn versus(&self, control: &Self, bootstrap: &Bootstrap) -> [Stat; 3] {
        [
            self.estimate(bootstrap),
            control.estimate(bootstrap),
            self.lead(control, bootstrap),
        ]
    }

    fn trials(&self) -> f64 {
        self.0.first().map_or(0.0, Ranking::trials)
    }
}
