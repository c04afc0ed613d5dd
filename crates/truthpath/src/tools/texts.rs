//! What `extract` and `probe` share: texts as they stand, through the model.

use std::path::{Path, PathBuf};

use serde_json::Value;
use truthpath_data::{BadRow, Place, TextOptions, TextRow, Texts};
use truthpath_extract::{Engine, Intervention, Options, Plan, Reading, Request};
use truthpath_model::Config;

use crate::base::{Error, Events, Result, Unit, bytes};
use crate::config::{Devices, Precision, Site};
use crate::store::Disk;
use crate::store::tensors::VALUE_BYTES;

const ROWS_AT_ONCE: usize = 256;
const BAD_ROWS_SHOWN: usize = 5;

/// The texts, and the model that reads them.
#[derive(Clone, Debug)]
pub struct TextJob {
    /// A hub id or a folder.
    pub model: String,
    /// A file of any format that the reader knows, a pipe, or `-` for standard input.
    pub input: PathBuf,
    /// The field that holds the text; by default one of the usual names.
    pub text_field: Option<String>,
    /// Whether to count unusable rows and go on.
    pub skip_bad_rows: bool,
    /// Where the model runs.
    pub device: Devices,
    /// The precision that it runs in; by default the device's.
    pub dtype: Option<Precision>,
    /// Whether to wait for another process that is writing the same output, instead of failing.
    pub wait: bool,
}

impl TextJob {
    /// The input as messages name it.
    fn shown(&self) -> &Path {
        match self.input.to_str() {
            Some("-") => Path::new("standard input"),
            _ => &self.input,
        }
    }

    pub(super) fn refusal(&self, reason: impl ToString) -> Error {
        Error::content(self.shown(), reason)
    }

    pub(super) fn read(&self, mut options: TextOptions, events: &Events) -> Result<Texts> {
        options.text_field.clone_from(&self.text_field);
        options.skip_bad_rows = self.skip_bad_rows;
        let texts = Texts::read(&self.input, &options).map_err(|error| match error {
            truthpath_data::Error::BadRow(row) => self.stop_at(self.unread(&row)),
            other => other.into(),
        })?;
        let (input, rows) = (self.shown().display(), texts.rows.len());
        events.notice(format!("{input}: {rows} rows; {}", texts.fields));
        Ok(texts)
    }

    /// Converts each row. One that `convert` refuses stops the command, or is counted and skipped.
    pub(super) fn convert<T>(
        &self,
        texts: &Texts,
        events: &Events,
        mut convert: impl FnMut(&TextRow) -> Result<T, String>,
    ) -> Result<Vec<T>> {
        let mut skipped: Vec<_> = texts.skipped.iter().map(|row| self.unread(row)).collect();
        let mut rows = Vec::new();
        for row in &texts.rows {
            match convert(row).map_err(|cause| fault(row.place, &row.id, &cause)) {
                Ok(row) => rows.push(row),
                Err(fault) if self.skip_bad_rows => skipped.push(fault),
                Err(fault) => return Err(self.stop_at(fault)),
            }
        }
        for fault in skipped.iter().take(BAD_ROWS_SHOWN) {
            events.notice(format!("Skipped {fault}"));
        }
        if skipped.len() > BAD_ROWS_SHOWN {
            events.notice(format!("Skipped {} bad rows in all", skipped.len()));
        }
        if rows.is_empty() {
            return Err(self.refusal("no row can be used; correct the rows that were skipped"));
        }
        Ok(rows)
    }

    /// What is wrong with a row that the reader refused. In a folder, it names the part.
    fn unread(&self, row: &BadRow) -> String {
        let fault = fault(row.place, &row.id, &row.cause);
        match row.path.file_name().filter(|_| row.path != self.input) {
            Some(part) => format!("{}, {fault}", part.display()),
            None => fault,
        }
    }

    fn stop_at(&self, fault: String) -> Error {
        self.refusal(format!("{fault}; correct the row, or pass --skip-bad-rows"))
    }

