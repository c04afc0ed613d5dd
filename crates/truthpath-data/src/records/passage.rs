//! The passage that a question is asked about: one text, a record, or the documents that a search found.

use crate::rows::Value;
use crate::verdicts::is_among;

/// The fields of a document that hold its text.
const BODIES: &str =
    "text sentences content contents page_content paragraph_text passage_text context contexts";
/// What a search says about a document, which is no part of it.
const ABOUT: &str = "title id score metadata source url type";

/// Documents stand in order with a blank line between them, each after its title if it has one.
pub(super) fn read(value: &Value) -> String {
    let (value, mut documents) = (value.opened(), Vec::new());
    let is_own = |(key, value): &(std::rc::Rc<str>, Value)| {
        value.scalar().is_some()
            && !is_among(key, ABOUT)
            && !BODIES.split(' ').any(|it| *it == **key)
    };
    match value.entries().iter().any(is_own) {
        true => documents.push(whole(&value)),
        false => gather(&value, &mut documents),
    }
    documents.retain(|document| !document.is_empty());
    documents.join("\n\n")
}

fn gather(value: &Value, documents: &mut Vec<String>) {
    let body = BODIES.split(' ').find_map(|name| value.field(name));
    match (value, value.field("title"), body) {
        (Value::List(items), ..) => match &items[..] {
            // As HotpotQA was released.
            [title @ Value::Text(_), sentences @ Value::List(_)] => {
                documents.push(document(Some(title), sentences));
            }
            _ => items.iter().for_each(|item| gather(item, documents)),
        },
        // As the hub stores a list of objects: one list for each field.
        (_, Some(Value::List(titles)), Some(Value::List(bodies))) => {
            let bodies = bodies.iter().enumerate();
            documents.extend(bodies.map(|(index, body)| document(titles.get(index), body)));
        }
        (_, None, Some(body)) => gather(body, documents),
        (_, title, Some(body)) => documents.push(document(title, body)),
        _ => documents.push(whole(value)),
    }
}

fn document(title: Option<&Value>, body: &Value) -> String {
    let mut sentences = Vec::new();
    gather(body, &mut sentences);
    sentences.retain(|sentence| !sentence.is_empty());
    match (title.and_then(Value::text), sentences.join(" ")) {
        (Some(title), text) => format!("{title}: {text}"),
        (None, text) => text,
    }
}

/// A record with a line for each field, and JSON for what is nested deeper.
fn whole(value: &Value) -> String {
    let line = |(key, value): &(_, Value)| match value {
        Value::Text(_) | Value::Number(_) => format!("{key}: {}", whole(value)),
        _ => format!("{key}: {}", serde_json::Value::from(value)),
    };
    let lines = Vec::from_iter(value.entries().iter().map(line));
    value.text().unwrap_or_else(|| lines.join("\n"))
}
