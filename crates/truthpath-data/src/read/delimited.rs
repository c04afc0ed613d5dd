//! CSV and its relatives.
//!
//! The `csv` crate accepts any input: it drops the quotes of `"Jaws" is by whom?`, lets an unclosed
//! quote swallow the rows after it, and misses a quote after `, `. Each is a silent misread of a
//! question file, so rows are split here.

use std::collections::VecDeque;
use std::io::{self, BufRead};

use super::rows::Rows;
use super::table::{self, Cells, Evidence, HEAD_ROWS, Table};
use super::text::{Charset, Text, is_fence, read_line};
use super::value::Value;
use super::{layout, limits};
use crate::{Error, Place, Result};

const SEPARATORS: [u8; 4] = *b"\t,;|";

pub(super) fn read(mut text: Text, charset: Charset, rows: &mut Rows) -> Result<()> {
    let path = rows.path.clone();
    let io_error = |error| Error::io(&path, error);
    let start = text.look_ahead(limits::MIB).map_err(io_error)?;
    let (separator, mut table) = match choose_separator(start, charset, rows) {
        Ok(found) if !(matches!(found.1.evidence, Evidence::Content(_)) && is_prose(start)) => {
            found
        }
        Err(problem) if !is_question_list(start) => return Err(Error::fields(&path, problem)),
        _ => return read_question_list(text, charset, rows),
    };
    table.begin(rows);
    let mut splitter = Splitter::new(text, charset, separator);
    let mut above = table.first_row;
    while let Some((line, cells)) = splitter.row().map_err(io_error)? {
        match cells {
            Ok(_) if above > 0 => above -= 1,
            Err(_) if above > 0 => {}
            Ok(cells) if cells.len() > table.width() => {
                let (found, width, separator) =
                    (cells.len(), table.width(), separator.escape_ascii());
                rows.reject(Place::Line(line), format!("{found} cells for {width} columns (text that holds `{separator}` needs double quotes)"))?;
            }
            Ok(cells) => table.push(Place::Line(line), cells, rows)?,
            Err(cause) => rows.reject(Place::Line(line), cause)?,
        }
    }
    splitter.charset.report(&mut rows.fields);
    Ok(())
}

/// The separator under which the first rows make the most convincing table.
fn choose_separator(start: &[u8], charset: Charset, rows: &Rows) -> Result<(u8, Table), String> {
    let mut best: Option<(u8, Table)> = None;
    let mut problem = (0, String::new());
    for separator in SEPARATORS {
        let mut splitter = Splitter::new(start, charset, separator);
        let (head, bad): (Vec<_>, Vec<_>) = std::iter::from_fn(|| splitter.row().ok()?)
            .take(HEAD_ROWS)
            .partition(|(_, cells)| cells.is_ok());
        let head: Vec<&Cells> = head.iter().flat_map(|(_, cells)| cells).collect();
        let width = head.iter().filter(|row| row.len() > 1).count() + 1;
        match Table::find(&head, &rows.options) {
            Ok(table)
                if best
                    .as_ref()
                    .is_none_or(|(_, best)| table.evidence > best.evidence) =>
            {
                best = Some((separator, table))
            }
            Err(_) if head.is_empty() && problem.0 == 0 => {
                if let Some((line, Err(cause))) = bad.first() {
                    problem.1 = format!("line {line}: {cause}");
                } else {
                    problem.1 = "holds no questions".into();
                }
            }
            Err(cause) if width > problem.0 => problem = (width, cause),
            _ => {}
        }
    }
    best.ok_or(problem.1)
}

/// Whether the commas of these lines are those of sentences: "In 1990, who won?" has no columns.
fn is_prose(start: &[u8]) -> bool {
    let lines = start.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    lines
        .filter(|line| !line.is_empty())
        .take(HEAD_ROWS)
        .all(|line| {
            let parts_cells =
                |pair: &[u8]| matches!(pair, [b'\t', _] | [b',' | b';' | b'|', b'"' | b'A'..]);
            line.ends_with(b"?") && !line.windows(2).any(parts_cells)
        })
}

/// Whether the text is bare questions, one a line.
fn is_question_list(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    let lines: Vec<_> = start
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .take(HEAD_ROWS)
        .collect();
    let is_question = |line: &&str| {
        table::reads_like_question(&Value::Text((*line).into())) && !line.contains(['\t', '\0'])
    };
    let without = |separator| {
        lines
            .iter()
            .any(|line| !line.contains(separator) || line.ends_with('?'))
    };
    lines.first().is_some_and(is_question) && [',', ';', '|'].into_iter().all(without)
}

fn read_question_list(mut text: Text, mut charset: Charset, rows: &mut Rows) -> Result<()> {
    let row = |question| Value::Map(vec![("question".into(), question)]);
    if let Some(field) = &rows.options.question_field {
        return Err(Error::fields(
            &rows.path,
            layout::missing("question", Some(field), &Value::Null),
        ));
    }

    for number in 1.. {
        let Some(line) =
            read_line(&mut text, number).map_err(|error| Error::io(&rows.path, error))?
        else {
            break;
        };
        match charset.decode(line) {
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => rows.push(Place::Line(number), &row(Value::Text(line)))?,
            Err(cause) => rows.reject(Place::Line(number), cause)?,
        }
    }
    charset.report(&mut rows.fields);
    Ok(())
}

/// A place in the lines ahead: the index of a line, and a byte of it.
type Cursor = (usize, usize);

