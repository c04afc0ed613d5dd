//! Recognises JSON, and parses its values.

use std::fmt;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::text::{Text, is_fence};
use super::value::Value;
use super::{limits, literal};
use crate::error::{Error, Result};

/// How the rows of a JSON file are laid out.
pub(super) enum Kind {
    Lines,
    Document,
}

pub(super) fn is_content(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    !line.is_empty() && !is_fence(line) && !line.starts_with(b"//")
}

/// `None` where the text does not start like JSON.
pub(super) fn kind(sample: &[u8]) -> Option<Kind> {
    let lines = sample.split(|byte| *byte == b'\n');
    let mut lines = lines.filter(|line| is_content(line));
    let (first, second) = (lines.next()?.trim_ascii(), lines.next().unwrap_or_default());
    let mut tokens = (first.iter().chain(second)).filter(|byte| !byte.is_ascii_whitespace());
    let opens_json = matches!(
        (tokens.next()?, tokens.next()),
        (b'{', Some(b'"' | b'\'' | b'}') | None) | (b'[', Some(b'{' | b'[' | b'"' | b']') | None)
    );
    let is_object = |line: &[u8]| line.starts_with(b"{") && line.trim_ascii().ends_with(b"}");
    // A table also starts with `["` if its first column holds lists of answers.
    let goes_on = |close| first.ends_with(close) || first.ends_with(b",");
    if !opens_json || (first.starts_with(b"[\"") && !goes_on(b"]")) {
        return is_object(second).then_some(Kind::Lines);
    }
    let is_row = (is_object(second) && !goes_on(b"[")) || (is_object(first) && !second.is_empty());
    match first.starts_with(b"{") && is_row {
        true => Some(Kind::Lines),
        false => Some(Kind::Document),
    }
}

/// Whether a line is the start of a value that later lines may complete.
pub(super) fn is_unfinished(line: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(&format!("{line}\n")).is_err_and(|error| error.is_eof())
}

/// Parses one value. Python's additions to JSON, such as `NaN` and single quotes, are accepted.
pub(super) fn parse(text: &str) -> Result<Value, String> {
    convert(text.trim(), 0).or_else(|problem| literal::parse(text).map_err(|_| problem))
}

/// Parses the value that starts the rest of the text, and returns its length with it.
/// The inner error spoils only that value. After the outer one, the next value cannot be found.
pub(super) fn parse_next(text: &Text) -> Result<(usize, Result<Value, String>)> {
    let too_large = || {
        let problem = format!("line {}: a value is {}", text.line, limits::row_too_large());
        Error::limit(&text.path, problem)
    };
    let rest = text.rest();
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
    let (length, value) = match values.next() {
        None => return Err(syntax_error(text, "not valid JSON: it ends too early")),
        Some(Ok(_)) => {
            let bytes = &rest[..values.byte_offset()];
            (bytes.len(), text.decode(bytes).and_then(parse))
        }
        Some(Err(error)) if error.is_eof() && rest.len() > limits::ROW_BYTES => {
            return Err(too_large());
        }
        Some(Err(error)) => match literal::parse_prefix(rest) {
            Some((length, value)) => (length, text.decode(&rest[..length]).map(|_| value)),
            None => return Err(syntax_error(text, &invalid(error))),
        },
    };
    if length > limits::ROW_BYTES {
        return Err(too_large());
    }
    Ok((length, value))
}

pub(super) fn syntax_error(text: &Text, cause: &str) -> Error {
    let fix = "correct it, or fetch the file again if it is cut off";
    Error::format(&text.path, format!("line {}: {cause}; {fix}", text.line))
}

/// The positions in the parser's message count from the start of the value, not of the file.
fn invalid(error: serde_json::Error) -> String {
    format!("not valid JSON: {error}")
        .replace(" at line 1 column", " at column")
        .replace(" at line ", " at its line ")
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
    let inner = |raw: &RawValue| convert(raw.get(), depth + 1);
    Ok(match text.as_bytes().first() {
        Some(b'{') => {
            let mut parser = serde_json::Deserializer::from_str(text);
            let raw = parser.deserialize_map(Entries).map_err(invalid)?;
            parser.end().map_err(invalid)?;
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
        _ => match serde_json::from_str(text)
            .map(RawValue::get)
            .map_err(invalid)?
        {
            "null" => Value::Null,
            word @ ("true" | "false") => Value::Text(word.into()),
            number => Value::number(number),
        },
    })
}
