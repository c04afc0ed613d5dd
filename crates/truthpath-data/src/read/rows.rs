//! Turns the rows of any format into records, and decides what a bad row leads to.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::layout::{self, Extra, FieldPath, Layout};
use super::popularity::Popularity;
use super::value::Value;
use super::{cells, limits};
use crate::error::quoted;
use crate::{BadRow, Dataset, Error, Fields, Place, ReadOptions, Record, Result};

/// Why a row is not a record.
pub(super) enum Fault {
    Bad(String),
    /// Bad, and if every row is like it, the file is a split without answers.
    Unanswered(String),
    /// Never skipped: the user has to choose a field.
    Ambiguous(String),
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Bad(cause)
    }
}

/// Receives the rows of one dataset, file after file.
pub(super) struct Rows {
    pub path: PathBuf,
    pub options: ReadOptions,
    pub fields: Fields,
    records: Vec<Record>,
    skipped: Vec<BadRow>,
    unanswered: usize,
    kept_bytes: usize,
    /// The layout of the last row, with that row's keys.
    layout: Option<(Vec<Rc<str>>, Rc<Layout>)>,
    popularity: Popularity,
    /// How many rows have one answer that holds each of the [`SEPARATORS`].
    unsplit: [usize; 2],
}

const SEPARATORS: [char; 2] = ['|', ';'];

impl Rows {
    pub fn new(path: &Path, options: &ReadOptions) -> Self {
        Self {
            path: path.to_owned(),
            options: options.clone(),
            fields: Fields::default(),
            records: Vec::new(),
            skipped: Vec::new(),
            unanswered: 0,
            kept_bytes: 0,
            layout: None,
            popularity: Popularity::default(),
            unsplit: [0; 2],
        }
    }

    /// Starts another file, sheet or list of rows.
    pub fn start(&mut self, path: &Path, options: &ReadOptions) {
        self.settle_popularity();
        (self.path, self.options, self.layout) = (path.to_owned(), options.clone(), None);
    }

    fn settle_popularity(&mut self) {
        if let Some(note) = std::mem::take(&mut self.popularity).settle(&mut self.records) {
            self.fields.note(note);
        }
    }

    fn count(&self) -> usize {
        self.records.len() + self.skipped.len()
    }

    pub fn push(&mut self, place: Place, row: &Value) -> Result<()> {
        match self.record(row, self.count() + 1) {
            Ok(record) => {
                self.keep(memory(&record))?;
                if let [answer] = &record.answers[..] {
                    for (count, separator) in self.unsplit.iter_mut().zip(SEPARATORS) {
                        *count += usize::from(answer.contains(separator));
                    }
                }
                self.records.push(record);
                self.stop_at_bad_row()
            }
            Err(Fault::Bad(cause)) => self.reject(place, cause),
            Err(Fault::Unanswered(cause)) => {
                self.unanswered += 1;
                self.reject(place, cause)
            }
            Err(Fault::Ambiguous(problem)) => {
                Err(Error::fields(&self.path, format!("{place}: {problem}")))
            }
        }
    }

    pub fn push_parsed(&mut self, place: Place, row: Result<Value, String>) -> Result<()> {
        match row {
            Ok(row) => self.push(place, &row),
            Err(cause) => self.reject(place, cause),
        }
    }

    pub fn reject(&mut self, place: Place, cause: String) -> Result<()> {
        self.keep(2 * size_of::<BadRow>() + self.path.as_os_str().len() + cause.capacity())?;
        self.skipped.push(BadRow {
            path: self.path.clone(),
            place,
            index: self.count(),
            cause,
        });
        self.stop_at_bad_row()
    }

    /// While no row has had an answer, reading goes on, to tell a test split from one bad row.
    fn stop_at_bad_row(&self) -> Result<()> {
        match self.skipped.first() {
            Some(row) if !self.options.skip_bad_rows && self.unanswered < self.count() => {
                Err(Error::BadRow(row.clone()))
            }
            _ => Ok(()),
        }
    }

    fn keep(&mut self, bytes: usize) -> Result<()> {
        self.kept_bytes += bytes;
        if self.kept_bytes <= limits::KEPT_BYTES {
            return Ok(());
        }
        let (rows, limit) = (self.count(), limits::KEPT_BYTES / limits::MIB);
        Err(Error::limit(
            &self.path,
            format!(
                "its first {rows} rows already take the limit of {limit} MiB; use a part of it"
            ),
        ))
    }

    pub fn finish(mut self, name: String, path: &Path) -> Result<Dataset> {
        self.settle_popularity();
        if self.records.is_empty() {
            return Err(match self.skipped.first() {
                None => Error::format(path, "holds no questions"),
                Some(row) if self.unanswered == self.count() => Error::NoAnswers {
                    path: path.to_owned(),
                    detail: format!("{}: {}", row.place, row.cause),
                },
                Some(row) => Error::format(
                    &row.path,
                    format!("no row can be used; {}: {}", row.place, row.cause),
                ),
            });
        }
        for (count, separator) in self.unsplit.into_iter().zip(SEPARATORS) {
            if self.options.answer_separator.is_none() && count * 20 >= self.records.len() {
                self.fields.note(format!("`{separator}` is in {count} of the answers: if it parts them, pass --answer-separator '{separator}'"));
            }
        }
        self.records.shrink_to_fit();
        Ok(Dataset {
            name,
            records: self.records,
            fields: self.fields,
            skipped: self.skipped,
        })
    }

