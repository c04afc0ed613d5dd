//! Whether a reply restates its question's subject where a probe on its answer can read it.

use truthpath_data::echo_spans;

use crate::store::rows::Question;

/// Whether the subject stands in the reply before its exact answer ends. `None` without an answer.
pub fn restates_subject(question: &Question) -> Option<bool> {
    question.exact_answer.as_ref()?;
    let record = question.record();
    let answer = record.marked_answer(&question.reply);
    let end = answer.map_or(question.reply.len(), |span| span.end);
    let copies = echo_spans(&record, &question.reply).subject;
    Some(copies.iter().any(|copy| copy.end < end))
}
