//! Question files in, records out: formats, benchmarks, grading and exact spans.
//!
//! ```
//! use truthpath_data::{Dataset, Grading, ReadOptions, answer_span, question_spans};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("quiz.csv");
//! std::fs::write(&path, "Question;Answer\nWhat is the capital of Peru?;Lima\n")?;
//! let dataset = Dataset::read(&path, &ReadOptions::default())?;
//! let record = &dataset.records[0];
//!
//! let reply = "The capital of Peru is Lima.";
//! assert!(Grading::Words.grade(record, reply).correct);
//! assert_eq!(answer_span(&record.question, reply), Some(23..27));
//! assert_eq!(question_spans(record).spans, [12..19, 23..27]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Dataset::read`] takes CSV, TSV, JSON, JSON Lines, Parquet and xlsx, gzipped or not, or a
//! folder of such parts. [`Benchmark`] names the study's public sets, and [`starter`] is built in.
//! [`read_each`] and [`Texts::read`] take the same files, for rows to score and for plain texts.

mod benchmark;
mod dataset;
mod dates;
mod error;
mod fields;
mod grading;
mod options;
mod read;
mod reasoning;
mod record;
mod records;
mod roles;
mod rows;
mod spans;
mod starter;
mod texts;
mod verdicts;
mod words;

pub use benchmark::Benchmark;
pub use dataset::Dataset;
pub use error::{BadRow, Error, Place, Result};
pub use fields::Fields;
pub use grading::{Grade, Grading, Reason};
pub use options::{Offsets, ReadOptions};
pub use read::read_each;
pub use reasoning::split_reasoning;
pub use record::{Message, Record, ToolCall, fold_groups};
pub use spans::{
    EchoSpans, QuestionSpans, SpanRule, SpanSource, answer_span, echo_spans, occurrences,
    question_spans,
};
pub use starter::starter;
pub use texts::{TextOptions, TextRow, Texts};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
