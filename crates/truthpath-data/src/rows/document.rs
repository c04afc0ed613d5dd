//! Finds the rows in a JSON document: in an array, under a key, by id, or stored by column.
//!
//! Only the brackets around the rows are followed here, so that an array of any size streams and
//! each row knows its line. Every value between them goes to [`json::parse_next`].

use std::collections::HashMap;
use std::rc::Rc;

use super::sink::{HEAD_ROWS, Shape, Sink, trim};
use super::text::{Text, first_line};
use super::value::Value;
use super::{json, limits};
use crate::error::{Error, Place, Result};

/// SQuAD's key for rows that need the fields which stand beside them.
pub const INNER_ROWS: &str = "qas";

/// Where a value starts, and the value or the reason why it is a bad row.
type Item = (Place, Result<Value, String>);

pub(super) fn read(text: &mut Text, sink: &mut dyn Sink) -> Result<()> {
    let mut document = Document {
        text,
        sink,
        sections: Vec::new(),
        first_field: String::new(),
        value_bytes: 0,
        buffered_bytes: 0,
    };
    while document.peek()?.is_some() {
        document.buffered_bytes = 0;
        let (place, sections) = (document.place(), document.sections.len());
        if document.eat(b'[')? {
            document.top_level_array()?;
        } else if document.eat(b'{')? {
            let object = document.object(0)?;
            if document.sections.len() == sections {
                document.rows_of_object(place, object)?;
            }
        } else {
            return Err(document.expected("`[` or `{`"));
        }
        document.eat(b',')?;
    }
    Ok(())
}

struct Document<'a, 'b> {
    text: &'a mut Text<'b>,
    sink: &'a mut dyn Sink,
    /// The keys under which rows were found.
    sections: Vec<String>,
    /// The field of the questions under the first of them.
    first_field: String,
    /// The size of the value that was read last.
    value_bytes: usize,
    /// How much of the current top-level value is kept in memory.
    buffered_bytes: usize,
}

impl Document<'_, '_> {
    fn place(&self) -> Place {
        Place::Line(self.text.line)
    }

    fn expected(&self, token: &str) -> Error {
        json::syntax_error(self.text, &format!("not valid JSON: expected {token}"))
    }