    /// Refuses a model that does not fit, and `rows` activations that the disk of `out` cannot hold.
    pub(super) fn plan(
        &self,
        config: &Config,
        sites: &[Site],
        rows: usize,
        out: &Path,
        prefer_int16: bool,
    ) -> Result<Plan> {
        let need = (sites.len() * rows * config.layers * config.width * VALUE_BYTES) as u64;
        let disk = Disk::holding(out);
        if let Some(free) = disk.free.filter(|&free| free < need) {
            return Err(Error::DoesNotFit(format!(
                "on the disk of {}, the activations need {}, and {} is free; make room, choose \
                 another --out, or give fewer texts",
                disk.path.display(),
                bytes(need),
                bytes(free)
            )));
        }
        let mut options = Options::default();
        options.devices = self.device.clone();
        options.precision = self.dtype;
        options.prefer_int16 = prefer_int16;
        options.sites = sites.to_vec();
        Plan::new(config, &options).map_err(|cause| Error::placement(&self.model, cause))
    }
}

fn fault(place: Place, id: &str, cause: &str) -> String {
    format!("{place}: {cause} (id `{id:.80}`)")
}

/// A further field of a row as text, unless it is blank.
pub(super) fn other_text(row: &TextRow, field: &str) -> Option<String> {
    match row.others.get(field)? {
        Value::Null => None,
        Value::String(text) => Some(text.clone()).filter(|text| !text.trim().is_empty()),
        other => Some(other.to_string()),
    }
}

/// Tokens cut after the one that is read, since nothing later can affect it.
pub(super) struct Sequence {
    tokens: Vec<u32>,
    pub intervention: Option<Intervention>,
}

impl Sequence {
    pub fn new(tokens: Vec<u32>, config: &Config) -> Result<Self, String> {
        let (count, vocabulary, most) = (tokens.len(), config.vocab_size, config.max_positions);
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= vocabulary) {
            return Err(format!(
                "token {token} is not among the model's {vocabulary} tokens"
            ));
        }
        match count {
            0 => Err("it has no tokens".into()),
            _ if count > most => Err(format!(
                "it has {count} tokens, and the model reads {most} at most"
            )),
            _ => Ok(Self {
                tokens,
                intervention: None,
            }),
        }
    }
}

/// Hands `keep` the activations of each batch at each of the `sites`: the site's index, the number
/// of the batch's first row, and `[layers, width]` for each of its rows.
pub(super) fn capture(
    engine: &mut Engine,
    sequences: &[&Sequence],
    sites: &[Site],
    events: &Events,
    mut keep: impl FnMut(usize, usize, &[&[f32]]) -> Result<()>,
) -> Result<()> {
    let progress = |done| events.progress("Extracting", Unit::Texts, done, sequences.len());
    progress(0);
    for (first, batch) in (0..)
        .step_by(ROWS_AT_ONCE)
        .zip(sequences.chunks(ROWS_AT_ONCE))
    {
        let (requests, mut readings): (Vec<_>, Vec<_>) = batch
            .iter()
            .map(|one| {
                let reading = Reading::new(
                    vec![one.tokens.len() - 1],
                    Vec::from_iter(one.intervention.clone()),
                );
                (Request::given(one.tokens.clone(), Vec::new()), reading)
            })
            .unzip();
        let outcomes = engine.run(&requests, &mut readings)?;
        for (index, &site) in sites.iter().enumerate() {
            let passes = outcomes
                .iter()
                .map(|one| one.intervened.first().unwrap_or(&one.clean));
            let rows: Option<Vec<_>> = passes.map(|pass| pass.get(site, 0)).collect();
            let rows =
                rows.ok_or_else(|| Error::Unscorable(format!("the engine returned no {site}")))?;
            keep(index, first, &rows)?;
        }
        progress(first + batch.len());
    }
    Ok(())
}
