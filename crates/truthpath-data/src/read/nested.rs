//! SQuAD's layout, in which an article holds `paragraphs` and a paragraph holds `qas`.

use std::rc::Rc;

use super::layout::Layout;
use super::value::Value;
use crate::ReadOptions;

pub(super) const QUESTIONS: &str = "qas";

/// The key of the list that holds this row's questions, and its items.
fn list<'a>(row: &'a Value, options: &ReadOptions) -> Option<(&'a Rc<str>, &'a [Value])> {
    let found = row.entries().iter().find_map(|(key, value)| match value {
        Value::List(items) if [QUESTIONS, "paragraphs"].contains(&&**key) => {
            Some((key, &items[..]))
        }
        _ => None,
    })?;
    let has_rows = found.1.iter().all(|item| matches!(item, Value::Map(_)));
    (has_rows && Layout::of(row, options).questions.is_empty()).then_some(found)
}

pub(super) fn holds_rows(row: &Value, options: &ReadOptions) -> bool {
    list(row, options).is_some()
}

/// The rows inside this one, each with the fields around it that it does not have itself.
pub(super) fn rows<'a>(
    row: &'a Value,
    options: &ReadOptions,
) -> Option<impl Iterator<Item = Value> + use<'a>> {
    let (list, items) = list(row, options)?;
    Some(items.iter().map(move |item| {
        let around = row.entries().iter();
        let around = around.filter(|(key, _)| key != list && item.field(key).is_none());
        Value::Map(item.entries().iter().chain(around).cloned().collect())
    }))
}
