//! Rows of cells, from a sheet or from delimited text: finds the header, or does without one.

use std::rc::Rc;

use super::cells;
use super::layout::{self, Layout};
use super::rows::Rows;
use super::value::Value;
use crate::error::listed;
use crate::{Place, ReadOptions, Result};

/// How many rows are looked at to find the header.
pub(super) const HEAD_ROWS: usize = 30;

/// A row's cells without the empty ones at its end.
pub(super) type Cells = Vec<Value>;

pub(super) fn trim(cells: &mut Cells) {
    while cells.last() == Some(&Value::Null) {
        cells.pop();
    }
}

/// What the columns of a table are.
pub(super) struct Table {
    names: Vec<Rc<str>>,
    /// The columns that are handed on.
    kept: Vec<usize>,
    /// The user's options, with the columns filled in where there is no header.
    options: ReadOptions,
    /// The index, among the first rows, of the first that holds data.
    pub first_row: usize,
    /// How sure this reading is, to choose among separators and among sheets.
    pub evidence: Evidence,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// No header, but this many signs of questions and answers.
    Content(usize),
    /// A header of this many columns that names the question.
    Question(usize),
    /// One that names the answers too.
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

fn is_id(cell: &Value) -> bool {
    text(cell).ends_with(|c: char| c.is_ascii_digit()) && !text(cell).contains(' ')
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
    /// Reads the first rows. The error lists what stands where a header was expected.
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
            let layout = Layout::of(&blank_row(&names), options);
            let evidence = match (&layout.questions[..], &layout.answers[..]) {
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
                (_, []) => Evidence::Question(names.len()),
                _ => Evidence::QuestionAndAnswer(names.len()),
            };
            Some(Self {
                names,
                kept: Vec::new(),
                options: options.clone(),
                first_row: index + 1,
                evidence,
            })
        });
        let numbered = column_number(&options.question_field).is_some();
        let header = headers
            .max_by_key(|table| table.evidence)
            .filter(|table| !numbered || table.first_row == 1 && first_data > 0);
        header.map_or_else(|| Self::without_header(head, first_data, options), Ok)
    }

    /// Takes the columns that the options number, or else those that look the part.
    fn without_header(
        head: &[&Cells],
        first_data: usize,
        options: &ReadOptions,
    ) -> Result<Self, String> {
        // Lone cells above the table are its title, unless they are questions that lack an answer.
        let top = head
            .iter()
            .position(|row| filled(row).count() > 1 || row.iter().any(reads_like_question))
            .unwrap_or(0);
        let top_row = blank_row(&head.get(top).map(|row| names(row)).unwrap_or_default());
        let unnamed = || layout::missing("question", options.question_field.as_ref(), &top_row);
        let has_header =
            (top < first_data && first_data < head.len() && top_row.entries().len() > 1)
                || (top < first_data
                    && !Layout::of(&top_row, &ReadOptions::default())
                        .questions
                        .is_empty());
        let numbered = column_number(&options.question_field);
        if numbered.is_none()
            && (has_header || first_data == head.len() || options.question_field.is_some())
        {
            return Err(unnamed());
        }
        if options.answer_field.is_some() && column_number(&options.answer_field).is_none() {
            return Err(
                "columns go by number here, as in --question-field 1 --answer-field 2".into(),
            );
        }

        let first_row = top + usize::from(has_header);
        let columns = Columns(head.get(first_row..).unwrap_or_default());
        let mut others = columns.mostly_filled();
        let width = others.last().map_or(0, |last| last + 1);
        let signs = |&column: &usize| {
            columns.count(column, has_question_mark) + columns.count(column, reads_like_question)
        };
        let question = numbered.or(others.iter().rev().copied().max_by_key(signs));
        let question = question
            .filter(|&column| column < width)
            .ok_or_else(unnamed)?;
        others.retain(|&column| column != question);
        let has_ids = others.len() > 1 && others[0] < question && columns.all(others[0], is_id);
        let id = has_ids.then(|| others.remove(0));
        let lists: Vec<_> = others
            .iter()
            .copied()
            .filter(|&column| columns.all(column, is_list))
            .collect();
        let answer = match (
            column_number(&options.answer_field),
            &others[..],
            &lists[..],
        ) {
            (Some(column), ..) | (None, &[column], _) | (None, _, &[column]) => Some(column),
            (None, [], _) if numbered.is_some() => None,
            (None, [], _) => return Err(unnamed()),
            _ => {
                let first = listed(top_row.keys());
                return Err(format!(
                    "no header above {first}; give the columns' numbers, as in --question-field 1 --answer-field 2"
                ));
            }
        };

        let name = |column: usize| {
            if Some(column) == id && id != answer {
                "id".into()
            } else {
                format!("column {}", column + 1)
            }
        };
        let regular = columns.0.iter().filter(|row| row.len() == width).count();
        let lists = answer.map_or(0, |column| columns.count(column, is_list));
        Ok(Self {
            names: (0..width).map(|column| name(column).into()).collect(),
            kept: Vec::new(),
            options: ReadOptions {
                question_field: Some(name(question)),
                answer_field: answer.map(name),
                ..options.clone()
            },
            first_row,
            evidence: Evidence::Content(
                regular + columns.count(question, has_question_mark) + lists,
            ),
        })
    }

    /// Readies itself and `rows` for the rows of data.
    pub fn begin(&mut self, rows: &mut Rows) {
        let layout = Layout::of(&blank_row(&self.names), &self.options);
        // The first few stay in any case, for messages that list the fields.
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
        if is_header {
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

/// The first rows of a table, looked at column by column.
struct Columns<'a>(&'a [&'a Cells]);

impl Columns<'_> {
    fn count(&self, column: usize, test: fn(&Value) -> bool) -> usize {
        self.0
            .iter()
            .filter(|row| row.get(column).is_some_and(test))
            .count()
    }

    fn all(&self, column: usize, test: fn(&Value) -> bool) -> bool {
        self.count(column, test) == self.0.len()
    }

    fn mostly_filled(&self) -> Vec<usize> {
        let width = self.0.iter().map(|row| row.len()).max().unwrap_or(0);
        (0..width)
            .filter(|&column| 2 * self.count(column, |cell| *cell != Value::Null) > self.0.len())
            .collect()
    }
}
