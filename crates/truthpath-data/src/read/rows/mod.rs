//! Receives the rows of any format, and decides what a good and a bad one lead to.

mod record;
mod text;

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::choices::AnswerKeys;
use super::layout::{self, Extra, Layout};
use super::popularity::Popularity;
use super::value::Value;
use super::{cells, limits, nested};
use crate::error::quoted;
use crate::{BadRow, Dataset, Error, Fields, Place, ReadOptions, Record, Result, TextRow, Texts};

/// Takes each row as soon as it is read.
pub(crate) type Take<'a> = &'a mut dyn FnMut(Result<Record, BadRow>, &Fields) -> io::Result<()>;

/// Why a row is not a record.
enum Fault {
    Bad(String),
    /// Bad, and if every row is like it, the file is a split without answers.
    Unanswered(Box<Record>, String),
    /// Never skipped: the user has to choose a field.
    Ambiguous(String),
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Bad(cause)
    }
}

/// Receives the rows of one dataset, file after file.
#[derive(Default)]
pub(super) struct Rows<'a> {
    pub path: PathBuf,
    pub options: ReadOptions,
    pub fields: Fields,
    /// Where there is one, no row is kept.
    take: Option<Take<'a>>,
    /// Good and bad rows so far.
    count: usize,
    numbers_by_line: bool,
    records: Vec<Record>,
    texts: Vec<TextRow>,
    skipped: Vec<BadRow>,
    /// The rows without a gold answer, for as long as there is no other kind.
    unanswered: Vec<Record>,
    kept_bytes: usize,
    /// The layout of the last row, with that row's keys.
    layout: Option<(Vec<Rc<str>>, Rc<Layout>)>,
    has_unused_passage: bool,
    popularity: Popularity,
    answer_keys: AnswerKeys,
    /// How many rows have one answer that holds each of the [`SEPARATORS`].
    unsplit: [usize; SEPARATORS.len()],
}

const SEPARATORS: [char; 3] = ['|', ';', '/'];

impl<'a> Rows<'a> {
    pub fn new(path: &Path, options: &ReadOptions) -> Self {
        Self {
            path: path.to_owned(),
            options: options.clone(),
            ..Self::default()
        }
    }

    pub fn passing_on(path: &Path, options: &ReadOptions, take: Take<'a>) -> Self {
        Self {
            take: Some(take),
            ..Self::new(path, options)
        }
    }

    /// Starts another file, sheet or list of rows.
    pub fn start(&mut self, path: &Path, options: &ReadOptions) {
        self.settle();
        (self.path, self.options, self.layout) = (path.to_owned(), options.clone(), None);
        (self.numbers_by_line, self.has_unused_passage) = (false, false);
    }

    /// The writer of a stream finds a row without an id by its line. Later parts of a folder go on counting rows.
    pub fn number_by_line(&mut self) {
        self.numbers_by_line = self.take.is_some() && self.count == 0;
    }

    pub fn needs_answers(&self) -> bool {
        let options = &self.options;
        !options.answers_optional && !options.for_scoring && options.text_fields.is_none()
    }

    /// Decides what only a whole column can tell.
    fn settle(&mut self) {
        let popularity = std::mem::take(&mut self.popularity).settle(&mut self.records);
        let keys = std::mem::take(&mut self.answer_keys).settle(&mut self.records);
        for note in popularity.into_iter().chain(keys) {
            self.fields.note(note);
        }
    }

    /// The id of the next row, if it has none of its own.
    fn number(&self, place: Place) -> usize {
        match place {
            Place::Line(line) if self.numbers_by_line => line,
            _ => self.count + 1,
        }
    }

    pub fn id(&mut self, row: &Value) -> Option<String> {
        cells::text(&*row.at(self.layout(row).extra(Extra::Id)?)?)
    }

