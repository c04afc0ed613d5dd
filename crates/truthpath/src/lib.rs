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

#![cfg_attr(
    not(feature = "cli"),
    allow(
        dead_code,
        unused_imports,
        reason = "some items serve only the command"
    )
)]

mod base;
mod config;
pub mod detect;
mod detector;
mod experiments;
mod inference;
mod pipeline;
mod probing;
mod report;
mod store;
#[cfg(feature = "cli")]
mod tools;

pub use base::{Error, Event, Result, Unit};
pub use config::{
    Experiment, Head, KnockoutTokens, Layers, Position, Sample, Shard, Study, Thinking,
};
pub use pipeline::{ModelNeeds, Needs, RunOptions, compare, dry_run, report, run, run_shard};
pub use report::{PairSummary, Summary};
pub use truthpath_data::{Grading, Offsets, Record};
pub use truthpath_extract::{Device, Devices, Knockout, Precision, Site};

// It is no part of the library, and any release may change it.
#[doc(hidden)]
pub mod bindings;

/// What only the `truthpath` command needs. It is no part of the library.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod command {
    pub use crate::base::count_rows;
    pub use crate::config::Target;
    pub use crate::detector::methods::trainable_methods;
    pub use crate::pipeline::inputs::read_datasets;
    pub use crate::pipeline::{TrainingPlan, download_weights, plan_training, register};
    pub use crate::store::atomic::write as write_file;
    pub use crate::tools::bench::{BenchOptions, Rate, Throughput, bench};
    pub use crate::tools::doctor::{Diagnosis, Finding, doctor};
    pub use crate::tools::evaluate::{EvaluateJob, evaluate};
    pub use crate::tools::extract::{ExtractJob, extract_activations};
    pub use crate::tools::inspect::{Inspection, inspect};
    pub use crate::tools::probe::{ProbeJob, probe_texts};
    #[cfg(feature = "serve")]
    pub use crate::tools::serve::{ServeOptions, Service};
    pub use crate::tools::texts::TextJob;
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
