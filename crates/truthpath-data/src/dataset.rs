//! A set of records: removing duplicates, and sampling.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use sha2::{Digest, Sha256};

use crate::error::BadRow;
use crate::fields::Fields;
use crate::record::{Record, identity};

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
    /// The bad rows that [`skip_bad_rows`](crate::ReadOptions::skip_bad_rows) passed over.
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

    /// How many records repeat an earlier one.
    pub fn duplicates(&self) -> usize {
        let distinct: HashSet<_> = self.records.iter().map(|one| digest(one, 0)).collect();
        self.records.len() - distinct.len()
    }

    /// For each reply whose duplicates disagree on its label, how many call it wrong and correct.
    pub fn disputes(&self) -> Vec<[usize; 2]> {
        let votes = self.votes().into_values();
        votes.filter(|votes| !votes.contains(&0)).collect()
    }

    fn votes(&self) -> HashMap<Key, [usize; 2]> {
        let mut votes = HashMap::<_, [usize; 2]>::new();
        for record in &self.records {
            if let Some(correct) = record.correct {
                votes.entry(digest(record, 0)).or_default()[usize::from(correct)] += 1;
            }
        }
        votes
    }

    /// Keeps the first of equal questions, gives it the answers of them all, and returns how many
    /// records went. Records are not duplicates if they differ in their conversations, passages,
    /// options or supplied replies.
    ///
    /// A reply gets the label of most of its rows, with the spans of those. On a tie, all of them go.
    /// Afterwards ids are unique: the second record with the id `7` gets `7-2`.
    pub fn remove_duplicates(&mut self) -> usize {
        let (before, votes) = (self.records.len(), self.votes());
        let (mut first_rows, mut later) = (HashMap::with_capacity(before), Vec::new());
        self.records.retain_mut(|record| {
            let (key, kept) = (digest(record, 0), first_rows.len());
            if let Some([wrong, right]) = votes.get(&key) {
                if wrong == right {
                    return false;
                }
                let before = record.correct.replace(right > wrong);
                record.spans.take_if(|_| before != record.correct);
            }
            match first_rows.entry(key) {
                Entry::Vacant(entry) => *entry.insert(kept) == kept,
                Entry::Occupied(first) => {
                    let answers = std::mem::take(&mut record.answers);
                    later.push((*first.get(), answers, record.spans.take()));
                    false
                }
            }
        });
        let merged: HashSet<usize> = later.iter().map(|(row, ..)| *row).collect();
        for (row, answers, spans) in later {
            let first = &mut self.records[row];
            first.answers.extend(answers);
            if let Some(spans) = spans {
                first.spans.get_or_insert_default().extend(spans);
            }
        }
        for row in merged {
            drop_repeats(&mut self.records[row].answers);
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

/// Equal for duplicates.
type Key = ([u8; 32], u64);

/// Stored runs depend on these exact bytes: changing them changes every sample.
fn digest(record: &Record, seed: u64) -> Key {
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
        let firsts = Vec::from_iter(texts.iter().map(|text| seen.insert(text.as_str())));
        let mut firsts = firsts.into_iter();
        texts.retain(|_| firsts.next() == Some(true));
    }
}
