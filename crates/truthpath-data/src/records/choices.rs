//! The options of a multiple-choice row, and which of them its gold answer means.

use crate::record::{MOST_CHOICES as MOST, Record, index_of, letter};
use crate::roles::FieldPath;
use crate::rows::{Value, clean, plain_name};

pub(super) struct Choices {
    pub texts: Vec<String>,
    /// What the file calls each of them, if anything.
    labels: Vec<String>,
}

/// `paths` are one field that holds all the options, or a column for each. `None` where they hold
/// something else, such as the `options` of a request or the `choices` of a response.
pub(super) fn read(row: &Value, paths: &[FieldPath]) -> Result<Option<Choices>, String> {
    let column = |path: &FieldPath| {
        let name = plain_name(&path[0]);
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let label = name.get(stem.min(name.len().checked_sub(1)?)..)?;
        Some((Some(label.to_owned()), text(&*row.at(path)?)?))
    };
    let found = match paths {
        [] => None,
        [path] => row.at(path).and_then(|value| listed(&value.opened())),
        columns => columns.iter().map(column).collect(),
    };
    let mut found = found.unwrap_or_default();
    // A blank option before the last stays, so that the letters after it do not move.
    while found.pop_if(|(_, text)| text.is_empty()).is_some() {}
    if found.len() > MOST {
        return Err(format!("more than the limit of {MOST} options a row"));
    }
    let (labels, texts): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    let labels = Option::from_iter(labels).unwrap_or_default();
    Ok((texts.len() > 1).then_some(Choices { texts, labels }))
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        _ => value.scalar().map(clean),
    }
}

/// Each option's label and text.
fn listed(value: &Value) -> Option<Vec<(Option<String>, String)>> {
    let item = |item: &Value| match item.field("text") {
        Some(_) if item.field("finish_reason").is_some() => None,
        Some(inner) => Some((item.field("label").and_then(Value::text), text(inner)?)),
        None => Some((None, text(item)?)),
    };
    match (value, value.field("text"), value.field("label")) {
        (Value::List(items), ..) => items.iter().map(item).collect(),
        (_, Some(Value::List(texts)), Some(Value::List(labels))) => {
            let label = |index| labels.get(index).and_then(Value::text);
            let both = |(index, value)| Some((label(index), text(value)?));
            texts.iter().enumerate().map(both).collect()
        }
        (Value::Map(entries), ..) if value.keys().all(|key| key.len() == 1) => {
            let mut entries = entries.clone();
            entries.sort_by_key(|(key, _)| key.to_lowercase());
            let both =
                |(key, value): &(std::rc::Rc<str>, _)| Some((Some(key.to_string()), text(value)?));
            entries.iter().map(both).collect()
        }
        _ => None,
    }
}

/// The ways in which a gold answer can name an option, the likeliest first.
const KINDS: [&str; 5] = [
    "the options' labels",
    "letters",
    "the options' texts",
    "numbers that count from 0",
    "numbers that count from 1",
];
const TEXTS: usize = 2;

/// The gold answers of one file. `1` may be the first option, the second, or an option's text, so
/// the kind that explains the most rows decides.
#[derive(Default)]
pub(super) struct AnswerKeys {
    /// For each record, the options that are meant under each kind, as bits.
    rows: Vec<(usize, [u32; KINDS.len()])>,
    has_text: bool,
}

impl AnswerKeys {
    /// Notes the answers of the record that will get this index.
    pub fn read(&mut self, choices: &Choices, answers: &[String], is_number: bool, index: usize) {
        self.has_text |= !is_number;
        let mut meant = [0; KINDS.len()];
        for answer in answers {
            let key = answer.trim_matches(['(', ')', '.']);
            let key = key.strip_suffix(".0").unwrap_or(key);
            let number = key.parse::<usize>().ok();
            let (labels, texts) = (&choices.labels, &choices.texts);
            let find = |all: &[String], it| all.iter().position(|one| one.eq_ignore_ascii_case(it));
            let options = [
                find(labels, key),
                index_of(key),
                (texts.iter().position(|text| text == answer)).or(find(texts, answer)),
                number,
                number.and_then(|number| number.checked_sub(1)),
            ];
            for (bits, option) in meant.iter_mut().zip(options) {
                *bits |= (option.filter(|&at| at < texts.len())).map_or(0, |at| 1 << at);
            }
        }
        self.rows.push((index, meant));
    }

    /// Makes each record's gold answers the texts of its right options, and says what was assumed.
    pub fn settle(self, records: &mut [Record]) -> Vec<String> {
        let explained = |kind: usize| self.rows.iter().filter(|row| row.1[kind] != 0).count();
        let mut kinds = Vec::from_iter(0..KINDS.len());
        let is_unlikely = |kind: usize| kind == TEXTS && !self.has_text;
        kinds.sort_by_cached_key(|&kind| (std::cmp::Reverse(explained(kind)), is_unlikely(kind)));
        let (best, mut unmatched) = (kinds[0], 0);
        for (index, meant) in &self.rows {
            // A row of another kind than its file is understood unless it is a bare number.
            let bits = [best, 0, 1, TEXTS].map(|kind| meant[kind]);
            let Some(bits) = bits.into_iter().find(|&bits| bits != 0) else {
                unmatched += 1;
                continue;
            };
            let record = &mut records[*index];
            let right = (record.choices.iter().enumerate()).filter(|(at, _)| bits & (1 << at) != 0);
            let name = |(at, text): (usize, &String)| match &**text {
                "" => letter(at).to_string(),
                text => text.to_owned(),
            };
            record.answers = right.map(name).collect();
        }
        let differs = |kind: usize| self.rows.iter().any(|row| row.1[kind] != row.1[best]);
        let rival =
            (kinds.iter()).find(|&&kind| explained(kind) == explained(best) && differs(kind));
        let mut notes = Vec::new();
        if let Some(&rival) = rival.filter(|_| best > 0) {
            notes.push(format!(
                "the gold answers are taken as {}, though they could be {}: letters would settle it",
                KINDS[best], KINDS[rival]
            ));
        }
        if unmatched > 0 {
            notes.push(format!(
                "in {unmatched} rows the gold answer is none of the options, and is graded as text"
            ));
        }
        notes
    }
}
