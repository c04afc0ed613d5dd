//! AUROC, Wilson intervals and Cohen's kappa.

use crate::error::{check_length, class_counts};
use crate::{Error, Folds, Ranking, Result};

/// The 97.5% point of the standard normal distribution.
pub(crate) const Z_95: f64 = 1.959_963_984_540_054;

/// A 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

/// The area under the ROC curve: the chance that a `true` row outscores a `false` one, a tie
/// counting half.
///
/// # Errors
/// If a class is missing, a score is not finite, or the lengths differ.
pub fn auroc(scores: &[f64], labels: &[bool]) -> Result<f64> {
    let ranking = Ranking::new(scores, labels, &vec![0; labels.len()])?;
    class_counts(labels.iter().copied())?;
    unweighted(&ranking)
}

/// The mean of the folds' own AUROCs. Cross-fitted scores come from a different probe in each
/// fold, so ranking them all together would bias the figure.
///
/// # Errors
/// As [`auroc`], and if any one fold lacks a class.
pub fn fold_auroc(scores: &[f64], labels: &[bool], folds: &Folds) -> Result<f64> {
    folds.members(labels)?;
    unweighted(&Ranking::new(scores, labels, folds.by_row())?)
}

fn unweighted(ranking: &Ranking) -> Result<f64> {
    ranking
        .auroc(&vec![1.0; ranking.rows.len()])
        .ok_or(Error::OneClass)
}

/// Wilson's 95% interval for the share `successes / n`.
///
/// # Errors
/// If `n` is 0 or below `successes`.
pub fn wilson(successes: usize, n: usize) -> Result<Interval> {
    if successes > n {
        return Err(Error::Parameter {
            name: "successes",
            requirement: "at most the number of trials",
        });
    }
    if n == 0 {
        return Err(Error::NoRows);
    }
    Ok(wilson_ends(successes as f64 / n as f64, n as f64))
}

pub(crate) fn wilson_ends(share: f64, trials: f64) -> Interval {
    let centre = share * trials + Z_95 * Z_95 / 2.0;
    let reach = Z_95 * (share * (1.0 - share) * trials + Z_95 * Z_95 / 4.0).sqrt();
    let total = trials + Z_95 * Z_95;
    // Rounding must not leave a share of exactly 0 or 1 outside its own interval.
    Interval {
        low: ((centre - reach) / total).clamp(0.0, share),
        high: ((centre + reach) / total).clamp(share, 1.0),
    }
}

/// Cohen's kappa between two splits of the same rows: 1 where they agree on every row, 0 where
/// they agree as often as chance would have it.
///
/// # Errors
/// [`Error::OneClass`] if both put every row in the same class, which leaves nothing beyond
/// chance to agree on; also if there are no rows or the lengths differ.
pub fn cohen_kappa(a: &[bool], b: &[bool]) -> Result<f64> {
    check_length("labels", a.len(), b.len())?;
    class_counts(a.iter().chain(b).copied())?;
    let n = a.len() as f64;
    let [in_a, in_b] = [a, b].map(|split| split.iter().filter(|&&label| label).count() as f64);
    let disagreements = a.iter().zip(b).filter(|(a, b)| a != b).count() as f64;
    Ok(1.0 - disagreements * n / (in_a * (n - in_b) + in_b * (n - in_a)))
}
