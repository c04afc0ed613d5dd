//! The experiments. Each is one module with a [`Procedure`], and one line of [`procedure`].

mod abstention;
mod answer_only;
mod claims;
mod controls;
mod delta_p;
mod detection;
mod echo_knockout;
mod findings;
mod knockout_sweep;
mod patching;
mod pathways;
mod popularity;
mod probe_auroc;
mod random_knockout;
mod restatement;
mod saliency;
mod self_awareness;
mod shared;
mod steering;
pub mod steps;

pub use claims::{Claims, Conclusion, Judged};
pub use findings::{Findings, Results, Run};
pub use shared::rescoring::{RESCORED, VariantScore};

use crate::base::Result;
use crate::config::Experiment;
use crate::inference::passes::Pass;
use crate::store::Pair;
use steps::Step;

/// How an experiment is done. Resuming, sharding, `--dry-run` and the page follow from this.
trait Procedure: Sync {
    /// What it computes and stores for one model on one dataset, in order.
    fn steps(&self, _pair: Pair) -> Vec<Step> {
        Vec::new()
    }

    /// Its tables, figures, claims and section, from the probe scores and its steps' files alone.
    fn present(&self, results: &Results, out: &mut Findings) -> Result<()>;
}

/// `None` for a set of experiments, which has only its members' procedures.
fn procedure(experiment: Experiment) -> Option<&'static dyn Procedure> {
    Some(match experiment {
        Experiment::Core | Experiment::All => return None,
        Experiment::AnswerAccuracy => &pathways::AnswerAccuracy,
        Experiment::VerdictSplit => &pathways::VerdictSplit,
        Experiment::ProbeAuroc => &probe_auroc::ProbeAuroc,
        Experiment::Controls => &controls::Controls,
        Experiment::DeltaP => &delta_p::DeltaP,
        Experiment::RandomKnockout => &random_knockout::RandomKnockout,
        Experiment::Patching => &patching::Patching,
        Experiment::AnswerOnly => &answer_only::AnswerOnly,
        Experiment::Saliency => &saliency::Saliency,
        Experiment::Steering => &steering::Steering,
        Experiment::Abstention => &abstention::Abstention,
        Experiment::Popularity => &popularity::Popularity,
        Experiment::SelfAwareness => &self_awareness::SelfAwareness,
        Experiment::EchoKnockout => &echo_knockout::EchoKnockout,
        Experiment::KnockoutSweep => &knockout_sweep::KnockoutSweep,
        Experiment::Detection => &detection::Detection,
    })
}

/// What these experiments compute and store for one model on one dataset, in order.
pub fn steps_of(experiments: &[Experiment], pair: Pair) -> Vec<Step> {
    let procedures = experiments.iter().copied().filter_map(procedure);
    procedures.flat_map(|one| one.steps(pair)).collect()
}

/// The passes that an experiment's steps read, each once.
pub fn passes_of(experiment: Experiment, pair: Pair) -> Vec<Pass> {
    let steps = steps_of(&[experiment], pair).into_iter();
    let mut passes: Vec<_> = steps.filter_map(|step| step.pass).collect();
    passes.sort_by(|a, b| a.name.cmp(&b.name));
    passes.dedup_by(|a, b| a.name == b.name);
    passes
}
