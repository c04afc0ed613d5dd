//! What a span detector is trained against: a label for each token, sentence and reply, and folds.

use std::ops::Range;

use truthpath_data::Record;
use truthpath_probe::Folds;

use super::Reply;
use super::contradictions::Made;
use super::groups::groups;
use crate::base::{Error, Result};
use crate::detector::corpus::FOLDS;

/// With so many wrong replies of one sentence, the reply's score needs no made ones, whose labels are less sure.
const ENOUGH_SHORT: usize = 100;

type Marks = Option<Vec<Range<usize>>>;

/// The bytes of the record's reply that are marked as wrong.
pub fn marked_bytes(record: &Record) -> Vec<Range<usize>> {
    let text = record.reply.as_deref().unwrap_or_default();
    let starts = Vec::from_iter(text.char_indices().map(|(at, _)| at));
    let byte = |character: usize| starts.get(character).copied().unwrap_or(text.len());
    let spans = record.spans.iter().flatten();
    spans.map(|at| byte(at.start)..byte(at.end)).collect()
}

/// A graded reply.
pub struct Labelled {
    pub record: Record,
    pub reply: Reply,
    pub correct: bool,
    /// Which of the pooled datasets it is from.
    pub dataset: usize,
    /// Set for a row that training made. It teaches, and counts in no calibration and no test.
    pub made: Option<Made>,
}

impl Labelled {
    /// The marked bytes of the reply. `None` for a wrong reply that does not say where it is wrong,
    /// or says so only of its reasoning block.
    fn marks(&self) -> Marks {
        let mut marks = marked_bytes(&self.record);
        marks.retain(|mark| mark.end > self.reply.sentences[0].bytes.start);
        (self.correct || !marks.is_empty()).then_some(marks)
    }
}

/// The tokens of all replies, or their sentences, or the replies themselves.
pub struct Level {
    /// The reply that each belongs to.
    pub owners: Vec<usize>,
    /// Whether it touches no mark. Without marks, it has its reply's label.
    pub correct: Vec<bool>,
    /// Whether it is trained on.
    pub trains: Vec<bool>,
    pub folds: Folds,
}

impl Level {
    /// A value for each of its members, cut up by reply.
    pub fn by_reply<'v, T>(&self, mut values: &'v [T]) -> Vec<&'v [T]> {
        let replies = self.owners.chunk_by(|a, b| a == b);
        replies
            .filter_map(|own| values.split_off(..own.len()))
            .collect()
    }
}

pub struct SpanCorpus {
    pub rows: Vec<Labelled>,
    /// The rows that were given, and not made.
    pub given: Vec<usize>,
    /// Equal for the rows of one passage or one conversation, which stay in one fold.
    pub groups: Vec<usize>,
    /// For each row, what [`Labelled::marks`] gives.
    pub marks: Vec<Marks>,
    /// Whether every fold has right and wrong replies. If not, a reply scores as its worst sentence.
    pub has_both_grades: bool,
    pub tokens: Level,
    pub sentences: Level,
    pub replies: Level,
}

impl SpanCorpus {
    pub fn new(rows: Vec<Labelled>, seed: u64) -> Result<Self> {
        let given = Vec::from_iter((0..rows.len()).filter(|&row| rows[row].made.is_none()));
        let own = Vec::from_iter(given.iter().map(|&row| &rows[row]));
        let groups = groups(&Vec::from_iter(own.iter().map(|row| &row.record)));
        let correct = Vec::from_iter(own.iter().map(|row| row.correct));
        let right = correct.iter().filter(|&&right| right).count();
        // A wrong reply's label is a poor one for its tokens, so it counts only where marks are few.
        let unmarked = own.iter().filter(|row| row.marks().is_none()).count();
        let marks_are_few = 2 * unmarked > own.len() - right;

        let short_ones = own
            .iter()
            .filter(|row| !row.correct && row.reply.sentences.len() == 1)
            .count();

        let by_reply = Folds::stratified(&correct, &groups, FOLDS, seed);
        let has_both_grades = by_reply.is_ok();
        let folds = by_reply.or_else(|reason| {
            folds_by_sentence(&own, &groups, seed).ok_or_else(|| {
                Error::Untrainable(format!(
                    "{right} of {} replies are correct ({reason}); give correct and wrong replies to \
                     more passages or conversations",
                    own.len()
                ))
            })
        })?;
        let source = |row: usize| {
            given.partition_point(|&one| one < rows[row].made.map_or(row, |made| made.source))
        };
        let sources = Vec::from_iter((0..rows.len()).map(source));
        let folds = folds.of_parts(&sources);
        let groups = sources.iter().map(|&source| groups[source]).collect();
        let correct = Vec::from_iter(rows.iter().map(|row| row.correct));
        let marks = Vec::from_iter(rows.iter().map(Labelled::marks));

        let level = |parts: fn(&Reply) -> Vec<Range<usize>>| {
            let (mut owners, mut correct, mut trains) = (Vec::new(), Vec::new(), Vec::new());
            for (owner, (row, marks)) in rows.iter().zip(&marks).enumerate() {
                let parts = parts(&row.reply);
                // The only sentence of a wrong reply is wrong, marked or not.
                let is_known = marks.is_some() || parts.len() == 1;
                for part in parts {
                    owners.push(owner);
                    correct.push(is_unmarked(&part, marks));
                    trains.push(is_known || marks_are_few);
                }
            }
            Level {
                folds: folds.of_parts(&owners),
                owners,
                correct,
                trains,
            }
        };
        Ok(Self {
            tokens: level(|reply| reply.token_bytes.clone()),
            sentences: level(|reply| {
                reply
                    .sentences
                    .iter()
                    .map(|one| one.bytes.clone())
                    .collect()
            }),
            replies: Level {
                owners: (0..rows.len()).collect(),
                trains: Vec::from_iter(
                    rows.iter()
                        .map(|row| row.made.is_none() || short_ones < ENOUGH_SHORT),
                ),
                correct,
                folds,
            },
            rows,
            given,
            groups,
            marks,
            has_both_grades,
        })
    }

    /// Whether any wrong reply says where it is wrong.
    pub fn has_marks(&self) -> bool {
        let mut marks = self.given.iter().flat_map(|&row| &self.marks[row]);
        marks.any(|marks| !marks.is_empty())
    }
}

fn is_unmarked(part: &Range<usize>, marks: &Marks) -> bool {
    let touches = |mark: &Range<usize>| mark.start < part.end && part.start < mark.end;
    marks.as_ref().is_some_and(|all| !all.iter().any(touches))
}

/// Marked replies have right and wrong sentences even if no reply is wholly right.
fn folds_by_sentence(rows: &[&Labelled], groups: &[usize], seed: u64) -> Option<Folds> {
    let (mut firsts, mut labels, mut of_sentences) = (Vec::new(), Vec::new(), Vec::new());
    for (row, &group) in rows.iter().zip(groups) {
        let marks = &row.marks();
        firsts.push(labels.len());
        labels.extend((row.reply.sentences.iter()).map(|one| is_unmarked(&one.bytes, marks)));
        of_sentences.resize(labels.len(), group);
    }
    let folds = Folds::stratified(&labels, &of_sentences, FOLDS, seed).ok()?;
    Some(folds.of_parts(&firsts))
}
