//! What several experiments are built from.

pub mod charts;
pub mod refits;
pub mod rescoring;
