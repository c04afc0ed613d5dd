//! Text with one row on each line: JSON Lines, or bare questions.

use super::sink::Sink;
use super::text::Text;
use super::value::Value;
use super::{json, limits};
use crate::error::{Error, Result};

pub(super) const SEPARATORS: [u8; 4] = *b"\t,;|";

/// What the lines of a file are. Rows that are only scored may mix the two.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Json,
    Questions,
}

pub(super) fn read(text: &mut Text, sink: &mut dyn Sink, kind: Kind) -> Result<()> {
    let is_streamed = sink.is_streamed();
    if kind == Kind::Json || text.is_live() {
        sink.begin_lines(text.is_live());
    }
    while let Some((place, line)) = text.next_line(is_streamed)? {
        // Files that were concatenated keep their byte-order marks.
        let row = match line.as_ref().map(|it| it.trim_start_matches('\u{feff}')) {
            Err(cause) => Err(cause.clone()),
            Ok(line) if !json::is_content(line.as_bytes()) || line.trim().is_empty() => continue,
            Ok(line) if text.is_live() && !is_json(line) && is_header(line, sink) => {
                let problem = format!(
                    "{place} is a table's header, but the lines above it were read one by one; remove them, or pass the table as a file"
                );
                return Err(Error::format(&text.path, problem));
            }
            Ok(line) if is_streamed => self::line(line, sink),
            Ok(line) if kind == Kind::Json => json::parse(line),
            Ok(line) => Ok(bare(line, sink)),
        };
        sink.object(place, row)?;
    }
    Ok(())
}

fn is_header(line: &str, sink: &dyn Sink) -> bool {
    let names = line.split(SEPARATORS.map(char::from)).take(64);
    sink.is_header(&Vec::from_iter(names.map(str::trim)))
}

/// Whether a line is JSON, or a piece of it that must not be answered as a question.
pub(super) fn is_json(line: &str) -> bool {
    let line = line.trim();
    let is_array = line.starts_with('[') && line.ends_with([']', ',']);
    let is_tail = line.ends_with('}') && (line.contains("\":") || line.len() == 1);
    line.starts_with('{') || is_array || is_tail
}

/// A line that is a JSON object or a bare question.
pub fn line(line: &str, sink: &dyn Sink) -> Result<Value, String> {
    match is_json(line) {
        _ if line.len() > limits::ROW_BYTES => Err(limits::row_too_large()),
        true if line.trim_start().starts_with(['{', '[']) => json::parse(line),
        true => Err("its JSON object has lost its start".into()),
        false => Ok(bare(line, sink)),
    }
}

fn bare(line: &str, sink: &dyn Sink) -> Value {
    let key = sink.chosen_field().unwrap_or(sink.noun());
    Value::Map(vec![(key.into(), Value::Text(line.into()))])
}
