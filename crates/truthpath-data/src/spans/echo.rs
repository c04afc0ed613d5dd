//! Where a reply repeats the exact words of its question.

use std::ops::Range;

use super::answer::stem;
use super::{occurrences, question_spans};
use crate::record::Record;
use crate::words::words;

/// The bytes of a reply that repeat its question's exact words, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EchoSpans {
    /// Each place where the whole subject stands.
    pub subject: Vec<Range<usize>>,
    /// The words outside those that repeat an exact word in any form, as "directed" does "director".
    pub other: Vec<Range<usize>>,
}

/// Finds the copies of the record's exact words in `reply`.
///
/// ```
/// let mut record = truthpath_data::Record::new("1", "Who was the director of Jaws?", vec![]);
/// (record.subject, record.property) = (Some("Jaws".into()), Some("director".into()));
/// let echo = truthpath_data::echo_spans(&record, "JAWS was directed by");
/// assert_eq!((echo.subject, echo.other), (vec![0..4], vec![9..17]));
/// ```
pub fn echo_spans(record: &Record, reply: &str) -> EchoSpans {
    let question = &record.question;
    let asked = question_spans(record);
    let mut subject = occurrences(reply, &question[asked.subject.unwrap_or_default()]);
    subject.sort_by_key(|span| (span.start, usize::MAX - span.end));
    subject.dedup_by(|next, kept| next.start < kept.end);

    let spans = asked.spans.into_iter();
    let exact: Vec<_> = spans.flat_map(|span| words(&question[span]).all).collect();
    let other = (words(reply).all.into_iter())
        .filter(|word| !word.is_function_word() && exact.iter().any(|one| stem(one) == stem(word)))
        .map(|word| word.bytes)
        .filter(|bytes| !subject.iter().any(|span| span.contains(&bytes.start)))
        .collect();
    EchoSpans { subject, other }
}
