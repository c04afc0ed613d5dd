//! The third step of reading: roles to records. It decides what a good and a bad row lead to.

mod cells;
mod choices;
mod conversation;
mod labels;
mod marks;
mod messages;
mod passage;
mod popularity;
mod record;
mod text;

use std::io;
use std::mem::take;
use std::path::{Path, PathBuf};

use crate::dataset::Dataset;
use crate::error::{BadRow, Error, Place, Result, quoted};
use crate::fields::Fields;
use crate::options::{ReadOptions, Role};
use crate::record::Record;
use crate::roles::{Fault, Layout, Sink, flag};
use crate::rows::{Value, limits};
use crate::texts::{TextRow, Texts};
use record::{Columns, Row};

/// Takes each row as soon as it is read.
pub type Take<'a> = &'a mut dyn FnMut(Result<Record, BadRow>, &Fields) -> io::Result<()>;

const SEPARATORS: [char; 3] = ['|', ';', '/'];

/// Receives the rows of one dataset, file after file.
#[derive(Default)]
pub struct Records<'a> {
    path: PathBuf,
    options: ReadOptions,
    fields: Fields,
    /// Where there is one, no row is kept.
    take: Option<Take<'a>>,
    /// Its rows wait while every passage is empty, unless their writer waits too.
    waiting: Vec<Result<Record, BadRow>>,
    is_live: bool,
    /// Good and bad rows so far.
    count: usize,
    numbers_by_line: bool,
    records: Vec<Record>,
    texts: Vec<TextRow>,
    skipped: Vec<BadRow>,
    /// The rows without a gold answer, for as long as there is no other kind.
    unanswered: Vec<Record>,
    kept_bytes: usize,
    columns: Columns,
    /// Whether any row has an empty passage, and whether any has another.
    passages: [bool; 2],
    /// The field of the spans, while all its lists are empty beside gold answers.
    idle_spans: Option<Option<String>>,
    /// How many rows have one answer that holds each of the [`SEPARATORS`].
    unsplit: [usize; SEPARATORS.len()],
}

impl Sink for Records<'_> {
    fn begin(&mut self, path: &Path, options: &ReadOptions) -> Result<()> {
        self.settle();
        (self.path, self.options) = (path.to_owned(), options.clone());
        (self.numbers_by_line, self.columns.is_passage_named) = (false, false);
        Ok(())
    }

    /// Later parts of a folder go on counting rows.
    fn begin_lines(&mut self, live: bool) {
        (self.numbers_by_line, self.is_live) = (self.take.is_some() && self.count == 0, live);
    }

    fn fields(&mut self) -> &mut Fields {
        &mut self.fields
    }

    fn row(&mut self, place: Place, row: &Value, layout: &Layout) -> Result<()> {
        let own_id = || layout.value(Role::Id, row)?.text();
        let id = own_id().unwrap_or_else(|| self.number(place).to_string());
        if self.options.is_text {
            return match text::read(row, layout, &self.options, id, place) {
                Err(cause) => self.reject(place, own_id(), cause.into()),
                Ok(text) => {
                    self.reserve(text::memory(&text))?;
                    self.texts.push(text);
                    self.end_row()
                }
            };
        }
        let mut row = Row {
            row,
            layout,
            place,
            options: &self.options,
            fields: &mut self.fields,
            columns: &mut self.columns,
        };
        match row.record(id, self.records.len()) {
            Ok(record) if row.is_unanswered(&record) => {
                let cause = row.why_unanswered(&record);
                if self.unanswered.len() == self.count {
                    self.reserve(memory(&record))?;
                    self.unanswered.push(record);
                }
                self.reject(place, own_id(), cause.into())
            }
            Ok(record) => self.keep(record, layout),
            Err(fault) => self.reject(place, own_id(), fault),
        }
    }

    fn reject(&mut self, place: Place, id: Option<String>, fault: Fault) -> Result<()> {
        let cause = match fault {
            // One line of a stream must not end it.
            Fault::Ambiguous(problem) if !self.numbers_by_line => {
                return Err(Error::fields(&self.path, format!("{place}: {problem}")));
            }
            Fault::Bad(cause) | Fault::Ambiguous(cause) => cause,
        };
        let row = BadRow {
            path: self.path.clone(),
            place,
            index: self.count,
            id: id.unwrap_or_else(|| self.number(place).to_string()),
            cause,
        };
        let texts = self.path.as_os_str().len() + row.id.len() + row.cause.capacity();
        self.reserve(2 * size_of::<BadRow>() + texts)?;
        match self.take {
            Some(_) => self.waiting.push(Err(row)),
            None => self.skipped.push(row),
        }
        self.end_row()
    }
}

impl<'a> Records<'a> {
    pub fn passing_on(take: Take<'a>) -> Self {
        Self {
            take: Some(take),
            ..Self::default()
        }
    }

    /// Decides what only a whole column can tell.
    fn settle(&mut self) {
        let popularity = take(&mut self.columns.popularity).settle(&mut self.records);
        let keys = take(&mut self.columns.answer_keys).settle(&mut self.records);
        (popularity.into_iter().chain(keys)).for_each(|note| self.fields.note(note));
    }

    /// The id of the next row, if it has none of its own.
    fn number(&self, place: Place) -> usize {
        match place {
            Place::Line(line) if self.numbers_by_line => line,
            _ => self.count + 1,
        }
    }

