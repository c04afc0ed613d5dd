//! The registry of detector methods, which `train`, `--help`, the comparison and its figures read.
//!
//! A new method is a function in this folder and an entry in [`METHODS`]. A variant of the same name
//! in `config/method.rs` lets `train` save it. One that does not learn from a run's activations
//! has a [`Trainer`] and a [`Judge`] of its own, and a line in [`trainer()`] and in [`Saved`].

mod baselines;
mod ensemble;
mod fitter;
mod learner;
mod mixture;
mod pathways;
mod reweighting;
mod sweep;
mod trainer;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::features::TokenStat::{LogitMax, LogitMean, LogitMin, ProbMax, ProbMean, ProbMin};
use super::judge::Judge;
use super::scorer::Scorer;
use super::spans::{SpanScorer, SpanTrainer};
use super::training::Trainer;
use crate::base::{Error, Result};
use crate::config::Method;
use baselines::token;
use ensemble::{FeatureGroup, ensemble};
pub use fitter::Fitter;
pub use learner::Fitted;
use learner::{BaseLearner, narrow};
use mixture::Ablation::{PlainExperts, RandomGate};
use mixture::mixture;
pub use reweighting::{FEWEST_STEPS, QUESTIONS_PER_STEP, ROUND, STEPS};

/// The two methods that every other is measured against.
pub const LITERATURE: &str = "literature_probe";
pub const PROBE: &str = "probe";
pub const PR: &str = "pr";
/// How many replies semantic entropy draws for a question.
pub const SAMPLES: usize = 10;

/// In the order of the comparison's tables.
pub const METHODS: &[Entry] = &[
    Entry::new("p_true", "P(True)", baselines::from_pass)
        .at(Stage::PTrue)
        .costing(2),
    Entry::new("semantic_entropy", "Semantic entropy", baselines::from_pass)
        .at(Stage::Samples)
        .costing(1 + SAMPLES),
    Entry::new("logit_mean", "Logits, mean", |f| token(f, LogitMean)),
    Entry::new("logit_min", "Logits, min", |f| token(f, LogitMin)),
    Entry::new("logit_max", "Logits, max", |f| token(f, LogitMax)),
    Entry::new("prob_mean", "Probabilities, mean", |f| token(f, ProbMean)),
    Entry::new("prob_min", "Probabilities, min", |f| token(f, ProbMin)),
    Entry::new("prob_max", "Probabilities, max", |f| token(f, ProbMax)),
    Entry::new("reply_length", "Reply length", baselines::reply_length),
    Entry::new("question_words", "Question words", baselines::words).costing(0),
    Entry::new(LITERATURE, "Literature's probe", sweep::unscaled_probe)
        .drawn(2)
        .transferred(),
    Entry::new(PROBE, "Tuned probe", sweep::tuned_probe)
        .drawn(1)
        .transferred(),
    Entry::new("mlp_probe", "MLP probe", baselines::mlp).at(Stage::Network),
    Entry::new("mop_random_gate", "MoP, random gate", |f| {
        mixture(f, Some(RandomGate))
    }),
    Entry::new("mop_plain_experts", "MoP, plain experts", |f| {
        mixture(f, Some(PlainExperts))
    }),
    Entry::new("mop", "MoP", |f| mixture(f, None))
        .with_knockout()
        .drawn(3)
        .transferred(),
    Entry::new(PR, "PR", reweighting::reweighting)
        .at(Stage::Gradients)
        .costing(2)
        .with_knockout()
        .drawn(5),
    Entry::new("ensemble_tokens", "Ensemble, tokens alone", |f| {
        ensemble(f, &[FeatureGroup::Tokens])
    })
    .drawn(6),
    Entry::new("ensemble_layers", "Ensemble, layers alone", |f| {
        ensemble(f, &[FeatureGroup::Clean])
    }),
    Entry::new("ensemble", "Ensemble", |f| {
        ensemble(f, FeatureGroup::ONE_PASS)
    })
    .everywhere()
    .drawn(0)
    .transferred(),
    Entry::new("ensemble_knockout", "Ensemble with knockout", |f| {
        ensemble(f, FeatureGroup::ALL)
    })
    .everywhere()
    .with_knockout()
    .costing(2),
];

/// Fits a method once for each held-out fold, choosing everything on the other folds.
type Fit = fn(&mut Fitter) -> Result<Vec<Fitted>>;

