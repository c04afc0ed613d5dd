use std::path::Path;

use truthpath_model::{Checkpoint, Hub};

use super::identify;
use crate::base::{Events, Result};
use crate::store::{Manifest, ModelEntry};

/// A checkpoint whose weights have not been touched.
pub struct Model {
    pub checkpoint: Checkpoint,
    pub entry: ModelEntry,
}

impl Model {
    pub fn open(
        source: &str,
        hub: &Hub,
        stored: Option<&Manifest>,
        events: &Events,
    ) -> Result<Self> {
        let mut checkpoint = Checkpoint::open(source, hub)?;
        let on_hub = !Path::new(source).is_dir();
        let source = identify(source);
        let repository = if on_hub {
            source.split('@').next().unwrap_or(&source)
        } else {
            &source
        };

        // If the model has a new commit on the hub, the run keeps the revision that it began with.
        let began =
            stored.and_then(|stored| stored.models.iter().find(|model| model.source == source));
        if let Some(began) = began.filter(|began| on_hub && began.revision != checkpoint.revision())
        {
            events.notice(format!(
                "{source} has moved on; staying with revision {}",
                began.revision
            ));
            checkpoint = Checkpoint::open(began.pinned_source(), hub)?;
        }

        let name = Path::new(repository)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        // The stored work's keys hold the revision as it was written then.
        let mut known = stored.iter().flat_map(|stored| &stored.models);
        let known = known.find(|model| {
            (model.source == source || model.name == name)
                && checkpoint.has_revision(&model.revision)
        });
        let entry = ModelEntry {
            name,
            source,
            revision: known
                .map_or(checkpoint.revision(), |model| &model.revision)
                .to_owned(),
            layers: checkpoint.config().layers,
            width: checkpoint.config().width,
            dtype: None,
            token_budget: None,
        };
        Ok(Self { checkpoint, entry })
    }
}
