//! Text that is not JSON: finds the separator of a table, or reads one question from each line.

use super::csv::CsvReader;
use super::lines::{self, SEPARATORS};
use super::sink::{Cells, Fit, HEAD_ROWS, Sink};
use super::text::Text;
use crate::error::{Error, Result, quoted};

pub(super) fn read(text: &mut Text, sink: &mut dyn Sink) -> Result<()> {
    let sample = text.sample();
    let found = choose_separator(text, sink);
    let has_header = (found.as_ref()).is_ok_and(|(fit, ..)| !matches!(fit, Fit::NoHeader(_)));
    let is_json = |line| lines::is_json(&String::from_utf8_lossy(line));
    if !has_header && sink.is_streamed() && first_lines(sample).any(is_json) {
        return lines::read(text, sink, lines::Kind::Json);
    }
    // Whoever writes one line and waits has asked a question, whatever is in it.
    let is_stream = text.is_live() && !is_separated(sample);
    let is_guess = !has_header && sink.chosen_field().is_none();
    let (_, separator, head) = match (found, sink.chosen_field()) {
        (Ok(found), _) if !(is_guess && (is_prose(sample) || is_stream)) => found,
        (Err(error), _) if !is_question_list(sample) && !is_stream => return Err(error),
        (_, Some(field)) if !text.is_live() => {
            let problem = format!("has plain lines, and so no field {}", quoted(field));
            return Err(Error::fields(&text.path, problem));
        }
        _ => return lines::read(text, sink, lines::Kind::Questions),
    };
    text.fill()?;
    let (mut header_rows, width) = sink.begin_table(&Vec::from_iter(&head), "")?;
    let mut reader = CsvReader::new(text, separator);
    while let Some((place, cells)) = reader.next_row()? {
        match cells {
            _ if header_rows > 0 => header_rows -= usize::from(cells.is_ok()),
            Ok(cells) if cells.len() > width => {
                let (found, separator) = (cells.len(), separator.escape_ascii());
                let fix = format!("text that holds `{separator}` needs double quotes");
                let cause = format!("{found} cells for {width} columns ({fix})");
                sink.reject(place, &cells, cause)?;
            }
            Ok(cells) => sink.cells(place, cells)?,
            Err(cause) => sink.reject(place, &[], cause)?,
        }
    }
    Ok(())
}

/// The separator that turns the first rows into the most convincing table, and those rows. If none
/// gives a table, the error is that of the separator which splits the most rows.
fn choose_separator(whole: &Text, sink: &dyn Sink) -> Result<(Fit, u8, Vec<Cells>)> {
    let (mut tables, mut problems) = (Vec::new(), Vec::new());
    // Reversed, because `max_by_key` takes the last of equals.
    for separator in SEPARATORS.into_iter().rev() {
        let mut text = Text::new(whole.sample(), &whole.path)?;
        let mut reader = CsvReader::new(&mut text, separator);
        let first_rows = std::iter::from_fn(|| reader.next_row().ok()?).take(HEAD_ROWS);
        let first_rows: Vec<_> = first_rows.collect();
        let head: Vec<&Cells> = first_rows.iter().flat_map(|(_, cells)| cells).collect();
        let split_rows = head.iter().filter(|row| row.len() > 1).count();
        match (sink.fit(&head, ""), first_rows.first()) {
            (Ok((fit, _)), _) => tables.push((fit, separator, head.into_iter().cloned().collect())),
            (Err(problem), _) if !head.is_empty() => problems.push((split_rows + 1, problem)),
            (_, Some((place, Err(cause)))) => problems.push((0, format!("{place}: {cause}"))),
            _ => {}
        }
    }
    let best = tables.into_iter().max_by_key(|(fit, ..)| *fit);
    best.ok_or_else(|| match problems.iter().max_by_key(|(rank, _)| rank) {
        Some((_, problem)) => Error::fields(&whole.path, problem),
        None => Error::fields(&whole.path, "holds no questions"),
    })
}

/// Whether a text ends in a question mark, or is long enough for a sentence.
pub fn reads_like_question(text: &str) -> bool {
    let is_sentence = text.split_whitespace().nth(3).is_some() && !text.starts_with(['#', '[']);
    text.ends_with(['?', '？', '؟']) || is_sentence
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
        reads_like_question(line.trim()) && !line.contains(['\t', '\0'])
    };
    let Some(first) = first_lines(sample).next() else {
        return false;
    };
    // "who wrote dune" is as short as a header, but the lines below it have no question mark either.
    let is_short_question = first.contains(&b' ')
        && !first.contains(&b',')
        && first_lines(sample).any(|line| asks(line) && !line.ends_with(b"?"));
    let is_separator = |separator| {
        // A header above rows may end in a name such as "Checked?".
        let header = usize::from(first_lines(sample).nth(1).is_some());
        first_lines(sample).all(|line| line.contains(separator))
            && !(first_lines(sample).skip(header)).any(|line| line.ends_with(b"?"))
    };
    (asks(first) && !b",;|".iter().any(is_separator))
        || ((asks(first) || is_short_question) && is_prose(sample))
}
