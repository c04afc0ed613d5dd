//! Span detectors, which score every token and sentence of a reply.

mod activations;
mod contradictions;
mod fit;
mod groups;
mod judge;
mod labels;
mod measures;
mod novelty;
mod reply;
mod scorer;
mod sentences;
mod trainer;
mod words;

use activations::TokenStore;
pub use groups::groups;
pub use labels::marked_bytes;
use labels::{Labelled, SpanCorpus};
pub use measures::{f1, measure_title, overlap};
use reply::Reply;
pub use scorer::SpanScorer;
use scorer::{Logits, SITE};
pub use sentences::sentences;
pub use trainer::SpanTrainer;
