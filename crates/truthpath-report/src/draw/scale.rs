//! From values to positions along an axis, and round numbers to mark on it.

use crate::Axis;
use crate::text::fixed;

pub(super) struct Tick {
    pub value: f64,
    pub label: String,
}

/// The values at the two ends of an axis; `low` is under `high`.
#[derive(Clone, Copy)]
pub(super) struct Span {
    low: f64,
    high: f64,
    whole_numbers: bool,
}

/// Values are held within this, so that no difference of two overflows.
const LARGEST: f64 = 1e300;

impl Span {
    pub fn new(axis: &Axis, values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values
            .chain(axis.covers.iter().copied())
            .filter(|value| value.is_finite())
            .map(|value| value.clamp(-LARGEST, LARGEST))
            .fold(None, |ends: Option<(f64, f64)>, value| {
                Some(ends.map_or((value, value), |(low, high)| {
                    (low.min(value), high.max(value))
                }))
            })
            .unwrap_or((0.0, 1.0));
        let size = low.abs().max(high.abs());
        let is_one_value = high - low <= (size * 1e-9).max(1.0 / LARGEST);
        let pad = if is_one_value {
            (size * 1e-3).max(0.5)
        } else {
            0.0
        };
        Self {
            low: low - pad,
            high: high + pad,
            whole_numbers: axis.whole_numbers,
        }
    }

    /// Where `value` lies, from 0 at the low end to 1 at the high end.
    pub fn fraction(self, value: f64) -> f64 {
        ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    /// The axis' categories, or else [`Span::ticks`].
    pub fn ticks_of(self, axis: &Axis, parts: f64) -> Vec<Tick> {
        if axis.categories.is_empty() {
            return self.ticks(parts);
        }
        let named = |(index, name): (usize, &String)| Tick {
            value: index as f64,
            label: name.clone(),
        };
        axis.categories.iter().enumerate().map(named).collect()
    }

    pub fn length(self) -> f64 {
        self.high - self.low
    }

    /// Multiples of the least 1, 2 or 5 times a power of ten that cuts the span into at most `parts`.
    pub fn ticks(self, parts: f64) -> Vec<Tick> {
        const SLACK: f64 = 1e-6;
        let least = if self.whole_numbers { 1.0 } else { 0.0 };
        let rough = ((self.high - self.low) / parts).max(least) * (1.0 - SLACK);
        let power = rough.log10().floor() as i32;
        let (digit, power) = [1.0, 2.0, 5.0]
            .into_iter()
            .find(|digit| digit * 10f64.powi(power) >= rough)
            .map_or((1.0, power + 1), |digit| (digit, power));
        let step = digit * 10f64.powi(power);

        let first = (self.low / step - SLACK).ceil() as i64;
        let last = (self.high / step + SLACK).floor() as i64;
        (first..=last)
            .map(|multiple| {
                let value = multiple as f64 * step;
                let label = match power {
                    _ if multiple == 0 && power.abs() > 5 => "0".to_owned(),
                    -5..=5 => fixed(value, power.min(0).unsigned_abs() as u8),
                    _ => format!("{}e{power}", multiple as f64 * digit),
                };
                Tick {
                    value,
                    label: label.replace('-', "−"),
                }
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis, low: f64, high: f64, parts: f64) -> String {
        let ticks = Span::new(&axis, [low, high].into_iter()).ticks(parts);
        ticks
            .into_iter()
            .map(|tick| tick.label)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn ticks_are_round() {
        let plain = || Axis::new("");
        assert_eq!(labels(plain(), 0.0, 100.0, 7.0), "0 20 40 60 80 100");
        assert_eq!(
            labels(plain(), 0.4, 1.0, 7.0),
            "0.4 0.5 0.6 0.7 0.8 0.9 1.0"
        );
        assert_eq!(labels(plain(), -0.6, 1.0, 4.0), "−0.5 0.0 0.5 1.0");
        assert_eq!(labels(plain(), 0.0, 4e7, 2.0), "0 2e7 4e7");
    }

    #[test]
    fn layers_get_whole_ticks() {
        let layers = || Axis::new("").whole_numbers();
        assert_eq!(labels(layers(), 0.0, 1.0, 9.0), "0 1");
        assert_eq!(labels(layers(), 3.0, 3.0, 9.0), "3");
        assert_eq!(labels(layers(), 0.0, 79.0, 9.0), "0 10 20 30 40 50 60 70");
    }
}
