//! Reads question files. The first bytes of a file decide its format. Each format converts its rows
//! to [`Value`]s and passes them to [`Rows`], which finds the fields and makes the records.

mod cells;
mod csv;
mod delimited;
mod document;
pub(crate) mod files;
mod json;
mod layout;
mod limits;
mod literal;
mod parquet;
mod popularity;
mod rows;
mod table;
mod text;
mod value;
mod xlsx;

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::{Dataset, Error, ReadOptions, Record, Result};
use rows::{Fault, Rows};
use text::Text;
use value::Value;
pub(crate) use value::plain_name;

const GZIP: &[u8] = b"\x1f\x8b";
const PARQUET: &[u8] = b"PAR1";
const ZIP: &[u8] = b"PK\x03\x04";

/// The first bytes of files that people mistake for data, and what to tell them.
const REFUSED: [(&[u8], &str); 15] = [
    (
        b"version https://git-lfs",
        "is a Git LFS pointer, not the data; run `git lfs pull`",
    ),
    (
        b"\xd0\xcf\x11\xe0",
        "is an old or password-protected Excel file; save it as xlsx or CSV",
    ),
    (b"\x28\xb5\x2f\xfd", "is packed with zstd; unpack it first"),
    (b"BZh9", "is packed with bzip2; unpack it first"),
    (b"\xfd7zXZ", "is packed with xz; unpack it first"),
    (b"7z\xbc\xaf", "is a 7z archive; unpack it first"),
    (GZIP, "is packed with gzip twice; unpack it first"),
    (b"ARROW1", "is an Arrow file; save it with `to_parquet`"),
    (
        b"\xff\xff\xff\xff",
        "is an Arrow file; save it with `to_parquet`",
    ),
    (
        b"SQLite format",
        "is an SQLite database; export the table as CSV",
    ),
    (b"%PDF", "is a PDF; save the questions as CSV"),
    (b"\xff\xfe\0\0", "is UTF-32 text; save it as UTF-8"),
    (b"<!doctype", "is a web page; download the raw file"),
    (b"<html", "is a web page; download the raw file"),
    (b"<?xml", "is XML; save the questions as CSV or JSON"),
];

pub(crate) fn dataset(path: &Path, options: &ReadOptions) -> Result<Dataset> {
    let parts = if path.is_dir() {
        files::parts(path)?
    } else {
        vec![path.to_owned()]
    };
    let mut rows = Rows::new(path, options);
    for part in &parts {
        rows.start(part, options);
        // Spark writes empty parts.
        if parts.len() == 1 || part.metadata().map_or(true, |part| part.len() > 0) {
            read_file(part, &mut rows)?;
        }
    }
    if path.is_dir() {
        rows.fields.note(format!(
            "parts {}",
            crate::error::listed(parts.iter().map(|part| files::name(part)))
        ));
    }
    let named = if path.file_name().is_some() {
        path.to_owned()
    } else {
        path.canonicalize()
            .map_err(|error| Error::io(path, error))?
    };
    rows.finish(files::stem(&named), path)
}

pub(crate) fn embedded(name: &str, text: &str, options: &ReadOptions) -> Result<Dataset> {
    let path = Path::new(name);
    let mut rows = Rows::new(path, options);
    read_text(text.as_bytes(), &mut rows)?;
    rows.finish(name.into(), path)
}

pub(crate) fn line(line: &str, number: usize, options: &ReadOptions) -> Result<Record> {
    let bad = |cause| Error::BadLine {
        line: number,
        cause,
    };
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.len() > limits::ROW_BYTES {
        return Err(bad(limits::row_too_large()));
    }
    let (row, options) = if line.starts_with(['{', '[']) {
        (json::parse(line).map_err(bad)?, options.clone())
    } else {
        (
            Value::bare_question(line.into()),
            ReadOptions {
                question_field: None,
                ..options.clone()
            },
        )
    };
    let record = Rows::new(Path::new(""), &options).record(&row, number);
    record.map_err(
        |(Fault::Bad(cause) | Fault::Unanswered(cause) | Fault::Ambiguous(cause))| bad(cause),
    )
}

