//! Counts of the work that an engine has done.

/// The work of one kind of pass.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Phase {
    /// Tokens computed. Shared tokens count once; padding and rejected drafts never count.
    pub tokens: u64,
    /// Useful FLOPs: 2 × the weights of each linear layer × the real tokens through it.
    pub flops: f64,
    /// Wall time. A pass that holds several phases is shared among them by their FLOPs.
    pub seconds: f64,
}

/// Running totals since the engine was loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Work {
    /// Prompts and given replies.
    pub prefill: Phase,
    /// Generated tokens.
    pub decode: Phase,
    /// Tokens recomputed under an intervention.
    pub intervention: Phase,
    /// Trips through the decoder, each of which reads every weight once.
    pub passes: u64,
    /// Attention's FLOPs, which the phases leave out: 4 × the queries' width for each key seen.
    pub attention_flops: f64,
    /// The kernels and products launched for those passes' layers, with the copying out of their
    /// activations. It stays 0 on the CPU and in an engine that can differentiate.
    pub launches: u64,
    /// How often the host handed work to a GPU's thread, or waited for its results. It stays 0 where
    /// `launches` does.
    pub waits: u64,
    /// The bytes of those results.
    pub copied_bytes: u64,
}
