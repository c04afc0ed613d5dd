//! Rows of cells, from a sheet or from delimited text: finds the header, or does without one.

mod headerless;

use std::rc::Rc;

use super::cells;
use super::layout::Layout;
use super::rows::Rows;
use super::value::Value;
use crate::{Place, ReadOptions, Result};

/// How many rows are looked at to find the header.
pub(super) const HEAD_ROWS: usize = 30;

/// A row's cells without the empty ones at its end.
pub(super) type Cells = Vec<Value>;

pub(super) fn trim(mut cells: Cells) -> Cells {
    while cells.pop_if(|cell| *cell == Value::Null).is_some() {}
    cells
}

/// What the columns of a table are.
pub(super) struct Table {
    names: Vec<Rc<str>>,
    /// The columns that become fields of a row.
    kept: Vec<usize>,
    /// The user's options, with the columns filled in where there is no header.
    options: ReadOptions,
    /// The index, among the first rows, of the first that holds data.
    pub first_row: usize,
    /// Decides among the possible separators of a file, and among the sheets of a workbook.
    pub confidence: Confidence,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Confidence {
    /// There is no header. The number grows with the cells that look like questions and answers.
    NoHeader(usize),
    /// A header of this many columns names the question field.
    Question(usize),
    /// A header of this many columns names the question field and the answer field.
    QuestionAndAnswer(usize),
}

fn text(cell: &Value) -> &str {
    cell.scalar().unwrap_or_default()
}

fn filled(row: &[Value]) -> impl Iterator<Item = usize> {
    (0..row.len()).filter(|&column| row[column] != Value::Null)
}

fn is_list(cell: &Value) -> bool {
    matches!(cell, Value::List(_)) || matches!(cells::printed_list(text(cell)), Ok(Some(_)))
}

fn has_question_mark(cell: &Value) -> bool {
    text(cell).ends_with(['?', '？', '؟'])
}

pub(super) fn reads_like_question(cell: &Value) -> bool {
    let sentence =
        text(cell).split_whitespace().nth(3).is_some() && !text(cell).starts_with(['#', '[']);
    has_question_mark(cell) || sentence
}

fn column_number(field: &Option<String>) -> Option<usize> {
    field.as_ref()?.parse::<usize>().ok()?.checked_sub(1)
}

impl Table {
    /// Finds the header among the first rows. The error lists the cells found in its place.
    pub fn find(head: &[&Cells], options: &ReadOptions) -> Result<Self, String> {
        let is_data = |row: &Cells| {
            filled(row).count() > 1
                && row
                    .iter()
                    .any(|cell| reads_like_question(cell) || is_list(cell))
        };
        let first_data = head
            .iter()
            .position(|row| is_data(row))
            .unwrap_or(head.len());
        let headers = head.iter().enumerate().rev().filter_map(|(index, row)| {
            let names = names(row);
            let mut options = options.clone();
            if let Some(name) =
                column_number(&options.answer_field).and_then(|column| names.get(column))
                && !names
                    .iter()
                    .any(|name| Some(&**name) == options.answer_field.as_deref())
            {
                options.answer_field = Some(name.to_string());
            }
            let layout = Layout::of(&blank_row(&names), &options);
            let confidence = match (&layout.questions[..], &layout.answers[..]) {
                ([], _) => return None,
                // Below data, a cell that says "Q" or "Input" is an answer.
                (_, [])
                    if index >= first_data
                        && row
                            .iter()
                            .chain(head[first_data])
                            .any(|cell| has_question_mark(cell) || is_list(cell)) =>
                {
                    return None;
                }
                (_, []) => Confidence::Question(names.len()),
                _ => Confidence::QuestionAndAnswer(names.len()),
            };
            Some(Self {
                names,
                kept: Vec::new(),
                options,
                first_row: index + 1,
                confidence,
            })
        });
        let numbered = column_number(&options.question_field).is_some();
        let header = headers
            .max_by_key(|table| table.confidence)
            .filter(|table| !numbered || table.first_row == 1 && first_data > 0);
        header.map_or_else(|| Self::without_header(head, first_data, options), Ok)
    }

    /// Chooses the columns to keep. It must be called before [`push`](Self::push).
    pub fn begin(&mut self, rows: &mut Rows) {
        let layout = Layout::of(&blank_row(&self.names), &self.options);
        // The first columns are always kept, so that an error can list the table's fields.
        let is_kept = |&column: &usize| {
            column < 32
                || layout
                    .used()
                    .any(|(_, path)| path[0] == *self.names[column])
        };
        self.kept = (0..self.width()).filter(is_kept).collect();
        rows.start(&rows.path.clone(), &self.options);
    }

    pub fn width(&self) -> usize {
        self.names.len()
    }

    pub fn push(&self, place: Place, mut cells: Cells, rows: &mut Rows) -> Result<()> {
        // Files that were joined end to end repeat their header.
        let is_header = cells.len() == self.width()
            && cells
                .iter()
                .zip(&self.names)
                .all(|(cell, name)| text(cell).trim_start_matches('\u{feff}') == &**name);
        let is_markdown_rule = filled(&cells).count() > 1
            && cells
                .iter()
                .all(|cell| text(cell).trim_matches(['-', ':']).is_empty());
        if is_header || is_markdown_rule {
            return Ok(());
        }
        let field = |&column: &usize| {
            (
                self.names[column].clone(),
                cells.get_mut(column).map_or(Value::Null, std::mem::take),
            )
        };
        rows.push(place, &Value::Map(self.kept.iter().map(field).collect()))
    }
}

fn blank_row(names: &[Rc<str>]) -> Value {
    Value::Map(
        names
            .iter()
            .map(|name| (name.clone(), Value::Null))
            .collect(),
    )
}

fn names(row: &[Value]) -> Vec<Rc<str>> {
    row.iter()
        .map(|cell| cells::clean(text(cell)).into())
        .collect()
}
