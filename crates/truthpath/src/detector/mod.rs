//! Hallucination detectors: the methods, and fitting, saving and applying them.

mod answering;
pub mod card;
pub mod corpus;
pub mod evaluation;
pub mod features;
mod heads;
pub mod identity;
pub mod intake;
pub mod judge;
pub mod lines;
pub mod methods;
mod reweighting;
pub mod scorer;
mod scoring;
mod spans;
pub mod training;
mod verdict;

pub use evaluation::{Evaluation, Measure};
pub use scoring::{Detector, LoadOptions};
#[cfg(feature = "cli")]
pub use spans::{f1, groups, marked_bytes, overlap};
pub use verdict::{Span, Verdict};
