//! A log of replies in; the share that is flagged, the worst of them, and any measures out.

mod kept;
mod measures;
mod page;
mod shares;

use std::io::Write;
use std::path::PathBuf;

use serde_json::json;
use truthpath_data::{ReadOptions, Record, read_each};
use truthpath_report::{Table, printable};

use crate::base::{At, Error, Event, Events, Result, Unit};
use crate::detector::lines::{Detail, NO_REPLY, Row, is_full, whole_line};
use crate::detector::{Detector, Verdict};
use crate::store::output::{Author, OutputFolder, is_our_json};
use crate::store::{atomic, table};

const SCORES: &str = "scores.jsonl";
const SHARES: &str = "shares.csv";
const PAGE: &str = "report.html";
const CARD: &str = "evaluation.json";
const AUTHOR: Author = Author {
    command: "evaluate",
    wrote: |path| is_our_json(path, "not_scored"),
};

/// What [`evaluate`] is told.
pub struct EvaluateJob {
    /// A file of any format that the reader knows, or `-` for standard input.
    pub input: PathBuf,
    /// Its further fields are those by which the replies are grouped.
    pub rows: ReadOptions,
    /// What a line of the scores holds.
    pub detail: Detail,
    /// The folder to write.
    pub out: PathBuf,
    /// Whether to wait for another process that is writing it, instead of failing.
    pub wait: bool,
}

/// The replies that got a verdict.
struct Scored<'a> {
    rows: Vec<(&'a Record, Verdict)>,
    /// Equal for the replies to one passage, or of one conversation.
    groups: Vec<usize>,
    /// The id and the fault of each other row.
    failed: Vec<(&'a str, String)>,
}

/// Writes the scores, the shares and the page. Returns a summary.
pub fn evaluate(
    detector: &mut Detector,
    job: &EvaluateJob,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<String> {
    let events = Events::new(on_event);
    let out = OutputFolder::claim(
        &job.out,
        &[SCORES, SHARES, PAGE, CARD],
        AUTHOR,
        job.wait,
        &events,
    )?;
    out.spare(&job.input)?;
    let (rows, lines) = (read(job, &events)?, out.scratch(SCORES));
    let mut scored = Scored {
        rows: Vec::new(),
        groups: Vec::new(),
        failed: Vec::new(),
    };
    let key = detector.key()?;
    atomic::write_with(&lines, |file| {
        let mut rest = &rows[..];
        while !rest.is_empty() {
            events.progress("Scoring", Unit::Texts, rows.len() - rest.len(), rows.len());
            let count = (1..rest.len()).find(|&count| is_full(&rest[..count]));
            let batch = rest
                .split_off(..count.unwrap_or(rest.len()))
                .unwrap_or_default();
            let verdicts = kept::verdicts(detector, &key, batch, &job.out, &events)?;
            for (row, verdict) in batch.iter().zip(verdicts) {
                writeln!(file, "{}", whole_line(detector, row, &verdict, job.detail)).at(&lines)?;
                scored.add(row, verdict);
            }
        }
        Ok(())
    })?;
    events.progress("Scoring", Unit::Texts, rows.len(), rows.len());
    if scored.rows.is_empty() {
        out.clear_work()?;
        let first = scored
            .failed
            .first()
            .map_or("it has no rows", |(_, fault)| fault);
        return Err(Error::content(
            &job.input,
            format!("no row could be scored: {first}"),
        ));
    }
    scored.groups = crate::detector::groups(&Vec::from_iter(scored.rows.iter().map(|row| row.0)));

    let shares = shares::all(&scored, &job.rows.other_fields);
    let measured = measures::measure(&scored, detector.threshold())?;
    let tables = Vec::from_iter(
        shares::tables(&shares).into_iter().chain(
            measured
                .iter()
                .flat_map(|it| it.tables("labelled", "Beside the baselines")),
        ),
    );
    let lead = shares::lead(&shares[0]);
    out.replace(|folder| {
        atomic::write(
            &folder.join(PAGE),
            page::html(detector, job, &scored, &lead, &tables),
        )?;
        atomic::rename(&lines, &folder.join(SCORES))?;
        table::write_csv(&folder.join(SHARES), &shares)?;
        let card = json!({
            "format_version": 1,
            "truthpath_version": env!("CARGO_PKG_VERSION"),
            "model": detector.model_names()[0],
            "threshold": detector.threshold(),
            "scored": scored.rows.len(),
            "not_scored": scored.failed.len(),
            "shares": shares,
            "measures": measured,
        });
        atomic::write_json(&folder.join(CARD), &card)
    })?;
    out.clear_work()?;
    let parts = [lead]
        .into_iter()
        .chain(scored.unscored())
        .map(|text| printable(&text));
    let tables = tables
        .iter()
        .map(Table::to_text)
        .map(|text| text.trim_end().into());
    let page = printable(&format!(
        "The worst replies are in {}",
        job.out.join(PAGE).display()
    ));
    Ok(Vec::from_iter(parts.chain(tables).chain([page])).join("\n\n"))
}

/// All rows, so that a fault of the whole file shows before the model runs.
fn read(job: &EvaluateJob, events: &Events) -> Result<Vec<Row>> {
    let mut rows: Vec<Row> = Vec::new();
    let fields = read_each(&job.input, &job.rows, |row, _| {
        rows.push(match row {
            Ok(record) if record.reply.as_ref().is_none_or(|it| it.trim().is_empty()) => {
                Err((record.id, NO_REPLY.into()))
            }
            row => row.map_err(|bad| (bad.id.clone(), bad.to_string())),
        });
        Ok(())
    })?;
    events.notice(format!("{} rows; {fields}", rows.len()));
    if let Some(labels) = fields.labels() {
        events.notice(format!("Labels: {labels}"));
    }
    let is_absent = |name: &&String| {
        !rows
            .iter()
            .flatten()
            .any(|row| row.others.contains_key(*name))
    };
    match job.rows.other_fields.iter().find(is_absent) {
        Some(name) if rows.iter().any(Result::is_ok) => Err(Error::content(
            &job.input,
            format!("no row has the field `{name}`; pass another to --by ({fields})"),
        )),
        _ => Ok(rows),
    }
}

impl<'a> Scored<'a> {
    fn add(&mut self, row: &'a Row, verdict: Result<Verdict, String>) {
        match (row, verdict) {
            (Ok(record), Ok(mut verdict)) => {
                if record.correct.is_none() {
                    verdict.tokens = Vec::new();
                }
                self.rows.push((record, verdict));
            }
            (Ok(Record { id, .. }), Err(fault)) => self.failed.push((id, fault)),
            (Err((id, fault)), _) => self.failed.push((id, fault.clone())),
        }
    }

    fn unscored(&self) -> Option<String> {
        let (id, fault) = self.failed.first()?;
        Some(format!(
            "{} of {} rows were not scored, and count in no figure. The first is `{id:.80}`: {fault}.",
            self.failed.len(),
            self.failed.len() + self.rows.len()
        ))
    }
}
