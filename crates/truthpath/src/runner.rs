//! Loading a model: whole, or only as deep as a pass needs it.

use truthpath_extract::{Engine, Options, Plan};
use truthpath_model::{Checkpoint, Weights};

use crate::event::Events;
use crate::text::list;
use crate::{Devices, Error, Result};

/// `what` names the model in the notice.
pub fn load(what: &str, weights: &Weights, plan: &Plan, events: &Events) -> Result<Engine> {
    let devices = list(plan.shares().iter().map(|share| &share.device));
    events.notice(format!(
        "Loading {what} on {devices} in {}",
        plan.precision()
    ));
    Ok(Engine::load(weights, plan)?)
}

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
        let purpose = if gradients { ", with gradients," } else { "" };
        let what = format!("{layers} layers of {}{purpose}", self.name);
        load(&what, &self.checkpoint.weights()?, &plan, &self.events)
    }
}
