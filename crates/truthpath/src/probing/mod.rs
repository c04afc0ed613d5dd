//! From stored activations to cross-fitted probes, the split by pathway, and its measures.

pub mod agreement;
mod fit;
pub mod measures;
mod probed;
mod sample;
pub mod tables;
mod words;

pub use fit::{Scored, bytes_per_layer, folds, params, probe};
pub use probed::{Case, Probed, RESAMPLES, Rankings};
pub use sample::{Chunks, Sample, all_sound};
pub use words::bag_of_words;
