//! The one rule that gives each claim its verdict.

use super::Effect;
use crate::base::named;

/// A smaller gap between the pathways is negligible. The paper's gaps are of 20 to 60 points.
const SIZEABLE_GAP: f64 = 0.1;
/// The same for any other effect.
const SIZEABLE: f64 = 0.05;

named! {
    /// What a run says about a claim. The table calls it the verdict.
    Conclusion {
        Holds = "holds",
        Explained = "explained by the control",
        NoOverlap = "cannot be told from the probe's verdict",
        Inconclusive = "inconclusive",
        DoesNotHold = "does not hold",
        TooFew = "too few questions",
    }
}

impl Conclusion {
    /// `null` is the effect's value if there is nothing to find.
    pub(super) fn of(effect: &Effect, null: f64) -> Self {
        let is_gap = effect.within_band_n.is_some();
        let sizeable = if is_gap { SIZEABLE_GAP } else { SIZEABLE };
        match (&effect.value, &effect.net) {
            (Err(_), _) => Self::TooFew,
            (Ok(value), _) if value.low <= null && value.high < null + sizeable => {
                Self::DoesNotHold
            }
            (_, Ok(net)) if net.high < 0.0 => Self::DoesNotHold,
            (_, Err(_)) if is_gap => Self::NoOverlap,
            (Ok(value), _) if value.low <= null => Self::Inconclusive,
            (_, Err(_)) => Self::TooFew,
            // Confidence still varies within a band, which can leave a small gap however many
            // questions there are.
            (_, Ok(net)) if net.high < sizeable && (is_gap || net.low <= 0.0) => Self::Explained,
            (_, Ok(net)) if net.low <= 0.0 => Self::Inconclusive,
            _ => Self::Holds,
        }
    }
}

#[cfg(test)]
mod tests {
    use truthpath_probe::Estimate;

    use super::Conclusion::*;
    use super::*;

    #[test]
    fn each_verdict_has_its_case() {
        let between = |ends: Option<(f64, f64)>| {
            let (low, high) = ends.ok_or_else(String::new)?;
            let value = (low + high) / 2.0;
            Ok(Estimate { value, low, high })
        };
        let clear = Some((0.4, 0.6));
        // The value, the net, and the verdicts for a gap and for any other effect.
        for (value, net, verdicts) in [
            (clear, Some((0.1, 0.3)), [Holds, Holds]),
            (clear, Some((0.01, 0.03)), [Explained, Holds]),
            (clear, Some((-0.1, 0.03)), [Explained, Explained]),
            (clear, Some((-0.1, 0.07)), [Explained, Inconclusive]),
            (clear, Some((0.0, 0.5)), [Inconclusive, Inconclusive]),
            (clear, Some((-0.4, -0.06)), [DoesNotHold, DoesNotHold]),
            (
                Some((0.0, 0.3)),
                Some((-0.388, -0.13)),
                [DoesNotHold, DoesNotHold],
            ),
            (clear, None, [NoOverlap, TooFew]),
            (Some((0.0, 0.3)), clear, [Inconclusive, Inconclusive]),
            (Some((0.0, 0.3)), None, [NoOverlap, Inconclusive]),
            (Some((-0.1, 0.07)), clear, [DoesNotHold, Inconclusive]),
            (Some((-0.6, -0.4)), None, [DoesNotHold, DoesNotHold]),
            (None, clear, [TooFew, TooFew]),
        ] {
            let found = [Some(100), None].map(|within_band_n| {
                let effect = Effect {
                    within_band_n,
                    ..Effect::new(100, [value, clear, net].map(between))
                };
                Conclusion::of(&effect, 0.0)
            });
            assert_eq!(found, verdicts, "{value:?}, {net:?}");
        }
    }
}
