//! Activations of any texts, without a study around them.

mod row;

use std::io::{Seek, SeekFrom};
use std::path::PathBuf;

use serde_json::json;
use truthpath_data::{SpanSource, TextOptions};
use truthpath_model::Checkpoint;

use super::texts::{TextJob, capture};
use crate::base::{At, Event, Events, Result};
use crate::config::{Knockout, Site, Target};
use crate::inference::load_engine;
use crate::store::output::{Author, OutputFile, spare};
use crate::store::tensors::LayerFile;
use crate::store::{atomic, tensors};
use row::Row;

const AUTHOR: Author = Author {
    command: "extract",
    wrote: |path| {
        let sites = Site::ALL.iter().map(Site::to_string);
        LayerFile::open(path).is_ok_and(|file| sites.eq(file.tensor_names()))
    },
};

/// What [`extract_activations`] is told.
#[derive(Clone, Debug)]
pub struct ExtractJob {
    /// A row has a text or `tokens`, and may have `position` (by default the last) and `knockout`
    /// (the positions and words to block). Positions count tokens from 0, or back from -1.
    pub texts: TextJob,
    /// The safetensors file to write.
    pub out: PathBuf,
    /// How keys are blocked.
    pub knockout: Knockout,
    /// The layers and heads in which they are blocked.
    pub target: Target,
    /// Whether a row without a `knockout` is a question, in which the target's tokens are blocked.
    pub blocks_questions: bool,
}

/// Writes the f32 tensors `attn_out`, `mlp_out` and `resid_post`, each `[rows, layers, width]` in
/// input order, with the rows' ids and blocked positions as metadata. Returns that shape.
pub fn extract_activations(
    job: &ExtractJob,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<[usize; 3]> {
    let (events, out) = (Events::new(on_event), job.out.as_path());
    spare(&job.texts.input, out)?;
    let output = OutputFile::claim(out, AUTHOR, job.texts.wait, &events)?;
    let checkpoint = Checkpoint::open(&job.texts.model, &events.hub())?;
    let config = checkpoint.config();
    job.target.check(&job.texts.model, config)?;
    let rows = read_rows(job, &checkpoint, &events)?;
    output.check()?;
    // Raw activations are handed out, so they stay exact unless int16 is asked for.
    let plan = job.texts.plan(config, Site::ALL, rows.len(), out, false)?;

    let shape = [rows.len(), config.layers, config.width];
    let row_bytes = config.layers * config.width * tensors::VALUE_BYTES;
    atomic::write_with(out, |file| {
        let names: Vec<_> = Site::ALL.iter().map(Site::to_string).collect();
        let ids = json!(Vec::from_iter(rows.iter().map(|row| &row.id)));
        let keys = json!(Vec::from_iter(rows.iter().map(|row| &row.keys)));
        let metadata = [("ids", ids.to_string()), ("knockout", keys.to_string())];
        tensors::write_header_with(file, &names, shape, tensors::Dtype::F32, metadata.into())
            .at(out)?;
        let data_start = file.stream_position().at(out)?;
        let mut engine = load_engine(&job.texts.model, &checkpoint.weights()?, &plan, &events)?;
        let sequences: Vec<_> = rows.iter().map(|row| &row.sequence).collect();
        capture(
            &mut engine,
            &sequences,
            Site::ALL,
            &events,
            |site, first, batch| {
                let offset = (site * rows.len() + first) * row_bytes;
                file.seek(SeekFrom::Start(data_start + offset as u64))
                    .at(out)?;
                for (row, values) in rows[first..].iter().zip(batch) {
                    if !values.iter().all(|value| value.is_finite()) {
                        events.notice(format!(
                            "{}: {} holds values that are not finite",
                            row.place, names[site]
                        ));
                    }
                    tensors::write_values(file, values).at(out)?;
                }
                Ok(())
            },
        )?;
        // Hours may have passed since the first check.
        output.check()
    })?;
    Ok(shape)
}

fn read_rows(job: &ExtractJob, checkpoint: &Checkpoint, events: &Events) -> Result<Vec<Row>> {
    let mut options = TextOptions::default();
    options.without_labels = true;
    options.other_fields = row::fields(job);
    let texts = job.texts.read(options, events)?;
    // Token ids need no tokenizer.
    let has_text = texts.rows.iter().any(|row| row.text.is_some());
    let tokenizer = has_text.then(|| checkpoint.tokenizer()).transpose()?;
    let rows = job.texts.convert(&texts, events, |row| {
        Row::new(row, tokenizer.as_ref(), checkpoint.config(), job)
    })?;
    describe_knockouts(job, &rows, events);
    Ok(rows)
}

fn describe_knockouts(job: &ExtractJob, rows: &[Row], events: &Events) {
    let count = |what: &str, is_one: &dyn Fn(&Row) -> bool| {
        let mut found = rows.iter().filter(|row| is_one(row));
        if let Some(first) = found.next() {
            let count = 1 + found.count();
            events.notice(format!("Rows {what}: {count} (first at {})", first.place));
        }
    };
    if job.blocks_questions {
        for (source, what) in [
            (
                Some(SpanSource::Data),
                "whose blocked words are marked in the data",
            ),
            (Some(SpanSource::Rule), "whose blocked words a rule chose"),
            (
                Some(SpanSource::Fallback),
                "whose marks are not in the text, so that a rule chose the blocked words",
            ),
            (None, "that keep their own `knockout`"),
        ] {
            count(what, &|row| row.marked_by == source);
        }
    }
    count(
        "that knock out the token that is read, or a later one, which changes nothing",
        &|row| row.has_idle_keys,
    );
    let is_aimed = job.target.layers.is_some() || !job.target.heads.is_empty();
    if is_aimed && rows.iter().all(|row| row.keys.is_empty()) {
        events.notice("Nothing is blocked in the layers or heads that you named; give rows a `knockout`, or pass --knockout-tokens");
    }
}
