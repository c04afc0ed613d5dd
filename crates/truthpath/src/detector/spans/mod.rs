//! Span detectors, which score every token and sentence of a reply.

mod activations;
mod fit;
mod groups;
mod judge;
mod labels;
mod measures;
mod novelty;
mod reply;
mod scorer;
mod trainer;

use activations::TokenStore;
use labels::{Labelled, SpanCorpus};
pub use measures::measure_title;
use reply::Reply;
pub use scorer::SpanScorer;
use scorer::{Logits, SITE};
pub use trainer::SpanTrainer;