    fn layout(&mut self, row: &Value) -> Rc<Layout> {
        let keys = || row.entries().iter().map(|(key, _)| key);
        if let Some((last_keys, layout)) = &self.layout
            && keys().eq(last_keys)
        {
            return layout.clone();
        }
        let layout = Rc::new(Layout::of(row, &self.options));
        for (role, path) in layout.used() {
            self.fields.add(role, path.join("."));
        }
        self.layout = Some((keys().cloned().collect(), layout.clone()));
        layout
    }

    /// The record of a row, whose id is `number` unless it has its own.
    pub fn record(&mut self, row: &Value, number: usize) -> Result<Record, Fault> {
        if !matches!(row, Value::Map(_)) {
            return Err(Fault::Bad("the row is not an object with fields".into()));
        }
        let layout = self.layout(row);
        let value = |extra| row.at(layout.extra(extra)?);
        let text = |extra| cells::text(&*value(extra)?);

        let id = text(Extra::Id).unwrap_or_else(|| number.to_string());
        let question = self.question(row, &layout)?;
        let answers = match self.answers(row, &layout) {
            // Whoever can do without answers should not have to choose between them.
            Err(Fault::Ambiguous(_)) if self.options.answers_optional => Vec::new(),
            answers => answers?,
        };
        let mut record = Record::new(id, question, answers);
        record.subject = text(Extra::Subject);
        record.property = text(Extra::Property);
        record.exact_answer = text(Extra::ExactAnswer);
        // A reply is scored token by token, so not even its spacing is changed.
        record.reply = match value(Extra::Reply).as_deref() {
            None | Some(Value::Null) => None,
            Some(reply) => Some(
                reply
                    .scalar()
                    .ok_or("the reply is not text".to_owned())?
                    .into(),
            ),
        };
        if layout.extra(Extra::Reply).is_some()
            && let Some(label) = text(Extra::Correct)
        {
            record.correct = cells::label(&label)?;
        }
        if record.correct.is_some() {
            // A table cannot tell an empty reply from none, but a labelled one was given.
            record.reply.get_or_insert_default();
        } else if record.answers.is_empty() && !self.options.answers_optional {
            return Err(Fault::Unanswered(
                match layout.answers.iter().find(|path| row.at(path).is_some()) {
                    Some(path) => format!("{} is empty or <unk>", quoted(&path.join("."))),
                    None => layout::missing("answer", self.options.answer_field.as_ref(), row),
                },
            ));
        }
        if let Some(popularity) = value(Extra::Popularity) {
            record.popularity = self.popularity.read(&popularity, self.records.len())?;
        }
        Ok(record)
    }

    fn question(&self, row: &Value, layout: &Layout) -> Result<String, Fault> {
        let values = values("question", row, &layout.questions)?;
        if values.is_empty() {
            return Err(
                layout::missing("question", self.options.question_field.as_ref(), row).into(),
            );
        }
        let mut chosen = None;
        for value in values {
            match (cells::question(&value)?, &chosen) {
                (Some(question), None) => chosen = Some(question),
                (Some(question), Some(first)) if question != *first => {
                    return Err(Fault::Ambiguous(layout::ambiguous(
                        "question",
                        &layout.questions,
                    )));
                }
                _ => {}
            }
        }
        chosen.ok_or_else(|| Fault::Bad("the question is empty".into()))
    }

    /// Two answer fields agree where one lists all that the other does.
    fn answers(&self, row: &Value, layout: &Layout) -> Result<Vec<String>, Fault> {
        let separator = self.options.answer_separator.as_deref();
        let mut answers = Vec::new();
        for value in values("answer", row, &layout.answers)? {
            let mut other = cells::answers(&value, separator)?;
            if other.len() > answers.len() {
                std::mem::swap(&mut other, &mut answers);
            }
            if !other.is_empty() {
                let known: HashSet<_> =
                    answers.iter().map(|answer| answer.to_lowercase()).collect();
                if !other
                    .iter()
                    .all(|answer| known.contains(&answer.to_lowercase()))
                {
                    return Err(Fault::Ambiguous(layout::ambiguous(
                        "answer",
                        &layout.answers,
                    )));
                }
            }
        }
        for value in values("answer", row, &layout.aliases)? {
            answers.extend(cells::answers(&value, separator)?);
            crate::dataset::drop_repeats(&mut answers);
        }
        Ok(answers)
    }
}

/// The values of the candidates for one role.
fn values<'a>(
    role: &str,
    row: &'a Value,
    paths: &[FieldPath],
) -> Result<Vec<Cow<'a, Value>>, Fault> {
    if paths.len() >= layout::MAX_CANDIDATES {
        return Err(Fault::Ambiguous(layout::ambiguous(role, paths)));
    }
    if let Some(index) = (1..paths.len()).find(|&index| paths[..index].contains(&paths[index])) {
        let name = quoted(&paths[index].join("."));
        return Err(Fault::Ambiguous(format!(
            "two fields are named {name}; rename the one that is not the {role}"
        )));
    }
    Ok(paths.iter().filter_map(|path| row.at(path)).collect())
}

/// About what a record takes, with the allocator's share and the spare room of a growing list.
fn memory(record: &Record) -> usize {
    let optional = [
        &record.subject,
        &record.property,
        &record.reply,
        &record.exact_answer,
    ];
    let texts = [&record.id, &record.question]
        .into_iter()
        .chain(&record.answers)
        .chain(optional.into_iter().flatten());
    size_of::<Record>() + texts.map(|text| text.capacity() + 48).sum::<usize>()
}
