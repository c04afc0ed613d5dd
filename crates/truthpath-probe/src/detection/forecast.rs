//! Measures of predicted probabilities, under the weights of a resample.

use crate::ranking::Ranked;
use crate::{Error, Ranking, Result};

const BINS: usize = 10;

/// Probabilities of `true` beside the labels. Each measure takes one weight a row, as
/// [`Bootstrap`](crate::Bootstrap) gives them, and is `None` where no row counts.
#[derive(Clone, Debug)]
pub struct Forecast {
    ranking: Ranking,
    rows: Vec<(f64, bool)>,
}

/// The rows whose probabilities lie in one tenth of the scale, its upper end included.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Bin {
    /// How many there are.
    pub rows: usize,
    /// How many of them are `true`.
    pub positives: usize,
    /// Their mean probability.
    pub predicted: f64,
}

impl Forecast {
    /// `folds` holds each row's fold. Rows are ranked within their fold only.
    ///
    /// # Errors
    /// If a value is no probability, or the lengths differ.
    pub fn new(probabilities: &[f64], labels: &[bool], folds: &[usize]) -> Result<Self> {
        let ranking = Ranking::new(probabilities, labels, folds)?;
        if probabilities.iter().any(|p| !(0.0..=1.0).contains(p)) {
            return Err(Error::Parameter {
                name: "a probability",
                requirement: "from 0 to 1",
            });
        }
        let rows = probabilities.iter().copied().zip(labels.iter().copied());
        Ok(Self {
            ranking,
            rows: rows.collect(),
        })
    }

    /// As [`Ranking::auroc`].
    pub fn auroc(&self, weights: &[f64]) -> Option<f64> {
        self.ranking.auroc(weights)
    }

    /// The area under the precision-recall curve of finding `class`, in steps as scikit-learn's
    /// `average_precision_score`. It is the mean over the folds that hold that class.
    pub fn average_precision(&self, class: bool, weights: &[f64]) -> Option<f64> {
        let (mut sum, mut folds) = (0.0, 0.0);
        for fold in self.ranking.rows.chunk_by(|a, b| a.fold == b.fold) {
            let mut ties = fold.chunk_by(|a, b| a.score == b.score);
            let (mut area, mut found, mut taken) = (0.0, 0.0, 0.0);
            while let Some(tied) = if class { ties.next_back() } else { ties.next() } {
                let before = found;
                for one in tied {
                    let weight = weights.get(one.row).unwrap_or(&0.0);
                    taken += weight;
                    found += weight * f64::from(one.label == class);
                }
                if found > before {
                    area += (found - before) * found / taken;
                }
            }
            if found > 0.0 {
                sum += area / found;
                folds += 1.0;
            }
        }
        (folds > 0.0).then(|| sum / folds)
    }

    /// The share of `false` rows that is caught by flagging the least probable rows, up to where
    /// `false_positive_rate` of the `true` ones are flagged. Equal scores are flagged in proportion.
    /// It is the mean over the folds that hold both classes.
    pub fn recall_at(&self, false_positive_rate: f64, weights: &[f64]) -> Option<f64> {
        let classes = |rows: &[Ranked]| {
            let mut sums = [0.0; 2];
            for one in rows {
                sums[usize::from(one.label)] += weights.get(one.row).unwrap_or(&0.0);
            }
            sums
        };
        let (mut sum, mut folds) = (0.0, 0.0);
        for fold in self.ranking.rows.chunk_by(|a, b| a.fold == b.fold) {
            let [all_false, all_true] = classes(fold);
            if all_false * all_true == 0.0 {
                continue;
            }
            let mut allowed = false_positive_rate * all_true;
            for [caught, flagged] in fold.chunk_by(|a, b| a.score == b.score).map(classes) {
                if flagged > allowed {
                    sum += caught / all_false * allowed / flagged;
                    break;
                }
                sum += caught / all_false;
                allowed -= flagged;
            }
            folds += 1.0;
        }
        (folds > 0.0).then(|| sum / folds)
    }

    /// The mean squared difference between probability and label.
    pub fn brier(&self, weights: &[f64]) -> Option<f64> {
        let square =
            |(&(p, label), weight): (&(f64, bool), &f64)| weight * (p - f64::from(label)).powi(2);
        self.per_weight(self.rows.iter().zip(weights).map(square).sum(), weights)
    }

    /// The expected calibration error: the distance between predicted and observed share in each
    /// [`Bin`], weighted by its rows.
    pub fn calibration_error(&self, weights: &[f64]) -> Option<f64> {
        let mut excess = [0.0; BINS];
        for (&(p, label), weight) in self.rows.iter().zip(weights) {
            excess[bin_of(p)] += weight * (p - f64::from(label));
        }
        self.per_weight(excess.iter().map(|excess| excess.abs()).sum(), weights)
    }

    /// The bins that hold a row, from the lowest.
    pub fn reliability(&self) -> Vec<Bin> {
        let mut bins = vec![Bin::default(); BINS];
        for &(p, label) in &self.rows {
            let bin = &mut bins[bin_of(p)];
            bin.rows += 1;
            bin.positives += usize::from(label);
            bin.predicted += p;
        }
        bins.retain(|bin| bin.rows > 0);
        for bin in &mut bins {
            bin.predicted /= bin.rows as f64;
        }
        bins
    }

    pub(super) fn labels(&self) -> impl Iterator<Item = bool> + Clone {
        self.rows.iter().map(|&(_, label)| label)
    }

    fn per_weight(&self, sum: f64, weights: &[f64]) -> Option<f64> {
        let total: f64 = weights.iter().take(self.rows.len()).sum();
        (total > 0.0).then(|| sum / total)
    }
}

fn bin_of(probability: f64) -> usize {
    ((probability * BINS as f64).ceil() as usize).clamp(1, BINS) - 1
}
