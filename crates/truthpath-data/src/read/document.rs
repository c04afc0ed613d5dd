//! JSON documents: rows in an array, under a key, by id, or stored by column.

use std::collections::HashMap;
use std::rc::Rc;

use super::layout::{self, Layout};
use super::limits;
use super::rows::Rows;
use super::scanner::Scanner;
use super::table::{self, Cells, HEAD_ROWS, Table};
use super::text::{Charset, Text};
use super::value::Value;
use crate::{Error, Place, ReadOptions, Result};

pub(super) fn read(text: Text, charset: Charset, rows: &mut Rows) -> Result<()> {
    let scanner = Scanner::new(text, charset, &rows.path);
    let mut document = Document {
        scanner,
        options: rows.options.clone(),
        rows,
        sections: Vec::new(),
        held: 0,
    };
    while let Some(byte) = document.scanner.peek()? {
        let place = document.scanner.place();
        document.held = 0;
        match byte {
            b'[' => document.array()?,
            b'{' => {
                let sections = document.sections.len();
                let object = document.object(0)?;
                if document.sections.len() == sections {
                    document.whole_object(place, object)?;
                }
            }
            _ => return Err(document.scanner.unexpected("`[` or `{`")),
        }
        document.scanner.eat(b',')?;
    }
    document.scanner.charset.report(&mut document.rows.fields);
    Ok(())
}

struct Document<'a, 'b> {
    scanner: Scanner<'a>,
    options: ReadOptions,
    rows: &'b mut Rows,
    /// The keys under which rows were found.
    sections: Vec<String>,
    /// The bytes of the present top-level object that are held in memory.
    held: usize,
}

impl Document<'_, '_> {
    /// Streams a top-level array of objects, or of lists that are the rows of a table.
    fn array(&mut self) -> Result<()> {
        self.scanner.eat(b'[')?;
        if self.scanner.peek()? != Some(b'[') {
            return self.remaining_rows();
        }
        let mut lists = Vec::new();
        while let Some((place, item)) = self.scanner.item()? {
            self.hold(self.scanner.last_size)?;
            lists.push((
                place,
                item.map_err(|cause| self.scanner.broken(place, &cause))?,
            ));
        }
        self.table(lists)
    }

    fn remaining_rows(&mut self) -> Result<()> {
        while let Some((place, item)) = self.scanner.item()? {
            self.rows.push_parsed(place, item)?;
        }
        Ok(())
    }

    fn hold(&mut self, bytes: usize) -> Result<()> {
        self.held += bytes;
        if self.held <= limits::ROW_BYTES {
            return Ok(());
        }
        let limit = limits::ROW_BYTES / limits::MIB;
        let problem = format!(
            "{}: no array of objects with a question field within the limit of {limit} MiB; pass --question-field, or save the rows as JSON Lines",
            self.scanner.place()
        );
        Err(Error::limit(&self.rows.path, problem))
    }

    /// Walks an object, streams any array of questions in it, and returns the rest.
    fn object(&mut self, depth: usize) -> Result<Value> {
        if depth > limits::DEPTH {
            return Err(Error::limit(
                &self.rows.path,
                format!("{}: {}", self.scanner.place(), limits::too_deep()),
            ));
        }
        self.scanner.eat(b'{')?;
        let mut entries: Vec<(Rc<str>, Value)> = Vec::new();
        while let Some(key) = self.scanner.key()? {
            self.hold(key.len() + 4)?;
            let value = match self.scanner.peek()? {
                Some(b'{') => self.object(depth + 1)?,
                Some(b'[') => self.array_under(&key)?,
                _ => {
                    let (place, value) = self.scanner.value()?;
                    self.hold(self.scanner.last_size)?;
                    value.map_err(|cause| self.scanner.broken(place, &cause))?
                }
            };
            entries.push((key.into(), value));
        }
        entries.shrink_to_fit();
        Ok(Value::Map(entries))
    }

