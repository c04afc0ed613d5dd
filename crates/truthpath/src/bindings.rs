//! What the command and the Python package share.

use crate::detect::Detector;

/// Fetches the detector's model now, and not at its first use.
pub fn download(detector: &Detector) -> crate::Result<()> {
    Ok(detector.intake.checkpoint.weights().map(drop)?)
}

/// Makes scoring fail between two passes of the model once `pause` says so.
pub fn pause_when(detector: &mut Detector, pause: impl Fn() -> bool + Send + Sync + 'static) {
    detector.pause = Some(Box::new(pause));
}

/// The hub that the environment describes, with its downloads as events.
pub fn hub(on_event: impl Fn(crate::Event<'_>) + Send + Sync + 'static) -> truthpath_model::Hub {
    crate::base::Events::new(on_event).hub()
}

pub use crate::detector::lines::{Detail, Row, is_full, row_options, score_rows};
pub use crate::probing::layer_probe::{Classes, LayerProbe};
