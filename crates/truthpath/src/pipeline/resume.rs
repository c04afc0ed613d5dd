//! The rules for running a study in a folder that already holds work.

use serde::Serialize;
use serde_json::json;

use super::inputs::Inputs;
use crate::base::{Error, Result};
use crate::config::{REASONING_TOKENS, Study};
use crate::store::{DatasetEntry, FORMAT_VERSION, Folder, Manifest, ModelEntry, folder_name};

/// A manifest that covers both the folder's work and the study.
pub struct Merged {
    pub manifest: Manifest,
    /// The study's models, each as its index in the inputs and in the manifest.
    pub models: Vec<(usize, usize)>,
    /// The same for its datasets.
    pub datasets: Vec<(usize, usize)>,
}

/// Drops the models and datasets that never finished a chunk, so that a failed start can be
/// repeated with other settings.
/// Only for a process that has the folder to itself.
pub fn without_idle_entries(mut manifest: Manifest, folder: &Folder) -> Option<Manifest> {
    let worked = manifest.pairs().filter(|&pair| folder.has_work(pair));
    let (models, datasets): (Vec<_>, Vec<_>) = worked
        .map(|pair| (pair.model.name.clone(), pair.dataset.name.clone()))
        .unzip();
    manifest.models.retain(|model| models.contains(&model.name));
    manifest
        .datasets
        .retain(|dataset| datasets.contains(&dataset.name));
    (!models.is_empty()).then_some(manifest)
}

/// Refuses a study that would mix with the stored work, naming the setting.
pub fn merge(stored: Option<Manifest>, study: &Study, inputs: &Inputs) -> Result<Merged> {
    let mut manifest = Manifest {
        format_version: FORMAT_VERSION,
        truthpath_version: env!("CARGO_PKG_VERSION").into(),
        seed: study.seed,
        settings: inputs.settings(study),
        models: Vec::new(),
        datasets: Vec::new(),
        fallback: inputs.fallback.clone(),
        extract_seconds: 0.0,
    };
    let now = &mut manifest.settings.extraction;
    let was = stored.as_ref().map(|stored| &stored.settings.extraction);
    // A folder that was begun under the style's own limit keeps it.
    let is_begun = was.is_some_and(|was| was.max_new_tokens == now.max_new_tokens);
    if inputs.opens_reasoning && study.max_new_tokens.is_none() && !is_begun {
        now.max_new_tokens = REASONING_TOKENS;
    }
    if let Some(stored) = stored {
        let thinking = stored.settings.extraction.thinking;
        unchanged("thinking", &thinking, &study.thinking)?;
        let tokens = stored.settings.extraction.target.tokens;
        unchanged("knockout_tokens", &tokens, &study.knockout_tokens)?;
        manifest.format_version = stored.format_version;
        if study.chunk_size.is_none() {
            manifest.settings.extraction.chunk_size = stored.settings.extraction.chunk_size;
        }
        manifest.settings.extraction.span_rule = stored.settings.extraction.span_rule;
        let (was, now) = (&stored.settings.probing, &mut manifest.settings.probing);
        if study.grading.is_none() || was.grading == now.grading {
            (now.grading, now.grading_version) = (was.grading, was.grading_version);
        }
        now.sample = study.sample.unwrap_or(was.sample);
        unchanged("seed", &stored.seed, &study.seed)?;
        fields_unchanged(&stored.settings.extraction, &manifest.settings.extraction)?;
        let (was, now) = (&stored.settings.reporting, &mut manifest.settings.reporting);
        // A sweep keeps its windows until others are asked for.
        if now.sweep_window.or(now.sweep_stride).is_none() {
            (now.sweep_window, now.sweep_stride) = (was.sweep_window, was.sweep_stride);
        }
        now.echo_layers = now.echo_layers.or(was.echo_layers);
        now.draws_from_question = was.draws_from_question;
        manifest
            .settings
            .reporting
            .experiments
            .extend(stored.settings.reporting.experiments);
        manifest.models = stored.models;
        manifest.datasets = stored.datasets;
        manifest.extract_seconds = stored.extract_seconds;
    }
    manifest.settings.reporting.experiments.sort();
    manifest.settings.reporting.experiments.dedup();

    let models = admit(
        &mut manifest.models,
        inputs.models.iter().map(|model| &model.entry),
    )?;
    let datasets = admit(
        &mut manifest.datasets,
        inputs.datasets.iter().map(|data| &data.entry),
    )?;
    for &(_, index) in &models {
        let model = &manifest.models[index];
        if let (Some(was), Some(now)) = (model.dtype, study.dtype) {
            unchanged("dtype", &was, &now)?;
        }
        if let (Some(was), Some(now)) = (model.token_budget, study.token_budget) {
            unchanged("token_budget", &was, &now)?;
        }
    }
    for &(_, index) in &datasets {
        manifest.datasets[index].stand_in = inputs.fallback.is_some();
    }
    Ok(Merged {
        manifest,
        models,
        datasets,
    })
}

