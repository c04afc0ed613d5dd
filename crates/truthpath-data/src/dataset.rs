//! A set of records: reading, removing duplicates and sampling.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::error::{Escaped, listed};
use crate::record::identity;
use crate::{BadRow, Record, Result};

/// What the reader cannot work out by itself. The default suits most files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The field of the question: a name, a dotted path, or a column's number from 1.
    pub question_field: Option<String>,
    /// The field of the answers, written in the same way.
    pub answer_field: Option<String>,
    /// What parts the answers within one cell, such as `|`.
    pub answer_separator: Option<String>,
    /// Put bad rows in [`Dataset::skipped`] and go on.
    pub skip_bad_rows: bool,
    /// Accept rows without a gold answer. Rows with `reply` and `correct` never need one.
    pub answers_optional: bool,
    /// The field of the passage. Without it no passage is read.
    pub context_field: Option<String>,
    /// The field of the supplied reply, or `none` to read no replies.
    pub reply_field: Option<String>,
    /// The field that says whether that reply is correct.
    pub label_field: Option<String>,
    /// Accept a file in which no row has a gold answer, with a note in [`Dataset::fields`].
    pub accept_test_split: bool,
    /// The rows will be scored and not graded. Gold answers and popularity are not read, a label
    /// that is neither true nor false is passed over, and JSON Lines may hold bare questions.
    pub for_scoring: bool,
    /// Read the marked stretches of each reply into [`Record::spans`]. They also label the reply.
    pub with_spans: bool,
    /// Set for rows of plain text, to their further fields.
    pub(crate) text_fields: Option<Vec<String>>,
    pub(crate) without_labels: bool,
}

impl ReadOptions {
    /// What the rows hold, as flags and messages call it.
    pub(crate) fn role(&self) -> &'static str {
        match self.text_fields {
            Some(_) => "text",
            None => "question",
        }
    }

    /// The fields that the user chose.
    pub(crate) fn fields_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let fields = [
            &mut self.question_field,
            &mut self.answer_field,
            &mut self.context_field,
            &mut self.reply_field,
            &mut self.label_field,
        ];
        fields.into_iter().flatten()
    }
}

/// Reads what [`Dataset::read`] does, [for scoring](ReadOptions::for_scoring), and hands over each
/// row, good or bad, with the fields that were used so far. Returns all that were used.
///
/// No row is kept. From a pipe, JSON Lines and bare questions are handed over as they arrive.
/// Reading stops with [`Error::Io`](crate::Error::Io) when `take` fails.
pub fn read_each(
    path: impl AsRef<Path>,
    options: &ReadOptions,
    mut take: impl FnMut(Result<Record, BadRow>, &Fields) -> std::io::Result<()>,
) -> Result<Fields> {
    crate::read::each(path.as_ref(), options, &mut take)
}

/// Which fields of a file were used, and what the reader had to assume. Made to be displayed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields {
    used: Vec<(&'static str, Vec<String>)>,
    /// The rows' keys, used or not.
    seen: Vec<String>,
    notes: Vec<String>,
}

impl Fields {
    pub(crate) fn see(&mut self, key: &str) {
        if !key.is_empty() && self.seen.len() < 64 && !self.seen.iter().any(|seen| seen == key) {
            self.seen.push(key.into());
        }
    }

    fn is_used(&self, key: &str) -> bool {
        let mut used = self.used.iter().flat_map(|(_, fields)| fields);
        used.any(|field| {
            let inner = field.strip_prefix(key);
            inner.is_some_and(|inner| inner.is_empty() || inner.starts_with('.'))
        })
    }

    pub(crate) fn add(&mut self, role: &'static str, field: String) {
        match self.used.iter_mut().find(|(used, _)| *used == role) {
            Some((_, fields)) if fields.contains(&field) || fields.len() > 256 => {}
            Some((_, fields)) => fields.push(field),
            None => self.used.push((role, vec![field])),
        }
    }

    pub(crate) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) && self.notes.len() < 8 {
            self.notes.push(note);
        }
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = self
            .used
            .iter()
            .map(|(role, fields)| format!("{role} from {}", listed(fields)));
        let unused: Vec<_> = self.seen.iter().filter(|key| !self.is_used(key)).collect();
        let unused = (!unused.is_empty()).then(|| format!("unused: {}", listed(unused)));
        let notes = self.notes.iter().cloned();
        let parts: Vec<_> = used.chain(unused).chain(notes).collect();
        Escaped(&parts.join("; ")).fmt(f)
    }
}

