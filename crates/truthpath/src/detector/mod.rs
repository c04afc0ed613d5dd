//! Hallucination detectors: the methods, and fitting, saving and applying them.

mod answering;
pub mod card;
pub mod corpus;
pub mod evaluation;
pub mod features;
pub mod identity;
pub mod lines;
pub mod methods;
mod reweighting;
pub mod scorer;
mod scoring;
mod span_scoring;
pub mod spans;
mod verdict;

pub use evaluation::{Evaluation, Measure};
pub use scoring::{Detector, LoadOptions};
pub use verdict::{Span, Verdict};
