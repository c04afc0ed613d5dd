//! What a probe and its controls share, so that they are compared on equal terms.

use std::collections::BTreeSet;

use truthpath_probe::{CrossFit, Folds, Matrix, Params, Ranking};

/// One shuffle's AUROC strays by 0.1 on a few hundred rows, which would look like a leak.
pub const SHUFFLES: usize = 4;

/// The best layer, and the middles of `count` equal stretches of the model's `layers`.
pub fn control_layers(layers: usize, count: usize, best: Option<usize>) -> BTreeSet<usize> {
    let count = count.min(layers);
    let spaced = (0..count).map(|stretch| (2 * stretch + 1) * layers / (2 * count));
    spaced.chain(best).collect()
}

/// A probe that can be chosen for a fold without seeing that fold.
pub struct NestedFit {
    /// For each held-out fold, the AUROC on the others, from probes that never saw it.
    pub validation: Vec<f64>,
    /// Each row's held-out score.
    pub scores: Vec<f64>,
}

impl NestedFit {
    /// `values` has a row for each label.
    pub fn new(
        values: &[f32],
        labels: &[bool],
        folds: &Folds,
        params: &Params,
    ) -> truthpath_probe::Result<Self> {
        let x = Matrix::new(values, values.len() / labels.len())?;
        let every_fold = Vec::from_iter(0..folds.count());
        let fits = CrossFit::nested(x, labels, folds, &every_fold, None, params)?;
        Self::of(&fits, x, labels, folds)
    }

    /// `fits` has one for each held-out fold.
    pub fn of(
        fits: &[CrossFit],
        x: Matrix,
        labels: &[bool],
        folds: &Folds,
    ) -> truthpath_probe::Result<Self> {
        let (mut validation, mut scores) = (Vec::new(), vec![0.0; labels.len()]);
        for (fold, probes) in fits.iter().enumerate() {
            let all = probes.predict(x)?;
            let others = folds.by_row().iter().map(|&own| f64::from(own != fold));
            let auroc = Ranking::new(&all, labels, folds.by_row())?.auroc(&Vec::from_iter(others));
            validation.push(auroc.ok_or(truthpath_probe::Error::OneClass)?);
            for row in (0..labels.len()).filter(|&row| folds.of(row) == fold) {
                scores[row] = all[row];
            }
        }
        Ok(Self { validation, scores })
    }
}
