//! Linear probes on activations: grouped cross-fitting, metrics and intervals.
//!
//! ```
//! use truthpath_probe::{CrossFit, Folds, Matrix, Params, fold_auroc};
//!
//! // Sixty rows of two features; the first leans toward the label.
//! let labels: Vec<bool> = (0..60).map(|row| row % 3 == 0).collect();
//! let values: Vec<f32> = (0..60)
//!     .flat_map(|row| [(row as f32).sin() + 2.0 * f32::from(labels[row]), (row as f32).cos()])
//!     .collect();
//! let groups: Vec<usize> = (0..60).map(|row| row / 2).collect();
//!
//! let x = Matrix::new(&values, 2)?;
//! let folds = Folds::stratified(&labels, &groups, 5, 0)?;
//! let scores = CrossFit::new(x, &labels, &folds, &Params::default())?.predict(x)?;
//! assert!(fold_auroc(&scores, &labels, &folds)? > 0.95);
//! # Ok::<(), truthpath_probe::Error>(())
//! ```
//!
//! Where a number cannot be had, an [`Error`] states the reason. On one kind of processor,
//! results are the same bit for bit whatever the number of threads. The crate does no I/O.

mod bootstrap;
mod comparison;
mod cross_fit;
mod density;
pub mod detection;
mod error;
mod folds;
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
pub use layers::for_each_layer;
pub use matrix::Matrix;
pub use metrics::{Interval, auroc, cohen_kappa, fold_auroc, wilson};
pub use params::Params;
pub use probe::Probe;
pub use ranking::Ranking;
