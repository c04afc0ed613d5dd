//! What one field's value means as a question, as answers or as a label.

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::value::Value;
use super::{limits, literal};
use crate::dataset::drop_repeats;
use crate::error::{listed, quoted};

/// The fields of a nested answer that hold accepted answers, the main one first.
const ANSWER_PARTS: [&str; 7] = [
    "value",
    "text",
    "answer",
    "answers",
    "target",
    "ground_truth",
    "aliases",
];

/// Text as it looks: composed accents, ordinary spaces, nothing invisible at either end.
pub(super) fn clean(text: &str) -> String {
    let text = text
        .trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{200b}' | '\u{feff}'));
    if text.is_ascii() {
        return text.into();
    }
    let text = text.replace(['\u{a0}', '\u{2007}', '\u{202f}'], " ");
    if is_nfc(&text) {
        text
    } else {
        text.nfc().collect()
    }
}

/// A plain value's text, unless it is blank.
pub(super) fn text(value: &Value) -> Option<String> {
    Some(clean(value.scalar()?)).filter(|text| !text.is_empty())
}

/// The text of the last chat message by one of these speakers.
fn last_message(messages: &[Value], speakers: [&str; 2]) -> Option<String> {
    let message = messages.iter().rfind(|message| {
        let speaker = message
            .field("role")
            .or(message.field("from"))
            .and_then(Value::scalar);
        speaker.is_some_and(|speaker| {
            speakers
                .iter()
                .any(|name| name.eq_ignore_ascii_case(speaker))
        })
    })?;
    match message.field("content").or(message.field("value"))? {
        Value::List(parts) => {
            let texts: Vec<_> = parts
                .iter()
                .filter_map(|part| text(part.field("text").unwrap_or(part)))
                .collect();
            Some(texts.join("\n")).filter(|text| !text.is_empty())
        }
        content => text(content),
    }
}

/// `Ok(None)` where the question is blank.
pub(super) fn question(value: &Value) -> Result<Option<String>, String> {
    match value {
        Value::Text(cell) if cell.starts_with("[{") => match literal::parse(cell) {
            Ok(messages) => question(&messages),
            Err(_) => Ok(text(value)),
        },
        Value::List(items) => match (last_message(items, ["user", "human"]), &items[..]) {
            (Some(message), _) => Ok(Some(message)),
            (None, []) => Ok(None),
            (None, [Value::Text(_)]) => Ok(text(&items[0])),
            _ => Err("the question is a list, and no chat with a user's message".into()),
        },
        Value::Map(_) => match ["text", "question", "content"]
            .iter()
            .find_map(|name| value.field(name))
        {
            Some(inner) => question(inner),
            None => Err(format!(
                "the question is an object with {}; give --question-field a dotted path",
                listed(value.keys())
            )),
        },
        _ => Ok(text(value)),
    }
}

/// The list or object that a cell spells, if it spells one.
pub(super) fn printed_list(cell: &str) -> Result<Option<Value>, String> {
    let Some(inside) = cell
        .strip_prefix(['[', '(', '{'])
        .or(cell.strip_prefix("array("))
    else {
        return Ok(None);
    };
    let opens_with_quote = inside
        .trim_start_matches(['[', '{', ' '])
        .starts_with(literal::QUOTES);
    let bracketed = cell.starts_with('[') || cell.starts_with("array(");
    match literal::parse(cell) {
        // "(1, 2)" and "{1, 2}" are answers as they stand.
        Ok(value) => Ok((bracketed || opens_with_quote).then_some(value)),
        Err(problem) if opens_with_quote && !cell.starts_with('(') => Err(format!(
            "the answer list {} is broken: {problem}",
            quoted(cell)
        )),
        Err(_) => Ok(None),
    }
}

/// Every answer that a value holds, in order and once.
pub(super) fn answers(value: &Value, separator: Option<&str>) -> Result<Vec<String>, String> {
    let mut found = Vec::new();
    match value {
        Value::Text(cell) => {
            let cell = cell.trim();
            let unquoted_list = cell
                .strip_prefix('[')
                .and_then(|cell| cell.strip_suffix(']'))
                .filter(|inside| !inside.contains(']'));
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
        return Err(format!(
            "more than the limit of {} answers a row",
            limits::ANSWERS
        ));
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
        Value::List(items)
            if items
                .iter()
                .any(|item| item.field("role").or(item.field("from")).is_some()) =>
        {
            found.extend(last_message(items, ["assistant", "gpt"]));
        }
        Value::List(items) => items.iter().try_for_each(|item| gather(item, found))?,
        Value::Map(entries) => {
            let parts: Vec<_> = ANSWER_PARTS
                .iter()
                .filter_map(|name| value.field(name))
                .collect();
            if parts.is_empty() && !entries.is_empty() {
                return Err(format!(
                    "the answer is an object with {}; give --answer-field a dotted path",
                    listed(value.keys())
                ));
            }
            parts.into_iter().try_for_each(|part| gather(part, found))?;
        }
        _ => found.extend(text(value)),
    }
    Ok(())
}

/// How data frames and spreadsheets write a missing number or label, `#DIV/0!` included.
/// Never applied to answers.
pub(super) fn is_missing(text: &str) -> bool {
    (text.starts_with('#') && text.ends_with(['!', '?', 'A']))
        || ["na", "n/a", "<na>", "nan", "null", "none", "-"]
            .iter()
            .any(|word| word.eq_ignore_ascii_case(text))
}

pub(super) fn label(text: &str) -> Result<Option<bool>, String> {
    match &*text.to_lowercase() {
        "true" | "1" | "1.0" | "yes" | "y" | "t" | "correct" => Ok(Some(true)),
        "false" | "0" | "0.0" | "no" | "n" | "f" | "incorrect" | "wrong" => Ok(Some(false)),
        _ if is_missing(text) => Ok(None),
        _ => Err(format!("the label {} is not true or false", quoted(text))),
    }
}
