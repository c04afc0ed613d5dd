//! Text that is not JSON: finds the separator of a table, or reads one question from each line.

use super::csv::CsvReader;
use super::layout::{self, Layout};
use super::lines;
use super::rows::Rows;
use super::table::{self, Cells, Confidence, HEAD_ROWS, Table};
use super::text::Text;
use super::value::Value;
use crate::{Error, ReadOptions, Result};

const SEPARATORS: [u8; 4] = *b"\t,;|";

pub(super) fn read(text: &mut Text, rows: &mut Rows) -> Result<()> {
    let sample = text.sample();
    let found = choose_separator(sample, rows);
    let has_header = (found.as_ref())
        .is_ok_and(|(_, table)| !matches!(table.confidence, Confidence::NoHeader(_)));
    let is_json = |line| lines::is_json(&String::from_utf8_lossy(line));
    if !has_header && rows.options.for_scoring && first_lines(sample).any(is_json) {
        return lines::read(text, rows, lines::Kind::Json);
    }
    // Whoever writes one line and waits has asked a question, whatever is in it.
    let is_stream = text.is_live() && !is_separated(sample);
    let is_guess = !has_header && rows.options.question_field.is_none();
    let (separator, mut table) = match found {
        Ok(found) if !(is_guess && (is_prose(sample) || is_stream)) => found,
        Err(error) if !is_question_list(sample) && !is_stream => return Err(error),
        _ => return read_question_list(text, rows),
    };
    text.fill()?;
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
                let cause = format!("{found} cells for {width} columns ({fix})");
                rows.reject(place, table.id(&cells), cause)?;
            }
            Ok(cells) => table.push(place, cells, rows)?,
            Err(cause) => rows.reject(place, None, cause)?,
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
    let is_spaced = |line: &[u8]| {
        (0..line.len()).all(|at| match line.split_at(at) {
            ([.., b'0'..=b'9'], [b',', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b' ', ..]) => true,
            ([.., b'?'] | [b'"', .., b'"'], [b',' | b';', ..]) => false,
            (_, [b',' | b';', b' ', ..]) => true,
            (_, rest) => !SEPARATORS.contains(&rest[0]),
        })
    };
    first_lines(sample)
        .all(|line| line.ends_with(b"?") && !line.windows(2).any(separates) || is_spaced(line))
}

/// Whether there is a tab, or several lines of which most have the same separator.
fn is_separated(sample: &[u8]) -> bool {
    let lines = first_lines(sample).count();
    let holding = |separator| {
        first_lines(sample)
            .filter(|line| line.contains(separator))
            .count()
    };
    let is_usual = |separator| lines > 1 && 2 * holding(separator) > lines;
    holding(&b'\t') > 0 || SEPARATORS.iter().any(is_usual) && !is_prose(sample)
}

/// Whether the text holds nothing but one question on each line.
fn is_question_list(sample: &[u8]) -> bool {
    let asks = |line: &[u8]| {
        let line = String::from_utf8_lossy(line);
        table::reads_like_question(&Value::cell(&line)) && !line.contains(['\t', '\0'])
    };
    let Some(first) = first_lines(sample).next() else {
        return false;
    };
    // "who wrote dune" is as short as a header, but the lines below it have no question mark either.
    let is_short_question = first.contains(&b' ')
        && !first.contains(&b',')
        && first_lines(sample).any(|line| asks(line) && !line.ends_with(b"?"));
    let is_separator = |separator| {
        first_lines(sample).all(|line| line.contains(separator) && !line.ends_with(b"?"))
    };
    (asks(first) && !b",;|".iter().any(is_separator))
        || ((asks(first) || is_short_question) && is_prose(sample))
}

/// Whether a line is the header of a table of several columns.
pub(super) fn is_header(line: &str, options: &ReadOptions) -> bool {
    let cells = line.split(SEPARATORS.map(char::from)).take(64);
    let row = Value::Map(
        cells
            .map(|name| (name.trim().into(), Value::Null))
            .collect(),
    );
    row.entries().len() > 1 && {
        let layout = Layout::of(&row, options);
        !layout.questions.is_empty() && layout.used().count() > 1
    }
}

fn read_question_list(text: &mut Text, rows: &mut Rows) -> Result<()> {
    if let Some(field) = rows
        .options
        .question_field
        .as_ref()
        .filter(|_| !text.is_live())
    {
        let problem = layout::missing(rows.options.role(), Some(field), &Value::Null);
        return Err(Error::fields(&rows.path, problem));
    }
    lines::read(text, rows, lines::Kind::Questions)
}