/// Returns the first bytes of a stream, and a stream that still starts with them.
fn peek<'a>(mut input: impl Read + 'a) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut start = Vec::new();
    input.by_ref().take(512).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}

fn read_file(path: &Path, rows: &mut Rows) -> Result<()> {
    let io_error = |error| Error::io(path, error);
    let file = File::open(path).map_err(io_error)?;
    let metadata = file.metadata().map_err(io_error)?;
    let (mut start, mut input) = peek(&file).map_err(io_error)?;
    let packed = start.starts_with(GZIP);
    if packed {
        (start, input) = peek(Gunzip::new(input)).map_err(io_error)?;
    }
    let opens_with = |magic: &[u8]| {
        start
            .get(..magic.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(magic))
    };
    if let Some((_, problem)) = REFUSED.iter().find(|(magic, _)| opens_with(magic)) {
        return Err(Error::format(path, *problem));
    }
    if start
        .get(257..263)
        .is_some_and(|magic| magic == b"ustar\0" || magic == b"ustar ")
        && start.contains(&0)
    {
        return Err(Error::format(path, "is a tar archive; unpack it first"));
    }
    if !start.starts_with(PARQUET) && !start.starts_with(ZIP) {
        return read_text(input, rows);
    }
    let read_binary = AssertUnwindSafe(|| {
        if start.starts_with(PARQUET) && metadata.is_file() && !packed {
            return parquet::read(file.try_clone().map_err(io_error)?, rows);
        }
        let mut bytes = Vec::new();
        input
            .take(limits::HELD_FILE_BYTES as u64)
            .read_to_end(&mut bytes)
            .map_err(io_error)?;
        if bytes.len() == limits::HELD_FILE_BYTES {
            let limit = limits::HELD_FILE_BYTES / limits::MIB;
            return Err(Error::limit(
                path,
                format!(
                    "is past the limit of {limit} MiB; save it as CSV, or as a Parquet file without gzip around it"
                ),
            ));
        }
        if start.starts_with(ZIP) {
            xlsx::read(&bytes, rows)
        } else {
            parquet::read(bytes::Bytes::from(bytes), rows)
        }
    });
    // The Parquet and xlsx libraries panic on some damaged files.
    catch_unwind(read_binary).unwrap_or_else(|_| {
        Err(Error::format(
            path,
            "the file is damaged; fetch or save it again",
        ))
    })
}

fn read_text(input: impl Read, rows: &mut Rows) -> Result<()> {
    let mut text = Text::new(input, &rows.path)?;
    let start = text.sample().iter().take(512);
    if start.filter(|byte| **byte < b'\t').count() > 16 {
        let problem = "is not CSV, TSV, JSON, JSON Lines, Parquet or xlsx; if it is UTF-16 text without a byte-order mark, save it as UTF-8";
        return Err(Error::format(&rows.path, problem));
    }
    match json::kind(text.sample()) {
        Some(json::Kind::Lines) => json::read_lines(&mut text, rows),
        Some(json::Kind::Document) => document::read(&mut text, rows),
        None => delimited::read(&mut text, rows),
    }?;
    if let Some(encoding) = text.guessed_encoding() {
        let name = encoding.name().replace("windows", "Windows");
        rows.fields.note(format!("not UTF-8, so read as {name}"));
    }
    Ok(())
}

/// Unpacks gzip, and fails as soon as the output is too large for the input read so far.
struct Gunzip<R> {
    decoder: MultiGzDecoder<io::Take<R>>,
    unpacked: u64,
}

impl<R: Read> Gunzip<R> {
    fn new(input: R) -> Self {
        // `take` sets no real limit here. It counts the packed bytes.
        Self {
            decoder: MultiGzDecoder::new(input.take(u64::MAX)),
            unpacked: 0,
        }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(into)?;
        self.unpacked += count as u64;
        let limit = limits::unpacked_bytes(u64::MAX - self.decoder.get_ref().limit());
        if self.unpacked <= limit {
            return Ok(count);
        }
        let limit = limit / limits::MIB as u64;
        Err(limits::exceeded(format!(
            "unpacks past the limit of {limit} MiB, to over 100 times its size; unpack it first"
        )))
    }
}
