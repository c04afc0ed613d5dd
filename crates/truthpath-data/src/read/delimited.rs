//! Text that is not JSON: finds the separator of a table, or reads one question from each line.

use super::csv::CsvReader;
use super::layout;
use super::rows::Rows;
use super::table::{self, Cells, Confidence, HEAD_ROWS, Table};
use super::text::Text;
use super::value::Value;
use crate::{Error, Result};

const SEPARATORS: [u8; 4] = *b"\t,;|";

pub(super) fn read(text: &mut Text, rows: &mut Rows) -> Result<()> {
    let sample = text.sample();
    let is_table =
        |table: &Table| !matches!(table.confidence, Confidence::NoHeader(_)) || !is_prose(sample);
    let (separator, mut table) = match choose_separator(sample, rows) {
        Ok((separator, table)) if is_table(&table) => (separator, table),
        Err(error) if !is_question_list(sample) => return Err(error),
        _ => return read_question_list(text, rows),
    };
    table.begin(rows);
    let mut reader = CsvReader::new(text, separator);
    let mut header_rows = table.first_row;
    while let Some((place, cells)) = reader.next_row()? {
        match cells {
            _ if header_rows > 0 => header_rows -= usize::from(cells.is_ok()),
            Ok(cells) if cells.len() > table.width() => {
                let (found, width) = (cells.len(), table.width());
                let separator = separator.escape_ascii();
                let fix = format!("text that holds `{separator}` needs double quotes");
                rows.reject(place, format!("{found} cells for {width} columns ({fix})"))?;
            }
            Ok(cells) => table.push(place, cells, rows)?,
            Err(cause) => rows.reject(place, cause)?,
        }
    }
    Ok(())
}

/// The separator that turns the first rows into the most convincing table. If none gives a table,
/// the error is that of the separator which splits the most rows.
fn choose_separator(sample: &[u8], rows: &Rows) -> Result<(u8, Table)> {
    let (mut tables, mut problems) = (Vec::new(), Vec::new());
    // Reversed, because `max_by_key` takes the last of equals.
    for separator in SEPARATORS.into_iter().rev() {
        let mut text = Text::new(sample, &rows.path)?;
        let mut reader = CsvReader::new(&mut text, separator);
        let first_rows = std::iter::from_fn(|| reader.next_row().ok()?).take(HEAD_ROWS);
        let first_rows: Vec<_> = first_rows.collect();
        let head: Vec<&Cells> = first_rows.iter().flat_map(|(_, cells)| cells).collect();
        let split_rows = head.iter().filter(|row| row.len() > 1).count();
        match (Table::find(&head, &rows.options), first_rows.first()) {
            (Ok(table), _) => tables.push((separator, table)),
            (Err(problem), _) if !head.is_empty() => problems.push((split_rows + 1, problem)),
            (_, Some((place, Err(cause)))) => problems.push((0, format!("{place}: {cause}"))),
            _ => {}
        }
    }
    let best = tables.into_iter().max_by_key(|(_, table)| table.confidence);
    best.ok_or_else(|| match problems.iter().max_by_key(|(rank, _)| rank) {
        Some((_, problem)) => Error::fields(&rows.path, problem),
        None => Error::fields(&rows.path, "holds no questions"),
    })
}

fn first_lines(sample: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = sample.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    lines.filter(|line| !line.is_empty()).take(HEAD_ROWS)
}

/// Whether every comma is punctuation and not a separator, as in "In 1990, who won?".
fn is_prose(sample: &[u8]) -> bool {
    let separates = |pair: &[u8]| matches!(pair, [b'\t', _] | [b',' | b';' | b'|', b'"' | b'A'..]);
    first_lines(sample).all(|line| line.ends_with(b"?") && !line.windows(2).any(separates))
}

/// Whether the text holds nothing but one question on each line.
fn is_question_list(sample: &[u8]) -> bool {
    let starts_with_question = first_lines(sample).next().is_some_and(|line| {
        let line = String::from_utf8_lossy(line);
        table::reads_like_question(&Value::cell(&line)) && !line.contains(['\t', '\0'])
    });
    let is_separator = |separator| {
        first_lines(sample).all(|line| line.contains(separator) && !line.ends_with(b"?"))
    };
    starts_with_question && !b",;|".iter().any(is_separator)
}

fn read_question_list(text: &mut Text, rows: &mut Rows) -> Result<()> {
    if let Some(field) = &rows.options.question_field {
        let problem = layout::missing("question", Some(field), &Value::Null);
        return Err(Error::fields(&rows.path, problem));
    }
    while let Some((place, line)) = text.next_line()? {
        if !line.as_ref().is_ok_and(|line| line.trim().is_empty()) {
            rows.push_parsed(place, line.map(Value::bare_question))?;
        }
    }
    Ok(())
}