/// The records of one file, folder or benchmark.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Dataset {
    /// The file's name without its extensions, or the benchmark's name.
    pub name: String,
    /// The good rows, in the file's order until they are sampled.
    pub records: Vec<Record>,
    /// Which fields were used.
    pub fields: Fields,
    /// The bad rows that [`ReadOptions::skip_bad_rows`] passed over.
    pub skipped: Vec<BadRow>,
}

impl Dataset {
    /// A dataset of records made in code.
    pub fn new(name: impl Into<String>, records: Vec<Record>) -> Self {
        Self {
            name: name.into(),
            records,
            fields: Fields::default(),
            skipped: Vec::new(),
        }
    }

    /// Reads a file, whose content decides its format, or a folder of parts. The file may be a
    /// pipe, and `-` is standard input.
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        crate::read::dataset(path.as_ref(), options)
    }

    /// How many records [`remove_duplicates`](Self::remove_duplicates) would remove.
    pub fn duplicates(&self) -> usize {
        let distinct: HashSet<_> = self.records.iter().map(|one| digest(one, 0)).collect();
        self.records.len() - distinct.len()
    }

    /// Keeps the first of equal questions, gives it the answers and spans of them all, and returns how many
    /// records went. Records are not duplicates if they differ in their conversations, passages,
    /// options or supplied replies.
    ///
    /// Afterwards ids are unique: the second record with the id `7` gets `7-2`.
    pub fn remove_duplicates(&mut self) -> usize {
        let mut first_rows = HashMap::with_capacity(self.records.len());
        let mut later_answers: HashMap<usize, Vec<String>> = HashMap::new();
        let (before, mut later_spans) = (self.records.len(), Vec::new());
        self.records.retain_mut(|record| {
            let kept = first_rows.len();
            match first_rows.entry(digest(record, 0)) {
                Entry::Vacant(entry) => {
                    entry.insert(kept);
                    true
                }
                Entry::Occupied(entry) => {
                    later_answers
                        .entry(*entry.get())
                        .or_default()
                        .append(&mut record.answers);
                    later_spans.extend(
                        record
                            .spans
                            .iter()
                            .flatten()
                            .map(|span| (*entry.get(), span.clone())),
                    );
                    false
                }
            }
        });
        for (row, answers) in later_answers {
            self.records[row].answers.extend(answers);
            drop_repeats(&mut self.records[row].answers);
        }
        for (row, span) in later_spans {
            self.records[row].spans.get_or_insert_default().push(span);
            self.records[row].correct = Some(false);
        }
        self.make_ids_unique();
        before - self.records.len()
    }

    fn make_ids_unique(&mut self) {
        let given: HashSet<&str> = self.records.iter().map(|record| &*record.id).collect();
        if given.len() == self.records.len() {
            return;
        }
        let mut copies: HashMap<&str, usize> = HashMap::new();
        let mut renamed = Vec::new();
        for (row, record) in self.records.iter().enumerate() {
            let copy = copies.entry(&record.id).or_default();
            *copy += 1;
            while *copy > 1 {
                let id = format!("{}-{copy}", record.id);
                if !given.contains(&*id) {
                    renamed.push((row, id));
                    break;
                }
                *copy += 1;
            }
        }
        for (row, id) in renamed {
            self.records[row].id = id;
        }
    }

    /// Shuffles the records and keeps the first `limit`.
    ///
    /// The order is that of a SHA-256 of the seed and what is asked. So it is the same on every
    /// platform and for every order of the file, and a larger limit only adds records at the end.
    pub fn sample(&mut self, limit: usize, seed: u64) {
        self.records
            .sort_by_cached_key(|record| digest(record, seed));
        self.records.truncate(limit);
    }
}

/// Stored runs depend on these exact bytes: changing them changes every sample.
fn digest(record: &Record, seed: u64) -> ([u8; 32], u64) {
    let mut hash = Sha256::new();
    hash.update(seed.to_le_bytes());
    hash.update(identity(&record.question));
    if let Some(reply) = &record.reply {
        hash.update([0xff]);
        hash.update(reply);
    }
    if let Some(setting) = record.setting() {
        hash.update([0xfe]);
        hash.update(setting);
    }
    (hash.finalize().into(), record.unused_passage)
}

pub(crate) fn drop_repeats(texts: &mut Vec<String>) {
    if texts.len() > 1 {
        let mut seen = HashSet::with_capacity(texts.len());
        let firsts: Vec<bool> = texts
            .iter()
            .map(|text| seen.insert(text.as_str()))
            .collect();
        let mut firsts = firsts.into_iter();
        texts.retain(|_| firsts.next() == Some(true));
    }
}
