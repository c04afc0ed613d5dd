//! Which of a run folder's answers a detector is trained on.

use std::path::Path;

use crate::base::{Error, Events, Result, list};
use crate::detector::corpus::Corpus;
use crate::pipeline::inputs::{Model, identify};
use crate::probing::Chunks;
use crate::store::{DatasetEntry, Manifest, Pair};

/// The index of the model that is `wanted` by name, or by where it is now.
pub fn model(manifest: &mut Manifest, wanted: Option<&String>, events: &Events) -> Result<usize> {
    let models = &mut manifest.models;
    let names = list(models.iter().map(|model| &model.name));
    let Some(wanted) = wanted else {
        return match models.len() {
            1 => Ok(0),
            _ => Err(Error::Setting(format!(
                "pass --model with one of the run's models: {names}"
            ))),
        };
    };
    let source = identify(wanted);
    let is_folder = Path::new(wanted).is_dir();
    if let Some(index) =
        (models.iter()).position(|m| m.source == source || !is_folder && m.name == *wanted)
    {
        return Ok(index);
    }
    let Model {
        checkpoint,
        entry: found,
    } = Model::open(wanted, &events.hub(), None, events)?;
    let index = models
        .iter()
        .position(|model| checkpoint.has_revision(&model.revision));
    let index = index.ok_or_else(|| Error::WrongModel {
        expected: names,
        found: format!("{wanted} at revision {}", found.revision),
    })?;
    models[index].source = found.source;
    Ok(index)
}

/// That model on the datasets that are `wanted`, or else on all that the run shows.
pub fn pairs<'a>(manifest: &'a Manifest, model: usize, wanted: &[String]) -> Result<Vec<Pair<'a>>> {
    let is = |dataset: &DatasetEntry, name: &str| {
        let is_topic = name == "starter" && dataset.source.starts_with("starter-");
        is_topic || dataset.name == name || dataset.source == identify(name)
    };
    let datasets = &manifest.datasets;
    if let Some(name) = wanted
        .iter()
        .find(|name| !datasets.iter().any(|data| is(data, name)))
    {
        let known = list(datasets.iter().map(|dataset| &dataset.name));
        return Err(Error::Setting(format!(
            "the run has no dataset `{name}`; it has {known}"
        )));
    }
    if wanted.is_empty() {
        return Ok(manifest.shown_pairs(model).collect());
    }
    let pairs = (0..datasets.len()).map(|data| manifest.pair(model, data));
    Ok(pairs
        .filter(|pair| wanted.iter().any(|name| is(pair.dataset, name)))
        .collect())
}

pub fn corpus<'a>(all: &'a [Chunks<'a>], events: &Events) -> Result<Corpus<'a>> {
    let mut parts = Vec::new();
    for chunks in all {
        let sample = chunks.every_reply().map_err(|missing| {
            let pair = chunks.pair.label();
            let reason =
                format!("{pair} is unfinished ({missing}); repeat its `truthpath run` command");
            Error::content(chunks.folder.root(), reason)
        })?;
        parts.push((chunks.pair, sample));
    }
    if parts.is_empty() {
        return Err(Error::Untrainable(
            "the run shows no dataset; name one with --data".into(),
        ));
    }
    let corpus = Corpus::new(&parts)?;
    if let Some(notice) = &corpus.notice {
        events.notice(notice);
    }
    Ok(corpus)
}
