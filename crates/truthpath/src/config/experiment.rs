//! The experiments, by name. The report shows them in this order.

use crate::base::named;

named! {
    /// An experiment, named like its table, or a set of them.
    Experiment {
        /// The core procedure, and the controls that need no further pass of the model.
        Core = "core",
        /// Every experiment but `knockout_sweep`, which can cost more than all the others together.
        All = "all",
        /// The model's accuracy within each pathway, by layer. Brings its control, `verdict_split`.
        AnswerAccuracy = "answer_accuracy",
        /// The model's accuracy by the probe's verdict, and that split's agreement with the pathways.
        VerdictSplit = "verdict_split",
        /// Each probe's held-out AUROC.
        ProbeAuroc = "probe_auroc",
        /// Probes on the knocked-out activations, the question alone, reply length and shuffled labels.
        Controls = "controls",
        /// How far the knockout moves each probe.
        DeltaP = "delta_p",
        /// The same with other tokens blocked.
        RandomKnockout = "random_knockout",
        /// How often another question's exact tokens flip the probe.
        Patching = "patching",
        /// How far the probe moves when the question is removed.
        AnswerOnly = "answer_only",
        /// The gradients of the probe with respect to attention to the question.
        Saliency = "saliency",
        /// What the probe's direction does to later probes and to the reply, when it is added or subtracted.
        Steering = "steering",
        /// How often the model says "I don't know" when it may.
        Abstention = "abstention",
        /// How well known each pathway's subjects are.
        Popularity = "popularity",
        /// Whether the pathway can be read from the clean activations.
        SelfAwareness = "self_awareness",
        /// Hallucination detectors, compared on held-out questions.
        Detection = "detection",
        /// What the probe loses without the reply's own copy of the question's exact tokens.
        EchoKnockout = "echo_knockout",
        /// The knockout in a window of layers that slides through the model.
        KnockoutSweep = "knockout_sweep",
    }
}

impl Experiment {
    /// The single experiments that choosing these runs, in the report's order.
    pub(crate) fn members_of(chosen: &[Self]) -> Vec<Self> {
        let is_chosen = |one: &Self| chosen.iter().any(|choice| choice.includes(*one));
        Self::ALL.iter().copied().filter(is_chosen).collect()
    }

    fn includes(self, one: Self) -> bool {
        use Experiment::*;
        match (self, one) {
            (_, Core | All) | (All, KnockoutSweep) => false,
            (All, _) | (AnswerAccuracy, VerdictSplit) => true,
            (Core, AnswerAccuracy | VerdictSplit | ProbeAuroc | Controls) => true,
            _ => self == one,
        }
    }
}
