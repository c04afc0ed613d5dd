//! A question's subject and property.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::topic::{Topic, in_names, topic};
use super::{SpanRule, occurrences};
use crate::record::Record;
use crate::words::{extent, words};

/// So few content words hold no more than a subject and a property.
const FEW_WORDS: usize = 3;

/// The exact words of a question.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuestionSpans {
    /// Bytes of the question, in order and without overlap. Empty only for a blank question.
    pub spans: Vec<Range<usize>>,
    /// Who chose them.
    pub source: SpanSource,
    /// The bytes that name what the question is about, unless none are found.
    pub subject: Option<Range<usize>>,
    /// The bytes that name what it asks of the subject.
    pub property: Vec<Range<usize>>,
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

impl fmt::Display for SpanSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The record's subject and property where they stand in its question. Where either is not given
/// or not found, it is guessed from the question's wording. Where that fails too, the question's
/// content words take its place.
pub fn question_spans(record: &Record) -> QuestionSpans {
    by_rule(SpanRule::NEWEST, record)
}

pub(super) fn by_rule(rule: SpanRule, record: &Record) -> QuestionSpans {
    let question = &record.question;
    // The last, because a title such as "Who" may also open the question.
    let subject = (record.subject.as_ref()).and_then(|it| occurrences(question, it).pop());
    let find_property = |it: &String| property_spans(question, it, subject.as_ref());
    let property = record.property.as_ref().and_then(find_property);

    let source = if subject.is_some() != record.subject.is_some()
        || property.is_some() != record.property.is_some()
    {
        SpanSource::Fallback
    } else if subject.is_some() || property.is_some() {
        SpanSource::Data
    } else {
        SpanSource::Rule
    };
    let mut spans = Vec::from_iter(subject.iter().chain(property.iter().flatten()).cloned());
    let is_given = subject.is_some() && property.is_some();
    let topic = topic(question, subject, property);
    if !is_given {
        let content = content_spans(question);
        let count = |span: &Range<usize>| words(&question[span.clone()]).len();
        spans.extend(match rule {
            SpanRule::FirstClause => content,
            _ if content.iter().map(count).sum::<usize>() <= FEW_WORDS => content,
            SpanRule::SubjectProperty => narrowed(question, &topic, &content).unwrap_or(content),
        });
    }
    QuestionSpans {
        spans: merged(spans, |end, start| start < end),
        source,
        subject: topic.subject,
        property: topic.property,
    }
}

/// The subject and the property, with neighbours joined. `None` without a subject or a question word.
fn narrowed(question: &str, topic: &Topic, content: &[Range<usize>]) -> Option<Vec<Range<usize>>> {
    let subject = topic.subject.clone()?;
    let mut spans = topic.property.clone();
    if spans.is_empty() && !topic.has_question_word {
        return None;
    }
    if topic.is_name {
        spans.push(subject);
    } else {
        let inside = |run: &Range<usize>| run.start.max(subject.start)..run.end.min(subject.end);
        spans.extend(content.iter().map(inside).filter(|run| !run.is_empty()));
    }
    let spans = merged(spans, |end, start| question.get(end..start) == Some(" "));
    Some(spans).filter(|spans| !spans.is_empty())
}

/// In order, with those joined whose end and start `meet`.
fn merged(mut spans: Vec<Range<usize>>, meet: impl Fn(usize, usize) -> bool) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let is_joined = meet(kept.end, next.start);
        kept.end = kept.end.max(if is_joined { next.end } else { 0 });
        is_joined
    });
    spans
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
    let in_name = in_names(&words);
    let runs = words.runs_where(|at| in_name[at] || !words[at].is_function_word());
    let mut spans = Vec::from_iter(runs.into_iter().filter_map(|run| extent(&words[run])));
    if spans.is_empty() && !question.trim().is_empty() {
        spans.push(question.len() - question.trim_start().len()..question.trim_end().len());
    }
    spans
}
