//! A fitted detector, and the linear parts that it is built from.

use truthpath_probe::{CrossFit, Matrix};

use crate::base::Result;
use crate::detector::corpus::Split;
use crate::detector::features::Source;
use crate::detector::scorer::{Linear, Scorer, Term};

/// A detector before calibration.
#[derive(Clone)]
pub struct Fitted {
    pub scorer: Scorer,
    /// One for each row, as [`Split`] describes.
    pub scores: Vec<f64>,
    /// Where the method had to depart from its definition.
    pub note: Option<String>,
}

impl Fitted {
    /// A baseline, which has scores but no scorer worth saving.
    pub fn unsaved(scores: Vec<f64>, note: Option<String>) -> Self {
        Self {
            scores,
            note,
            ..BaseLearner::constant(0.0, 0).into()
        }
    }
}

/// A linear part of a detector, with its logits as [`Split`] describes.
#[derive(Clone)]
pub struct BaseLearner {
    pub linear: Linear,
    pub logits: Vec<f64>,
}

impl BaseLearner {
    pub fn constant(logit: f64, rows: usize) -> Self {
        Self {
            linear: Linear {
                bias: logit,
                ..Linear::default()
            },
            logits: vec![logit; rows],
        }
    }

    /// `probes` were fitted to `x`, which is that layer of that source.
    pub fn of_layer(
        split: Split,
        probes: &CrossFit,
        x: Matrix,
        name: Source,
        layer: usize,
    ) -> Result<Self> {
        let probe = &probes.probes()[split.held_out];
        let term = Term {
            name,
            layers: vec![layer],
            weights: narrow(probe.weights()),
        };
        Ok(Self {
            linear: Linear {
                bias: probe.bias(),
                activations: vec![term],
                ..Linear::default()
            },
            logits: probes.logits(x)?,
        })
    }

    pub fn add(&mut self, factor: f64, other: &Self) {
        self.linear.add(factor, &other.linear);
        for (logit, other) in self.logits.iter_mut().zip(&other.logits) {
            *logit += factor * other;
        }
    }
}

impl From<BaseLearner> for Fitted {
    fn from(learner: BaseLearner) -> Self {
        Self {
            scorer: Scorer::Linear {
                probe: learner.linear,
            },
            scores: learner.logits,
            note: None,
        }
    }
}

pub fn narrow(values: &[f64]) -> Vec<f32> {
    values.iter().map(|&value| value as f32).collect()
}
