//! A hub id or folder in: checked config, mapped weights, tokenizer and prompts.

mod config;
mod error;
mod fields;
mod files;
mod weights;

pub use config::Config;
pub use error::{Error, Result};
pub use weights::{Dtype, Tensor, Weights};