    fn array_under(&mut self, key: &str) -> Result<Value> {
        self.scanner.eat(b'[')?;
        let options = layout::within(&self.options, key).unwrap_or_else(|| self.options.clone());
        let mut items = Vec::new();
        while let Some((place, item)) = self.scanner.item()? {
            if items.len() < HEAD_ROWS
                && item
                    .as_ref()
                    .is_ok_and(|row| !Layout::of(row, &options).questions.is_empty())
            {
                self.sections.push(key.into());
                if self.sections.len() > 1 {
                    return Err(Error::fields(
                        &self.rows.path,
                        layout::several_sections(&self.sections),
                    ));
                }
                self.rows.start(&self.rows.path.clone(), &options);
                for (place, item) in items.into_iter().chain([(place, item)]) {
                    self.rows.push_parsed(place, item)?;
                }
                return self.remaining_rows().map(|()| Value::Null);
            }
            // Where the user chose a key, the other keys' arrays may be of any size.
            let chosen = self
                .options
                .question_field
                .as_ref()
                .is_some_and(|field| field.contains('.'));
            if items.len() < HEAD_ROWS || !chosen {
                self.hold(self.scanner.last_size + 16)?;
                items.push((place, item));
            }
        }
        let values = items
            .into_iter()
            .map(|(place, item)| item.map_err(|cause| self.scanner.broken(place, &cause)));
        values.collect::<Result<_>>().map(Value::List)
    }

    /// An object with no array of questions: pandas' layouts, rows by id, or a single row.
    fn whole_object(&mut self, place: Place, object: Value) -> Result<()> {
        let numbered = |(index, row)| (Place::Row(index + 1), row);
        if let (Some(names @ Value::List(_)), Some(Value::List(data))) =
            (object.field("columns"), object.field("data"))
        {
            let rows = data.iter().cloned().enumerate().map(numbered);
            return self.table([(place, names.clone())].into_iter().chain(rows).collect());
        }
        let layout = Layout::of(&object, &self.options);
        let by_id = object.entries().first().is_some_and(|(_, row)| {
            matches!(row, Value::Map(_)) && !Layout::of(row, &self.options).questions.is_empty()
        }) && object
            .entries()
            .iter()
            .all(|(_, row)| matches!(row, Value::Map(_)));
        let rows = match layout.questions.first().map(Vec::as_slice) {
            Some([name]) if object.field(name).is_some_and(is_column) => transposed(object),
            Some([_, _]) | None if by_id => object.entries().iter().map(with_id).collect(),
            Some(_) => return self.rows.push(place, &object),
            None => {
                let problem =
                    layout::missing("question", self.options.question_field.as_ref(), &object);
                return Err(Error::fields(&self.rows.path, problem));
            }
        };
        rows.into_iter()
            .enumerate()
            .map(numbered)
            .try_for_each(|(place, row)| self.rows.push(place, &row))
    }

    fn table(&mut self, lists: Vec<(Place, Value)>) -> Result<()> {
        let into_cells = |(place, row)| {
            let mut cells = match row {
                Value::List(cells) => cells,
                other => vec![other],
            };
            cells.truncate(limits::COLUMNS);
            table::trim(&mut cells);
            (place, cells)
        };
        let lists: Vec<(Place, Cells)> = lists
            .into_iter()
            .map(into_cells)
            .filter(|(_, cells)| !cells.is_empty())
            .collect();
        let head: Vec<_> = lists
            .iter()
            .take(HEAD_ROWS)
            .map(|(_, cells)| cells)
            .collect();
        let mut table = Table::find(&head, &self.options)
            .map_err(|problem| Error::fields(&self.rows.path, problem))?;
        table.begin(self.rows);
        lists
            .into_iter()
            .skip(table.first_row)
            .try_for_each(|(place, cells)| table.push(place, cells, self.rows))
    }
}

/// Whether a question field holds a whole column, and not one question or one chat.
fn is_column(value: &Value) -> bool {
    match value {
        Value::List(items) => !items.iter().any(|item| matches!(item, Value::Map(_))),
        Value::Map(_) => ["text", "question", "content"]
            .iter()
            .all(|name| value.field(name).is_none()),
        _ => false,
    }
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
            Value::List(cells) => cells
                .into_iter()
                .enumerate()
                .map(|(index, cell)| (index.to_string().into(), cell))
                .collect(),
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
