//! What a span detector is trained against: a label for each token, sentence and reply, and folds.

use std::ops::Range;

use truthpath_data::Record;
use truthpath_probe::Folds;

use super::Reply;
use super::groups::groups;
use crate::base::{Error, Result};
use crate::detector::corpus::FOLDS;

type Marks = Option<Vec<Range<usize>>>;

/// A graded reply.
pub struct Labelled {
    pub record: Record,
    pub reply: Reply,
    pub correct: bool,
}

impl Labelled {
    /// The marked bytes of the reply. `None` for a wrong reply that does not say where it is wrong,
    /// or says so only of its reasoning block.
    fn marks(&self) -> Marks {
        let text = self.record.reply.as_deref().unwrap_or_default();
        let starts = Vec::from_iter(text.char_indices().map(|(at, _)| at));
        let byte = |character: usize| starts.get(character).copied().unwrap_or(text.len());
        let spans = self.record.spans.iter().flatten();
        let mut marks = Vec::from_iter(spans.map(|at| byte(at.start)..byte(at.end)));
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
        let groups = groups(&Vec::from_iter(rows.iter().map(|row| &row.record)));
        let correct = Vec::from_iter(rows.iter().map(|row| row.correct));
        let right = correct.iter().filter(|&&right| right).count();
        let marks = Vec::from_iter(rows.iter().map(Labelled::marks));
        // A wrong reply's label is a poor one for its tokens, so it counts only where marks are few.
        let unmarked = marks.iter().filter(|marks| marks.is_none()).count();
        let marks_are_few = 2 * unmarked > rows.len() - right;

        let by_reply = Folds::stratified(&correct, &groups, FOLDS, seed);
        let has_both_grades = by_reply.is_ok();
        let folds = by_reply.or_else(|reason| {
            folds_by_sentence(&rows, &marks, &groups, seed).ok_or_else(|| {
                Error::Untrainable(format!(
                    "{right} of {} replies are correct ({reason}); give correct and wrong replies to \
                     more passages or conversations",
                    rows.len()
                ))
            })
        })?;

        let level = |parts: fn(&Reply) -> Vec<Range<usize>>| {
            let (mut owners, mut correct, mut trains) = (Vec::new(), Vec::new(), Vec::new());
            for (owner, (row, marks)) in rows.iter().zip(&marks).enumerate() {
                for part in parts(&row.reply) {
                    owners.push(owner);
                    correct.push(is_unmarked(&part, marks));
                    trains.push(marks.is_some() || marks_are_few);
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
                trains: vec![true; rows.len()],
                correct,
                folds,
            },
            rows,
            groups,
            marks,
            has_both_grades,
        })
    }

    /// Whether any wrong reply says where it is wrong.
    pub fn has_marks(&self) -> bool {
        self.marks.iter().flatten().any(|marks| !marks.is_empty())
    }
}

fn is_unmarked(part: &Range<usize>, marks: &Marks) -> bool {
    let touches = |mark: &Range<usize>| mark.start < part.end && part.start < mark.end;
    marks.as_ref().is_some_and(|all| !all.iter().any(touches))
}

/// Marked replies have right and wrong sentences even if no reply is wholly right.
fn folds_by_sentence(
    rows: &[Labelled],
    marks: &[Marks],
    groups: &[usize],
    seed: u64,
) -> Option<Folds> {
    let (mut firsts, mut labels, mut of_sentences) = (Vec::new(), Vec::new(), Vec::new());
    for ((row, marks), &group) in rows.iter().zip(marks).zip(groups) {
        firsts.push(labels.len());
        labels.extend((row.reply.sentences.iter()).map(|one| is_unmarked(&one.bytes, marks)));
        of_sentences.resize(labels.len(), group);
    }
    let folds = Folds::stratified(&labels, &of_sentences, FOLDS, seed).ok()?;
    Some(folds.of_parts(&firsts))
}
