//! Rows that hold rows: SQuAD's `paragraphs` and `qas`, and Label Studio's `annotations`.

use std::rc::Rc;

use super::evidence::Evidence;
use super::search;
use crate::options::{ReadOptions, Role};
use crate::rows::{INNER_ROWS, Value};

const ANNOTATIONS: &str = "annotations";

/// The key of the list that holds this row's questions, and its items.
pub fn questions<'a>(row: &'a Value, options: &ReadOptions) -> Option<(&'a Rc<str>, &'a [Value])> {
    let (key, list) = row.entries().iter().find(|(key, value)| {
        matches!(value, Value::List(_)) && [INNER_ROWS, "paragraphs"].contains(&&**key)
    })?;
    let has_rows = (list.items().iter()).all(|item| matches!(item, Value::Map(_)));
    let asks = || search::layout(row, options, &Evidence::default()).has(Role::Question);
    (has_rows && !asks()).then(|| (key, list.items()))
}

/// The rows inside this one, each with the fields around it that it does not have itself.
pub fn rows<'a>(
    row: &'a Value,
    options: &ReadOptions,
) -> Option<Box<dyn Iterator<Item = Value> + 'a>> {
    let Some((list, items)) = questions(row, options) else {
        return annotated(row, options);
    };
    Some(Box::new(items.iter().map(move |item| {
        let around = row.entries().iter();
        let around = around.filter(|(key, _)| key != list && item.field(key).is_none());
        Value::Map(item.entries().iter().chain(around).cloned().collect())
    })))
}

/// A task of Label Studio as one row for each annotator, so that they vote like any duplicates.
fn annotated<'a>(
    row: &'a Value,
    options: &ReadOptions,
) -> Option<Box<dyn Iterator<Item = Value> + 'a>> {
    let exact = |name: &str| row.entries().iter().find(|(key, _)| **key == *name);
    let with = move |name: &str, value: Value| {
        let others = row.entries().iter().filter(|(key, _)| **key != *name);
        Value::Map(others.cloned().chain([(name.into(), value)]).collect())
    };
    // Its short exports leave out the label of a reply in which nothing was marked.
    let label = options.chosen(Role::Spans).unwrap_or("label");
    if exact("annotation_id").is_some() && row.field(label).is_none_or(|it| *it == Value::Null) {
        return Some(Box::new([with(label, Value::List(Vec::new()))].into_iter()));
    }
    let ((_, Value::List(all)), (_, Value::Map(_))) = (exact(ANNOTATIONS)?, exact("data")?) else {
        return None;
    };
    let is_done = |one: &&Value| one.field("was_cancelled").and_then(Value::scalar) != Some("true");
    let results = all.iter().filter(is_done).map(|one| one.field("result"));
    let mut results = results.collect::<Option<Vec<_>>>()?;
    results.truncate(if options.for_scoring { 1 } else { usize::MAX });
    results.extend(results.is_empty().then_some(&Value::Null));
    // As an object, they are not taken for annotations again.
    let row = move |result: &Value| match result {
        Value::Null => with(ANNOTATIONS, Value::Null),
        _ => with(
            ANNOTATIONS,
            Value::Map(vec![("result".into(), result.clone())]),
        ),
    };
    Some(Box::new(results.into_iter().map(row)))
}
