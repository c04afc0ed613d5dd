//! The weighted log-loss of a set of rows, as a function of their logits.

use super::vector::vectorised;

/// The labels and weights of some rows. Padding has weight 0.
#[derive(Default)]
pub(super) struct Loss {
    /// 1 for `true`, -1 for `false`.
    signs: Vec<f32>,
    weights: Vec<f32>,
}

/// The loss's first and second derivatives with respect to each row's logit.
#[derive(Default)]
pub(super) struct Derivatives {
    pub(super) first: Vec<f32>,
    pub(super) second: Vec<f32>,
}

impl Loss {
    /// Appends `labels`, weighted by class and padded to `rows`.
    pub(super) fn extend(&mut self, labels: &[bool], class_weights: [f32; 2], rows: usize) {
        let end = self.signs.len() + rows;
        self.signs
            .extend(labels.iter().map(|&label| if label { 1.0 } else { -1.0 }));
        self.weights.extend(
            labels
                .iter()
                .map(|&label| class_weights[usize::from(label)]),
        );
        self.signs.resize(end, 0.0);
        self.weights.resize(end, 0.0);
    }

    pub(super) fn value(&self, logits: &[f32]) -> f64 {
        let row_loss = |((logit, sign), weight): ((&f32, &f32), &f32)| {
            let error = -sign * logit;
            f64::from(weight * (error.max(0.0) + (1.0 + decay(error.abs())).ln()))
        };
        logits
            .iter()
            .zip(&self.signs)
            .zip(&self.weights)
            .map(row_loss)
            .sum()
    }

    pub(super) fn differentiate(&self, logits: &[f32], out: &mut Derivatives) {
        out.first.resize(logits.len(), 0.0);
        out.second.resize(logits.len(), 0.0);
        let outputs = out.first.iter_mut().zip(&mut out.second);
        let inputs = logits.iter().zip(&self.signs).zip(&self.weights);
        vectorised!(
            for ((first, second), ((logit, sign), weight)) in outputs.zip(inputs) {
                // Both probabilities are formed directly: 1 - p would lose the small one.
                let odds = decay(logit.abs());
                let likelier = 1.0 / (1.0 + odds);
                let rarer = odds * likelier;
                let wrong = if sign * logit > 0.0 { rarer } else { likelier };
                *first = -sign * weight * wrong;
                *second = weight * likelier * rarer;
            }
        );
    }
}

/// `exp(-x)` for `x >= 0`, in operations that vectorise, which the standard library's do not.
/// It levels off at `x = 30`, so that products with it never become slow subnormal numbers.
#[inline(always)]
fn decay(x: f32) -> f32 {
    /// Adding 1.5 · 2²³ rounds to an integer, and leaves it in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    const TAYLOR: [f32; 7] = [
        1.0 / 720.0,
        1.0 / 120.0,
        1.0 / 24.0,
        1.0 / 6.0,
        0.5,
        1.0,
        1.0,
    ];
    let exponent = -(if x > 30.0 { 30.0 } else { x });
    let rounded = exponent * std::f32::consts::LOG2_E + ROUNDER;
    let rest = exponent - (rounded - ROUNDER) * std::f32::consts::LN_2;
    let power_of_two = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    let mut series = 1.0 / 5040.0;
    for coefficient in TAYLOR {
        series = series * rest + coefficient;
    }
    power_of_two * series
}

#[cfg(test)]
mod tests {
    #[test]
    fn decay_matches_the_exponential() {
        for step in 0..=30_000u16 {
            let x = f32::from(step) / 1000.0;
            let ratio = f64::from(super::decay(x)) / f64::from(-x).exp();
            assert!(
                (ratio - 1.0).abs() < 1e-7 * f64::from(2.0 + x),
                "at {x}: {ratio}"
            );
        }
    }
}
