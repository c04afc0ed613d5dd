//! `manifest.json`: what a run folder's files were made from.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use truthpath_extract::{Precision, Site};

use super::tensors::Dtype;
use crate::base::{Error, Result, hex};
use crate::config::{Extraction, MOST_SEEDS, Position, Reporting, Sample, Settings};

/// The format of a new run folder. A stored folder keeps its own.
pub const FORMAT_VERSION: u64 = 3;
/// Part of the key of every stored `scores/`. Changing it takes a migration.
const SCORES_VERSION: u64 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u64,
    pub truthpath_version: String,
    pub seed: u64,
    pub settings: Settings,
    pub models: Vec<ModelEntry>,
    pub datasets: Vec<DatasetEntry>,
    /// Why the last command used its stand-in data, if it did.
    pub fallback: Option<String>,
    /// Wall time of answering, capture and knockout, summed over the chunks.
    pub extract_seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelEntry {
    pub name: String,
    pub source: String,
    pub revision: String,
    pub layers: usize,
    pub width: usize,
    /// Chosen with `token_budget` by the first process that runs the model, and then kept.
    pub dtype: Option<Precision>,
    pub token_budget: Option<usize>,
}

impl ModelEntry {
    pub fn is_folder(&self) -> bool {
        self.revision.starts_with("local-")
    }

    /// Its folder, or its hub id at the very commit.
    pub fn pinned_source(&self) -> String {
        if self.is_folder() {
            return self.source.clone();
        }
        let repository = self.source.split('@').next().unwrap_or_default();
        format!("{repository}@{}", self.revision)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DatasetEntry {
    pub name: String,
    /// Its name in figures.
    pub title: String,
    pub source: String,
    /// Of the sampled records.
    pub sha256: String,
    pub questions: usize,
    pub duplicates: usize,
    pub bad_rows: usize,
    pub selection: Selection,
    /// Whether it came from the study's `fallback`.
    pub stand_in: bool,
}

/// The settings that decide which records a source gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    pub limit: Option<usize>,
    pub question_field: Option<String>,
    pub answer_field: Option<String>,
    pub answer_separator: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_field: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_field: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_field: Option<String>,
}

/// Parses a file that has a `format_version`, and refuses any version after the `supported` one.
pub fn parse_versioned<T: DeserializeOwned>(
    json: &[u8],
    supported: u64,
    path: &Path,
    unreadable: &dyn Fn(&dyn Display) -> Error,
) -> Result<T> {
    let file: Value = serde_json::from_slice(json).map_err(|error| unreadable(&error))?;
    match file["format_version"].as_u64() {
        Some(found) if (1..=supported).contains(&found) => {
            serde_json::from_slice(json).map_err(|error| unreadable(&error))
        }
        Some(found) if found > supported => Err(Error::NewerFormat {
            path: path.to_owned(),
            found,
            supported,
        }),
        _ => Err(unreadable(&"it has no valid `format_version`")),
    }
}

impl Manifest {
    /// The format in which it stores activations of this precision.
    pub fn dtype(&self, precision: Option<Precision>) -> Dtype {
        match (precision, self.format_version) {
            (Some(Precision::Bf16), 3..) => Dtype::BF16,
            _ => Dtype::F32,
        }
    }

    pub fn parse(json: &[u8], path: &Path) -> Result<Self> {
        let unreadable = |reason: &dyn Display| {
            let advice = "restore it, or choose another --out";
            Error::content(
                path,
                format!("not a truthpath manifest ({reason}); {advice}"),
            )
        };
        let manifest: Self = parse_versioned(json, FORMAT_VERSION, path, &unreadable)?;
        if manifest.settings.extraction.chunk_size == 0 {
            return Err(unreadable(&"`chunk_size` is 0"));
        }
        if !(1..=MOST_SEEDS).contains(&manifest.settings.reporting.seeds) {
            return Err(unreadable(&"`seeds` is out of range"));
        }
        Ok(manifest)
    }

    pub fn pair(&self, model: usize, dataset: usize) -> Pair<'_> {
        Pair {
            manifest: self,
            model: &self.models[model],
            dataset: &self.datasets[dataset],
        }
    }

    /// Every model on every dataset.
    pub fn pairs(&self) -> impl Iterator<Item = Pair<'_>> {
        (0..self.models.len())
            .flat_map(move |model| (0..self.datasets.len()).map(move |data| self.pair(model, data)))
    }

    /// One model's pairs in the report. Stand-in data and the data it stood in for never share one.
    pub fn shown_pairs(&self, model: usize) -> impl Iterator<Item = Pair<'_>> {
        (0..self.datasets.len())
            .map(move |dataset| self.pair(model, dataset))
            .filter(|pair| pair.dataset.stand_in == self.fallback.is_some())
    }
}

/// One model on one dataset.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub manifest: &'a Manifest,
    pub model: &'a ModelEntry,
    pub dataset: &'a DatasetEntry,
}

impl<'a> Pair<'a> {
    /// The format in which its activations are stored.
    pub fn dtype(&self) -> Dtype {
        self.manifest.dtype(self.model.dtype)
    }

    pub fn extraction(self) -> &'a Extraction {
        &self.manifest.settings.extraction
    }

    pub fn reporting(self) -> &'a Reporting {
        &self.manifest.settings.reporting
    }

    pub fn sample(self) -> Sample {
        self.manifest.settings.probing.sample
    }

    /// Where the probes that define the pathways read.
    pub fn reading(self) -> (Site, Position) {
        (self.reporting().site, self.reporting().position)
    }

    /// One for each seed, counted from 0.
    pub fn repeats(self) -> Range<usize> {
        0..self.reporting().seeds
    }

    pub fn seed(self, repeat: usize) -> u64 {
        self.manifest.seed.wrapping_add(repeat as u64)
    }

    pub fn label(self) -> String {
        format!("{} on {}", self.model.name, self.dataset.title)
    }

    /// The label, with the seed if there are several.
    pub fn label_under(self, repeat: usize) -> String {
        match self.reporting().seeds {
            1 => self.label(),
            _ => format!("{}, seed {}", self.label(), self.seed(repeat)),
        }
    }

    pub fn chunks(self) -> usize {
        self.dataset
            .questions
            .div_ceil(self.extraction().chunk_size)
    }

    /// The questions of a chunk.
    pub fn rows(self, chunk: usize) -> Range<usize> {
        let size = self.extraction().chunk_size;
        chunk * size..self.dataset.questions.min((chunk + 1) * size)
    }

    pub fn chunk_key(self, chunk: usize) -> String {
        self.key(json!(chunk))
    }

    pub fn scores_key(self, repeat: usize) -> String {
        let probing = &self.manifest.settings.probing;
        self.key(json!([self.seed(repeat), probing, SCORES_VERSION]))
    }

    pub(super) fn key(self, own: Value) -> String {
        let inputs = json!([
            self.model.revision,
            self.dataset.sha256,
            self.extraction(),
            own
        ]);
        hex(&Sha256::digest(inputs.to_string()))
    }
}
