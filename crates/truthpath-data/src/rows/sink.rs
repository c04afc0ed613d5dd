//! What the readers of formats ask of the next step, and hand to it.

use std::path::Path;

use super::value::Value;
use crate::error::{Place, Result};

/// How many rows are looked at to find a header.
pub const HEAD_ROWS: usize = 30;

/// A row's cells as they were saved, without the empty ones at its end.
pub type Cells = Vec<Value>;

pub fn trim(mut cells: Cells) -> Cells {
    while cells.pop_if(|cell| *cell == Value::Null).is_some() {}
    cells
}

/// Decides among the possible separators of a file, and among the sheets of a workbook.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// There is no header. The number grows with the cells that look as they should.
    NoHeader(usize),
    /// A header of this many columns names the field that every row needs.
    Partial(usize),
    /// It names more than that.
    Whole(usize),
}

/// What a JSON object at the top of a file is.
#[derive(PartialEq)]
pub enum Shape {
    Row,
    Columns,
    RowsById,
}

/// Bytes alone do not show where the rows are, so the sink is asked. A `section` is the name of a
/// sheet or of a key, or else empty. A `String` error says which field is lacking.
pub trait Sink {
    /// What messages call a row.
    fn noun(&self) -> &'static str;
    /// Whether rows are wanted as they arrive, so that a bad line must not end the input.
    fn is_streamed(&self) -> bool;
    /// The field that every row needs, if the user named it.
    fn chosen_field(&self) -> Option<&str>;
    /// That field, if this object has it and so is a row.
    fn key_field(&self, object: &Value, section: &str) -> Option<String>;
    fn shape(&self, object: &Value) -> Result<Shape, String>;
    /// How well these first rows make a table, and its key field.
    fn fit(&self, head: &[&Cells], section: &str) -> Result<(Fit, String), String>;
    fn is_header(&self, names: &[&str]) -> bool;
    /// Says how to choose among sections. `field` is the key field of the first.
    fn several(&self, sections: &[String], field: &str) -> String;

    fn begin(&mut self, path: &Path, section: &str) -> Result<()>;
    /// The writer of a stream finds a row by its line. If it is `live`, it waits for each answer.
    fn begin_lines(&mut self, live: bool);
    /// Returns how many of the rows stand above the data, and the number of columns.
    fn begin_table(&mut self, head: &[&Cells], section: &str) -> Result<(usize, usize)>;
    /// Takes a row without values, and returns the columns that are worth reading.
    fn begin_columns(&mut self, outline: &Value) -> Result<Vec<String>>;
    /// A row, or why it could not be parsed.
    fn object(&mut self, place: Place, row: Result<Value, String>) -> Result<()>;
    fn cells(&mut self, place: Place, cells: Cells) -> Result<()>;
    /// A table's row that cannot be used, with the cells that could be read.
    fn reject(&mut self, place: Place, cells: &[Value], cause: String) -> Result<()>;
    /// Something that the reader had to assume.
    fn note(&mut self, note: String);
}