/// One method. It needs nothing but the first site and position of the clean pass, unless it says so.
pub struct Entry {
    pub name: &'static str,
    pub title: &'static str,
    pub fit: Fit,
    pub stage: Stage,
    /// How often the model must write or read a reply to score one, that reply included.
    pub passes: usize,
    /// Whether it chooses among probes at every stored site and position.
    pub everywhere: bool,
    /// Whether fitting reads the knocked-out activations, as features or to find the pathways.
    pub knockout: bool,
    /// Its colour and its place in the legend, if the figures draw it. Colour 4 is black, which would
    /// hide an error bar.
    pub colour: Option<usize>,
    /// Whether it is also tested on other datasets than it was trained on. Its detectors are stored
    /// for that, so turning it on needs a raised version.
    pub transferred: bool,
}

impl Entry {
    const fn new(name: &'static str, title: &'static str, fit: Fit) -> Self {
        Self {
            name,
            title,
            fit,
            stage: Stage::Activations,
            passes: 1,
            everywhere: false,
            knockout: false,
            colour: None,
            transferred: false,
        }
    }

    const fn at(mut self, stage: Stage) -> Self {
        self.stage = stage;
        self
    }

    const fn costing(mut self, passes: usize) -> Self {
        self.passes = passes;
        self
    }

    const fn everywhere(mut self) -> Self {
        self.everywhere = true;
        self
    }

    const fn with_knockout(mut self) -> Self {
        self.knockout = true;
        self
    }

    const fn drawn(mut self, colour: usize) -> Self {
        self.colour = Some(colour);
        self
    }

    const fn transferred(mut self) -> Self {
        self.transferred = true;
        self
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        let found = METHODS.iter().find(|entry| entry.name == name);
        found.ok_or_else(|| Error::Setting(format!("there is no method `{name}`")))
    }
}

pub fn trainer(method: Method) -> Result<&'static dyn Trainer> {
    Ok(match method {
        Method::Spans => &SpanTrainer,
        _ => Entry::named(&method.to_string())?,
    })
}

/// The name and title of each method that `train` can save.
pub fn trainable_methods() -> impl Iterator<Item = (Method, &'static str)> {
    (Method::ALL.iter()).filter_map(|&method| Some((method, trainer(method).ok()?.title())))
}

/// The scorer of a saved detector, of any kind.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub enum Saved {
    Heads(Scorer),
    Spans(SpanScorer),
}

/// serde's own search among untagged variants would lose the cause of a failure.
impl TryFrom<Value> for Saved {
    type Error = serde_json::Error;

    fn try_from(stored: Value) -> serde_json::Result<Self> {
        match stored["kind"].as_str() {
            Some("spans") => serde_json::from_value(stored).map(Self::Spans),
            _ => serde_json::from_value(stored).map(Self::Heads),
        }
    }
}

impl Saved {
    pub fn judge(&self) -> &dyn Judge {
        match self {
            Self::Heads(scorer) => scorer,
            Self::Spans(scorer) => scorer,
        }
    }

    pub fn judge_mut(&mut self) -> &mut dyn Judge {
        match self {
            Self::Heads(scorer) => scorer,
            Self::Spans(scorer) => scorer,
        }
    }
}

/// What a method is fitted from. The comparison stores one step for each stage.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// The stored answers and activations.
    Activations,
    /// A further pass that asks the model whether its reply is right.
    PTrue,
    /// A further pass that draws several replies to each question.
    Samples,
    /// The activations at the layer that the tuned probe chose.
    Network,
    /// Gradients through the model, at the layer that the tuned probe chose.
    Gradients,
}

impl Stage {
    /// Raise it when a method that the stage fits or builds on is added or changed, so that stored
    /// comparisons are computed again.
    pub fn version(self) -> u32 {
        match self {
            Self::Activations | Self::PTrue | Self::Gradients => 1,
            Self::Samples => 2,
            Self::Network => 3,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_method_that_can_be_named_has_a_trainer() {
        assert_eq!(trainable_methods().count(), Method::ALL.len());
    }

    #[test]
    fn no_stage_gains_a_method_and_keeps_its_version() {
        for (stage, version, methods) in [
            (Stage::Activations, 1, 17),
            (Stage::PTrue, 1, 1),
            (Stage::Samples, 2, 1),
            (Stage::Network, 3, 1),
            (Stage::Gradients, 1, 1),
        ] {
            let found = METHODS.iter().filter(|one| one.stage == stage).count();
            assert_eq!((stage.version(), found), (version, methods));
        }
    }
}
