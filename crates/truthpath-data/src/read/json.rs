//! JSON values, and files with one on each line.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::rows::Rows;
use super::text::{Charset, Text, is_fence, read_line};
use super::value::Value;
use super::{limits, literal};
use crate::{Error, Place, Result};

/// How the rows of a JSON file are laid out.
pub(super) enum Kind {
    Lines,
    Document,
}

fn is_content(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    !line.is_empty() && !is_fence(line) && !line.starts_with(b"//")
}

/// `None` where the text does not start like JSON.
pub(super) fn kind(start: &[u8]) -> Option<Kind> {
    let mut lines = start
        .split(|byte| *byte == b'\n')
        .filter(|line| is_content(line));
    let (first, second) = (lines.next()?.trim_ascii(), lines.next().unwrap_or_default());
    let mut marks = first
        .iter()
        .chain(second)
        .filter(|byte| !byte.is_ascii_whitespace());
    let opens = matches!(
        (marks.next()?, marks.next()),
        (b'{', Some(b'"' | b'\'' | b'}') | None) | (b'[', Some(b'{' | b'[' | b'"' | b']') | None)
    );
    let whole_line = |line: &[u8]| line.starts_with(b"{") && line.trim_ascii().ends_with(b"}");
    // A list of answers may also open a table whose first column holds them.
    if !opens || (first.starts_with(b"[\"") && !first.ends_with(b"]") && !first.ends_with(b",")) {
        return whole_line(second).then_some(Kind::Lines);
    }
    let next_is_row = whole_line(second) && !first.ends_with(b"[") && !first.ends_with(b",");
    Some(
        if first.starts_with(b"{") && (next_is_row || (whole_line(first) && !second.is_empty())) {
            Kind::Lines
        } else {
            Kind::Document
        },
    )
}

/// Parses one value. What Python writes in place of JSON (`NaN`, single quotes) passes too.
pub(super) fn parse(text: &str) -> Result<Value, String> {
    convert(text.trim(), 0).or_else(|problem| literal::parse(text).map_err(|_| problem))
}

/// Goes through raw values, because `serde_json` would round long numbers and drop repeated keys.
fn convert(text: &str, depth: usize) -> Result<Value, String> {
    struct Entries;
    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    if depth > limits::DEPTH {
        return Err(limits::too_deep());
    }
    let invalid = |error: serde_json::Error| {
        let message = error.to_string();
        format!(
            "not valid JSON: {}",
            message
                .replace(" at line 1 column", " at column")
                .replace(" at line ", " at its line ")
        )
    };
    let inner = |raw: &RawValue| convert(raw.get(), depth + 1);
    Ok(match text.as_bytes().first() {
        Some(b'{') => {
            let mut parser = serde_json::Deserializer::from_str(text);
            let raw = parser
                .deserialize_map(Entries)
                .and_then(|raw| parser.end().map(|()| raw))
                .map_err(invalid)?;
            let mut entries = Vec::with_capacity(raw.len());
            for (key, value) in raw {
                entries.push((key.into(), inner(value)?));
            }
            Value::Map(entries)
        }
        Some(b'[') => {
            let raw: Vec<&RawValue> = serde_json::from_str(text).map_err(invalid)?;
            let mut items = Vec::with_capacity(raw.len());
            for item in raw {
                items.push(inner(item)?);
            }
            Value::List(items)
        }
        Some(b'"') => Value::Text(serde_json::from_str(text).map_err(invalid)?),
        _ => match serde_json::from_str::<&RawValue>(text)
            .map_err(invalid)?
            .get()
        {
            "null" => Value::Null,
            word @ ("true" | "false") => Value::Text(word.into()),
            number => Value::number(number),
        },
    })
}

pub(super) fn read_lines(mut text: Text, mut charset: Charset, rows: &mut Rows) -> Result<()> {
    for number in 1.. {
        let Some(line) =
            read_line(&mut text, number).map_err(|error| Error::io(&rows.path, error))?
        else {
            break;
        };
        if !is_content(&line) {
            continue;
        }
        // Files that were joined end to end keep their byte-order marks.
        let row = charset
            .decode(line)
            .and_then(|line| parse(line.trim_start_matches('\u{feff}')));
        rows.push_parsed(Place::Line(number), row)?;
    }
    charset.report(&mut rows.fields);
    Ok(())
}
