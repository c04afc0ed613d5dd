//! Counts of the work that an engine has done.

/// The work of one kind of pass.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Phase {
    /// Tokens computed. Shared tokens count once, padding never.
    pub tokens: u64,
    /// Useful FLOPs: 2 × the weights of each linear layer × the real tokens through it.
    pub flops: f64,
    /// Wall time.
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
}
