//! One row as a plain text.

use serde_json::Value as Json;

use crate::error::Place;
use crate::options::{ReadOptions, Role};
use crate::roles::{Layout, missing, named};
use crate::rows::Value;
use crate::texts::TextRow;

/// Those of the further fields that the row has.
pub(super) fn others(
    row: &Value,
    options: &ReadOptions,
    json: fn(&Value) -> Json,
) -> serde_json::Map<String, Json> {
    let other = |name: &String| {
        let value = row.at(&named(row, name)?)?;
        (*value != Value::Null).then(|| (name.clone(), json(&value)))
    };
    options.other_fields.iter().filter_map(other).collect()
}

pub(super) fn read(
    row: &Value,
    layout: &Layout,
    options: &ReadOptions,
    id: String,
    place: Place,
) -> Result<TextRow, String> {
    let others = others(row, options, |value| json(&value.opened()));
    let value = layout.value(Role::Question, row);
    let value = value.ok_or_else(|| missing(Role::Question, options, row))?;
    let is_tokens = layout[Role::Other].contains(&layout[Role::Question][0]);
    let text = match &*value {
        _ if (is_tokens || *value == Value::Null) && others.contains_key("tokens") => None,
        Value::Null => return Err("the text is empty".into()),
        Value::Text(text) | Value::Number(text) => Some(text.clone()),
        _ => return Err("the text is a list or an object; give --text-field a dotted path".into()),
    };
    let label = match layout.value(Role::Answer, row) {
        None if options.chosen(Role::Answer).is_some() => {
            return Err(missing(Role::Answer, options, row));
        }
        label => label.and_then(|label| label.text()),
    };
    Ok(TextRow {
        id,
        place,
        text,
        label,
        others,
    })
}

/// A cell may spell a whole number, which comes from pandas as a float if its column has a blank.
pub(super) fn json(value: &Value) -> Json {
    let text = value.scalar().unwrap_or_default();
    let whole = text.strip_suffix(".0").unwrap_or(text).parse::<i64>();
    whole.map_or_else(|_| value.into(), Json::from)
}

/// About what a row takes in memory.
pub(super) fn memory(row: &TextRow) -> usize {
    let texts = itertools::chain!([&row.id], &row.text, &row.label).map(|it| it.capacity() + 48);
    let values = (row.others.values()).map(|value| 2 + value.as_array().map_or(0, Vec::len));
    size_of::<TextRow>() + texts.sum::<usize>() + values.sum::<usize>() * size_of::<Json>()
}
