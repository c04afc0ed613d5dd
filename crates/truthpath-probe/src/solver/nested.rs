//! Probes together with the regressions that chose their strengths.

use super::design::Design;
use super::path::{self, Target};
use crate::error::class_counts;
use crate::{Error, Matrix, Params, Probe, Result};

/// For each fold of `held_out`, one probe a fold that saw neither. `members` lists each fold's
/// rows, and may list none. `params` are checked ones.
pub(crate) fn fit(
    x: Matrix<'_>,
    labels: &[bool],
    members: &[Vec<usize>],
    held_out: &[usize],
    params: &Params,
) -> Result<Vec<Vec<Probe>>> {
    let is_trained_on =
        |fold: &usize| !members[*fold].is_empty() && held_out.iter().any(|other| other != fold);
    let fold_of_block: Vec<usize> = (0..members.len()).filter(is_trained_on).collect();
    let mut targets = Vec::new();
    for &fold in held_out {
        let training: Vec<usize> = (0..fold_of_block.len())
            .filter(|&block| fold_of_block[block] != fold)
            .collect();
        let rows = training.iter().flat_map(|&b| &members[fold_of_block[b]]);
        class_counts(rows.map(|&row| labels[row]))?;
        if training.len() < 2 {
            return Err(Error::TooFewRows {
                folds: 2,
                groups: training.len(),
            });
        }
        targets.push(Target {
            validation: training.clone(),
            training,
        });
    }
    if targets.is_empty() {
        return Ok(Vec::new());
    }

    let blocks: Vec<_> = fold_of_block.iter().map(|&f| members[f].clone()).collect();
    let (outer, inner) = path::search(&Design::new(x, labels, &blocks), &targets, params, true)?;
    let by_fold = |((outer, inner), target): ((Probe, Result<Vec<Probe>>), &Target)| {
        // The outer probe has seen no row of a fold that gave none.
        let mut probes = vec![outer; members.len()];
        for (&block, probe) in target.validation.iter().zip(inner?) {
            probes[fold_of_block[block]] = probe;
        }
        Ok(probes)
    };
    outer
        .into_iter()
        .zip(inner)
        .zip(&targets)
        .map(by_fold)
        .collect()
}
