//! Rows in, one JSON object for each out: the part of `detect` that knows no file and no terminal.

use serde_json::{Value, json};
use truthpath_data::{ReadOptions, Record};

use super::{Detector, Span, Verdict};
use crate::base::{Error, Result};
use crate::config::{Method, Study};

pub const NO_REPLY: &str =
    "it has no reply; if a field holds one, name it, as in --reply-field answer";

/// A record, or a bad row's id and fault.
pub type Row = Result<Record, (String, String)>;

/// How this detector's rows are read, from a file or by [`Record::from_line`].
pub fn row_options(detector: &Detector, given: &Study) -> ReadOptions {
    let mut options = given.read_options();
    options.for_scoring = true;
    options.finds_passage = detector.is_builtin();
    let trained = detector
        .context_field()
        .filter(|_| !detector.is_builtin())
        .map(str::to_owned);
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

/// Each row's verdict, or why it has none.
pub fn judge_rows(detector: &mut Detector, batch: &[Row]) -> Result<Vec<Result<Verdict, String>>> {
    // The built-in detector is for other models' replies. One of its own would pass in their place.
    let writes = !detector.is_builtin();
    let is_judged = |record: &&Record| writes || record.reply.is_some();
    let records = Vec::from_iter(batch.iter().flatten().filter(is_judged).cloned());
    let mut verdicts = detector.score(&records)?.into_iter();
    let verdict = |row: &Row| match row {
        Err((_, fault)) => Some(Err(fault.clone())),
        Ok(record) if !is_judged(&record) => Some(Err(NO_REPLY.into())),
        Ok(_) => Some(verdicts.next()?.map_err(|fault| fault.to_string())),
    };
    Ok(batch.iter().filter_map(verdict).collect())
}

/// Each row's scores, or its `error`.
pub fn score_rows(detector: &mut Detector, batch: &[Row], detail: Detail) -> Result<Vec<Value>> {
    let verdicts = judge_rows(detector, batch)?;
    let lines = batch.iter().zip(&verdicts);
    Ok(lines
        .map(|(row, verdict)| whole_line(detector, row, verdict, detail))
        .collect())
}

/// With all that the model was shown, so that the line can be labelled and trained on.
pub fn whole_line(
    detector: &Detector,
    row: &Row,
    verdict: &Result<Verdict, String>,
    detail: Detail,
) -> Value {
    let (record, mut line) = match (row, verdict) {
        (Err((id, fault)), _) => return json!({"id": id, "error": fault}),
        (Ok(record), Err(fault)) => (record, json!({"id": record.id, "error": fault})),
        (Ok(record), Ok(verdict)) => {
            let mut line = scored(record, verdict, detail);
            add_setting(
                &mut line,
                &detector.intake.shown(record),
                detector.context_field(),
            );
            (record, line)
        }
    };
    for (name, value) in &record.others {
        // A kept field never hides one of ours.
        let is_taken = line.get(name).is_some_and(|own| own != value);
        line[if is_taken {
            format!("input.{name}")
        } else {
            name.clone()
        }] = value.clone();
    }
    line
}

/// Adds what goes with the question and the reply, in the form that the reader takes.
pub fn add_setting(line: &mut Value, record: &Record, context_field: Option<&str>) {
    let context = context_field.unwrap_or("context");
    for (name, value) in [
        (context, json!(record.context)),
        ("messages", json!(record.messages)),
        ("choices", json!(record.choices)),
        ("subject", json!(record.subject)),
        ("property", json!(record.property)),
    ] {
        if !value.is_null() && value != json!([]) {
            line[name] = value;
        }
    }
}

/// Whether so many rows are enough for one call of the model, so that progress shows.
pub fn is_full(batch: &[Row]) -> bool {
    let bytes = |record: &Record| {
        let turns = record.messages.iter().map(|turn| &turn.content);
        let texts = turns.chain(&record.context).chain(&record.reply);
        record.question.len() + texts.map(String::len).sum::<usize>()
    };
    batch.len() >= 256 || batch.iter().flatten().map(bytes).sum::<usize>() >= 64 << 10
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
        line["words"] = verdict.words.iter().map(part).collect();
    }
    if detail.tokens {
        line["tokens"] = verdict.tokens.iter().map(part).collect();
    }
    line
}
