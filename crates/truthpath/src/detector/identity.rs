//! Opens the model that a detector was trained on, and refuses any other.

use std::path::Path;

use truthpath_extract::Options;
use truthpath_model::Checkpoint;

use super::LoadOptions;
use crate::base::{Error, Events, Result};
use crate::config::{Precision, Site};
use crate::inference::ModelLoader;
use crate::store::ModelEntry;

pub fn source(model: &ModelEntry, load: &LoadOptions) -> Result<String> {
    Ok(
        match load
            .model
            .as_ref()
            .filter(|&source| *source != model.source)
        {
            Some(source) => source.clone(),
            None if model.is_folder() && !Path::new(&model.source).is_dir() => {
                let reason = "the model is no longer here; pass --model with its folder";
                return Err(Error::content(model.source.as_ref(), reason));
            }
            None => model.pinned_source(),
        },
    )
}

pub fn open(
    model: &ModelEntry,
    load: &LoadOptions,
    sites: &[Site],
    events: &Events,
) -> Result<ModelLoader> {
    let source = source(model, load)?;
    let checkpoint = Checkpoint::open(&source, &events.hub())?;
    let config = checkpoint.config();
    if !checkpoint.has_revision(&model.revision)
        || (config.layers, config.width) != (model.layers, model.width)
    {
        return Err(Error::WrongModel {
            expected: format!("{} at revision {}", model.source, model.revision),
            found: format!("{source} at revision {}", checkpoint.revision()),
        });
    }
    let mut options = Options::default();
    options.devices = load.device.clone();
    options.precision = load.dtype;
    // A detector scores in the precision that it learnt from.
    options.prefer_int16 = model.dtype == Some(Precision::Int16);
    options.sites = sites.to_vec();
    Ok(ModelLoader {
        checkpoint,
        name: model.name.clone(),
        options,
        events: events.clone(),
    })
}
