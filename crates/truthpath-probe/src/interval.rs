//! What resampling cannot see, added to its intervals: outcomes that no row happens to show, and
//! the noise of fitting.

use crate::Estimate;
use crate::metrics::{Z_95, wilson_ends};

impl Estimate {
    /// For a statistic from 0 to 1 that is no more certain than a share of so many `trials`. The
    /// interval takes in Wilson's, so that 0 of 12 reaches 0.24.
    #[must_use]
    pub fn as_share(self, trials: f64) -> Self {
        let ends = wilson_ends(self.value.clamp(0.0, 1.0), trials);
        self.including(ends.low, ends.high).within(0.0, 1.0)
    }

    /// For a difference of shares. The interval leaves room for a kind of row that is too rare to
    /// have shown in so many `trials`.
    #[must_use]
    pub fn as_difference(self, trials: f64) -> Self {
        self.reaching(unseen_share(trials))
    }

    /// For a measure of cross-fitted scores. Each row also trains the probes that score the other
    /// folds. So every pair of rows counts twice, where resampling the scores counts it once. That
    /// doubles the variance where the labels are random, and adds less where there is a signal.
    #[must_use]
    pub fn cross_fitted(self) -> Self {
        self.stretched(std::f64::consts::SQRT_2)
    }

    /// For a mean of few values, whose spread is itself uncertain, as in Student's t.
    pub(crate) fn of_few(self, count: f64) -> Self {
        let (z, freedom) = (Z_95, (count - 1.0).max(1.0));
        // The first terms of the Cornish-Fisher expansion.
        let t = z
            + (z.powi(3) + z) / (4.0 * freedom)
            + (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / (96.0 * freedom * freedom);
        self.stretched(t / z * (1.0 + freedom.recip()).sqrt())
    }

    fn stretched(self, factor: f64) -> Self {
        let stretch = |end: f64| self.value + factor * (end - self.value);
        self.including(stretch(self.low), stretch(self.high))
    }

    pub(crate) fn reaching(self, distance: f64) -> Self {
        self.including(self.value - distance, self.value + distance)
    }

    pub(crate) fn including(self, low: f64, high: f64) -> Self {
        Self {
            low: self.low.min(low),
            high: self.high.max(high),
            ..self
        }
    }

    pub(crate) fn within(self, least: f64, most: f64) -> Self {
        Self {
            low: self.low.max(least),
            high: self.high.min(most),
            ..self
        }
    }
}

/// The upper end of Wilson's interval for none of so many `trials`.
pub(crate) fn unseen_share(trials: f64) -> f64 {
    wilson_ends(0.0, trials).high
}

/// The trials of a share that is as certain as a high AUROC over these labels, by Hanley and
/// McNeil's variance. For [`Estimate::as_share`] and [`Estimate::as_difference`].
pub fn auroc_trials(labels: impl IntoIterator<Item = bool>) -> f64 {
    let mut counts = [0.0; 2];
    for label in labels {
        counts[usize::from(label)] += 1.0;
    }
    4.0 * counts[0] * counts[1] / f64::max(counts[0] + counts[1], 1.0)
}
