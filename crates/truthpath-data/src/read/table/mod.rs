//! Rows of cells, from a sheet or from delimited text: finds the header, or does without one.

mod headerless;

use std::rc::Rc;

use super::cells;
use super::layout::{Extra, Layout};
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
    /// The columns of the supplied reply and of the id.
    reply: Option<usize>,
    id: Option<usize>,
    /// The user's options, with names in place of the columns' numbers.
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

fn holds_questions(rows: &[&Cells], column: usize) -> bool {
    let asks = |row: &&&Cells| row.get(column).is_some_and(reads_like_question);
    2 * rows.iter().filter(asks).count() > rows.len()
}

/// The options with a name in place of each column's number. A chosen column whose name is blank
/// or is not its own is renamed.
fn name_columns(names: &mut [Rc<str>], options: &ReadOptions) -> ReadOptions {
    let mut options = options.clone();
    for field in options.fields_mut() {
        let column = field
            .parse::<usize>()
            .ok()
            .and_then(|number| number.checked_sub(1));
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
        let numbered = column_number(&options.question_field).is_some();
        let by_name = ReadOptions {
            question_field: None,
            ..options.clone()
        };
        let headers = head.iter().enumerate().rev().filter_map(|(index, row)| {
            let mut names = names(row);
            let layout = match Layout::of(&blank_row(&names), options) {
                // Any row has a second cell, so only names show that this one is the header.
                layout if numbered && layout.questions.is_empty() => {
                    Layout::of(&blank_row(&names), &by_name)
                }
                layout => layout,
            };
            let question = &layout.questions.first()?[0];
            let column = names.iter().position(|name| **name == **question)?;
            // A header may itself ask something, as in "Correct?".
            let is_clearly_header = index == first_data
                && (layout.used().count() > 1 || holds_questions(&head[index + 1..], column));
            // Below data, a cell that says "Q" or "Input" is an answer.
            let is_answer = index >= first_data
                && !is_clearly_header
                && (row.iter().chain(head[first_data]))
                    .any(|cell| has_question_mark(cell) || is_list(cell));
            let has_answers = !layout.answers.is_empty();
            if is_answer && (!has_answers || numbered) {
                return None;
            }
            let confidence = if has_answers {
                Confidence::QuestionAndAnswer(names.len())
            } else {
                Confidence::Question(names.len())
            };
            let options = name_columns(&mut names, options);
            Some(Self::new(names, options, index + 1, confidence))
        });
        let header = headers.max_by_key(|table| table.confidence);
        header.map_or_else(|| Self::without_header(head, first_data, options), Ok)
    }

    fn new(
        names: Vec<Rc<str>>,
        options: ReadOptions,
        first_row: usize,
        confidence: Confidence,
    ) -> Self {
        Self {
            names,
            kept: Vec::new(),
            reply: None,
            id: None,
            options,
            first_row,
            confidence,
        }
    }

    pub fn question_field(&self) -> String {
        let layout = Layout::of(&blank_row(&self.names), &self.options);
        layout
            .questions
            .first()
            .map(|path| path.join("."))
            .unwrap_or_default()
    }

    /// Chooses the columns to keep. It must be called before [`push`](Self::push).
    pub fn begin(&mut self, rows: &mut Rows) {
        let outline = blank_row(&self.names);
        let layout = Layout::of(&outline, &self.options);
        // The first columns are always kept, so that an error can list the table's fields.
        let is_kept = |&column: &usize| {
            let mut read = layout.used().chain(&layout.unused_passage);
            column < 32 || read.any(|path| path[0] == *self.names[column])
        };
        self.kept = (0..self.width()).filter(is_kept).collect();
        let column = |extra| match &layout.extra(extra)?[..] {
            [key] => self.names.iter().position(|name| **name == **key),
            _ => None,
        };
        (self.reply, self.id) = (column(Extra::Reply), column(Extra::Id));
        rows.start(&rows.path.clone(), &self.options);
        rows.see(&outline, &layout);
    }

    /// The id of a row that has too many cells, if no stray separator can stand before it.
    pub fn id(&self, cells: &Cells) -> Option<String> {
        cells::text(cells.get(self.id.filter(|&column| column == 0)?)?)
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
            let cell = match cells.get_mut(column).map_or(Value::Null, std::mem::take) {
                // A table has no null, so a blank reply is an empty one.
                Value::Null if Some(column) == self.reply => Value::Text(String::new()),
                cell => cell,
            };
            (self.names[column].clone(), cell)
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
