//! What a user chooses: the study, and the names of the experiments and detector methods.

mod choices;
mod experiment;
mod method;
mod settings;
mod study;
mod study_file;
mod target;

pub use choices::{Position, Sample, Shard, Thinking};
pub use experiment::Experiment;
pub use method::Method;
pub use settings::{DEFAULT_CHUNK_SIZE, Extraction, REASONING_TOKENS, Reporting, Settings};
pub use study::{MOST_SEEDS, Study};
pub use target::{Head, KnockoutTokens, Layers, Target, span_sources};
pub use truthpath_data::{Grading, SpanRule};
pub use truthpath_extract::{Devices, Knockout, Precision, Site};
