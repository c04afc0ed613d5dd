//! The detector methods that can be trained, by name. Their registry is in `detector/methods`.

use crate::base::named;

named! {
    /// A kind of detector that can be trained and saved.
    Method {
        /// The best layers' probes and the reply's token probabilities, merged into one linear score.
        Ensemble = "ensemble",
        /// The ensemble with the knocked-out activations too, which take a second pass.
        EnsembleKnockout = "ensemble_knockout",
        /// One layer's probe, standardised and with a tuned strength.
        Probe = "probe",
        /// One layer's probe on unscaled activations, with C = 1.
        LiteratureProbe = "literature_probe",
        /// Mixture-of-Probes: an expert for each pathway, mixed by a gate.
        Mop = "mop",
        /// Pathway Reweighting: a probe on a second pass, whose attention a gate rescales.
        Pr = "pr",
        /// Probes on every token, which give a score for each sentence too.
        Spans = "spans",
    }
}
