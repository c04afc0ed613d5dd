//! Span detectors, which score every token and sentence of a reply.

mod activations;
mod fit;
mod groups;
mod labels;
mod measures;
mod novelty;
mod reply;
mod scorer;

pub use activations::{TokenStore, bytes_per_token};
pub use fit::fit;
pub use labels::{Labelled, SpanCorpus};
pub use measures::{cross_validate, measure_title};
pub use reply::Reply;
pub use scorer::{Logits, SITE, SpanScorer};
