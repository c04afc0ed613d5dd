//! Rows of cells, from a sheet or from delimited text: finds the header, or does without one.

mod headerless;

use std::rc::Rc;

use super::evidence::Evidence;
use super::layout::Layout;
use super::search;
use crate::options::{ReadOptions, Role};
use crate::rows::literal::printed_list;
use crate::rows::{self, Cells, Fit, Value, clean};
use crate::verdicts::is_among;

/// What the columns of a table are.
pub struct Table {
    pub names: Vec<Rc<str>>,
    /// The columns that become fields of a row.
    kept: Vec<usize>,
    /// Whether the header has spaces around its names, as the cells below it then have too.
    is_padded: bool,
    opens_with_id: bool,
    /// The user's options, with names in place of the columns' numbers.
    pub options: ReadOptions,
    /// The index, among the first rows, of the first that holds data.
    pub first_row: usize,
    pub fit: Fit,
}

fn by_names(names: &[Rc<str>], options: &ReadOptions) -> Layout {
    search::layout(&blank_row(names), options, &Evidence::default())
}

fn text(cell: &Value) -> &str {
    cell.scalar().unwrap_or_default().trim()
}

fn filled(row: &[Value]) -> impl Iterator<Item = usize> {
    (0..row.len()).filter(|&column| row[column] != Value::Null)
}

fn is_list(cell: &Value) -> bool {
    matches!(cell, Value::List(_)) || matches!(printed_list(text(cell)), Ok(Some(_)))
}

fn has_question_mark(cell: &Value) -> bool {
    text(cell).ends_with(['?', '？', '؟'])
}

fn reads_like_question(cell: &Value) -> bool {
    rows::reads_like_question(text(cell))
}

fn column_number(field: Option<&str>) -> Option<usize> {
    field?.parse::<usize>().ok()?.checked_sub(1)
}

fn holds_questions(rows: &[&Cells], column: usize) -> bool {
    let asks = |row: &&&Cells| row.get(column).is_some_and(reads_like_question);
    2 * rows.iter().filter(asks).count() > rows.len()
}

/// The options with a name in place of each column's number. A chosen column whose name is blank
/// or is not its own is renamed.
fn name_columns(names: &mut [Rc<str>], options: &ReadOptions) -> ReadOptions {
    let mut options = options.clone();
    for field in options.fields_mut() {
        let column = column_number(Some(field));
        let is_a_name = names.iter().any(|name| **name == **field);
        if let Some(column) = column.filter(|&column| column < names.len() && !is_a_name) {
            let namesakes = names.iter().filter(|name| **name == names[column]);
            if names[column].is_empty() || namesakes.count() > 1 {
                names[column] = column_name(column);
            }
            *field = names[column].to_string();
        }
    }
    options
}

fn column_name(column: usize) -> Rc<str> {
    format!("column {}", column + 1).into()
}

impl Table {
    /// Finds the header among the first rows. The error lists the cells found in its place.
    pub fn find(head: &[&Cells], options: &ReadOptions) -> Result<Self, String> {
        let is_data = |&index: &usize| {
            let (row, below) = (head[index], &head[index + 1..]);
            let asks = |(column, cell): (usize, &Value)| {
                // A column of other things may be headed "Checked?" or "Is correct?".
                let word = text(cell).trim_end_matches('?');
                let may_head = word.bytes().all(|c| c.is_ascii_alphabetic())
                    || is_among(word, super::names::LABEL[0]);
                reads_like_question(cell)
                    && (!may_head || below.is_empty() || holds_questions(below, column))
            };
            filled(row).count() > 1 && (row.iter().enumerate().any(asks) || row.iter().any(is_list))
        };
        let first_data = (0..head.len()).find(is_data).unwrap_or(head.len());
        let numbered = column_number(options.question_field.as_deref()).is_some();
        let by_name = ReadOptions {
            question_field: None,
            ..options.clone()
        };
        let headers = head.iter().enumerate().rev().filter_map(|(index, row)| {
            let mut names = names(row);
            let layout = match by_names(&names, options) {
                // Any row has a second cell, so only names show that this one is the header.
                layout if numbered && !layout.has(Role::Question) => by_names(&names, &by_name),
                layout => layout,
            };
            let question = &layout.first(Role::Question)?[0];
            let column = names.iter().position(|name| **name == **question)?;
            // A header may itself ask something, as in "Correct?".
            let is_clearly_header = index == first_data
                && (layout.used().count() > 1 || holds_questions(&head[index + 1..], column));
            // Below data, a cell that says "Q" or "Input" is an answer.
            let is_answer = index >= first_data
                && !is_clearly_header
                && (row.iter().chain(head[first_data]))
                    .any(|cell| has_question_mark(cell) || is_list(cell));
            let has_answers = layout.has(Role::Answer);
            if is_answer && (!has_answers || numbered) {
                return None;
            }
            let fit = match has_answers || layout.has(Role::Reply) && layout.has(Role::Label) {
                true => Fit::Whole(names.len()),
                false => Fit::Partial(names.len()),
            };
            let options = name_columns(&mut names, options);
            let mut table = Self::new(names, options, index + 1, fit);
            let mut later = row.iter().skip(1).filter_map(Value::scalar);
            table.is_padded = later.all(|name| name.trim() != name) && row.len() > 1;
            Some(table)
        });
        let header = headers.max_by_key(|table| table.fit);
        header.map_or_else(|| Self::without_header(head, first_data, options), Ok)
    }

