//! The exact words of a question and of a reply. Nothing here sees a gold answer: a position that
//! depended on it would leak the label to the probe.

mod answer;
mod clause;
mod echo;
pub(crate) mod pleasantry;
mod question;
mod topic;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use answer::answer_span;
pub(crate) use answer::offers_choice;
pub(crate) use clause::{end, ends_sentence};
pub use echo::{EchoSpans, echo_spans};
pub use question::{QuestionSpans, SpanSource, question_spans};

use crate::reasoning::split_reasoning;
use crate::record::Record;
use crate::words::{extent, joined, runs, words};

/// How exact words are found where the data marks none. A run or a detector keeps the rule that it
/// began with, so a change to what a rule finds takes a new variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SpanRule {
    /// Every content word of the question, and the reply's first clause.
    FirstClause,
    /// The question's subject and property, and what is new in the reply's first clause that is no
    /// pleasantry.
    SubjectProperty,
}

impl SpanRule {
    /// The rule of [`question_spans`] and [`answer_span`].
    pub const NEWEST: Self = Self::SubjectProperty;

    /// As [`question_spans`], by this rule.
    pub fn question_spans(self, record: &Record) -> QuestionSpans {
        question::by_rule(self, record)
    }

    /// As [`answer_span`], by this rule.
    pub fn answer_span(self, question: &str, reply: &str) -> Option<Range<usize>> {
        answer::by_rule(self, question, reply)
    }
}

/// Where a phrase stands in a text as whole words: as typed if it does, else in any case and accents.
pub fn occurrences(text: &str, phrase: &str) -> Vec<Range<usize>> {
    let phrase = phrase.trim();
    if phrase.is_empty() {
        return Vec::new();
    }
    let text_words = words(text);
    let splits_word = |at: usize| {
        let next = text_words.partition_point(|word| word.bytes.end <= at);
        next < text_words.len() && text_words[next].bytes.start < at
    };
    let typed: Vec<_> = text
        .match_indices(phrase)
        .map(|(at, _)| at..at + phrase.len())
        .filter(|bytes| !splits_word(bytes.start) && !splits_word(bytes.end))
        .collect();
    if !typed.is_empty() {
        return typed;
    }
    runs(&text_words, &joined(&*words(phrase)))
        .filter_map(|run| extent(&text_words[run]))
        .collect()
}

impl Record {
    /// The bytes of `reply` that [`exact_answer`](Self::exact_answer) marks. `None` where nothing
    /// is marked or the mark is not in the reply: then use [`answer_span`].
    pub fn marked_answer(&self, reply: &str) -> Option<Range<usize>> {
        let mut places = occurrences(reply, self.exact_answer.as_deref()?);
        let (block, _) = split_reasoning(reply);
        places.retain(|place| place.start >= block.len());
        let answer_start = answer_span(&self.question, reply)?.start;
        let past_the_echo = places.iter().find(|place| place.end > answer_start);
        past_the_echo.or(places.first()).cloned()
    }
}