    pub fn push(&mut self, place: Place, row: &Value) -> Result<()> {
        if let Some(mut inner) = nested::rows(row, &self.options) {
            return inner.try_for_each(|row| self.push(place, &row));
        }
        let number = self.number(place);
        let kept = match row {
            Value::Map(_) if self.options.text_fields.is_some() => self
                .text(row, place, number)
                .map(|text| self.keep_text(text)),
            _ => self
                .record(row, number)
                .map(|record| self.keep_record(record)),
        };
        let cause = match kept {
            Ok(kept) => return kept.and_then(|()| self.end_row()),
            Err(Fault::Bad(cause)) => cause,
            Err(Fault::Unanswered(record, cause)) => {
                if self.unanswered.len() == self.count {
                    self.reserve(memory(&record))?;
                    self.unanswered.push(*record);
                }
                cause
            }
            // One line of a stream must not end it.
            Err(Fault::Ambiguous(cause)) if self.numbers_by_line => cause,
            Err(Fault::Ambiguous(problem)) => {
                return Err(Error::fields(&self.path, format!("{place}: {problem}")));
            }
        };
        let id = self.id(row);
        self.reject(place, id, cause)
    }

    pub fn push_parsed(&mut self, place: Place, row: Result<Value, String>) -> Result<()> {
        match row {
            Ok(row) => self.push(place, &row),
            Err(cause) => self.reject(place, None, cause),
        }
    }

    /// The record of a row that stands alone.
    pub fn only_record(&mut self, row: &Value, number: usize) -> Result<Record, String> {
        let record = self.record(row, number).map_err(
            |(Fault::Bad(cause) | Fault::Unanswered(_, cause) | Fault::Ambiguous(cause))| cause,
        )?;
        self.records.push(record);
        self.settle();
        Ok(self.records.remove(0))
    }

    fn keep_record(&mut self, record: Record) -> Result<()> {
        if let Some(take) = &mut self.take {
            return take(Ok(record), &self.fields).map_err(|error| Error::io(&self.path, error));
        }
        if let ([answer], []) = (&record.answers[..], &record.choices[..]) {
            for (count, separator) in self.unsplit.iter_mut().zip(SEPARATORS) {
                *count += usize::from(answer.contains(separator));
            }
        }
        self.reserve(memory(&record))?;
        self.records.push(record);
        Ok(())
    }

    fn keep_text(&mut self, row: TextRow) -> Result<()> {
        self.reserve(text::memory(&row))?;
        self.texts.push(row);
        Ok(())
    }

    pub fn reject(&mut self, place: Place, id: Option<String>, cause: String) -> Result<()> {
        let row = BadRow {
            path: self.path.clone(),
            place,
            index: self.count,
            id: id.unwrap_or_else(|| self.number(place).to_string()),
            cause,
        };
        match &mut self.take {
            Some(take) => {
                take(Err(row), &self.fields).map_err(|error| Error::io(&self.path, error))?
            }
            None => {
                let texts = self.path.as_os_str().len() + row.id.len() + row.cause.capacity();
                self.reserve(2 * size_of::<BadRow>() + texts)?;
                self.skipped.push(row);
            }
        }
        self.end_row()
    }

