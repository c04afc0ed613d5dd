//! Running a model: loading it, generating answers with their activations, and further passes.

mod completion;
mod extraction;
mod generator;
mod grades;
mod job;
mod model_loader;
pub mod passes;
mod query;
pub mod reasoning;
mod reply;
mod stop;
pub mod workers;

pub use completion::{Completion, Draft, OnText};
pub use extraction::extract;
pub use generator::{Generation, Generator, Purpose, exact_answer};
pub use grades::{grade, read_answers};
pub use job::{Chunk, Job};
pub use model_loader::{ModelLoader, load_engine};
pub use query::{query, turn, whole_prompt};
