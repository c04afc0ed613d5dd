//! What one field's value means as a question or as answers.

use super::conversation;
use crate::dataset::drop_repeats;
use crate::error::{listed, quoted};
use crate::roles::names::{self, QUESTION_PARTS};
use crate::rows::literal::printed_list;
use crate::rows::{Value, clean, limits};

/// The fields of a nested answer that hold accepted answers, the main one first.
const ANSWER_PARTS: &str = "value text answer answers target ground_truth aliases";

/// A question that is no conversation. `Ok(None)` where it is blank. A cell that spells an object
/// is a wrapper, unless the user `named` it and it has no question inside.
pub(super) fn question(value: &Value, named: bool) -> Result<Option<String>, String> {
    let opened = value.opened();
    let parts = QUESTION_PARTS.into_iter();
    let mut parts = parts.chain(names::QUESTION[1].split(' '));
    match (value, &*opened) {
        (Value::List(items), _) => match &items[..] {
            [] => Ok(None),
            [only @ Value::Text(_)] => Ok(only.text()),
            _ => Err("the question is a list, and no chat with a user's message".into()),
        },
        (_, object @ Value::Map(_)) => match parts.find_map(|name| object.field(name)) {
            Some(inner) => question(inner, true),
            None if named && value != object => Ok(value.text()),
            None => Err(format!(
                "the question is an object with {}; give --question-field a dotted path",
                listed(object.keys())
            )),
        },
        _ => Ok(value.text()),
    }
}

/// Every answer that a value holds, in order and once.
pub(super) fn answers(value: &Value, separator: Option<&str>) -> Result<Vec<String>, String> {
    let mut found = Vec::new();
    match value {
        Value::Text(cell) => {
            let cell = cell.trim();
            let inside = cell.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
            let unquoted_list = inside.filter(|inside| !inside.contains(']'));
            match (printed_list(cell)?, separator) {
                (Some(list), _) => gather(&list, &mut found)?,
                (None, Some("")) => found.push(clean(cell)),
                (None, Some(separator)) => {
                    let parts = unquoted_list.unwrap_or(cell).split(separator);
                    found.extend(parts.take(limits::ANSWERS + 1).map(clean));
                }
                (None, None) if unquoted_list.is_some_and(|inside| inside.contains(',')) => {
                    return Err(format!(
                        "the answers in {} have no quotes; say what parts them with --answer-separator",
                        quoted(cell)
                    ));
                }
                (None, None) => found.push(clean(cell)),
            }
        }
        _ => gather(value, &mut found)?,
    }
    if found.len() > limits::ANSWERS {
        let limit = limits::ANSWERS;
        return Err(format!("more than the limit of {limit} answers a row"));
    }
    // Test splits hide their answers behind this word.
    found.retain(|answer| !answer.is_empty() && answer != "<unk>");
    drop_repeats(&mut found);
    found.shrink_to_fit();
    Ok(found)
}

fn gather(value: &Value, found: &mut Vec<String>) -> Result<(), String> {
    match value {
        _ if found.len() > limits::ANSWERS => {}
        _ if value.scalar().is_none() && conversation::is_chat(value) => {
            found.extend(conversation::reply(value)?.reply.as_deref().map(clean));
        }
        Value::List(items) => items.iter().try_for_each(|item| gather(item, found))?,
        Value::Map(entries) => {
            let parts = Vec::from_iter(ANSWER_PARTS.split(' ').filter_map(|it| value.field(it)));
            if parts.is_empty() && !entries.is_empty() {
                return Err(format!(
                    "the answer is an object with {}; give --answer-field a dotted path",
                    listed(value.keys())
                ));
            }
            parts.into_iter().try_for_each(|part| gather(part, found))?;
        }
        _ => found.extend(value.text()),
    }
    Ok(())
}
