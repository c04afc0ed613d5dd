//! Hallucination detectors: [`train`] one on questions with answers, then [`Detector::load`] it and
//! [`score`](Detector::score) replies that have none.
//!
//! ```no_run
//! use truthpath::{Record, detect::Detector};
//!
//! let mut detector = Detector::load("my-detector")?;
//! let questions = [Record::new("1", "Who wrote Dune?", Vec::new())];
//! for verdict in detector.score(&questions)? {
//!     let verdict = verdict?;
//!     println!("{}: {:.2}", verdict.reply, verdict.p_correct);
//! }
//! # Ok::<(), truthpath::Error>(())
//! ```

pub use crate::config::Method;
pub use crate::detector::{Detector, Evaluation, LoadOptions, Measure, Span, Verdict};
pub use crate::pipeline::{TrainJob, train};
