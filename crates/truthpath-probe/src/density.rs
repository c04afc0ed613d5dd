//! Smooth densities, and whether they have two peaks.

use std::collections::HashSet;
use std::f64::consts::TAU;
use std::ops::RangeInclusive;

use crate::bootstrap::quantile;
use crate::metrics::wilson_ends;
use crate::{Error, Estimate, Result};

const POINTS: usize = 101;
/// The least share of the curve's area on either side of a valley.
const LEAST_SIDE: f64 = 0.1;

/// A Gaussian kernel density at 101 even points, under any weighting of its rows.
///
/// The bandwidth is Silverman's, and at least the distance between two points. The curve is
/// reflected at both ends of its range, so that a peak at an end keeps its height.
#[derive(Clone, Debug)]
pub struct Density {
    low: f64,
    step: f64,
    /// Each value's row, and its distance from `low` in steps.
    places: Vec<(usize, f64)>,
    /// By distance in steps.
    kernel: Vec<f64>,
}

impl Density {
    /// `values` holds rows with a value of each. One outside `range` counts in the total only.
    ///
    /// # Errors
    /// Without values, with one that is not finite, or with an empty range.
    pub fn new(values: &[(usize, f64)], range: RangeInclusive<f64>) -> Result<Self> {
        let (low, high) = range.into_inner();
        let step = (high - low) / (POINTS - 1) as f64;
        if !(step.is_normal() && step > 0.0) {
            return Err(Error::Parameter {
                name: "a density's range",
                requirement: "finite and wider than 0",
            });
        }
        if let Some(&(row, _)) = values.iter().find(|(_, value)| !value.is_finite()) {
            return Err(Error::NonFinite { row, column: 0 });
        }
        if values.is_empty() {
            return Err(Error::NoRows);
        }
        let places: Vec<_> = values
            .iter()
            .map(|&(row, value)| (row, (value - low) / step))
            .collect();
        let width = bandwidth(places.iter().map(|place| place.1).collect()).max(1.0);
        let height = |distance: usize| {
            (-0.5 * (distance as f64 / width).powi(2)).exp() / (TAU.sqrt() * width * step)
        };
        Ok(Self {
            low,
            step,
            places,
            kernel: (0..2 * POINTS).map(height).collect(),
        })
    }

    /// The values at which the density is given.
    pub fn points(&self) -> impl Iterator<Item = f64> {
        (0..POINTS).map(|point| self.low + point as f64 * self.step)
    }

    /// The density at each point when each row counts `weights[row]` times; `None` if none counts.
    pub fn heights(&self, weights: &[f64]) -> Option<Vec<f64>> {
        let last = POINTS - 1;
        let (mut mass, mut total) = ([0.0; POINTS + 1], 0.0);
        for &(row, place) in &self.places {
            let weight = weights.get(row).copied().unwrap_or(0.0);
            total += weight;
            if (0.0..=last as f64).contains(&place) {
                mass[place as usize] += weight * (1.0 - place.fract());
                mass[place as usize + 1] += weight * place.fract();
            }
        }
        let height = |at: usize| {
            let from = |source: usize| {
                let images = [at.abs_diff(source), at + source, 2 * last - at - source];
                mass[source] * images.iter().map(|&far| self.kernel[far]).sum::<f64>()
            };
            (0..POINTS).map(from).sum::<f64>() / total
        };
        (total > 0.0).then(|| (0..POINTS).map(height).collect())
    }

    /// Completes the resampled interval of a height, which is a share of the values near its point.
    pub fn interval(&self, height: Estimate) -> Estimate {
        let rows: HashSet<_> = self.places.iter().map(|place| place.0).collect();
        let top = self.kernel[0].max(height.value);
        let ends = wilson_ends(height.value / top, rows.len() as f64);
        height.including(top * ends.low, top * ends.high)
    }

    /// How far the deepest valley lies under the lower of the peaks on either side of it, as a
    /// share of the highest peak: 0 for one peak, 1 for two equal ones that are wholly apart.
    /// Each side must hold a tenth of the area, so that a few stray values make no peak.
    pub fn valley(&self, weights: &[f64]) -> Option<f64> {
        let heights = self.heights(weights)?;
        let peak = |part: &[f64]| part.iter().copied().fold(0.0, f64::max);
        let depth = |at: usize| peak(&heights[..=at]).min(peak(&heights[at..])) - heights[at];
        let highest = Some(peak(&heights)).filter(|&height| height > 0.0)?;
        let area: f64 = heights.iter().sum();
        let is_valley = |&at: &usize| {
            let left = heights[..at].iter().sum::<f64>() / area;
            heights[at] <= heights[at - 1].min(heights[at + 1])
                && (LEAST_SIDE..=1.0 - LEAST_SIDE).contains(&left)
        };
        let valleys = (1..POINTS - 1).filter(is_valley);
        Some(valleys.map(depth).fold(0.0, f64::max) / highest)
    }
}

fn bandwidth(mut values: Vec<f64>) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    let n = values.len() as f64;
    let mean = values.iter().sum::<f64>() / n;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    let deviation = (squares / (n - 1.0).max(1.0)).sqrt();
    let spread = (quantile(&values, 0.75) - quantile(&values, 0.25)) / 1.34;
    0.9 * deviation.min(spread) * n.powf(-0.2)
}