struct Splitter<R> {
    input: R,
    separator: u8,
    charset: Charset,
    /// Lines that were read and are not yet part of a row.
    ahead: VecDeque<Vec<u8>>,
    /// How many lines came before those.
    passed: usize,
}

impl<R: BufRead> Splitter<R> {
    fn new(input: R, charset: Charset, separator: u8) -> Self {
        Self {
            input,
            separator,
            charset,
            ahead: VecDeque::new(),
            passed: 0,
        }
    }

    fn has_line(&mut self, index: usize) -> io::Result<bool> {
        if index == self.ahead.len() {
            self.ahead
                .extend(read_line(&mut self.input, self.passed + index + 1)?);
        }
        Ok(index < self.ahead.len())
    }

    /// The next row that is not empty, with the number of its first line.
    fn row(&mut self) -> io::Result<Option<(usize, Result<Cells, String>)>> {
        while self.has_line(0)? {
            let line = self.passed + 1;
            let (lines, cells) = if self.ahead[0].is_empty() || is_fence(&self.ahead[0]) {
                (1, Ok(Vec::new()))
            } else {
                self.split()?
            };
            self.ahead.drain(..lines);
            self.passed += lines;
            if !cells.as_ref().is_ok_and(Vec::is_empty) {
                return Ok(Some((line, cells)));
            }
        }
        Ok(None)
    }

    /// Splits the row that starts the lines ahead, and says how many lines it takes.
    fn split(&mut self) -> io::Result<(usize, Result<Cells, String>)> {
        let mut raw = Vec::new();
        let mut room = limits::ROW_BYTES;
        let (mut line, mut at) = (0, 0);
        while at <= self.ahead[line].len() {
            if raw.len() == limits::COLUMNS {
                return Ok((
                    line + 1,
                    Err(format!(
                        "more than the limit of {} columns",
                        limits::COLUMNS
                    )),
                ));
            }
            at += self.ahead[line][at..]
                .iter()
                .take_while(|byte| **byte == b' ')
                .count();
            if self.ahead[line].get(at) == Some(&b'"') {
                if let Some((cell, end)) = self.quoted((line, at + 1), &mut room)? {
                    if self.are_whole_rows(line, end.0) {
                        let last = self.passed + end.0 + 1;
                        return Ok((
                            end.0 + 1,
                            Err(format!(
                                "a double quote here and one on line {last} enclose what look like whole rows"
                            )),
                        ));
                    }
                    raw.push(cell);
                    (line, at) = (end.0, end.1 + 1);
                    continue;
                }
                // Tab-separated files are often written with no quoting at all.
                if self.separator != b'\t'
                    && self.ahead[line][at..]
                        .iter()
                        .filter(|byte| **byte == b'"')
                        .count()
                        % 2
                        == 1
                {
                    return Ok((
                        line + 1,
                        Err("a double quote is opened and not closed".into()),
                    ));
                }
            }
            let cell = self.ahead[line][at..]
                .split(|byte| *byte == self.separator)
                .next()
                .unwrap_or_default();
            at += cell.len() + 1;
            raw.push(cell.to_vec());
        }
        let cells: Result<Cells, String> = raw
            .into_iter()
            .map(|cell| Ok(cell_value(self.charset.decode(cell)?)))
            .collect();
        Ok((
            line + 1,
            cells.map(|mut cells| {
                table::trim(&mut cells);
                cells
            }),
        ))
    }

    /// The cell whose opening quote is just before `start`, and the separator or line end after it.
    /// `None` where that quote does not open a well-formed cell.
    fn quoted(&mut self, start: Cursor, room: &mut usize) -> io::Result<Option<(Vec<u8>, Cursor)>> {
        let (mut line, mut at) = start;
        let mut cell = Vec::new();
        loop {
            let rest = &self.ahead[line][at..];
            let Some(quote) = rest.iter().position(|byte| *byte == b'"') else {
                cell.extend_from_slice(rest);
                cell.push(b'\n');
                *room = room.saturating_sub(rest.len() + size_of::<Vec<u8>>());
                (line, at) = (line + 1, 0);
                if *room == 0 || !self.has_line(line)? {
                    return Ok(None);
                }
                continue;
            };
            cell.extend_from_slice(&rest[..quote]);
            *room = room.saturating_sub(quote + 1);
            let after = &rest[quote + 1..];
            if after.first() == Some(&b'"') {
                cell.push(b'"');
                at += quote + 2;
                continue;
            }
            let spaces = after.iter().take_while(|byte| **byte == b' ').count();
            let closes = after.get(spaces).is_none_or(|byte| *byte == self.separator);
            let end = (line, at + quote + 1 + spaces);
            return Ok(closes.then_some((cell, end)));
        }
    }

    /// Whether these lines could be rows of their own, between two stray quotes that pair up.
    fn are_whole_rows(&self, first: usize, last: usize) -> bool {
        let tabs = |line: usize| {
            self.ahead[line]
                .iter()
                .filter(|byte| **byte == b'\t')
                .count()
        };
        self.separator == b'\t' && first < last && {
            let expected = tabs(first);
            expected > 0
                && (first + 1..=last)
                    .all(|line| tabs(line) == expected || self.ahead[line].is_empty())
        }
    }
}

fn cell_value(text: String) -> Value {
    match text.trim() {
        "" => Value::Null,
        trimmed if trimmed.len() == text.len() => Value::Text(text),
        trimmed => Value::Text(trimmed.into()),
    }
}
