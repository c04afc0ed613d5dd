//! What several experiments are built from.

pub mod charts;
pub mod measures;
pub mod refits;
pub mod rescoring;
