//! The passage that a question is asked about: one text, or the documents that a search found.

use super::cells;
use super::value::Value;
use crate::error::listed;

/// The fields of a document that hold its text.
const BODIES: [&str; 9] = [
    "text",
    "sentences",
    "content",
    "contents",
    "page_content",
    "paragraph_text",
    "passage_text",
    "context",
    "contexts",
];

/// Documents stand in order with a blank line between them, each after its title if it has one.
pub(super) fn read(value: &Value) -> Result<String, String> {
    let mut documents = Vec::new();
    gather(&cells::opened(value), &mut documents)?;
    documents.retain(|document| !document.is_empty());
    Ok(documents.join("\n\n"))
}

fn gather(value: &Value, documents: &mut Vec<String>) -> Result<(), String> {
    match value {
        Value::List(items) => match &items[..] {
            // As HotpotQA was released.
            [title @ Value::Text(_), sentences @ Value::List(_)] => {
                documents.push(document(Some(title), sentences)?);
            }
            _ => items.iter().try_for_each(|item| gather(item, documents))?,
        },
        Value::Map(_) => {
            let body = BODIES.iter().find_map(|name| value.field(name));
            let body = body.ok_or_else(|| {
                let keys = listed(value.keys());
                format!("the passage is an object with {keys}; give --context-field a dotted path")
            })?;
            match (value.field("title"), body) {
                // As the hub stores a list of objects: one list for each field.
                (Some(Value::List(titles)), Value::List(bodies)) => {
                    for (index, body) in bodies.iter().enumerate() {
                        documents.push(document(titles.get(index), body)?);
                    }
                }
                (None, body) => gather(body, documents)?,
                (title, body) => documents.push(document(title, body)?),
            }
        }
        text => documents.extend(cells::text(text)),
    }
    Ok(())
}

fn document(title: Option<&Value>, body: &Value) -> Result<String, String> {
    let mut sentences = Vec::new();
    gather(body, &mut sentences)?;
    let text = sentences.join(" ");
    Ok(match title.and_then(cells::text) {
        Some(title) => format!("{title}: {text}"),
        None => text,
    })
}
