//! The crate through its public interface.

mod bad_input;
mod binary_formats;
mod choices;
mod conversations;
mod datasets;
mod grading;
mod labels;
mod layouts;
mod marks;
mod notation;
mod passages;
mod properties;
mod replies;
mod roles;
mod saving;
mod spans;
mod streams;
mod texts;

use std::io::Write;

use truthpath_data::{Dataset, ReadOptions, Record, Result};

/// Reads bytes from a file whose name says nothing about their format.
fn read_with(bytes: impl AsRef<[u8]>, set: impl FnOnce(&mut ReadOptions)) -> Result<Dataset> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("quiz.dat");
    std::fs::write(&path, bytes).unwrap();
    let mut options = ReadOptions::default();
    set(&mut options);
    Dataset::read(&path, &options)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Dataset> {
    read_with(bytes, |_| {})
}

/// Each record as `question = answer | answer`.
#[track_caller]
fn rows(dataset: Result<Dataset>) -> Vec<String> {
    let row = |record: Record| format!("{} = {}", record.question, record.answers.join(" | "));
    dataset.unwrap().records.into_iter().map(row).collect()
}

#[track_caller]
fn assert_refused(dataset: Result<Dataset>, parts: &[&str]) {
    let message = dataset
        .map(|dataset| dataset.records.into_iter().take(3).collect::<Vec<_>>())
        .unwrap_err()
        .to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
    assert!(!message.contains(char::is_control), "{message:?}");
}

fn record(question: &str, answers: &[&str]) -> Record {
    Record::new(
        "1",
        question,
        answers.iter().map(|answer| answer.to_string()).collect(),
    )
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}
