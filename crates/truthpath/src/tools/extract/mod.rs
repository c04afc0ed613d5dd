//! Activations of any texts, without a study around them.

mod row;

use std::io::{Seek, SeekFrom};
use std::path::PathBuf;

use serde_json::{Value, json};
use truthpath_data::{SpanSource, TextOptions};
use truthpath_extract::{Positions, Read};
use truthpath_model::Checkpoint;

use super::texts::{TextJob, activations};
use crate::base::{At, Error, Event, Events, Result};
use crate::config::{Knockout, Layers, Site, Target};
use crate::store::output::{Author, OutputFile, spare};
use crate::store::tensors::LayerFile;
use crate::store::{atomic, tensors};
use row::Row;

const AUTHOR: Author = Author {
    command: "extract",
    wrote: |path| {
        let is_site = |name: &String| name.parse::<Site>().is_ok();
        let is_ours =
            |file: LayerFile| file.has_metadata("ids") && file.tensor_names().iter().all(is_site);
        LayerFile::open(path).is_ok_and(is_ours)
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
    /// Each once.
    pub sites: Vec<Site>,
    /// In the order in which they are written; if there are none, all.
    pub layers: Vec<Layers>,
    /// Whether every token is read, up to the row's position.
    pub every_position: bool,
    /// Reads only so many of the first rows.
    pub limit: Option<usize>,
}

/// Writes an f32 tensor for each site, `[rows, layers, width]` in input order, with the rows' ids and
/// blocked positions as metadata. With every position, it has a row for each token. Returns that shape.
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
    let layers = chosen_layers(job, config.layers)?;
    let rows = read_rows(job, &checkpoint, &events)?;
    output.check()?;
    let mut offsets = vec![0];
    for row in &rows {
        offsets.push(offsets[offsets.len() - 1] + row.tokens.len().max(1));
    }
    let shape @ [count, ..] = [offsets[rows.len()], layers.len(), config.width];
    let depth = layers.iter().max().map_or(1, |last| last + 1);
    // Raw activations are handed out, so they stay exact unless int16 is asked for.
    let plan = (job.texts).plan(
        &checkpoint,
        (&job.sites, depth),
        count * layers.len(),
        out,
        false,
    )?;

    let of_rows = |field: fn(&Row) -> Value| Value::from_iter(rows.iter().map(field));
    let mut metadata = vec![
        ("ids", of_rows(|row| json!(row.id))),
        ("knockout", of_rows(|row| json!(row.keys))),
        ("layers", json!(layers)),
    ];
    let mut read = Read::default().sites(job.sites.clone()).layers(layers);
    if job.every_position {
        metadata.extend([
            ("offsets", json!(offsets)),
            ("tokens", of_rows(|row| json!(row.tokens))),
        ]);
        read = read.positions(Positions::All);
    }
    atomic::write_with(out, |file| {
        let names: Vec<_> = job.sites.iter().map(Site::to_string).collect();
        let metadata = metadata
            .iter()
            .map(|(key, value)| (*key, value.to_string()));
        tensors::write_header_with(file, &names, shape, tensors::Dtype::F32, metadata.collect())
            .at(out)?;
        let data_start = file.stream_position().at(out)?;
        let mut model = job.texts.load(&checkpoint, &plan, &events)?;
        let inputs = rows.iter().map(|row| row.input.clone());
        let row_values = shape[1] * shape[2];
        for (number, found) in activations(&mut model, inputs, read, &events).enumerate() {
            let values = found?.values;
            for (site, name) in names.iter().enumerate() {
                let offset = (site * count + offsets[number]) * row_values * tensors::VALUE_BYTES;
                file.seek(SeekFrom::Start(data_start + offset as u64))
                    .at(out)?;
                let mut own = values.chunks(row_values).skip(site).step_by(names.len());
                if !own.clone().flatten().all(|value| value.is_finite()) {
                    let place = &rows[number].place;
                    events.notice(format!("{place}: {name} holds values that are not finite"));
                }
                own.try_for_each(|token| tensors::write_values(file, token))
                    .at(out)?;
            }
        }
        // Hours may have passed since the first check.
        output.check()
    })?;
    Ok(shape)
}

fn chosen_layers(job: &ExtractJob, count: usize) -> Result<Vec<usize>> {
    if let Some(beyond) = job.layers.iter().find(|layers| layers.last >= count) {
        return Err(Error::Setting(format!(
            "{} has no layer {}; pass --layers from 0 to {}",
            job.texts.model,
            beyond.last,
            count - 1
        )));
    }
    Ok(match job.layers[..] {
        [] => (0..count).collect(),
        _ => job
            .layers
            .iter()
            .flat_map(|layers| layers.range())
            .collect(),
    })
}

fn read_rows(job: &ExtractJob, checkpoint: &Checkpoint, events: &Events) -> Result<Vec<Row>> {
    let mut options = TextOptions::default();
    options.without_labels = true;
    options.other_fields = row::fields(job);
    let mut texts = job.texts.read(options, events)?;
    texts.rows.truncate(job.limit.unwrap_or(usize::MAX));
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
