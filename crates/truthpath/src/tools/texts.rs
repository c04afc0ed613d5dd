//! What `extract` and `probe` share: texts as they stand, through the model.

use std::path::{Path, PathBuf};

use serde_json::Value;
use truthpath_data::{BadRow, Place, TextOptions, TextRow, Texts};
use truthpath_extract::{Input, Model, Options, Plan, Read, Vectors};
use truthpath_model::Checkpoint;

use crate::base::{Error, Events, Result, Unit, bytes};
use crate::config::{Devices, Precision, Site};
use crate::inference::load_engine;
use crate::store::Disk;
use crate::store::tensors::VALUE_BYTES;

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

    /// Refuses a model that does not fit, and so many `vectors` of each site that the disk of `out`
    /// cannot hold them.
    pub(super) fn plan(
        &self,
        checkpoint: &Checkpoint,
        (sites, layers): (&[Site], usize),
        vectors: usize,
        out: &Path,
        prefer_int16: bool,
    ) -> Result<Plan> {
        let config = checkpoint.config();
        let need = (sites.len() * vectors * config.width * VALUE_BYTES) as u64;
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
        // Each device that was named must get a layer.
        options.layers = Some(layers).filter(|_| !matches!(self.device, Devices::List(_)));
        Plan::new(config, &options).map_err(|cause| Error::placement(&self.model, cause))
    }

    pub(super) fn load(
        &self,
        checkpoint: &Checkpoint,
        plan: &Plan,
        events: &Events,
    ) -> Result<Model> {
        let engine = load_engine(&self.model, &checkpoint.weights()?, plan, events)?;
        Ok(Model::new(engine, checkpoint.clone()))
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

/// Each text's activations, with a progress bar.
pub(super) fn activations<'a>(
    model: &'a mut Model,
    texts: impl ExactSizeIterator<Item = Input> + 'a,
    read: Read,
    events: &'a Events,
) -> impl Iterator<Item = Result<Vectors>> + 'a {
    let total = texts.len();
    let found = model.activations(texts, read).watched(move |done| {
        events.progress("Extracting", Unit::Texts, done, total);
        Ok(())
    });
    found.map(|vectors| Ok(vectors?))
}
