#![doc = include_str!("../README.md")]

mod bootstrap;
mod comparison;
mod cross_fit;
mod density;
pub mod detection;
mod error;
mod folds;
mod interval;
mod layers;
mod matrix;
mod metrics;
mod params;
mod probe;
mod ranking;
mod solver;

pub use bootstrap::{Bootstrap, Estimate};
pub use comparison::{Comparison, Observation};
pub use cross_fit::CrossFit;
pub use density::Density;
pub use error::{Error, Result};
pub use folds::Folds;
pub use interval::auroc_trials;
pub use layers::for_each_layer;
pub use matrix::Matrix;
pub use metrics::{Interval, auroc, cohen_kappa, fold_auroc, wilson};
pub use params::Params;
pub use probe::Probe;
pub use ranking::Ranking;
