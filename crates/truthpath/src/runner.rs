//! A model that is loaded only as deep as a pass needs it.

use truthpath_extract::{Engine, Options, Plan};
use truthpath_model::Checkpoint;

use crate::event::Events;
use crate::text::list;
use crate::{Devices, Error, Result};

pub struct Runner {
    pub checkpoint: Checkpoint,
    pub name: String,
    pub options: Options,
    pub events: Events,
}

impl Runner {
    /// An engine of at least the first `layers`.
    pub fn engine(&self, layers: usize, gradients: bool) -> Result<Engine> {
        let (config, mut options) = (self.checkpoint.config(), self.options.clone());
        let layers = match &options.devices {
            // Each device that was named must get a layer.
            Devices::List(devices) => layers.max(devices.len()).min(config.layers),
            _ => layers,
        };
        (options.layers, options.gradients) = (Some(layers), gradients);
        let plan =
            Plan::new(config, &options).map_err(|cause| Error::placement(&self.name, cause))?;
        self.events.notice(format!(
            "Loading {layers} layers of {} on {}{}",
            self.name,
            list(plan.shares().iter().map(|share| &share.device)),
            if gradients { ", with gradients" } else { "" },
        ));
        Ok(Engine::load(&self.checkpoint.weights()?, &plan)?)
    }
}
