//! Numbers as any locale writes them. `1,234` alone is ambiguous, so the column decides.

use crate::error::quoted;
use crate::record::Record;
use crate::rows::Value;
use crate::verdicts::is_missing;

/// The popularity column of one file.
#[derive(Default)]
pub(super) struct Popularity {
    /// The decimal mark, once a value has shown it.
    decimal_mark: Option<char>,
    has_whole_numbers: bool,
    /// Records whose one mark could be either kind, and were read as thousands for now.
    undecided: Vec<(usize, char)>,
}

impl Popularity {
    /// Reads the value of the record that will get this index.
    pub fn read(&mut self, value: &Value, index: usize) -> Result<Option<f64>, String> {
        let Some(typed) = value.text().filter(|text| !is_missing(text)) else {
            return Ok(None);
        };
        let plain = || typed.replace([' ', '\'', '’'], "").replace('−', "-");
        let number = match value {
            Value::Number(_) => typed.parse().ok(),
            _ => self.parse(&plain(), index),
        };
        match number {
            Some(number) if f64::is_finite(number) => Ok(Some(number)),
            _ => Err(format!("the popularity {} is not a number", quoted(&typed))),
        }
    }

    fn parse(&mut self, text: &str, index: usize) -> Option<f64> {
        let Some(at) = text.rfind(['.', ',']) else {
            self.has_whole_numbers = true;
            return text.parse().ok();
        };
        let is_point = text[at..].starts_with('.');
        let (mark, other) = if is_point { ('.', ',') } else { (',', '.') };
        let (whole, fraction) = (&text[..at], &text[at + 1..]);
        let grouped = |text: &str, mark: char| {
            let mut groups = text.trim_start_matches('-').split(mark);
            let leads = |first: &str| (1..=3).contains(&first.len()) && !first.starts_with('0');
            let is_full = |it: &str| it.len() == 3 && it.bytes().all(|byte| byte.is_ascii_digit());
            groups.next().is_some_and(leads) && groups.all(is_full)
        };
        if grouped(text, mark) && !whole.contains(other) {
            let number = text.replace(mark, "").parse().ok()?;
            if whole.contains(mark) {
                self.decimal_mark = Some(other);
            } else {
                self.undecided.push((index, mark));
            }
            return Some(number);
        }
        if whole.contains(other) && !grouped(whole, other) {
            return None;
        }
        let number = format!("{}.{fraction}", whole.replace(other, "")).parse();
        number.ok().inspect(|_| self.decimal_mark = Some(mark))
    }

    /// Settles the undecided values, and says what was assumed where no value showed the mark.
    pub fn settle(self, records: &mut [Record]) -> Option<String> {
        let &(_, first) = self.undecided.first()?;
        // Beside 142, the value 5.766 is a count; in a column of three decimals it is not.
        let shown = self.decimal_mark;
        let is_decimal = |mark| shown.map_or(!self.has_whole_numbers, |shown| shown == mark);
        for &(index, mark) in &self.undecided {
            if is_decimal(mark) {
                records[index].popularity = records[index].popularity.map(|number| number / 1000.0);
            }
        }
        let taken = match (shown, is_decimal(first)) {
            (Some(_), _) => return None,
            (_, true) => "a little over 1",
            (_, false) => "1234",
        };
        Some(format!("a popularity like 1{first}234 is taken as {taken}"))
    }
}
