//! Every way of cutting a ranking in two: the source of curves and thresholds.

use crate::Result;
use crate::error::{check_scores, class_counts};

/// The rows that score at least `threshold`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cut {
    /// The lowest of their scores.
    pub threshold: f64,
    /// How many there are.
    pub rows: usize,
    /// The share of them that is `true`.
    pub precision: f64,
    /// Their share of all `true` rows.
    pub recall: f64,
    /// Their share of all `false` rows.
    pub false_positive_rate: f64,
}

/// One cut for each distinct score, from the highest down.
///
/// # Errors
/// If a class is missing, a score is not finite, or the lengths differ.
pub fn cuts(scores: &[f64], labels: &[bool]) -> Result<Vec<Cut>> {
    check_scores(scores, labels)?;
    let [negatives, positives] = class_counts(labels.iter().copied())?;
    let mut ranked: Vec<(f64, bool)> = scores.iter().copied().zip(labels.iter().copied()).collect();
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let (mut rows, mut hits) = (0, 0);
    let cut = |tied: &[(f64, bool)]| {
        rows += tied.len();
        hits += tied.iter().filter(|row| row.1).count();
        Cut {
            threshold: tied[0].0,
            rows,
            precision: hits as f64 / rows as f64,
            recall: hits as f64 / positives as f64,
            false_positive_rate: (rows - hits) as f64 / negatives as f64,
        }
    };
    Ok(ranked.chunk_by(|a, b| a.0 == b.0).map(cut).collect())
}