    fn new(names: Vec<Rc<str>>, options: ReadOptions, first_row: usize, fit: Fit) -> Self {
        Self {
            names,
            kept: Vec::new(),
            is_padded: false,
            opens_with_id: false,
            options,
            first_row,
            fit,
        }
    }

    pub fn layout(&self) -> Layout {
        by_names(&self.names, &self.options)
    }

    /// It must be called before [`row`](Self::row).
    pub fn choose_columns(&mut self) {
        let layout = self.layout();
        // The first columns are always kept, so that an error can list the table's fields.
        let is_kept = |&column: &usize| {
            let mut read = (layout.used().map(|(_, path)| path)).chain(&layout.unused_passages);
            let name = &*self.names[column];
            column < 32 || read.any(|path| path[0] == name) || Evidence::matters(name)
        };
        self.kept = (0..self.names.len()).filter(is_kept).collect();
        self.opens_with_id = layout.name(Role::Id) == *self.names[0];
    }

    /// The id of a row that has too many cells, if no stray separator can stand before it.
    pub fn id(&self, cells: &[Value]) -> Option<String> {
        cells.first().filter(|_| self.opens_with_id)?.text()
    }

    /// `None` for a row that holds no data.
    pub fn row(&self, mut cells: Cells) -> Option<Value> {
        // Files that were joined end to end repeat their header.
        let is_header = cells.len() == self.names.len()
            && (cells.iter().zip(&self.names))
                .all(|(cell, name)| text(cell).trim_start_matches('\u{feff}') == &**name);
        let is_markdown_rule = filled(&cells).count() > 1
            && (cells.iter()).all(|cell| text(cell).trim_matches(['-', ':']).is_empty());
        let field = |&column: &usize| {
            let cell = cells.get_mut(column).map_or(Value::Null, std::mem::take);
            (self.names[column].clone(), cell)
        };
        (!is_header && !is_markdown_rule).then(|| Value::Map(self.kept.iter().map(field).collect()))
    }

    /// Takes the padding and the returns out of each cell but the reply, into which marks count.
    pub fn tidy(&self, row: &mut Value, layout: &Layout) {
        let Value::Map(cells) = row else { return };
        for (name, cell) in cells {
            let is = |role| matches!(layout.first(role).map(|it| &it[..]), Some([key]) if *key == **name);
            let text = match cell {
                // A table has no null, so a blank reply is an empty one.
                Value::Null if is(Role::Reply) => "",
                Value::Text(text) if text.trim() == text && !text.contains('\r') => continue,
                Value::Text(text) if is(Role::Reply) && self.is_padded => text.trim_matches(' '),
                Value::Text(_) if is(Role::Reply) => continue,
                // A chat template ends in a line end, and that is the token which is read.
                Value::Text(text) if is(Role::Question) && self.options.is_text => {
                    text.trim_matches([' ', '\t'])
                }
                Value::Text(text) => text.trim(),
                _ => continue,
            };
            *cell = Value::Text(match is(Role::Reply) {
                true => text.into(),
                false => text.replace("\r\n", "\n").replace('\r', "\n"),
            });
        }
    }
}

pub fn blank_row(names: &[Rc<str>]) -> Value {
    Value::Map(
        names
            .iter()
            .map(|name| (name.clone(), Value::Null))
            .collect(),
    )
}

fn names(row: &[Value]) -> Vec<Rc<str>> {
    row.iter().map(|cell| clean(text(cell)).into()).collect()
}
