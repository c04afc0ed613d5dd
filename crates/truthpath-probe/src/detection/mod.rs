//! What turns a probe into a detector: calibration, thresholds, and the measures and curves by
//! which detectors are compared. [`CrossFit::nested`](crate::CrossFit::nested) gives the validation
//! scores to choose them on.
//!
//! ```
//! use truthpath_probe::detection::{Calibration, Forecast};
//!
//! let (scores, labels) = ([-3.0, -1.0, 0.5, 1.0, 4.0], [false, false, true, false, true]);
//! let calibration = Calibration::fit(&scores, &labels)?;
//! let probabilities = scores.map(|score| calibration.apply(score));
//! let forecast = Forecast::new(&probabilities, &labels, &[0; 5])?;
//! assert!(forecast.brier(&[1.0; 5]).is_some_and(|brier| brier < 0.2));
//! # Ok::<(), truthpath_probe::Error>(())
//! ```

mod calibration;
mod cuts;
mod forecast;
mod measure;
mod network;

pub use calibration::{Calibration, logistic};
pub use cuts::{Cut, cuts};
pub use forecast::{Bin, Forecast};
pub use measure::Measure;
pub use network::{Mlp, mlp_logits};
