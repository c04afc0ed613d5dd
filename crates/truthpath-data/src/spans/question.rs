//! A question's subject and property.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::occurrences;
use crate::Record;
use crate::words::{Word, gap_after, words};

/// The exact words of a question.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuestionSpans {
    /// Bytes of the question, in order and without overlap. Empty only for a blank question.
    pub spans: Vec<Range<usize>>,
    /// Who chose them.
    pub source: SpanSource,
}

/// Where a span came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SpanSource {
    /// The record marks it.
    Data,
    /// The record marks nothing, so the rule chose.
    Rule,
    /// The record marks words that are not in the text, so the rule chose in their place.
    Fallback,
}

impl std::fmt::Display for SpanSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Data => "data",
            Self::Rule => "rule",
            Self::Fallback => "fallback",
        })
    }
}

/// The record's subject and property where they stand in its question. Where either is not given
/// or not found, the question's other content words take its place.
pub fn question_spans(record: &Record) -> QuestionSpans {
    let question = &record.question;
    // The last, because a title such as "Who" may also open the question.
    let subject = record
        .subject
        .as_ref()
        .and_then(|subject| occurrences(question, subject).pop());
    let property = record
        .property
        .as_ref()
        .and_then(|property| property_spans(question, property, subject.as_ref()));

    let source = if subject.is_some() != record.subject.is_some()
        || property.is_some() != record.property.is_some()
    {
        SpanSource::Fallback
    } else if subject.is_some() || property.is_some() {
        SpanSource::Data
    } else {
        SpanSource::Rule
    };
    let mut spans = if subject.is_some() && property.is_some() {
        Vec::new()
    } else {
        content_spans(question)
    };
    spans.extend(subject);
    spans.extend(property.into_iter().flatten());
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    QuestionSpans { spans, source }
}

fn property_spans(
    question: &str,
    property: &str,
    subject: Option<&Range<usize>>,
) -> Option<Vec<Range<usize>>> {
    let find = |phrase: &str| {
        let outside = |span: &Range<usize>| {
            subject.is_none_or(|subject| span.end <= subject.start || subject.end <= span.start)
        };
        occurrences(question, phrase).into_iter().find(outside)
    };
    // Fourteen of PopQA's sixteen relations are asked by name. These are the other two.
    let asked_as: &[&str] = match property {
        "place of birth" => &["city", "born"],
        "capital of" => &["capital"],
        _ => &[property],
    };
    let spans: Option<Vec<_>> = asked_as.iter().map(|phrase| find(phrase)).collect();
    spans.or_else(|| Some(vec![find(property)?]))
}

/// Runs of content words; the whole question where it has none.
fn content_spans(question: &str) -> Vec<Range<usize>> {
    let words = words(question);
    let shouted = !question.chars().any(char::is_lowercase);
    // A capital inside a sentence makes a name even of a function word: "The Who".
    let in_name = |index: usize| {
        let opens_sentence =
            index == 0 || gap_after(question, &words, index - 1).contains(['.', '?', '!', '\n']);
        words[index].capitalised && !shouted && !(opens_sentence && words[index].is_function_word())
    };
    let mut content: Vec<bool> = (0..words.len())
        .map(|index| in_name(index) || !words[index].is_function_word())
        .collect();

    // Small words between two capitalised ones belong to the name: "Lord of the Rings".
    let names: Vec<usize> = (0..words.len()).filter(|&index| in_name(index)).collect();
    let links =
        |word: &Word| word.clitic || word.among("of the a an and in on to for at from with");
    for pair in names.windows(2) {
        let between = pair[0] + 1..pair[1];
        if between.len() <= 2 && words[between.clone()].iter().all(links) {
            content[between].fill(true);
        }
    }

    let mut spans: Vec<Range<usize>> = Vec::new();
    for (index, word) in words
        .iter()
        .enumerate()
        .filter(|(index, _)| content[*index])
    {
        match spans.last_mut() {
            Some(span)
                if content[index - 1]
                    && !gap_after(question, &words, index - 1)
                        .contains([',', '?', '"', '(', ')']) =>
            {
                span.end = word.bytes.end
            }
            _ => spans.push(word.bytes.clone()),
        }
    }
    if spans.is_empty() && !question.trim().is_empty() {
        spans.push(question.len() - question.trim_start().len()..question.trim_end().len());
    }
    spans
}
