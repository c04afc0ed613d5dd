//! AUROC under many weightings of the same rows.

use crate::Result;
use crate::error::{check_length, check_scores};

/// Scores that are sorted once, so that each resample's AUROC takes one pass over them.
#[derive(Clone, Debug)]
pub struct Ranking {
    /// By fold, then by score.
    pub(crate) rows: Vec<Ranked>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ranked {
    pub fold: usize,
    pub score: f64,
    pub label: bool,
    pub row: usize,
}

impl Ranking {
    /// `folds` holds each row's fold, as [`Folds::by_row`](crate::Folds::by_row) does. Give all rows
    /// the same one to rank them together.
    ///
    /// # Errors
    /// If a score is not finite, or the lengths differ.
    pub fn new(scores: &[f64], labels: &[bool], folds: &[usize]) -> Result<Self> {
        check_scores(scores, labels)?;
        check_length("folds", labels.len(), folds.len())?;
        let ranked = |row| Ranked {
            fold: folds[row],
            score: scores[row],
            label: labels[row],
            row,
        };
        let mut rows: Vec<_> = (0..scores.len()).map(ranked).collect();
        rows.sort_by(|a, b| a.fold.cmp(&b.fold).then(a.score.total_cmp(&b.score)));
        Ok(Self { rows })
    }

    /// As [`auroc_trials`](crate::auroc_trials) of its labels.
    pub fn trials(&self) -> f64 {
        crate::auroc_trials(self.rows.iter().map(|one| one.label))
    }

    /// The mean of the folds' AUROCs when each row counts `weights[row]` times. Folds that then lack
    /// a class are passed over; `None` if all do.
    pub fn auroc(&self, weights: &[f64]) -> Option<f64> {
        let (mut sum, mut folds) = (0.0, 0.0);
        for fold in self.rows.chunk_by(|a, b| a.fold == b.fold) {
            let (mut wins, mut below) = (0.0, [0.0; 2]);
            for tied in fold.chunk_by(|a, b| a.score == b.score) {
                let mut here = [0.0; 2];
                for one in tied {
                    here[usize::from(one.label)] += weights.get(one.row).unwrap_or(&0.0);
                }
                wins += here[1] * (below[0] + here[0] / 2.0);
                below = [below[0] + here[0], below[1] + here[1]];
            }
            if below[0] * below[1] > 0.0 {
                sum += wins / (below[0] * below[1]);
                folds += 1.0;
            }
        }
        (folds > 0.0).then(|| sum / folds)
    }
}
