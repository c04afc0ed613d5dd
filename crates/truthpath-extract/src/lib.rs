#![doc = include_str!("../README.md")]

mod backend;
mod decoder;
mod device;
mod edit;
mod engine;
mod error;
mod footprint;
mod hardware;
mod intervention;
mod kernels;
mod layer;
mod outcome;
mod pages;
mod pass;
mod plan;
mod request;
mod sampling;
mod schedule;
mod scope;
mod texts;
mod values;
mod work;

pub use device::{Device, Devices, Precision};
pub use edit::{Edit, Positions};
pub use engine::Engine;
pub use error::{Cause, Error, Result};
pub use hardware::Check;
pub use intervention::{Intervention, Knockout, Readout};
pub use outcome::{Activations, EdgeGradients, Outcome, Site, TokenScore};
pub use plan::{Options, Plan, Share};
pub use request::{Reader, Reading, Request, Step};
pub use sampling::Sampling;
pub use scope::{Direction, Scope};
pub use texts::{Generation, Input, Model, Read, Reply, Results, Token, Vectors};
/// Checkpoints, tokenizers and prompts, in the version that the engine takes.
pub use truthpath_model as model;
pub use work::{Phase, Work};