    /// The next byte that is not white space, a `//` comment or a Markdown code fence.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = self.text.rest();
            let skipped = match rest {
                [b'/', b'/', ..] | [b'`', b'`', b'`', ..] => first_line(rest).len(),
                _ => rest.len() - rest.trim_ascii_start().len(),
            };
            if skipped == 0 {
                return Ok(rest.first().copied());
            }
            self.text.advance(skipped)?;
        }
    }

    fn eat(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek()? == Some(byte);
        self.text.advance(usize::from(found)).map(|()| found)
    }

    fn value(&mut self) -> Result<Item> {
        self.peek()?;
        let (length, value) = json::parse_next(self.text)?;
        let item = (self.place(), value);
        self.value_bytes = length;
        self.text.advance(length).map(|()| item)
    }

    /// The next item of an array or key of an object, or `None` at its closing bracket.
    fn item(&mut self, close: u8) -> Result<Option<Item>> {
        self.eat(b',')?;
        if self.eat(close)? {
            return Ok(None);
        }
        self.value().map(Some)
    }

    /// The value of an item that is not a row, and so cannot be skipped as a bad one.
    fn required(&self, (place, value): Item) -> Result<Value> {
        value.map_err(|cause| Error::format(&self.text.path, format!("{place}: {cause}")))
    }

    /// Counts the last value, with this overhead, towards the limit on what is kept in memory.
    fn buffer_value(&mut self, overhead: usize) -> Result<()> {
        self.buffered_bytes += self.value_bytes + overhead;
        if self.buffered_bytes <= limits::ROW_BYTES {
            return Ok(());
        }
        let (place, limit) = (self.place(), limits::ROW_BYTES / limits::MIB);
        let role = self.sink.noun();
        let problem = format!(
            "{place}: no array of objects with a {role} field within the limit of {limit} MiB; pass --{role}-field, or save the rows as JSON Lines"
        );
        Err(Error::limit(&self.text.path, problem))
    }

    /// Reads an array of objects, or an array of lists that are the rows of a table.
    fn top_level_array(&mut self) -> Result<()> {
        if self.peek()? != Some(b'[') {
            return self.stream_rows();
        }
        let mut lists = Vec::new();
        while let Some(item) = self.item(b']')? {
            self.buffer_value(0)?;
            lists.push((item.0, self.required(item)?));
        }
        self.table(lists)
    }

    fn stream_rows(&mut self) -> Result<()> {
        while let Some((place, row)) = self.item(b']')? {
            self.sink.object(place, row)?;
        }
        Ok(())
    }

    /// Streams any array of questions that is inside an object, and returns the rest of the object.
    fn object(&mut self, depth: usize) -> Result<Value> {
        if depth > limits::DEPTH {
            let problem = format!("{}: {}", self.place(), limits::too_deep());
            return Err(Error::limit(&self.text.path, problem));
        }
        let mut entries: Vec<(Rc<str>, Value)> = Vec::new();
        while let Some(key) = self.item(b'}')? {
            let (Value::Text(key), true) = (self.required(key)?, self.eat(b':')?) else {
                return Err(self.expected("a key in double quotes and a colon"));
            };
            self.buffer_value(2)?;
            let value = if self.eat(b'{')? {
                self.object(depth + 1)?
            } else if self.eat(b'[')? {
                // These questions need the passage that stands beside them.
                let is_paragraph = key == INNER_ROWS && !entries.is_empty();
                self.array_under(&key, !is_paragraph)?
            } else {
                let item = self.value()?;
                self.buffer_value(0)?;
                self.required(item)?
            };
            entries.push((key.into(), value));
        }
        entries.shrink_to_fit();
        Ok(Value::Map(entries))
    }

    /// Streams the array if one of its first items has a question field, and else returns it.
    fn array_under(&mut self, key: &str, may_stream: bool) -> Result<Value> {
        // If the user chose a key, the arrays of other keys are not needed and may be of any size.
        let is_key_chosen = (self.sink.chosen_field()).is_some_and(|path| path.contains('.'));
        let mut items = Vec::new();
        while let Some(item) = self.item(b']')? {
            if may_stream
                && items.len() < HEAD_ROWS
                && let Some(field) =
                    (item.1.as_ref().ok()).and_then(|row| self.sink.key_field(row, key))
            {
                self.sections.push(key.into());
                if self.sections.len() > 1 {
                    let problem = self.sink.several(&self.sections, &self.first_field);
                    return Err(Error::fields(&self.text.path, problem));
                }
                self.first_field = field;
                self.sink.begin(&self.text.path, key)?;
                for (place, row) in items.into_iter().chain([item]) {
                    self.sink.object(place, row)?;
                }
                return self.stream_rows().map(|()| Value::Null);
            }
            if items.len() < HEAD_ROWS || !is_key_chosen {
                self.buffer_value(16)?;
                items.push(item);
            }
        }
        let values = items.into_iter().map(|item| self.required(item));
        values.collect::<Result<_>>().map(Value::List)
    }

    /// Reads an object with no array of questions: a layout of pandas, rows by id, or a single row.
    fn rows_of_object(&mut self, place: Place, object: Value) -> Result<()> {
        let numbered = |(index, row)| (Place::Row(index + 1), row);
        if let (Some(names @ Value::List(_)), Some(Value::List(data))) =
            (object.field("columns"), object.field("data"))
        {
            let rows = data.iter().cloned().enumerate().map(numbered);
            return self.table([(place, names.clone())].into_iter().chain(rows));
        }
        let shape = self.sink.shape(&object);
        let rows = match shape.map_err(|problem| Error::fields(&self.text.path, problem))? {
            Shape::Row => return self.sink.object(place, Ok(object)),
            Shape::Columns => transposed(object),
            Shape::RowsById => object.entries().iter().map(with_id).collect(),
        };
        let mut rows = rows.into_iter().enumerate().map(numbered);
        rows.try_for_each(|(place, row)| self.sink.object(place, Ok(row)))
    }

    fn table(&mut self, lists: impl IntoIterator<Item = (Place, Value)>) -> Result<()> {
        let into_cells = |(place, row)| {
            let mut cells = match row {
                Value::List(cells) => cells,
                other => vec![other],
            };
            cells.truncate(limits::COLUMNS);
            Some((place, trim(cells))).filter(|(_, cells)| !cells.is_empty())
        };
        let lists: Vec<_> = lists.into_iter().filter_map(into_cells).collect();
        let head = lists.iter().take(HEAD_ROWS).map(|(_, cells)| cells);
        let (header_rows, _) = self.sink.begin_table(&Vec::from_iter(head), "")?;
        let mut data = lists.into_iter().skip(header_rows);
        data.try_for_each(|(place, cells)| self.sink.cells(place, cells))
    }
}

/// Whether a line that opens a document is instead the first row of JSON Lines, good or bad.
pub(super) fn is_one_row(line: &str, sink: &dyn Sink) -> bool {
    let Ok(object) = json::parse(line) else {
        return line.starts_with('{') && !json::is_unfinished(line);
    };
    let mut values = object.entries().iter().map(|(_, value)| value);
    let is_flat = values.all(|value| !matches!(value, Value::List(_) | Value::Map(_)));
    line.starts_with('{') && (sink.shape(&object)).map_or(is_flat, |shape| shape == Shape::Row)
}

/// The rows of `{"question": [..], "answer": [..]}` or of `{"question": {"0": ..}, "answer": {"0": ..}}`.
fn transposed(object: Value) -> Vec<Value> {
    let Value::Map(columns) = object else {
        return Vec::new();
    };
    let mut rows: Vec<Vec<(Rc<str>, Value)>> = Vec::new();
    let mut row_of: HashMap<Rc<str>, usize> = HashMap::new();
    for (name, column) in columns {
        let cells = match column {
            Value::Map(cells) => cells,
            Value::List(cells) => Vec::from_iter((0..).map(|it| it.to_string().into()).zip(cells)),
            _ => continue,
        };
        for (label, cell) in cells {
            let row = *row_of.entry(label).or_insert(rows.len());
            rows.resize_with(rows.len().max(row + 1), Vec::new);
            rows[row].push((name.clone(), cell));
        }
    }
    rows.into_iter().map(Value::Map).collect()
}

fn with_id((key, row): &(Rc<str>, Value)) -> Value {
    let mut entries = row.entries().to_vec();
    entries.push(("qid".into(), Value::Text(key.to_string())));
    Value::Map(entries)
}
