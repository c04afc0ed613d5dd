//! What one field's value means as a question, as answers, as a reply or as a label.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::layout::is_among;
use super::value::Value;
use super::{conversation, limits, literal};
use crate::dataset::drop_repeats;
use crate::error::{listed, quoted};

/// The fields of a nested question that may hold its text.
pub(super) const QUESTION_PARTS: [&str; 4] = ["text", "question", "content", "stem"];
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

/// The value, or the list or object that it spells where it is a table's cell.
pub(super) fn opened(value: &Value) -> Cow<'_, Value> {
    let cell = value.scalar().map_or("", str::trim_start);
    let printed = cell.starts_with(['[', '{']).then(|| literal::parse(cell));
    match printed {
        Some(Ok(inner)) => Cow::Owned(inner),
        _ => Cow::Borrowed(value),
    }
}

/// A question that is no conversation. `Ok(None)` where it is blank.
pub(super) fn question(value: &Value) -> Result<Option<String>, String> {
    match value {
        Value::List(items) => match &items[..] {
            [] => Ok(None),
            [only @ Value::Text(_)] => Ok(text(only)),
            _ => Err("the question is a list, and no chat with a user's message".into()),
        },
        Value::Map(_) => match QUESTION_PARTS.iter().find_map(|name| value.field(name)) {
            Some(inner) => question(inner),
            None => Err(format!(
                "the question is an object with {}; give --question-field a dotted path",
                listed(value.keys())
            )),
        },
        _ => Ok(text(value)),
    }
}

/// A reply is scored token by token, so not even its spacing is changed.
pub(super) fn reply(value: &Value) -> Result<Option<String>, String> {
    match value {
        Value::Null => Ok(None),
        Value::Text(text) | Value::Number(text) => Ok(Some(text.clone())),
        Value::List(items) if conversation::is_chat(items) => conversation::last_reply(items),
        Value::List(items) => match &items[..] {
            [] => Ok(None),
            [only] => reply(only),
            _ => Err(format!(
                "the reply is a list of {}; add the number of one to --reply-field, as in FIELD.0",
                items.len()
            )),
        },
        Value::Map(_) => conversation::content(value).map(Some).map_err(|_| {
            let keys = listed(value.keys());
            format!("the reply is an object with {keys}; give --reply-field a dotted path")
        }),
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
        Value::List(items) if conversation::is_chat(items) => {
            found.extend(conversation::last_reply(items)?.as_deref().map(clean));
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

/// A word for true or false.
fn boolean(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "true" | "1" | "1.0" | "+1" | "yes" | "y" | "t" => Some(true),
        "false" | "0" | "0.0" | "-1" | "-1.0" | "no" | "n" | "f" => Some(false),
        _ => None,
    }
}

/// A word for true or false, or a verdict on a reply.
pub(crate) fn truth(text: &str) -> Option<bool> {
    const RIGHT: &str = "correct right good pass up thumbsup thumbup upvote like liked positive";
    const WRONG: &str = "incorrect wrong bad fail down thumbsdown thumbdown downvote dislike disliked \
        negative hallucinated hallucination";
    let says = |words, signs: [char; 3]| text.starts_with(signs) || is_among(text, words);
    let right = says(RIGHT, ['👍', '✅', '✓']).then_some(true);
    let wrong = says(WRONG, ['👎', '❌', '✗']).then_some(false);
    boolean(text).or(right).or(wrong)
}

/// Whether the reply is correct. Under a `negated` name such as `hallucinated`, true means wrong.
pub(super) fn label(text: &str, negated: bool) -> Result<Option<bool>, String> {
    match boolean(text)
        .map(|is| is != negated)
        .or_else(|| truth(text))
    {
        None if !is_missing(text) => {
            Err(format!("the label {} is not true or false", quoted(text)))
        }
        label => Ok(label),
    }
}