    fn keep(&mut self, record: Record, layout: &Layout) -> Result<()> {
        if let Some(passage) = &record.context {
            self.passages[usize::from(!passage.is_empty())] = true;
        }
        match record.spans.as_deref() {
            Some([]) if !record.answers.is_empty() && self.options.spans_field.is_none() => {
                (self.idle_spans).get_or_insert_with(|| Some(layout.name(Role::Spans)));
            }
            Some(_) => self.idle_spans = Some(None),
            None => {}
        }
        if let ([answer], []) = (&record.answers[..], &record.choices[..]) {
            for (count, separator) in self.unsplit.iter_mut().zip(SEPARATORS) {
                *count += usize::from(answer.contains(separator));
            }
        }
        self.reserve(memory(&record))?;
        match self.take {
            Some(_) => self.waiting.push(Ok(record)),
            None => self.records.push(record),
        }
        self.end_row()
    }

    /// While no row has had an answer, reading goes on, to tell a test split from one bad row.
    fn end_row(&mut self) -> Result<()> {
        self.count += 1;
        if let Some(take) = &mut self.take
            && (self.is_live || self.passages != [true, false])
        {
            self.kept_bytes = 0;
            let passed = (self.waiting.drain(..)).try_for_each(|row| take(row, &self.fields));
            return passed.map_err(|error| Error::io(&self.path, error));
        }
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
        let problem = format!(
            "its first {rows} rows already take the limit of {limit} MiB; use a part of it"
        );
        Err(Error::limit(&self.path, problem))
    }

    /// Why there is no good row.
    fn emptiness(&self, path: &Path) -> Error {
        let Some(row) = self.skipped.first() else {
            let noun = self.options.word(Role::Question);
            return Error::format(path, format!("holds no {noun}s"));
        };
        let (path, detail) = (path.to_owned(), format!("{}: {}", row.place, row.cause));
        match self.unanswered.len() == self.count {
            true => Error::NoAnswers { path, detail },
            false => Error::format(&row.path, format!("no row can be used; {detail}")),
        }
    }

    /// Refuses what only the whole input shows to be misread.
    fn check(&self) -> Result<(), String> {
        if let Some(name) = self.options.chosen(Role::Context)
            && self.passages == [true, false]
            && !self.is_live
        {
            let name = quoted(name);
            return Err(format!(
                "the passage {name} is empty in every row; name another field with --context-field ({})",
                self.fields
            ));
        }
        if self.options.for_scoring {
            return Ok(());
        }
        if let Some(Some(name)) = &self.idle_spans {
            return Err(format!(
                "{} marks nothing in any row; pass {} if every reply is correct, or --spans-field none to grade by the gold answers",
                quoted(name),
                flag("spans", name)
            ));
        }
        self.columns.units.check()?;
        (self.columns.labels).check(&self.options.wrong_labels, self.fields.labels())
    }

    pub fn into_fields(self, path: &Path) -> Result<Fields> {
        self.check()
            .map_err(|problem| Error::fields(path, problem))?;
        Ok(self.fields)
    }

    /// The record of a row that stands alone on this line, or the row's id and fault.
    pub fn only(
        line: usize,
        options: &ReadOptions,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<(Record, Fields), (String, String)> {
        let mut rows = Self {
            options: options.clone(),
            numbers_by_line: true,
            ..Self::default()
        };
        let read = read(&mut rows);
        rows.settle();
        match (rows.skipped.pop(), read, rows.records.pop()) {
            (Some(row), ..) => Err((row.id, row.cause)),
            (_, Ok(()), Some(record)) if rows.records.is_empty() => Ok((record, rows.fields)),
            _ => Err((line.to_string(), "it does not hold one row".into())),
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
                    (self.fields).note(format!("A study would refuse this: {refusal}"));
                    (self.records, self.skipped) = (take(&mut self.unanswered), Vec::new());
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
            records: take(&mut self.records),
            skipped: take(&mut self.skipped),
            fields: self.into_fields(path)?,
        })
    }

    /// A column of replies with nothing in it is waiting to be filled.
    fn drop_blank_replies(&mut self) {
        let is_blank =
            |record: &Record| record.reply.as_deref() == Some("") && record.correct.is_none();
        if self.options.needs_answers() && self.records.iter().all(is_blank) {
            self.records
                .iter_mut()
                .for_each(|record| record.reply = None);
            self.fields.note("every reply is empty, so none is used");
        }
    }
}

/// About what a record takes, with the allocator's share and the spare room of a growing list.
fn memory(record: &Record) -> usize {
    let turns = record.messages.iter();
    let calls = turns.clone().flat_map(|turn| &turn.tool_calls);
    let texts = itertools::chain!(
        [&record.id, &record.question],
        &record.answers,
        &record.choices,
        &record.context,
        &record.subject,
        &record.property,
        &record.reply,
        &record.exact_answer,
        turns.flat_map(|turn| [&turn.role, &turn.content]),
        calls.flat_map(|call| [&call.name, &call.arguments]),
    );
    let marks = record.spans.as_deref().map_or(0, size_of_val);
    size_of::<Record>() + marks + texts.map(|text| text.capacity() + 48).sum::<usize>()
}
