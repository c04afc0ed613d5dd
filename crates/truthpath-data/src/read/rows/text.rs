//! One row as a plain text.

use serde_json::Value as Json;

use super::{Fault, Rows};
use crate::read::cells;
use crate::read::layout::{self, Extra};
use crate::read::value::Value;
use crate::{Place, TextRow};

impl Rows<'_> {
    pub(super) fn text(
        &mut self,
        row: &Value,
        place: Place,
        number: usize,
    ) -> Result<TextRow, Fault> {
        let (id, layout) = (self.id(row), self.layout(row));
        let mut others = serde_json::Map::new();
        for name in self.options.text_fields.iter().flatten() {
            let value = layout::named(row, name).and_then(|path| row.at(&path));
            if let Some(value) = value.filter(|value| **value != Value::Null) {
                others.insert(name.clone(), json(&cells::opened(&value)));
            }
        }
        let missing = |role, field: &Option<String>| layout::missing(role, field.as_ref(), row);
        let path = layout.questions.first();
        let value = path.and_then(|path| row.at(path));
        let value = value.ok_or_else(|| missing("text", &self.options.question_field))?;
        let is_tokens = |(extra, other): &_| *extra == Extra::Other && Some(other) == path;
        let text = match &*value {
            _ if layout.extras.iter().any(is_tokens) && others.contains_key("tokens") => None,
            Value::Null if others.contains_key("tokens") => None,
            Value::Null => return Err(Fault::Bad("the text is empty".into())),
            Value::Text(text) | Value::Number(text) => Some(text.clone()),
            _ => {
                let cause = "the text is a list or an object; give --text-field a dotted path";
                return Err(Fault::Bad(cause.into()));
            }
        };
        let label = match layout.answers.first().and_then(|path| row.at(path)) {
            None if self.options.answer_field.is_some() => {
                return Err(missing("label", &self.options.answer_field).into());
            }
            label => label.and_then(|label| cells::text(&label)),
        };
        Ok(TextRow {
            id: id.unwrap_or_else(|| number.to_string()),
            place,
            text,
            label,
            others,
        })
    }
}

fn json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Number(text) => text.parse().unwrap_or_else(|_| Json::from(&**text)),
        // A column with a blank cell comes from pandas as floats.
        Value::Text(text) => match text.strip_suffix(".0").unwrap_or(text).parse::<i64>() {
            Ok(number) => number.into(),
            Err(_) => Json::from(&**text),
        },
        Value::List(items) => items.iter().map(nested_json).collect(),
        Value::Map(entries) => (entries.iter())
            .map(|(key, value)| (key.to_string(), nested_json(value)))
            .collect(),
    }
}

/// Inside a list, text is in quotes and stays text.
fn nested_json(value: &Value) -> Json {
    match value {
        Value::Text(text) => Json::from(&**text),
        other => json(other),
    }
}

/// About what a row takes in memory.
pub(super) fn memory(row: &TextRow) -> usize {
    let texts = [Some(&row.id), row.text.as_ref(), row.label.as_ref()];
    let values = row
        .others
        .values()
        .map(|value| 2 + value.as_array().map_or(0, Vec::len));
    size_of::<TextRow>()
        + texts
            .into_iter()
            .flatten()
            .map(|text| text.capacity() + 48)
            .sum::<usize>()
        + values.sum::<usize>() * size_of::<Json>()
}