/// A model or a dataset of the manifest.
trait Entry: Clone {
    /// Its name, its source, and the fingerprint of its content.
    fn identity(&self) -> [&str; 3];
    fn add_suffix(&mut self, suffix: &str);
    /// Why `now`, from the same source, has another fingerprint.
    fn explain(&self, now: &Self) -> Error;
}

impl Entry for ModelEntry {
    fn identity(&self) -> [&str; 3] {
        [&self.name, &self.source, &self.revision]
    }

    fn add_suffix(&mut self, suffix: &str) {
        self.name.push_str(suffix);
    }

    fn explain(&self, now: &Self) -> Error {
        Error::Changed {
            setting: "model".into(),
            was: format!("{} at revision {}", self.source, self.revision),
            now: format!("revision {}", now.revision),
        }
    }
}

impl Entry for DatasetEntry {
    fn identity(&self) -> [&str; 3] {
        [&self.name, &self.source, &self.sha256]
    }

    fn add_suffix(&mut self, suffix: &str) {
        self.name.push_str(suffix);
        self.title.push_str(suffix);
    }

    fn explain(&self, now: &Self) -> Error {
        fields_unchanged(&self.selection, &now.selection)
            .err()
            .unwrap_or_else(|| Error::Changed {
                setting: "data".into(),
                was: format!(
                    "{} questions of {} (hash {:.12})",
                    self.questions, self.source, self.sha256
                ),
                now: format!("{} (hash {:.12})", now.questions, now.sha256),
            })
    }
}

/// Finds or adds each wanted entry, and returns each distinct one's index in `wanted` and `entries`.
fn admit<'a, E: Entry + 'a>(
    entries: &mut Vec<E>,
    wanted: impl Iterator<Item = &'a E>,
) -> Result<Vec<(usize, usize)>> {
    let mut places: Vec<(usize, usize)> = Vec::new();
    for (input, entry) in wanted.enumerate() {
        let index = place(entries, entry)?;
        if places.iter().all(|&(_, known)| known != index) {
            places.push((input, index));
        }
    }
    // If the study names every entry, the manifest takes the study's order.
    if places.len() == entries.len() {
        *entries = places
            .iter()
            .map(|&(_, index)| entries[index].clone())
            .collect();
        places
            .iter_mut()
            .enumerate()
            .for_each(|(index, place)| place.1 = index);
    }
    Ok(places)
}

fn place<E: Entry>(entries: &mut Vec<E>, entry: &E) -> Result<usize> {
    let [name, source, content] = entry.identity();
    // The same name and content at another path means that it was moved, as to another machine.
    let same = |known: &E| {
        let [known_name, known_source, known_content] = known.identity();
        known_content == content && (known_source == source || known_name == name)
    };
    if let Some(index) = entries.iter().position(same) {
        return Ok(index);
    }
    if let Some(known) = entries.iter().find(|known| known.identity()[1] == source) {
        return Err(known.explain(entry));
    }
    let folder = |entry: &E| folder_name(entry.identity()[0]).to_lowercase();
    let (mut unique, mut number) = (entry.clone(), 1);
    while entries.iter().any(|known| folder(known) == folder(&unique)) {
        number += 1;
        unique = entry.clone();
        unique.add_suffix(&format!("-{number}"));
    }
    entries.push(unique);
    Ok(entries.len() - 1)
}

fn fields_unchanged<T: Serialize>(was: &T, now: &T) -> Result<()> {
    let (was, now) = (json!(was), json!(now));
    // A setting at its default may be stored on neither side, or on one.
    let fields = [&was, &now].into_iter().filter_map(|side| side.as_object());
    fields
        .flatten()
        .try_for_each(|(name, _)| unchanged(name, &was[name], &now[name]))
}

fn unchanged<T: Serialize>(setting: &str, was: &T, now: &T) -> Result<()> {
    let show = |value: &T| match json!(value) {
        serde_json::Value::Null => "none".to_owned(),
        value => value.to_string(),
    };
    let (was, now) = (show(was), show(now));
    if was == now {
        Ok(())
    } else {
        Err(Error::Changed {
            setting: setting.into(),
            was,
            now,
        })
    }
}
