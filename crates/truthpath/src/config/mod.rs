//! What a user chooses: the study, and the names of the experiments and detector methods.

mod choices;
mod experiment;
mod method;
mod study;
mod study_file;
mod target;

pub use choices::{Position, Sample, Shard, Thinking};
pub use experiment::Experiment;
pub use method::Method;
pub use study::{
    DEFAULT_CHUNK_SIZE, Extraction, MOST_SEEDS, REASONING_TOKENS, Reporting, Settings, Study,
    give_chunk_size, give_grading, grading_is_open,
};
pub use study_file::note_given;
pub use target::{Head, KnockoutTokens, Layers, Target, span_sources};
pub use truthpath_data::{Grading, SpanRule};
pub use truthpath_extract::{Devices, Knockout, Precision, Site};
