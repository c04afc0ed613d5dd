//! Text with one row on each line: JSON Lines, or bare questions.

use super::rows::Rows;
use super::text::Text;
use super::value::Value;
use super::{delimited, json};
use crate::{Error, ReadOptions, Result};

/// What the lines of a file are. Rows that are only scored may mix the two.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Json,
    Questions,
}

pub(super) fn read(text: &mut Text, rows: &mut Rows, kind: Kind) -> Result<()> {
    let for_scoring = rows.options.for_scoring;
    if kind == Kind::Json || text.is_live() {
        rows.number_by_line();
    }
    while let Some((place, line)) = text.next_line(for_scoring)? {
        let line = match &line {
            // Files that were concatenated keep their byte-order marks.
            Ok(line) => line.trim_start_matches('\u{feff}'),
            Err(cause) => {
                rows.reject(place, None, cause.clone())?;
                continue;
            }
        };
        let row = match kind {
            _ if !json::is_content(line.as_bytes()) || line.trim().is_empty() => continue,
            _ if text.is_live() && !is_json(line) && delimited::is_header(line, &rows.options) => {
                let problem = format!(
                    "{place} is a table's header, but the lines above it were read one by one; remove them, or pass the table as a file"
                );
                return Err(Error::format(&rows.path, problem));
            }
            _ if for_scoring => row(line, &rows.options),
            Kind::Json => json::parse(line),
            Kind::Questions => Ok(bare(line, &rows.options)),
        };
        rows.push_parsed(place, row)?;
    }
    Ok(())
}

/// Whether a line is JSON, or a piece of it that must not be answered as a question.
pub(super) fn is_json(line: &str) -> bool {
    let line = line.trim();
    let is_array = line.starts_with('[') && line.ends_with([']', ',']);
    let is_tail = line.ends_with('}') && (line.contains("\":") || line.len() == 1);
    line.starts_with('{') || is_array || is_tail
}

/// A line that is a JSON object or a bare question.
pub(super) fn row(line: &str, options: &ReadOptions) -> Result<Value, String> {
    match is_json(line) {
        true if line.trim_start().starts_with(['{', '[']) => json::parse(line),
        true => Err("its JSON object has lost its start".into()),
        false => Ok(bare(line, options)),
    }
}

fn bare(line: &str, options: &ReadOptions) -> Value {
    let key = options.question_field.as_deref().unwrap_or(options.role());
    Value::Map(vec![(key.into(), Value::Text(line.into()))])
}
