//! Rows in, one JSON object for each out: the part of `detect` that knows no file and no terminal.

use serde_json::{Value, json};
use truthpath_data::{ReadOptions, Record};

use super::{Detector, Span, Verdict};
use crate::base::{Error, Result};
use crate::config::{Method, Study};

/// A record, or a bad row's id and fault.
pub type Row = Result<Record, (String, String)>;

/// How this detector's rows are read, from a file or by [`Record::from_line`].
pub fn row_options(detector: &Detector, given: &Study) -> ReadOptions {
    let mut options = given.read_options();
    options.for_scoring = true;
    let trained = detector.context_field().map(str::to_owned);
    options.context_field = options.context_field.or(trained);
    options
}

/// What a line holds besides the reply's own score.
#[derive(Clone, Copy)]
pub struct Detail {
    sentences: bool,
    tokens: bool,
}

impl Detail {
    /// Refuses `tokens` for a detector that does not score them.
    pub fn new(detector: &Detector, tokens: bool) -> Result<Self> {
        match (detector.method(), tokens) {
            (Method::Spans, _) | (_, false) => Ok(Self {
                sentences: detector.method() == Method::Spans,
                tokens,
            }),
            (method, true) => Err(Error::Setting(format!(
                "the method `{method}` gives one score a reply; for --tokens, train with --method spans"
            ))),
        }
    }
}

/// Each row's scores, or its `error`.
pub fn score_rows(detector: &mut Detector, batch: &[Row], detail: Detail) -> Result<Vec<Value>> {
    let records: Vec<Record> = batch.iter().flatten().cloned().collect();
    let mut verdicts = detector.score(&records)?.into_iter();
    let line = |row: &Row| match row {
        Err((id, fault)) => Some(json!({"id": id, "error": fault})),
        Ok(record) => Some(match verdicts.next()? {
            Ok(verdict) => scored(record, &verdict, detail),
            Err(fault) => json!({"id": record.id, "error": fault.to_string()}),
        }),
    };
    Ok(batch.iter().filter_map(line).collect())
}

pub fn scored(record: &Record, verdict: &Verdict, detail: Detail) -> Value {
    let (reply, span) = (&verdict.reply, verdict.answer_span.clone());
    let starts = Vec::from_iter(reply.char_indices().map(|(at, _)| at));
    let characters = |bytes: usize| starts.partition_point(|&start| start < bytes);
    let mut line = json!({
        "id": record.id,
        "question": record.question,
        "reply": reply,
        "p_correct": verdict.p_correct,
        "flagged": verdict.flagged,
        "exact_answer": span.clone().map(|span| &reply[span]),
        "answer_span": span.map(|span| [span.start, span.end].map(characters)),
        "truncated": verdict.truncated,
    });
    if let Some(reasoning) = &verdict.reasoning {
        line["reasoning"] = reasoning.as_str().into();
    }
    if let Some(correct) = record.correct {
        line["correct"] = correct.into();
    }
    if let Some(gate) = verdict.gate {
        line["gate"] = gate.into();
    }
    let part = |span: &Span| {
        json!({
            "start": characters(span.bytes.start),
            "end": characters(span.bytes.end),
            "text": reply.get(span.bytes.clone()),
            "p_correct": span.p_correct,
            "flagged": span.flagged,
        })
    };
    if detail.sentences {
        line["spans"] = verdict.spans.iter().map(part).collect();
    }
    if detail.tokens {
        line["tokens"] = verdict.tokens.iter().map(part).collect();
    }
    line
}
