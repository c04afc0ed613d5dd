//! The exact words of a question and of a reply. Nothing here sees a gold answer: a position that
//! depended on it would leak the label to the probe.

mod answer;
mod clause;
mod echo;
mod question;

use std::ops::Range;

pub use answer::answer_span;
pub(crate) use answer::offers_choice;
pub use echo::{EchoSpans, echo_spans};
pub use question::{QuestionSpans, SpanSource, question_spans};

use crate::words::{extent, joined, runs, words};

/// Where a phrase stands in a text as whole words: as typed if it does, else in any case and accents.
pub(crate) fn occurrences(text: &str, phrase: &str) -> Vec<Range<usize>> {
    let phrase = phrase.trim();
    if phrase.is_empty() {
        return Vec::new();
    }
    let text_words = words(text);
    let splits_word = |at: usize| {
        let next = text_words.partition_point(|word| word.bytes.end <= at);
        text_words
            .get(next)
            .is_some_and(|word| word.bytes.start < at)
    };
    let typed: Vec<_> = text
        .match_indices(phrase)
        .map(|(at, _)| at..at + phrase.len())
        .filter(|bytes| !splits_word(bytes.start) && !splits_word(bytes.end))
        .collect();
    if !typed.is_empty() {
        return typed;
    }
    runs(&text_words, &joined(&words(phrase)))
        .filter_map(|run| extent(&text_words[run]))
        .collect()
}
