//! Loading a model: whole, or only as deep as a pass needs it.

use truthpath_extract::{Device, Engine, Model, Options, Plan, Precision};
use truthpath_model::{Checkpoint, Weights};

use crate::base::{Error, Events, Result, list};
use crate::config::Devices;

/// Announces the loading, with `what` as the name of the model, and loads it.
pub fn load_engine(what: &str, weights: &Weights, plan: &Plan, events: &Events) -> Result<Engine> {
    let devices = list(plan.shares().iter().map(|share| &share.device));
    let precision = plan.precision();
    let why = match (plan.shares()[0].device, precision) {
        (Device::Cuda(_), Precision::F32) => " (bf16 is faster, and needs compute capability 8.0)",
        _ => "",
    };
    events.notice(format!("Loading {what} on {devices} in {precision}{why}"));
    for notice in weights.notices() {
        events.notice(notice);
    }
    let engine = Engine::load(weights, plan)?;
    for check in engine.checks() {
        if let Some(remedy) = &check.remedy {
            events.notice(format!("{}; {remedy}", check.found));
        }
    }
    Ok(engine)
}

/// A checkpoint with the options to load it with.
#[derive(Clone)]
pub struct ModelLoader {
    pub checkpoint: Checkpoint,
    pub name: String,
    pub options: Options,
    pub events: Events,
}

impl ModelLoader {
    /// The plan for the fewest layers that can be loaded, which settles the device and the precision.
    pub fn plan(&self) -> Result<Plan> {
        Ok(self.plan_for(1, false)?.1)
    }

    fn plan_for(&self, layers: usize, gradients: bool) -> Result<(usize, Plan)> {
        let (config, mut options) = (self.checkpoint.config(), self.options.clone());
        let layers = match &options.devices {
            // Each device that was named must get a layer.
            Devices::List(devices) => layers.max(devices.len()).min(config.layers),
            _ => layers,
        };
        (options.layers, options.gradients) = (Some(layers), gradients);
        let plan =
            Plan::new(config, &options).map_err(|cause| Error::placement(&self.name, cause))?;
        Ok((layers, plan))
    }

    /// The whole model, for texts.
    pub fn model(&self) -> Result<Model> {
        let engine = self.engine(self.checkpoint.config().layers, false)?;
        Ok(Model::new(engine, self.checkpoint.clone()))
    }

    /// An engine of at least the first `layers`.
    pub fn engine(&self, layers: usize, gradients: bool) -> Result<Engine> {
        let (layers, plan) = self.plan_for(layers, gradients)?;
        let purpose = if gradients { ", with gradients," } else { "" };
        let what = format!("{layers} layers of {}{purpose}", self.name);
        load_engine(&what, &self.checkpoint.weights()?, &plan, &self.events)
    }
}
