//! Activations of any texts, without a study around them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use truthpath_extract::{Intervention, Options, Outcome, Plan, Reading, Request};
use truthpath_model::{Checkpoint, Config, Tokenizer};

use crate::base::{At, Error, Event, Events, Result, Unit, list};
use crate::config::{Devices, Knockout, Precision, Site};
use crate::inference::load_engine;
use crate::store::output::{Author, OutputFile, spare};
use crate::store::tensors::LayerFile;
use crate::store::{atomic, tensors};

const ROWS_AT_ONCE: usize = 256;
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
    /// A hub id or a folder.
    pub model: String,
    /// JSON Lines. A line has `text` or `tokens`, and may have `position` (by default the last) and
    /// `knockout` (the key positions to block). Positions count tokens from 0.
    pub input: PathBuf,
    /// The safetensors file to write.
    pub out: PathBuf,
    /// How keys are blocked.
    pub knockout: Knockout,
    /// Where the model runs.
    pub device: Devices,
    /// The precision that it runs in; by default the device's.
    pub dtype: Option<Precision>,
    /// Whether to wait for another process that is writing `out`, instead of failing.
    pub wait: bool,
}

/// Writes the f32 tensors `attn_out`, `mlp_out` and `resid_post`, each `[rows, layers, width]` in
/// input order, and returns that shape.
pub fn extract_activations(
    job: &ExtractJob,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<[usize; 3]> {
    spare(&job.input, &job.out)?;
    let events = Events::new(on_event);
    let output = OutputFile::claim(&job.out, AUTHOR, job.wait, &events)?;
    let checkpoint = Checkpoint::open(&job.model, &events.hub())?;
    let config = checkpoint.config();
    let rows = read_rows(&job.input, &checkpoint, &events)?;
    output.check()?;
    let mut options = Options::default();
    options.devices = job.device.clone();
    options.precision = job.dtype;
    options.sites = Site::ALL.to_vec();
    let plan = Plan::new(config, &options)?;

    let shape = [rows.len(), config.layers, config.width];
    let row_bytes = config.layers * config.width * tensors::VALUE_BYTES;
    let out = job.out.as_path();
    atomic::write_with(out, |file| {
        let names: Vec<_> = Site::ALL.iter().map(Site::to_string).collect();
        tensors::write_header(file, &names, shape).at(out)?;
        let data_start = file.stream_position().at(out)?;
        let mut engine = load_engine(&job.model, &checkpoint.weights()?, &plan, &events)?;
        let mut done = 0;
        events.progress("Extracting", Unit::Questions, done, rows.len());
        for batch in rows.chunks(ROWS_AT_ONCE) {
            let requests: Vec<_> = batch
                .iter()
                .map(|row| Request::given(row.tokens.clone(), Vec::new()))
                .collect();
            let mut readings: Vec<_> = batch.iter().map(|row| row.reading(job.knockout)).collect();
            let outcomes = engine.run(&requests, &mut readings)?;
            for (index, &site) in Site::ALL.iter().enumerate() {
                let offset = (index * rows.len() + done) * row_bytes;
                file.seek(SeekFrom::Start(data_start + offset as u64))
                    .at(out)?;
                for (row, outcome) in batch.iter().zip(&outcomes) {
                    let values = values(outcome, site).at(out)?;
                    if !values.iter().all(|value| value.is_finite()) {
                        events.notice(format!(
                            "line {}: {site} holds values that are not finite",
                            row.line
                        ));
                    }
                    tensors::write_values(file, values).at(out)?;
                }
            }
            done += batch.len();
            events.progress("Extracting", Unit::Questions, done, rows.len());
        }
        // Hours may have passed since the first check.
        output.check()
    })?;
    Ok(shape)
}

fn values(outcome: &Outcome, site: Site) -> io::Result<&[f32]> {
    let pass = outcome.intervened.first().unwrap_or(&outcome.clean);
    pass.get(site, 0)
        .ok_or_else(|| io::Error::other(format!("the engine returned no {site}")))
}

#[derive(Deserialize)]
struct Line {
    text: Option<String>,
    tokens: Option<Vec<u32>>,
    position: Option<usize>,
    knockout: Option<Vec<usize>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

/// A sequence cut after the token that is read: nothing later can affect it.
struct Row {
    line: usize,
    tokens: Vec<u32>,
    keys: Vec<usize>,
}

fn read_rows(path: &Path, checkpoint: &Checkpoint, events: &Events) -> Result<Vec<Row>> {
    // Loaded at the first `text`, so that token ids need no tokenizer.
    let mut tokenizer: Option<Tokenizer> = None;
    let (mut rows, mut ignored) = (Vec::new(), BTreeMap::new());
    for (number, text) in (1..).zip(BufReader::new(File::open(path).at(path)?).lines()) {
        let fault = |reason: &dyn std::fmt::Display| {
            Error::content(path, format!("line {number}: {reason}"))
        };
        let text = text.map_err(|error| fault(&error))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            continue;
        }
        let mut line: Line = serde_json::from_str(text).map_err(|error| {
            // Its own line number would always be 1.
            fault(&error.to_string().replace(" at line 1 column", " at column"))
        })?;
        ignored.append(&mut line.others);
        let tokens = match (line.text.take(), line.tokens.take()) {
            (None, Some(tokens)) => tokens,
            (Some(text), None) => {
                let loaded = tokenizer
                    .take()
                    .map_or_else(|| checkpoint.tokenizer(), Ok)?;
                tokenizer
                    .insert(loaded)
                    .encode(&text)
                    .map_err(|error| fault(&error))?
            }
            _ => return Err(fault(&"give either `text` or `tokens`")),
        };
        rows.push(
            Row::new(number, tokens, line, checkpoint.config()).map_err(|reason| fault(&reason))?,
        );
    }
    if rows.is_empty() {
        return Err(Error::content(
            path,
            "it has no lines; write one such as {\"text\": \"Hello\"}",
        ));
    }
    if !ignored.is_empty() {
        events.notice(format!(
            "{}: only `text`, `tokens`, `position` and `knockout` are read, not {}",
            path.display(),
            list(ignored.keys().take(10).map(|key| format!("`{key}`")))
        ));
    }
    Ok(rows)
}

impl Row {
    fn new(
        number: usize,
        mut tokens: Vec<u32>,
        line: Line,
        config: &Config,
    ) -> Result<Self, String> {
        let last = tokens.len().checked_sub(1).ok_or("it has no tokens")?;
        let position = line.position.unwrap_or(last);
        let mut keys = line.knockout.unwrap_or_default();
        if position > last {
            return Err(format!(
                "`position` is {position}, and the last token is at {last}"
            ));
        }
        if let Some(key) = keys.iter().find(|&&key| key > last) {
            return Err(format!(
                "`knockout` holds {key}, and the last token is at {last}"
            ));
        }
        if let Some(token) = tokens
            .iter()
            .find(|&&token| token as usize >= config.vocab_size)
        {
            return Err(format!(
                "token {token} is not among the model's {} tokens",
                config.vocab_size
            ));
        }
        if position >= config.max_positions {
            return Err(format!(
                "the model reads {} tokens at most; shorten the text",
                config.max_positions
            ));
        }
        tokens.truncate(position + 1);
        // A token still attends to itself, so only earlier keys matter.
        keys.retain(|&key| key < position);
        keys.sort_unstable();
        keys.dedup();
        Ok(Self {
            line: number,
            tokens,
            keys,
        })
    }

    fn reading(&self, mode: Knockout) -> Reading {
        let knockout =
            (!self.keys.is_empty()).then(|| Intervention::knockout(self.keys.clone(), mode));
        Reading::new(vec![self.tokens.len() - 1], Vec::from_iter(knockout))
    }
}
