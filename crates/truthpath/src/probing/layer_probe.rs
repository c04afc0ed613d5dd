//! A probe of any labelled activations, for the command `probe` and for Python.

use truthpath_probe::{Bootstrap, CrossFit, Folds, Matrix, Params, Probe, Ranking, for_each_layer};

use super::measures::{Stat, stat};
use super::rivals::NestedFit;
use super::{RESAMPLES, Rankings, bytes_per_layer};
use crate::base::Result;

pub type Fitted<T> = truthpath_probe::Result<T>;

/// Rows in two classes, with their groups and folds.
pub struct Classes {
    /// True for the positive class.
    pub labels: Vec<bool>,
    /// Rows of one group stay in one fold, and are resampled together.
    pub groups: Vec<usize>,
    /// The folds of cross-fitting.
    pub folds: Folds,
    pub(crate) bootstrap: Bootstrap,
}

impl Classes {
    /// Fails unless each fold can have both classes.
    pub fn new(labels: Vec<bool>, groups: Vec<usize>, folds: usize, seed: u64) -> Fitted<Self> {
        Ok(Self {
            folds: Folds::stratified(&labels, &groups, folds, seed)?,
            bootstrap: Bootstrap::new(&groups, RESAMPLES, seed),
            labels,
            groups,
        })
    }

    pub(crate) fn rank(&self, logits: &Fitted<Vec<f64>>) -> Result<Rankings, String> {
        let logits = logits.as_ref().map_err(ToString::to_string)?;
        Ranking::new(logits, &self.labels, self.folds.by_row())
            .map(|one| Rankings(vec![one]))
            .map_err(|why| why.to_string())
    }

    pub(crate) fn auroc(&self, ranking: &Result<Rankings, String>) -> Stat {
        let ranking = ranking.as_ref().map_err(Clone::clone)?;
        ranking.estimate(&self.bootstrap)
    }
}

/// One layer's probe.
pub struct LayerProbe {
    /// Each row's logit, from a probe that never saw it.
    pub logits: Option<Vec<f64>>,
    /// Of those logits.
    pub auroc: Stat,
    pub(crate) nested: Fitted<NestedFit>,
    /// Fitted to all rows.
    pub probe: Option<Probe>,
    /// Each was fitted without one fold.
    without_fold: Vec<Probe>,
    /// The mean activation of the positive class, less that of the other.
    pub mean_difference: Vec<f32>,
}

impl LayerProbe {
    /// Fits layers side by side. `read` gives one as `[rows, width]`, and `advance` follows each.
    pub fn of_layers(
        [layers, width]: [usize; 2],
        classes: &Classes,
        read: impl Fn(usize) -> Result<Vec<f32>> + Sync,
        advance: impl Fn() + Sync,
    ) -> Result<Vec<Self>> {
        for_each_layer(
            layers,
            bytes_per_layer(classes.labels.len(), width),
            |layer| {
                let fit = Self::new(&read(layer)?, width, classes);
                advance();
                Ok(fit)
            },
        )
    }

    fn new(values: &[f32], width: usize, classes: &Classes) -> Self {
        let (labels, folds, params) = (&classes.labels, &classes.folds, Params::default());
        let x = Matrix::new(values, width);
        let probes = (x.clone()).and_then(|x| Ok((x, CrossFit::new(x, labels, folds, &params)?)));
        let nested = (probes.iter()).find_map(|(x, probes)| Some((*x, probes.as_nested()?)));
        let logits = probes
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|(x, probes)| probes.logits(*x));
        Self {
            auroc: classes.auroc(&classes.rank(&logits)),
            logits: logits.ok(),
            without_fold: (probes.iter().flat_map(|(_, all)| all.probes().to_vec())).collect(),
            nested: match nested {
                Some((x, fits)) => NestedFit::of(&fits, x, labels, folds),
                None => NestedFit::new(values, labels, folds, &params),
            },
            probe: x
                .and_then(|x| Probe::fit(x, labels, &classes.groups, &params))
                .ok(),
            mean_difference: mean_difference(values, labels, width),
        }
    }

    /// The AUROC on other rows, `[rows, width]`. One whose text or group was in training has that
    /// fold in `folds`, and gets the probe that never saw it.
    pub fn transfer(
        &self,
        values: &[f32],
        labels: &[bool],
        groups: &[usize],
        folds: &[Option<usize>],
        seed: u64,
    ) -> Stat {
        let logit = |(row, fold): (&[f32], &Option<usize>)| {
            let probe = fold.map_or(self.probe.as_ref(), |fold| self.without_fold.get(fold));
            let logit = probe.ok_or("the layer has no probe")?.logit(row);
            logit.map_err(|why| why.to_string())
        };
        let rows = values.chunks(self.mean_difference.len()).zip(folds);
        let logits: Vec<_> = rows.map(logit).collect::<Result<_, String>>()?;
        if !labels.contains(&true) || !labels.contains(&false) {
            return Err("all of its texts have the same label".into());
        }
        let ranking = Ranking::new(&logits, labels, &vec![0; labels.len()]);
        let ranking = ranking.map_err(|why| why.to_string())?;
        let found =
            Bootstrap::new(groups, RESAMPLES, seed).estimate(|weights| ranking.auroc(weights));
        Ok(stat(found)?.as_share(ranking.trials()))
    }
}

fn mean_difference(values: &[f32], labels: &[bool], width: usize) -> Vec<f32> {
    let positives = labels.iter().filter(|&&label| label).count() as f64;
    let shares = [-1.0 / (labels.len() as f64 - positives), 1.0 / positives];
    let mut sums = vec![0.0; width];
    for (row, &label) in values.chunks(width).zip(labels) {
        for (sum, &value) in sums.iter_mut().zip(row) {
            *sum += shares[usize::from(label)] * f64::from(value);
        }
    }
    sums.into_iter().map(|sum| sum as f32).collect()
}
