//! A hub id or folder in: checked config, mapped weights, tokenizer and prompts.
//!
//! ```
//! use truthpath_model::{Checkpoint, Hub, PromptStyle, Prompter};
//!
//! // A hub id such as "HuggingFaceTB/SmolLM2-360M" works in the same way.
//! let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/llama");
//! let checkpoint = Checkpoint::open(folder, &Hub::from_env())?;
//!
//! let prompter = Prompter::new(&checkpoint, &PromptStyle::Plain)?;
//! let prompt = prompter.prompt("What is the capital of Peru?")?;
//! assert_eq!(prompt.text(), "Q: What is the capital of Peru?\nA:");
//!
//! // From bytes of the question to positions in the prompt.
//! let subject = prompt.question_tokens(23..27);
//! assert_eq!(prompter.tokenizer().decode(&prompt.tokens()[subject])?, " Peru");
//!
//! let weights = checkpoint.weights()?;
//! let embedding = weights.tensor("model.embed_tokens.weight").unwrap();
//! assert_eq!(embedding.columns(), checkpoint.config().width);
//! # Ok::<(), truthpath_model::Error>(())
//! ```
//!
//! It reads Llama, Mistral, Qwen, SmolLM, Gemma, Phi and OLMo checkpoints and their LoRA adapters.
//! The decoder is in `truthpath-extract`.

mod checkpoint;
mod config;
mod error;
mod fields;
mod files;
mod hub;
mod prompt;
mod stamps;
mod tokenizer;
mod weights;

pub use checkpoint::Checkpoint;
pub use config::Config;
#[doc(hidden)]
pub use config::architecture;
pub use error::{Error, Result};
pub use hub::{Download, Hub};
pub use prompt::{Call, PromptStyle, Prompter, Query, Turn};
pub use tokenizer::{Prompt, Text, Tokenizer};
pub use weights::{Dtype, Tensor, Weights};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
