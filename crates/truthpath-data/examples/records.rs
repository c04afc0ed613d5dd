//! Prints the records of a file as JSON Lines.
//!
//! `cargo run -p truthpath-data --example records -- FILE [FLAG…]`
//!
//! It takes the reader's flags, and `--marks` to add each record's spans and its reply's grades.

use std::error::Error;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::process::ExitCode;

use serde_json::{Value, json};
use truthpath_data::{
    Dataset, Grading, ReadOptions, Record, SpanRule, answer_span, question_spans,
};

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args();
    let path = arguments.nth(1).ok_or("give a file of questions")?;
    let (mut options, mut with_marks) = (ReadOptions::default(), false);
    while let Some(flag) = arguments.next() {
        match &*flag {
            "--question-field" => options.question_field = arguments.next(),
            "--answer-field" => options.answer_field = arguments.next(),
            "--answer-separator" => options.answer_separator = arguments.next(),
            "--skip-bad-rows" => options.skip_bad_rows = true,
            "--answers-optional" => options.answers_optional = true,
            "--marks" => with_marks = true,
            _ => return Err(format!("unknown flag {flag}").into()),
        }
    }

    let dataset = Dataset::read(path, &options)?;
    eprintln!("{} records: {}", dataset.records.len(), dataset.fields);
    for row in &dataset.skipped {
        eprintln!("skipped {row}");
    }
    let mut output = BufWriter::new(std::io::stdout().lock());
    for record in &dataset.records {
        let line = if with_marks {
            marks(record).to_string()
        } else {
            serde_json::to_string(record)?
        };
        writeln!(output, "{line}")?;
    }
    Ok(output.flush()?)
}

fn marks(record: &Record) -> Value {
    let spans = question_spans(record);
    let pairs = |spans: &[Range<usize>]| -> Value {
        spans
            .iter()
            .map(|span| json!([span.start, span.end]))
            .collect()
    };
    let mut line = json!(record);
    line["question_spans"] = pairs(&spans.spans);
    line["subject_spans"] = pairs(spans.subject.as_slice());
    line["property_spans"] = pairs(&spans.property);
    line["content_spans"] = pairs(&SpanRule::FirstClause.question_spans(record).spans);
    line["span_source"] = json!(spans.source);
    if let Some(reply) = &record.reply {
        line["answer_span"] = json!(answer_span(&record.question, reply).map(|span| &reply[span]));
        for rule in [
            Grading::Words,
            Grading::Overlap,
            Grading::Exact,
            Grading::Substring,
        ] {
            line[rule.to_string()] = json!(rule.grade(record, reply).correct);
        }
    }
    line
}
