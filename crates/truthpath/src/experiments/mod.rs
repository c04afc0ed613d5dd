//! The experiments. Each is one module with a [`Procedure`], and one line of the list below.

mod abstention;
mod answer_only;
mod claims;
mod controls;
mod delta_p;
mod detection;
mod findings;
mod patching;
mod pathways;
mod popularity;
mod probe_auroc;
mod random_knockout;
mod saliency;
mod self_awareness;
pub(crate) mod shared;

pub(crate) use findings::{Findings, Results, Run};
pub(crate) use shared::rescoring::{RESCORED, VariantScore};

use crate::Result;
use crate::choices::named;
use crate::stages::passes::Pass;
use crate::stages::steps::Step;
use crate::store::manifest::Pair;

/// How an experiment is done. Resuming, sharding, `--dry-run` and the page follow from this.
pub(crate) trait Procedure: Sync {
    /// What it computes and stores for one model on one dataset, in order.
    fn steps(&self, _pair: Pair) -> Vec<Step> {
        Vec::new()
    }

    /// Its tables, figures, claims and section, from the probe scores and its steps' files alone.
    fn present(&self, results: &Results, out: &mut Findings) -> Result<()>;
}

macro_rules! experiments {
    ($($(#[$doc:meta])* $variant:ident = $name:literal => $procedure:path,)*) => {
        named! {
            /// An experiment, named like its table, or a set of them.
            Experiment {
                /// The core procedure, and the controls that need no further pass of the model.
                Core = "core",
                /// Every experiment.
                All = "all",
                $($(#[$doc])* $variant = $name,)*
            }
        }

        impl Experiment {
            pub(crate) fn procedure(self) -> &'static dyn Procedure {
                match self {
                    Self::Core | Self::All => &Set,
                    $(Self::$variant => &$procedure,)*
                }
            }
        }
    };
}

// The report keeps this order.
experiments! {
    /// The model's accuracy within each pathway, by layer. Brings its control, `verdict_split`.
    AnswerAccuracy = "answer_accuracy" => pathways::AnswerAccuracy,
    /// The model's accuracy by the probe's verdict, and that split's agreement with the pathways.
    VerdictSplit = "verdict_split" => pathways::VerdictSplit,
    /// Each probe's held-out AUROC.
    ProbeAuroc = "probe_auroc" => probe_auroc::ProbeAuroc,
    /// Probes on the knocked-out activations, the question alone, reply length and shuffled labels.
    Controls = "controls" => controls::Controls,
    /// How far the knockout moves each probe.
    DeltaP = "delta_p" => delta_p::DeltaP,
    /// The same with other tokens blocked.
    RandomKnockout = "random_knockout" => random_knockout::RandomKnockout,
    /// How often another question's exact tokens flip the probe.
    Patching = "patching" => patching::Patching,
    /// How far the probe moves when the question is removed.
    AnswerOnly = "answer_only" => answer_only::AnswerOnly,
    /// The gradients of the probe with respect to attention to the question.
    Saliency = "saliency" => saliency::Saliency,
    /// How often the model says "I don't know" when it may.
    Abstention = "abstention" => abstention::Abstention,
    /// How well known each pathway's subjects are.
    Popularity = "popularity" => popularity::Popularity,
    /// Whether the pathway can be read from the clean activations.
    SelfAwareness = "self_awareness" => self_awareness::SelfAwareness,
    /// Hallucination detectors, compared on held-out questions.
    Detection = "detection" => detection::Detection,
}

/// A set has no procedure but its members'.
struct Set;

impl Procedure for Set {
    fn present(&self, _: &Results, _: &mut Findings) -> Result<()> {
        Ok(())
    }
}

impl Experiment {
    /// The single experiments that choosing these runs, in the report's order.
    pub(crate) fn members_of(chosen: &[Self]) -> Vec<Self> {
        let is_chosen = |one: &Self| chosen.iter().any(|choice| choice.brings(*one));
        Self::ALL.iter().copied().filter(is_chosen).collect()
    }

    fn brings(self, one: Self) -> bool {
        use Experiment::*;
        match (self, one) {
            (_, Core | All) => false,
            (All, _) | (AnswerAccuracy, VerdictSplit) => true,
            (Core, AnswerAccuracy | VerdictSplit | ProbeAuroc | Controls) => true,
            _ => self == one,
        }
    }

    /// The passes that its steps read.
    pub(crate) fn passes(self, pair: Pair) -> Vec<Pass> {
        let steps = self.procedure().steps(pair).into_iter();
        let mut passes: Vec<_> = steps.filter_map(|step| step.pass).collect();
        passes.sort_by(|a, b| a.name.cmp(&b.name));
        passes.dedup_by(|a, b| a.name == b.name);
        passes
    }
}
