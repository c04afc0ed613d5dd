//! From stored activations to cross-fitted probes, the split by pathway, and its measures.

pub mod agreement;
mod bands;
mod fit;
mod labels;
pub mod layer_probe;
pub mod measures;
mod probed;
mod rankings;
mod restating;
pub mod rivals;
mod sample;
pub mod tables;
mod words;

pub use fit::{Scored, bytes_per_layer, params, probe};
pub use labels::Labels;
pub use probed::{Case, Probed, RESAMPLES};
pub use rankings::Rankings;
pub use sample::{Chunks, Sample};
pub use words::bag_of_words;
