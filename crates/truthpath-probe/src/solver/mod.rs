//! Fits many logistic regressions on overlapping rows at once.
//!
//! The rows are copied into blocks, one a fold (`design`), and a regression trains on some of the
//! blocks (`problem`). All regressions take their L-BFGS steps together (`lbfgs`), so a step reads
//! the data twice for all of them (`panel`). They share a low-rank picture of the features'
//! covariance (`precondition`), without which correlated activations need many more steps. `path`
//! chooses the strengths, and this file chooses the splits.

mod design;
mod lbfgs;
mod loss;
pub(crate) mod nested;
mod panel;
mod path;
mod precondition;
mod problem;
pub(crate) mod vector;

use crate::error::class_counts;
use crate::{Error, Folds, Matrix, Params, Probe, Result};
use design::Design;
use path::Target;

/// How many splits choose the strength where there are no folds to reuse.
const INNER_FOLDS: usize = 5;
/// Reusing fewer folds than this would choose the strength on too small a part of the rows.
const FEWEST_REUSABLE_FOLDS: usize = 4;

/// One probe for `rows`. `params` are checked ones.
pub(crate) fn fit_rows(
    x: Matrix<'_>,
    labels: &[bool],
    groups: &[usize],
    rows: &[usize],
    params: &Params,
) -> Result<Probe> {
    class_counts(rows.iter().map(|&row| labels[row]))?;
    let blocks = match params.strengths.len() {
        1 => vec![rows.to_vec()],
        _ => inner_splits(labels, groups, rows)?,
    };
    let all: Vec<usize> = (0..blocks.len()).collect();
    let target = Target {
        training: all.clone(),
        validation: all,
    };
    Ok(path::fit(&Design::new(x, labels, &blocks), &[target], params)?.remove(0))
}

/// One probe a fold, for the rows outside it, and the regressions that chose each one's strength.
/// `params` are checked ones.
pub(crate) fn fit_folds(
    x: Matrix<'_>,
    labels: &[bool],
    folds: &Folds,
    params: &Params,
) -> Result<path::Found> {
    let blocks = folds.members(labels)?;
    let count = folds.count();
    if count < FEWEST_REUSABLE_FOLDS && params.strengths.len() > 1 {
        let fit_outside = |fold| {
            let rows: Vec<usize> = (0..x.rows()).filter(|&row| folds.of(row) != fold).collect();
            fit_rows(x, labels, folds.groups(), &rows, params)
        };
        return Ok((
            (0..count).map(fit_outside).collect::<Result<_>>()?,
            Vec::new(),
        ));
    }
    // Fold i validates on j a regression that saw neither, and j validates the same one on i, so
    // the two share it. Only the four nearest folds pair up, which keeps the work linear.
    let target = |fold: usize| {
        let training: Vec<usize> = (0..count).filter(|&other| other != fold).collect();
        let is_near = |other: &usize| other.abs_diff(fold).min(count - other.abs_diff(fold)) <= 2;
        let validation = training.iter().copied().filter(is_near).collect();
        Target {
            training,
            validation,
        }
    };
    let targets: Vec<Target> = (0..count).map(target).collect();
    let design = Design::new(x, labels, &blocks);
    path::search(&design, &targets, params, params.strengths.len() > 1)
}

/// Splits `rows` into `INNER_FOLDS` parts, or into as many as the rarer class can fill.
fn inner_splits(labels: &[bool], groups: &[usize], rows: &[usize]) -> Result<Vec<Vec<usize>>> {
    let labels: Vec<bool> = rows.iter().map(|&row| labels[row]).collect();
    let groups: Vec<usize> = rows.iter().map(|&row| groups[row]).collect();
    let split = |count| Folds::stratified(&labels, &groups, count, 0);
    let folds = match split(INNER_FOLDS) {
        Err(Error::TooFewRows { groups, .. }) => split(groups.max(2)),
        folds => folds,
    }?;
    let original = |part: &Vec<usize>| part.iter().map(|&index| rows[index]).collect();
    Ok(folds.members(&labels)?.iter().map(original).collect())
}
