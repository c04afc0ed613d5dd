//! Find where a language model keeps its sense of being right.
//!
//! A [`Study`] names models and question sets. [`run`] answers the questions, captures activations
//! with and without attention to the question, fits a probe on every layer, and writes tables,
//! figures and a page into a run folder. Running it again resumes.
//!
//! ```
//! use truthpath::{RunOptions, Study};
//!
//! # let folder = tempfile::tempdir()?;
//! # let out = folder.path().join("run");
//! # let model = concat!(env!("CARGO_MANIFEST_DIR"), "/../truthpath-model/tests/fixtures/llama");
//! let mut study = Study::default();
//! study.models = vec![model.into()]; // a hub id or a folder
//! study.data = vec!["starter".into()];
//! study.limit = Some(8);
//! study.out = Some(out);
//!
//! let summary = truthpath::run(&study, &RunOptions::default(), |_event| {})?;
//! assert_eq!(summary.results.len(), 4); // one model on the starter set's four topics
//! assert!(summary.page.is_file());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`detect`] trains hallucination detectors and applies them. [`dry_run`] says what a study needs,
//! and [`run_shard`] shares it among machines.

mod activations;
mod analysis;
mod bench;
mod choices;
mod compare;
pub mod detect;
mod dice;
mod doctor;
mod error;
mod event;
mod experiments;
mod inputs;
mod inspect;
mod needs;
mod resume;
mod run;
mod runner;
mod schedule;
mod stages;
mod store;
mod study;
mod summary;
mod text;

pub use choices::{Position, Shard};
pub use compare::compare;
pub use error::{Error, Result};
pub use event::{Event, Unit};
pub use experiments::Experiment;
pub use needs::{ModelNeeds, Needs};
pub use run::{RunOptions, dry_run, report, run, run_shard};
pub use study::Study;
pub use summary::{PairSummary, Summary};
pub use truthpath_data::{Grading, Record};
pub use truthpath_extract::{Device, Devices, Knockout, Precision, Site};

/// What only the `truthpath` command needs. It is no part of the library, and any release may change it.
#[doc(hidden)]
pub mod command {
    pub use crate::activations::{ExtractJob, extract_activations};
    pub use crate::bench::{BenchOptions, Rate, Throughput, bench};
    pub use crate::doctor::{Diagnosis, Finding, doctor};
    pub use crate::inputs::read_datasets;
    pub use crate::inspect::{Inspection, inspect};
    pub use crate::run::{download_weights, register};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

// Callers rely on these, so losing one must not compile.
const _: () = {
    const fn moves<T: Send + 'static>() {}
    const fn is_shared<T: Send + Sync + 'static>() {}
    moves::<detect::Detector>();
    is_shared::<(Error, Study, Summary, Needs, detect::Verdict)>();
};
