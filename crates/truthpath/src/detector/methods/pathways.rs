//! What Mixture-of-Probes and Pathway Reweighting share: the groups at the best layer, and the gate
//! that predicts them.

use truthpath_probe::detection::logistic;
use truthpath_probe::{CrossFit, Matrix};

use super::BaseLearner;
use crate::base::Result;
use crate::detector::corpus::Split;
use crate::detector::features::{Features, Source};

pub struct Pathways<'a> {
    pub split: Split<'a>,
    pub source: Source,
    pub layer: usize,
    pub probes: CrossFit,
    /// Whether the knockout flips the verdict of a probe that never saw the row.
    pub q_anchored: Vec<bool>,
    pub gate: BaseLearner,
    pub note: Option<String>,
}

impl<'a> Pathways<'a> {
    pub fn new(split: Split<'a>, layer: usize) -> Result<Self> {
        let (corpus, source) = (split.corpus, split.corpus.primary());
        let clean = corpus.layer(source, layer)?;
        let knocked_out = corpus.layer(source.knocked_out(), layer)?;
        let x = Matrix::new(&clean, corpus.width())?;
        let probes = split.probes(x, &corpus.labels, None)?;
        let after = probes.logits(Matrix::new(&knocked_out, corpus.width())?)?;
        let flips = |(before, after): (f64, f64)| (before >= 0.0) != (after >= 0.0);
        let q_anchored: Vec<_> = probes
            .logits(x)?
            .into_iter()
            .zip(after)
            .map(flips)
            .collect();

        let (gate, note) = match split.probes(x, &q_anchored, None) {
            Ok(gates) => (
                BaseLearner::of_layer(split, &gates, x, source, layer)?,
                None,
            ),
            Err(_) => {
                let training = split.training(&q_anchored);
                let count = |side| 1.0 + training.iter().filter(|&&q| q == side).count() as f64;
                let share =
                    BaseLearner::constant((count(true) / count(false)).ln(), q_anchored.len());
                (
                    share,
                    Some("a pathway is nearly empty, so the gate is a constant".into()),
                )
            }
        };
        Ok(Self {
            split,
            source,
            layer,
            probes,
            q_anchored,
            gate,
            note,
        })
    }

    /// Each row's probability of being Q-Anchored.
    pub fn gates(&self) -> Vec<f64> {
        self.gate
            .logits
            .iter()
            .map(|&logit| logistic(logit))
            .collect()
    }
}
