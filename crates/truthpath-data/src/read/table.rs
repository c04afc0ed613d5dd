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
            let names: Vec<Rc<str>> = row
                .iter()
                .map(|cell| cells::clean(text(cell)).into())
                .collect();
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

    fn without_header(
        head: &[&Cells],
        first_data: usize,
        options: &ReadOptions,
    ) -> Result<Self, String> {
        // Lone cells above the table are its title, unless they are questions that lack an answer.
        let first_row = head
            .iter()
            .position(|row| filled(row).count() > 1 || row.iter().any(reads_like_question))
            .unwrap_or(0);
        let chosen = column_number(&options.question_field);
        let unnamed = || {
            let names: Vec<Rc<str>> = head
                .get(first_row)
                .into_iter()
                .flat_map(|row| row.iter().map(|cell| text(cell).into()))
                .collect();
            layout::missing(
                "question",
                options.question_field.as_ref(),
                &blank_row(&names),
            )
        };
        let is_header = head
            .get(first_row)
            .is_none_or(|row| filled(row).count() > 1 && first_row != first_data);
        if chosen.is_none()
            && (is_header || first_data == head.len() || options.question_field.is_some())
        {
            return Err(unnamed());
        }
        let first_row = first_row + usize::from(is_header && first_data < head.len());
        let rows = head.get(first_row..).unwrap_or_default();
        let count = |column: usize, test: fn(&Value) -> bool| {
            rows.iter()
                .filter(|row| row.get(column).is_some_and(test))
                .count()
        };
        let width = rows.iter().map(|row| row.len()).max().unwrap_or(0);
        let mut columns: Vec<usize> = (0..width)
            .filter(|&column| 2 * count(column, |cell| *cell != Value::Null) > rows.len())
            .collect();
        let width = columns.last().map_or(0, |last| last + 1);
        let signs =
            |column: usize| count(column, has_question_mark) + count(column, reads_like_question);
        let question = chosen
            .or(columns
                .iter()
                .rev()
                .copied()
                .max_by_key(|&column| signs(column)))
            .filter(|&column| column < width)
            .ok_or_else(unnamed)?;
        columns.retain(|&column| column != question);

        let is_id = |cell: &Value| {
            text(cell).ends_with(|c: char| c.is_ascii_digit()) && !text(cell).contains(' ')
        };
        let id =
            (columns.len() > 1 && columns[0] < question && count(columns[0], is_id) == rows.len())
                .then(|| columns.remove(0));
        let answer = match (column_number(&options.answer_field), &columns[..]) {
            (Some(column), _) | (None, &[column]) => Some(column),
            (None, []) if chosen.is_some() => None,
            (None, []) => return Err(unnamed()),
            _ => {
                let first = listed(rows.iter().take(1).flat_map(|row| row.iter().map(text)));
                return Err(format!(
                    "no header above {first}; give the columns' numbers, as in --question-field 1 --answer-field 2"
                ));
            }
        };
        let name = |column: usize| {
            if Some(column) == id {
                "id".into()
            } else {
                format!("column {}", column + 1)
            }
        };
        let options = ReadOptions {
            question_field: Some(name(question)),
            answer_field: answer.map(name),
            ..options.clone()
        };
        let regular = rows.iter().filter(|row| row.len() == width).count();
        let evidence = Evidence::Content(
            regular
                + count(question, has_question_mark)
                + answer.map_or(0, |column| count(column, is_list)),
        );
        Ok(Self {
            names: (0..width).map(|column| name(column).into()).collect(),
            options,
            first_row,
            evidence,
        })
    }

    /// Readies `rows` for this table.
    pub fn begin(&self, rows: &mut Rows) {
        rows.start(&rows.path.clone(), &self.options);
    }

    pub fn width(&self) -> usize {
        self.names.len()
    }

    pub fn push(&self, place: Place, cells: Cells, rows: &mut Rows) -> Result<()> {
        // Files that were joined end to end repeat their header.
        let is_header = cells.len() == self.width()
            && cells
                .iter()
                .zip(&self.names)
                .all(|(cell, name)| text(cell).trim_start_matches('\u{feff}') == &**name);
        if is_header {
            return Ok(());
        }
        let cells = cells.into_iter().chain(std::iter::repeat(Value::Null));
        rows.push(
            place,
            &Value::Map(self.names.iter().cloned().zip(cells).collect()),
        )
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
