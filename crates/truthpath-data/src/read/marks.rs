//! The stretches of a reply that are marked as wrong.

use std::ops::Range;

use super::cells;
use super::value::Value;
use crate::error::quoted;

const FORM: &str = r#"write a list such as [{"start": 0, "end": 12}], or [] if nothing is wrong"#;

/// In characters of `reply`. `None` for a blank cell, which says nothing of the reply.
pub(super) fn read(value: &Value, reply: &str) -> Result<Option<Vec<Range<usize>>>, String> {
    let value = cells::opened(value);
    let items = match (&*value, value.field("start"), value.field("end")) {
        (Value::Null, ..) => return Ok(None),
        (Value::Text(text), ..) if text.trim().is_empty() => return Ok(None),
        (Value::List(items), ..) => items.clone(),
        // The library `datasets` turns a list of objects into an object of lists.
        (_, Some(Value::List(starts)), Some(Value::List(ends))) if starts.len() == ends.len() => {
            let pair =
                |(start, end): (&Value, &Value)| Value::List(vec![start.clone(), end.clone()]);
            starts.iter().zip(ends).map(pair).collect()
        }
        _ => return Err(format!("the spans are no list; {FORM}")),
    };
    let characters = Vec::from_iter(reply.chars());
    let numbered = |(number, item): (usize, &Value)| {
        mark(item, &characters).map_err(|fault| format!("span {number} {fault}"))
    };
    let marks: Result<_, _> = (1..).zip(&items).map(numbered).collect();
    marks.map(Some)
}

fn mark(item: &Value, reply: &[char]) -> Result<Range<usize>, String> {
    if item.field("p_correct").is_some() {
        return Err(
            "is a sentence that `detect` scored; list only what is wrong, without `p_correct`"
                .into(),
        );
    }
    let ends = match item {
        Value::List(pair) if pair.len() == 2 => [pair.first(), pair.last()],
        _ => [item.field("start"), item.field("end")],
    };
    let [Some(start), Some(end)] = ends.map(|end| end?.scalar()?.parse::<usize>().ok()) else {
        return Err(format!("lacks a whole `start` or `end`; {FORM}"));
    };
    let counting = "count Unicode characters from 0, and leave the end out";
    let Some(marked) = reply.get(start..end).filter(|marked| !marked.is_empty()) else {
        let length = reply.len();
        return Err(format!(
            "runs from {start} to {end}, in a reply of {length} characters; {counting}"
        ));
    };
    let marked = String::from_iter(marked);
    match item.field("text").and_then(Value::scalar) {
        Some(text) if text.trim() != marked.trim() => Err(format!(
            "has the text {}, but {} stands there; {counting}",
            quoted(text),
            quoted(&marked)
        )),
        _ => Ok(start..end),
    }
}
