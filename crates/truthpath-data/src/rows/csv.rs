//! Splits CSV text into rows of cells.
//!
//! A CSV parser accepts any input: it would drop the quotes of `"Jaws" is by whom?`, and let an
//! unclosed quote swallow the rows after it. So each quoted cell that it reads is checked here.

use std::ops::Range;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use super::limits;
use super::sink::{Cells, trim};
use super::text::{Text, count, first_line, is_fence};
use super::value::Value;
use crate::error::{Place, Result};

pub(super) struct CsvReader<'a, 'b> {
    text: &'a mut Text<'b>,
    separator: u8,
    parser: Reader,
    /// Where the parser writes a cell without its quotes.
    unquoted: Vec<u8>,
}

impl<'a, 'b> CsvReader<'a, 'b> {
    pub fn new(text: &'a mut Text<'b>, separator: u8) -> Self {
        Self {
            unquoted: vec![0; text.rest().len()],
            text,
            separator,
            parser: ReaderBuilder::new()
                .delimiter(separator)
                .terminator(Terminator::Any(b'\n'))
                .build(),
        }
    }

    /// The next row that is not empty. The inner error says why it is a bad row.
    pub fn next_row(&mut self) -> Result<Option<(Place, Result<Cells, String>)>> {
        while !self.text.rest().is_empty() {
            let place = Place::Line(self.text.line);
            let line = first_line(self.text.rest());
            if line.is_empty() || is_fence(line) {
                self.text.end_row(line.len())?;
                continue;
            }
            let mut at = 0;
            let cells = self.cells(&mut at);
            let length = at + first_line(&self.text.rest()[at..]).len();
            self.text.end_row(length)?;
            if !cells.as_ref().is_ok_and(Vec::is_empty) {
                return Ok(Some((place, cells)));
            }
        }
        Ok(None)
    }

    /// Reads the cells of one row, and leaves `at` on the last line that belongs to it.
    fn cells(&mut self, at: &mut usize) -> Result<Cells, String> {
        let (text, separator) = (self.text.rest(), self.separator);
        let (mut cells, mut paired) = (Vec::new(), 0..0);
        let mut line = self.text.line;
        loop {
            let padded = *at;
            *at += text[*at..].iter().take_while(|byte| **byte == b' ').count();
            let (start, rest) = (*at, &text[*at..]);
            let cell = match unquote(&mut self.parser, rest, &mut self.unquoted) {
                Some((length, cell)) => {
                    *at += length;
                    if separator == b'\t' && cell.contains(&b'\n') {
                        check_not_rows(self.text, start, *at)?;
                    }
                    cell
                }
                None => {
                    // TSV is often written with no quoting at all, so there any quote is text.
                    if separator != b'\t' && rest.starts_with(b"\"") {
                        paired = check_paired(text, start, paired)?;
                    }
                    *at += memchr::memchr2(separator, b'\n', rest).unwrap_or(rest.len());
                    &text[padded..*at]
                }
            };
            let line_ends = count(cell, b'\n');
            cells.push(self.text.decode(cell).map(|cell| match line_ends {
                0 => Value::cell(cell),
                _ => Value::cell(&self.text.as_saved(cell, line)),
            }));
            line += line_ends;
            if text.get(*at) != Some(&separator) {
                break;
            }
            if cells.len() == limits::COLUMNS {
                let limit = limits::COLUMNS;
                return Err(format!("more than the limit of {limit} columns"));
            }
            *at += 1;
        }
        cells.into_iter().collect::<Result<_, _>>().map(trim)
    }
}

/// The length and the content of the cell that starts `text`, if it is properly quoted.
fn unquote<'a>(parser: &mut Reader, text: &[u8], into: &'a mut [u8]) -> Option<(usize, &'a [u8])> {
    if !text.starts_with(b"\"") {
        return None;
    }
    parser.reset();
    let (result, read, written) = parser.read_field(text, into);
    let length = read - usize::from(matches!(result, ReadFieldResult::Field { .. }));
    let raw = &text[..length];
    let padding = raw.iter().rev().take_while(|byte| **byte == b' ').count();
    let cell = &into[..written.checked_sub(padding)?];
    let is_closed = raw[..length - padding].ends_with(b"\"");
    let is_escaped = count(raw, b'"') == 2 + 2 * count(cell, b'"');
    (is_closed && is_escaped).then_some((length, cell))
}

/// Checks that the quotes from `start` to the end of the line pair up, and returns that range.
/// `known` is the previous result, which saves counting a long line again for each of its cells.
fn check_paired(text: &[u8], start: usize, known: Range<usize>) -> Result<Range<usize>, String> {
    let (counted, line_end) = if known.contains(&start) {
        (&text[known.start..start], known.end)
    } else {
        let line = first_line(&text[start..]);
        (line, start + line.len())
    };
    if count(counted, b'"') % 2 == 1 {
        return Err("a double quote is opened and not closed".into());
    }
    Ok(start..line_end)
}

/// Refuses a quoted TSV cell whose lines all have the same number of tabs. It is more likely to be
/// several rows between two stray quotes.
fn check_not_rows(text: &Text, start: usize, end: usize) -> Result<(), String> {
    let rest = text.rest();
    let start = memchr::memrchr(b'\n', &rest[..start]).map_or(0, |line_end| line_end + 1);
    let end = end + first_line(&rest[end..]).len();
    let tabs = count(first_line(&rest[start..]), b'\t');
    let mut lines = rest[start..end].split(|byte| *byte == b'\n');
    if tabs == 0 || lines.any(|line| !line.is_empty() && count(line, b'\t') != tabs) {
        return Ok(());
    }
    let last = text.line + count(&rest[..end], b'\n');
    Err(format!(
        "a double quote here and one on line {last} enclose what look like whole rows"
    ))
}