    /// While no row has had an answer, reading goes on, to tell a test split from one bad row.
    fn end_row(&mut self) -> Result<()> {
        self.count += 1;
        match self.skipped.first() {
            Some(row) if !self.options.skip_bad_rows && self.unanswered.len() < self.count => {
                Err(Error::BadRow(row.clone()))
            }
            _ => Ok(()),
        }
    }

    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.kept_bytes += bytes;
        if self.kept_bytes <= limits::KEPT_BYTES {
            return Ok(());
        }
        let (rows, limit) = (self.count, limits::KEPT_BYTES / limits::MIB);
        Err(Error::limit(
            &self.path,
            format!(
                "its first {rows} rows already take the limit of {limit} MiB; use a part of it"
            ),
        ))
    }

    /// Why there is no good row.
    fn emptiness(&self, path: &Path) -> Error {
        match self.skipped.first() {
            None => Error::format(path, format!("holds no {}s", self.options.role())),
            Some(row) if self.unanswered.len() == self.count => Error::NoAnswers {
                path: path.to_owned(),
                detail: format!("{}: {}", row.place, row.cause),
            },
            Some(row) => Error::format(
                &row.path,
                format!("no row can be used; {}: {}", row.place, row.cause),
            ),
        }
    }

    pub fn into_texts(self, name: String, path: &Path) -> Result<Texts> {
        if self.texts.is_empty() {
            return Err(self.emptiness(path));
        }
        Ok(Texts {
            name,
            rows: self.texts,
            fields: self.fields,
            skipped: self.skipped,
        })
    }

    pub fn into_dataset(mut self, name: String, path: &Path) -> Result<Dataset> {
        self.settle();
        if self.records.is_empty() {
            match self.emptiness(path) {
                refusal @ Error::NoAnswers { .. } if self.options.accept_test_split => {
                    self.fields
                        .note(format!("A study would refuse this: {refusal}"));
                    (self.records, self.skipped) =
                        (std::mem::take(&mut self.unanswered), Vec::new());
                }
                refusal => return Err(refusal),
            }
        }
        for (count, separator) in self.unsplit.into_iter().zip(SEPARATORS) {
            if self.options.answer_separator.is_none() && count * 20 >= self.records.len() {
                self.fields.note(format!("`{separator}` is in {count} of the answers: if it parts them, pass --answer-separator '{separator}'"));
            }
        }
        self.drop_blank_replies();
        self.records.shrink_to_fit();
        Ok(Dataset {
            name,
            records: self.records,
            fields: self.fields,
            skipped: self.skipped,
        })
    }

    /// A column of replies with nothing in it is waiting to be filled.
    fn drop_blank_replies(&mut self) {
        let is_blank =
            |record: &Record| record.reply.as_deref() == Some("") && record.correct.is_none();
        if self.needs_answers() && self.records.iter().all(is_blank) {
            self.records
                .iter_mut()
                .for_each(|record| record.reply = None);
            self.fields
                .note("every reply is empty, so none is used".into());
        }
    }

    fn layout(&mut self, row: &Value) -> Rc<Layout> {
        let keys = || row.entries().iter().map(|(key, _)| key);
        if let Some((last_keys, layout)) = &self.layout
            && keys().eq(last_keys)
        {
            return layout.clone();
        }
        let layout = Rc::new(Layout::of(row, &self.options));
        self.see(row, &layout);
        self.layout = Some((keys().cloned().collect(), layout.clone()));
        layout
    }

    /// Notes a row's fields, and the roles that do not depend on what the fields hold.
    pub fn see(&mut self, row: &Value, layout: &Layout) {
        row.keys().for_each(|key| self.fields.see(key));
        let grades = !self.options.for_scoring;
        let second = if self.options.text_fields.is_some() {
            "label"
        } else {
            "answers"
        };
        let questions = layout
            .questions
            .iter()
            .map(|path| (self.options.role(), path));
        let answers = layout.answers.iter().chain(&layout.aliases);
        let answers = answers.filter(|_| grades).map(|path| (second, path));
        let extras = layout.extras.iter().filter_map(|(extra, path)| {
            let role = match extra {
                Extra::Id => "id",
                Extra::Subject => "subject",
                Extra::Property => "property",
                Extra::Popularity if grades => "popularity",
                Extra::Reply => "reply",
                Extra::ExactAnswer => "exact answer",
                Extra::Spans => "spans",
                Extra::Context => "passage",
                Extra::System => "system prompt",
                Extra::Other => "further values",
                _ => return None,
            };
            Some((role, path))
        });
        for (role, path) in questions.chain(answers).chain(extras) {
            self.fields.add(role, path.join("."));
        }
        if let Some([name]) = layout.unused_passage.as_deref() {
            self.has_unused_passage = true;
            self.fields.note(format!(
                "{} looks like a passage, and the model sees it only with --context-field {}",
                quoted(name),
                layout::as_argument(name)
            ));
        }
    }
}

/// About what a record takes, with the allocator's share and the spare room of a growing list.
fn memory(record: &Record) -> usize {
    let optional = [
        &record.context,
        &record.subject,
        &record.property,
        &record.reply,
        &record.exact_answer,
    ];
    let turns = record.messages.iter();
    let texts = [&record.id, &record.question]
        .into_iter()
        .chain(&record.answers)
        .chain(&record.choices)
        .chain(turns.flat_map(|turn| [&turn.role, &turn.content]))
        .chain(optional.into_iter().flatten());
    let marks = record.spans.as_deref().map_or(0, size_of_val);
    size_of::<Record>() + marks + texts.map(|text| text.capacity() + 48).sum::<usize>()
}
