//! The first step of reading: bytes to rows. The first bytes of a file decide its format, and each
//! format hands [`Value`]s to a [`Sink`]. Nothing here knows what a field means.

mod csv;
mod delimited;
mod document;
pub mod files;
mod json;
pub mod limits;
mod lines;
pub mod literal;
mod parquet;
mod paths;
mod sink;
mod text;
mod value;
mod xlsx;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::error::{Error, Result, STANDARD_INPUT, listed};
pub use delimited::reads_like_question;
pub use document::INNER_ROWS;
pub use lines::line;
pub use sink::{Cells, Fit, Shape, Sink};
use text::Text;
pub use value::{Value, clean, plain_name};

const GZIP: &[u8] = b"\x1f\x8b";
const PARQUET: &[u8] = b"PAR1";
const ZIP: &[u8] = b"PK\x03\x04";
const ARROW: &str = "is an Arrow file; save it with `to_parquet`";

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
    (b"ARROW1", ARROW),
    (b"\xff\xff\xff\xff", ARROW),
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

/// Reads a file, or a folder of parts.
pub fn read(path: &Path, sink: &mut dyn Sink) -> Result<()> {
    if !path.is_dir() {
        return read_file(path, sink);
    }
    let parts = files::parts(path)?;
    for part in &parts {
        // Spark writes empty parts.
        if parts.len() == 1 || part.metadata().map_or(true, |part| part.len() > 0) {
            read_file(part, sink)?;
        }
    }
    let names = listed(parts.iter().map(|part| files::name(part)));
    sink.note(format!("parts {names}"));
    Ok(())
}

pub fn read_embedded(name: &Path, text: &str, sink: &mut dyn Sink) -> Result<()> {
    sink.begin(name, "")?;
    read_text(Text::new(text.as_bytes(), name)?, sink)
}

/// Returns the first bytes of a stream, and a stream that still starts with them. It waits for
/// no more than one line.
fn peek<'a>(input: impl Read + 'a) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut input = BufReader::with_capacity(text::PIPE_BYTES, input);
    let mut start = Vec::new();
    input.by_ref().take(512).read_until(b'\n', &mut start)?;
    start.extend(input.buffer());
    let whole = Cursor::new(start.clone()).chain(input.into_inner());
    Ok((start, Box::new(whole)))
}

fn read_file(path: &Path, sink: &mut dyn Sink) -> Result<()> {
    sink.begin(path, "")?;
    let io_error = |error| Error::io(path, error);
    let file = (path != Path::new(STANDARD_INPUT)).then(|| File::open(path));
    let file = file.transpose().map_err(io_error)?;
    let on_disk = (file.as_ref()).filter(|file| file.metadata().is_ok_and(|it| it.is_file()));
    let opened = file.as_ref().map_or_else(|| peek(io::stdin().lock()), peek);
    let (mut start, mut input) = opened.map_err(io_error)?;
    let packed = start.starts_with(GZIP);
    if packed {
        (start, input) = peek(Gunzip::new(input)).map_err(io_error)?;
    }
    let opens_with =
        |magic: &[u8]| magic.eq_ignore_ascii_case(&start[..magic.len().min(start.len())]);
    if let Some((_, problem)) = REFUSED.iter().find(|(magic, _)| opens_with(magic)) {
        return Err(Error::format(path, *problem));
    }
    if matches!(start.get(257..263), Some(b"ustar\0" | b"ustar ")) && start.contains(&0) {
        return Err(Error::format(path, "is a tar archive; unpack it first"));
    }
    if !start.starts_with(PARQUET) && !start.starts_with(ZIP) {
        let text = match sink.is_streamed() && on_disk.is_none() && !packed {
            true => Text::live(input, path),
            false => Text::new(input, path)?,
        };
        return read_text(text, sink);
    }
    let read_binary = AssertUnwindSafe(|| {
        if let Some(file) = on_disk.filter(|_| start.starts_with(PARQUET) && !packed) {
            return parquet::read(file.try_clone().map_err(io_error)?, path, sink);
        }
        let bytes = hold(input).map_err(io_error)?;
        if start.starts_with(ZIP) {
            xlsx::read(&bytes, path, sink)
        } else {
            parquet::read(bytes::Bytes::from(bytes), path, sink)
        }
    });
    // The Parquet and xlsx libraries panic on some damaged files.
    let problem = "the file is damaged; fetch or save it again";
    catch_unwind(read_binary).unwrap_or_else(|_| Err(Error::format(path, problem)))
}

fn hold(input: impl Read) -> io::Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), limits::HELD_FILE_BYTES);
    if input.take(limit as u64).read_to_end(&mut bytes)? < limit {
        return Ok(bytes);
    }
    Err(limits::exceeded(format!(
        "is past the limit of {} MiB; save it as CSV, or as a Parquet file without gzip around it",
        limit / limits::MIB
    )))
}

fn read_text(mut text: Text, sink: &mut dyn Sink) -> Result<()> {
    let kind = json_kind(&mut text, sink)?;
    let start = text.sample().iter().take(512);
    if start.filter(|byte| **byte < b'\t').count() > 16 {
        let problem = "is not CSV, TSV, JSON, JSON Lines, Parquet or xlsx; if it is UTF-16 text without a byte-order mark, save it as UTF-8";
        return Err(Error::format(&text.path, problem));
    }
    match kind {
        Some(json::Kind::Lines) => lines::read(&mut text, sink, lines::Kind::Json),
        Some(json::Kind::Document) => text.fill().and_then(|()| document::read(&mut text, sink)),
        None if sink.is_streamed() && text.rest().trim_ascii().is_empty() => Ok(()),
        None => delimited::read(&mut text, sink),
    }?;
    if let Some(encoding) = text.guessed_encoding() {
        let name = encoding.name().replace("windows", "Windows");
        sink.note(format!("not UTF-8, so read as {name}"));
    }
    Ok(())
}

/// As [`json::kind`]. On a live stream it waits for a second line only if the first does not tell.
fn json_kind(text: &mut Text, sink: &dyn Sink) -> Result<Option<json::Kind>> {
    loop {
        let kind = json::kind(text.sample());
        let lines = text.rest().split(|byte| *byte == b'\n');
        let first = Vec::from_iter(lines.filter(|line| json::is_content(line)).take(2));
        let is_row = |line: &[u8]| {
            line.len() <= limits::ROW_BYTES
                && document::is_one_row(String::from_utf8_lossy(line).trim(), sink)
        };
        match (&kind, &first[..]) {
            (Some(json::Kind::Document), [line]) if sink.is_streamed() && is_row(line) => {
                return Ok(Some(json::Kind::Lines));
            }
            (Some(json::Kind::Document), [_]) | (_, []) => {}
            _ => return Ok(kind),
        }
        if !text.read_more()? {
            return Ok(kind);
        }
    }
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
