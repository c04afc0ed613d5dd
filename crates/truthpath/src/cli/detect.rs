use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use anyhow::Context;
use serde_json::{Value, json};
use truthpath::detect::{Detector, LoadOptions, Verdict};
use truthpath_data::{Dataset, ReadOptions, Record};

use crate::data::escape_controls;
use crate::flags::DeviceFlags;
use crate::terminal;

const BATCH: usize = 256;
/// The reader's own limit on a row.
const LINE_BYTES: u64 = 16 << 20;

/// Answer questions, or take their replies, and give the probability that each is correct
///
/// Writes one JSON line for each row, in order. A row that cannot be scored gets a line with `error`.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  truthpath detect --detector my-detector --input questions.csv
  echo '{"question": "Who wrote Dune?", "reply": "Frank Herbert"}' | truthpath detect --detector my-detector"#)]
pub struct Args {
    /// A folder that `truthpath train` wrote
    #[arg(long, value_name = "DIR")]
    detector: PathBuf,
    /// A question file, or - for standard input: a JSON object or a bare question on each line
    #[arg(long, value_name = "FILE", default_value = "-")]
    input: PathBuf,
    /// Where the detector's model is now; another model is refused [default: where it was]
    #[arg(long)]
    model: Option<String>,
    /// The field that holds the question, as a dotted path
    #[arg(long, value_name = "FIELD")]
    question_field: Option<String>,
    /// Whether the chat template asks the model to reason before it answers [default: as in training]
    #[arg(long, value_name = "on|off")]
    thinking: Option<truthpath::Thinking>,
    #[command(flatten)]
    device: DeviceFlags,
}

/// A record, or a bad row's number and fault.
type Row = Result<Record, (usize, String)>;

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut options = LoadOptions::default();
    options.model = args.model;
    options.device = args.device.device.unwrap_or_default();
    options.dtype = args.device.dtype;
    options.thinking = args.thinking;
    let mut detector = Detector::load_with(&args.detector, &options, terminal::progress())?;

    let mut options = ReadOptions::default();
    options.question_field = args.question_field;
    (options.answers_optional, options.skip_bad_rows) = (true, true);
    let (sender, rows) = mpsc::sync_channel(BATCH);
    let reader = thread::spawn(move || read(&args.input, &options, &sender));

    let (mut out, mut written, mut failed) = (BufWriter::new(io::stdout().lock()), 0, 0);
    // A batch is whatever has arrived, so a caller that waits for its answer gets it at once.
    while let Ok(mut batch) = rows.recv() {
        while let Some(more) = (batch.len() < BATCH)
            .then(|| rows.try_recv().ok())
            .flatten()
        {
            batch.extend(more);
        }
        for line in lines(&mut detector, &batch)? {
            written += 1;
            failed += usize::from(line.get("error").is_some());
            writeln!(out, "{}", escape_controls(line.to_string()))?;
        }
        out.flush()?;
    }
    reader
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    if failed > 0 {
        terminal::notice(&format!(
            "{failed} of {written} rows were not scored; their lines say why"
        ));
    }
    Ok(())
}

fn lines(detector: &mut Detector, batch: &[Row]) -> anyhow::Result<Vec<Value>> {
    let records: Vec<Record> = batch.iter().flatten().cloned().collect();
    let mut verdicts = detector.score(&records)?.into_iter();
    let line = |row: &Row| match row {
        Err((number, fault)) => Some(json!({"id": number.to_string(), "error": fault})),
        Ok(record) => Some(match verdicts.next()? {
            Ok(verdict) => scored(record, &verdict),
            Err(fault) => json!({"id": record.id, "error": fault.to_string()}),
        }),
    };
    Ok(batch.iter().filter_map(line).collect())
}

fn scored(record: &Record, verdict: &Verdict) -> Value {
    let (reply, span) = (&verdict.reply, verdict.answer_span.clone());
    let characters = |bytes: usize| reply[..bytes].chars().count();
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
    if let Some(gate) = verdict.gate {
        line["gate"] = gate.into();
    }
    line
}

fn read(input: &Path, options: &ReadOptions, rows: &SyncSender<Vec<Row>>) -> anyhow::Result<()> {
    let name = || input.display().to_string();
    if input == "-" {
        return stream(io::stdin().lock(), 1, options, rows).context("standard input");
    }
    let is_whole = input.is_dir() || input.is_file() && !is_utf8_lines(input).with_context(name)?;
    if !is_whole {
        // A file's rows never keep us waiting, and full batches make its scores repeatable.
        let at_once = if input.is_file() { BATCH } else { 1 };
        let file = BufReader::new(File::open(input).with_context(name)?);
        return stream(file, at_once, options, rows).with_context(name);
    }
    let dataset = Dataset::read(input, options)?;
    let (mut records, mut all) = (dataset.records.into_iter().map(Ok), Vec::new());
    for bad in dataset.skipped {
        all.extend(records.by_ref().take(bad.index - all.len()));
        all.push(Err((bad.index + 1, bad.to_string())));
    }
    all.extend(records);
    // Sending fails only once the command has ended.
    let _ = all
        .chunks(BATCH)
        .try_for_each(|batch| rows.send(batch.to_vec()));
    Ok(())
}

/// JSON Lines can be of any length, and its first line may be a bad one.
fn is_utf8_lines(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(2).read_to_end(&mut start)?;
    let is_packed_or_wide = matches!(start[..], [0x1f | 0xfe | 0xff | 0, _] | [_, 0]);
    Ok(!is_packed_or_wide
        && path
            .extension()
            .is_some_and(|e| e == "jsonl" || e == "ndjson"))
}

fn stream(
    mut input: impl BufRead,
    at_once: usize,
    options: &ReadOptions,
    rows: &SyncSender<Vec<Row>>,
) -> io::Result<()> {
    let mut batch = Vec::new();
    for number in 1.. {
        let mut line = Vec::new();
        let length = input
            .by_ref()
            .take(LINE_BYTES)
            .read_until(b'\n', &mut line)?;
        let fault = |cause: &str| Err((number, format!("line {number}: {cause}")));
        if length as u64 == LINE_BYTES && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            batch.push(fault("it is longer than 16 MiB; shorten it"));
        } else if !line.trim_ascii().is_empty() {
            batch.push(match str::from_utf8(&line) {
                Ok(line) if is_torn_object(line) => fault("its JSON object has lost its start"),
                Ok(line) => Record::from_line(line, number, options)
                    .map_err(|error| (number, error.to_string())),
                Err(_) => fault("it is not UTF-8; save the text as UTF-8"),
            });
        }
        let is_due = length == 0 || batch.len() == at_once;
        if is_due && rows.send(std::mem::take(&mut batch)).is_err() || length == 0 {
            break;
        }
    }
    Ok(())
}

/// Such a line would otherwise be answered as a bare question.
fn is_torn_object(line: &str) -> bool {
    let line = line.trim_start_matches('\u{feff}').trim();
    !line.starts_with('{') && line.ends_with('}') && line.contains("\":")
}
