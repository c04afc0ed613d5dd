//! The measures of a forecast by name, each with the kind of interval that it needs.

use super::Forecast;
use crate::{Estimate, auroc_trials};

/// The 95% point of χ² with as many degrees of freedom as calibration has bins.
const CHI_SQUARE_95: f64 = 18.307;

/// One of [`Forecast`]'s measures.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Measure {
    /// [`Forecast::auroc`].
    Auroc,
    /// [`Forecast::average_precision`] of this class.
    AveragePrecision(bool),
    /// [`Forecast::brier`].
    Brier,
    /// [`Forecast::calibration_error`].
    CalibrationError,
    /// [`Forecast::recall_at`] this false-positive rate.
    RecallAt(f64),
}

impl Measure {
    /// Its value under these weights.
    pub fn of(self, forecast: &Forecast, weights: &[f64]) -> Option<f64> {
        match self {
            Self::Auroc => forecast.auroc(weights),
            Self::AveragePrecision(class) => forecast.average_precision(class, weights),
            Self::Brier => forecast.brier(weights),
            Self::CalibrationError => forecast.calibration_error(weights),
            Self::RecallAt(rate) => forecast.recall_at(rate, weights),
        }
    }

    /// How many trials it rests on in these forecasts together, for [`Estimate::as_difference`].
    pub fn trials(self, forecasts: &[&Forecast]) -> f64 {
        let labels = forecasts.iter().flat_map(|forecast| forecast.labels());
        let count = |class| labels.clone().filter(|&label| label == class).count() as f64;
        match self {
            Self::Auroc => auroc_trials(labels),
            Self::AveragePrecision(class) => count(class),
            Self::RecallAt(_) => count(false),
            Self::Brier | Self::CalibrationError => count(false) + count(true),
        }
    }

    /// Completes the resampled interval of its mean over these forecasts.
    pub fn interval(self, resampled: Estimate, forecasts: &[&Forecast]) -> Estimate {
        let trials = self.trials(forecasts);
        match self {
            Self::Brier => resampled.as_difference(trials).within(0.0, 1.0),
            // Noise alone gives an error, and gives the resamples a larger one still. By
            // Cauchy-Schwarz it adds no more than this, 19 times in 20.
            Self::CalibrationError => {
                let noise = |forecast: &&Forecast| {
                    let rows = forecast.labels().count();
                    let brier = forecast.brier(&vec![1.0; rows]).unwrap_or(0.0);
                    (CHI_SQUARE_95 * brier / rows as f64).sqrt()
                };
                let noise = forecasts.iter().map(noise).sum::<f64>() / forecasts.len() as f64;
                let lowered = resampled.including(resampled.value - noise, resampled.high);
                lowered.as_difference(trials).within(0.0, 1.0)
            }
            _ => resampled.as_share(trials),
        }
    }
}
