//! Paired intervals, from resampling whole groups of rows.

use std::collections::HashMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::{Error, Result};

/// An interval needs its statistic in this share of the resamples.
const LEAST_DEFINED: f64 = 0.9;

/// A statistic with its 95% interval. [`Bootstrap::estimate`] gives the percentile interval, which
/// the methods here widen by what resampling cannot see.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The statistic of the rows as they are.
    pub value: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
}

/// Fixed resamples of groups of rows, drawn with replacement.
///
/// A statistic is a function of one weight a row: how often that row's group was drawn. Every
/// statistic sees the same resamples, so the interval of a difference is a paired one.
///
/// ```
/// use truthpath_probe::Bootstrap;
///
/// let before: Vec<f64> = (0..40).map(f64::from).collect();
/// let after: Vec<f64> = before.iter().map(|value| value + 1.0).collect();
/// let subjects: Vec<usize> = (0..40).map(|row| row / 2).collect();
/// let mean = |values: &[f64], weights: &[f64]| {
///     values.iter().zip(weights).map(|(v, w)| v * w).sum::<f64>() / weights.iter().sum::<f64>()
/// };
/// let gain = Bootstrap::new(&subjects, 1000, 0)
///     .estimate(|weights| Some(mean(&after, weights) - mean(&before, weights)))?;
/// assert!(gain.low > 0.999 && gain.high < 1.001);
/// # Ok::<(), truthpath_probe::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Bootstrap {
    group_of_row: Vec<usize>,
    /// For each resample, how often each group was drawn.
    draws: Vec<Vec<u16>>,
}

type Statistics<'a> = &'a (dyn Fn(&[f64]) -> Vec<Option<f64>> + Sync);

impl Bootstrap {
    /// Rows with the same number in `groups` are drawn together.
    pub fn new(groups: &[usize], resamples: usize, seed: u64) -> Self {
        let mut numbers = HashMap::new();
        let number = |&group: &usize| {
            let next = numbers.len();
            *numbers.entry(group).or_insert(next)
        };
        let group_of_row = groups.iter().map(number).collect();
        let (count, mut random) = (numbers.len(), ChaCha8Rng::seed_from_u64(seed));
        let resample = |_| {
            let mut drawn = vec![0_u16; count];
            for _ in 0..count {
                let times = &mut drawn[random.random_range(0..count as u64) as usize];
                *times = times.saturating_add(1);
            }
            drawn
        };
        Self {
            group_of_row,
            draws: (0..resamples).map(resample).collect(),
        }
    }

    pub(crate) fn group_of(&self, row: usize) -> Option<usize> {
        self.group_of_row.get(row).copied()
    }

    /// The number of rows, and so of weights.
    pub fn rows(&self) -> usize {
        self.group_of_row.len()
    }

    /// A statistic and its interval. `statistic` returns `None` where it is undefined.
    ///
    /// # Errors
    /// If it is undefined on the rows as they are, or in more than a tenth of the resamples.
    pub fn estimate(&self, statistic: impl Fn(&[f64]) -> Option<f64> + Sync) -> Result<Estimate> {
        self.resample(&|weights| vec![statistic(weights)]).remove(0)
    }

    /// As [`Bootstrap::estimate`], for several statistics that are cheaper to compute together.
    pub fn estimates(
        &self,
        statistics: impl Fn(&[f64]) -> Vec<Option<f64>> + Sync,
    ) -> Vec<Result<Estimate>> {
        self.resample(&statistics)
    }

    fn resample(&self, statistics: Statistics<'_>) -> Vec<Result<Estimate>> {
        let of_resample = |drawn: &Vec<u16>| {
            let weight = |&group: &usize| f64::from(drawn[group]);
            statistics(&self.group_of_row.iter().map(weight).collect::<Vec<_>>())
        };
        let resampled: Vec<_> = self.draws.par_iter().map(of_resample).collect();
        let estimate = |(index, value): (usize, Option<f64>)| {
            let value = value.filter(|v| v.is_finite()).ok_or(Error::NoRows)?;
            let mut values: Vec<f64> = resampled
                .iter()
                .filter_map(|values| *values.get(index)?)
                .filter(|value| value.is_finite())
                .collect();
            if (values.len() as f64) < (LEAST_DEFINED * resampled.len() as f64).max(1.0) {
                return Err(Error::TooFewToResample);
            }
            values.sort_unstable_by(f64::total_cmp);
            Ok(Estimate {
                value,
                low: quantile(&values, 0.025),
                high: quantile(&values, 0.975),
            })
        };
        let whole = statistics(&vec![1.0; self.rows()]);
        whole.into_iter().enumerate().map(estimate).collect()
    }
}

/// Interpolates between the values of a sorted list that is not empty, as NumPy does.
pub(crate) fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place as usize], sorted[place.ceil() as usize]);
    below + place.fract() * (above - below)
}
