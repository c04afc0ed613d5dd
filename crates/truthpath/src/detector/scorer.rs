//! The arithmetic of a trained detector, from features to an uncalibrated score.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use truthpath_probe::Matrix;
use truthpath_probe::detection::logistic;

use super::features::{Features, Source, TokenStat};
use super::reweighting::Alpha;
use crate::base::Result;

/// A logit: the bias, plus weighted activations, plus weighted token summaries.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Linear {
    pub bias: f64,
    pub activations: Vec<Term>,
    pub tokens: BTreeMap<TokenStat, f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Term {
    pub name: Source,
    pub layers: Vec<usize>,
    /// `[layers, width]`. It is stored as a tensor.
    #[serde(skip)]
    pub weights: Vec<f32>,
}

impl Linear {
    /// Adds `factor` times `other`.
    pub fn add(&mut self, factor: f64, other: &Self) {
        self.bias += factor * other.bias;
        for (&stat, weight) in &other.tokens {
            *self.tokens.entry(stat).or_default() += factor * weight;
        }
        for term in &other.activations {
            let weights = term.weights.iter().map(|weight| weight * factor as f32);
            match self
                .activations
                .iter_mut()
                .find(|own| own.name == term.name)
            {
                Some(own) => {
                    own.layers.extend(&term.layers);
                    own.weights.extend(weights);
                }
                None => self.activations.push(Term {
                    weights: weights.collect(),
                    ..term.clone()
                }),
            }
        }
    }

    /// Each source and layer that it reads.
    pub fn reads(&self) -> impl Iterator<Item = (Source, usize)> {
        let terms = self.activations.iter();
        terms.flat_map(|term| term.layers.iter().map(|&layer| (term.name, layer)))
    }

    /// The logits of several at once, so that each layer is fetched one time.
    pub fn logits(all: &[&Self], features: &dyn Features) -> Result<Vec<Vec<f64>>> {
        let width = features.width();
        let mut uses: BTreeMap<(String, usize), (Source, Vec<_>)> = BTreeMap::new();
        let mut logits = Vec::new();
        for (index, linear) in all.iter().enumerate() {
            let weights = linear
                .activations
                .iter()
                .flat_map(|t| t.weights.chunks(width));
            for ((source, layer), weights) in linear.reads().zip(weights) {
                let entry = uses.entry((source.into(), layer));
                entry
                    .or_insert((source, Vec::new()))
                    .1
                    .push((index, weights));
            }
            let of_tokens = |answer| {
                let terms = linear.tokens.iter();
                terms.fold(linear.bias, |sum, (stat, weight)| {
                    sum + weight * stat.of(answer)
                })
            };
            logits.push(features.answers().iter().map(of_tokens).collect::<Vec<_>>());
        }
        for ((_, layer), (source, users)) in uses {
            let values = features.layer(source, layer)?;
            let x = Matrix::new(&values, width)?;
            for (index, weights) in users {
                for (logit, dot) in logits[index].iter_mut().zip(x.dots(weights)?) {
                    *logit += dot;
                }
            }
        }
        Ok(logits)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Scorer {
    Linear {
        probe: Linear,
    },
    Mixture {
        gate: Linear,
        q_expert: Linear,
        a_expert: Linear,
    },
    /// `probe` reads the reweighted pass.
    Reweighting {
        gate: Linear,
        probe: Linear,
        alpha: Alpha,
    },
}

macro_rules! heads {
    ($scorer:expr) => {
        match $scorer {
            Scorer::Linear { probe } => vec![("probe", probe)],
            Scorer::Mixture {
                gate,
                q_expert,
                a_expert,
            } => vec![
                ("gate", gate),
                ("q_expert", q_expert),
                ("a_expert", a_expert),
            ],
            Scorer::Reweighting { gate, probe, .. } => vec![("gate", gate), ("probe", probe)],
        }
    };
}

/// One reply's score, and the gate's probability that it is Q-Anchored.
#[derive(Clone, Copy)]
pub struct Score {
    pub logit: f64,
    pub gate: Option<f64>,
}

impl Scorer {
    /// Its linear parts, by name.
    pub fn heads(&self) -> Vec<(&'static str, &Linear)> {
        heads!(self)
    }

    pub fn reads(&self) -> impl Iterator<Item = (Source, usize)> {
        self.heads().into_iter().flat_map(|(_, head)| head.reads())
    }

    pub fn heads_mut(&mut self) -> Vec<(&'static str, &mut Linear)> {
        heads!(self)
    }

    pub fn alpha(&self) -> Option<&Alpha> {
        match self {
            Self::Reweighting { alpha, .. } => Some(alpha),
            _ => None,
        }
    }

    /// Each scorer's scores. A reweighting's are those before its second pass.
    pub fn scores(all: &[&Self], features: &dyn Features) -> Result<Vec<Vec<Score>>> {
        let heads = all.iter().flat_map(|scorer| scorer.heads());
        let heads: Vec<_> = heads.map(|(_, head)| head).collect();
        let mut logits = Linear::logits(&heads, features)?.into_iter();
        let of_scorer = |scorer: &&Self| {
            let own: Vec<_> = logits.by_ref().take(scorer.heads().len()).collect();
            let of_row = |row: usize| {
                let gate = logistic(own[0][row]);
                let (logit, gate) = match scorer {
                    Self::Linear { .. } => (own[0][row], None),
                    Self::Mixture { .. } => (mix(gate, own[1][row], own[2][row]), Some(gate)),
                    Self::Reweighting { .. } => (own[1][row], Some(gate)),
                };
                Score { logit, gate }
            };
            (0..features.answers().len()).map(of_row).collect()
        };
        Ok(all.iter().map(of_scorer).collect())
    }
}

/// The logit of `gate · p_Q + (1 - gate) · p_A`, from the experts' logits.
pub fn mix(gate: f64, q: f64, a: f64) -> f64 {
    // Both classes' shares are formed directly: 1 - p would lose a small one.
    let log_share = |sign: f64| {
        let share = gate * logistic(sign * q) + (1.0 - gate) * logistic(sign * a);
        share.max(f64::MIN_POSITIVE).ln()
    };
    log_share(1.0) - log_share(-1.0)
}

#[cfg(test)]
mod tests {
    use super::mix;

    #[test]
    fn a_mixture_averages_probabilities_and_stays_finite() {
        // 0.25 · 0.8 + 0.75 · 0.4 = 0.5
        assert!(mix(0.25, 4f64.ln(), (2.0_f64 / 3.0).ln()).abs() < 1e-12);
        assert!((mix(1.0, 50.0, -3.0) - 50.0).abs() < 1e-9);
        assert!(mix(0.5, 1e4, 1e4).is_finite());
    }
}
