//! The paper's claims, and the one rule that gives each its verdict.

mod page;

use truthpath_probe::Estimate;

use crate::base::{list, named};
use crate::probing::measures::{Stat, compare, parts};
use crate::probing::{Case, Probed};
use crate::store::table::row;

/// A gap counts as explained where matching leaves less than this share of it.
const LEAST_LEFT: f64 = 0.2;

/// How [`Effect::gap`] is controlled, in words.
pub const MATCHED: &str = "the gap that the probe's own verdict and confidence would give";

/// What is claimed, and what is measured to judge it.
pub struct Claim {
    /// Its name in the table.
    pub name: &'static str,
    pub statement: &'static str,
    pub published: &'static str,
    pub measure: &'static str,
    pub control: &'static str,
    /// The measure's value if there is nothing to find. The claim is that it lies above.
    pub null: f64,
    /// Whether the page shows the figures times 100.
    pub in_points: bool,
}

/// The measured effect behind a claim, with its control, for one model on one dataset.
pub struct Effect {
    pub n: usize,
    pub value: Stat,
    pub control: Stat,
    /// What is left once the control is accounted for, from the same resamples.
    pub net: Stat,
    /// The share of `value` that `net` must reach for the claim to hold.
    pub least_left: f64,
    /// The means of Q and A, where the value is their gap.
    pub pathways: [Option<f64>; 2],
}

impl Effect {
    /// From value, control and net, in that order.
    pub fn new(n: usize, [value, control, net]: [Stat; 3]) -> Self {
        Self {
            n,
            value,
            control,
            net,
            least_left: 0.0,
            pathways: [None; 2],
        }
    }

    /// For a claim that the mean of `value` is higher on Q-Anchored than on A-Anchored questions.
    pub fn gap(probed: &Probed, layer: usize, value: impl Fn(&Case) -> Option<f64>) -> Self {
        let means = compare(probed, layer, value);
        Self {
            least_left: LEAST_LEFT,
            pathways: [&means.q, &means.a].map(|mean| parts(mean)[0]),
            ..Self::new(
                means.sizes[2],
                [means.gap, means.expected_gap, means.matched_gap],
            )
        }
    }

    /// For a claim that the first of two quantities is the larger, over both pathways.
    pub fn versus(
        probed: &Probed,
        layer: usize,
        both: impl Fn(&Case) -> Option<(f64, f64)>,
    ) -> Self {
        let mean =
            |part: fn((f64, f64)) -> f64| compare(probed, layer, |case| both(case).map(part));
        let (first, second, net) = (mean(|v| v.0), mean(|v| v.1), mean(|v| v.0 - v.1));
        Self::new(first.sizes[2], [first.all, second.all, net.all])
    }

    pub fn none(reason: &str) -> Self {
        Self::new(0, [(); 3].map(|()| Err(reason.to_owned())))
    }

    /// For a claim that a difference is negative.
    pub fn reversed(self) -> Self {
        // Subtracting from 0 gives no -0.
        let reverse = |stat: Stat| {
            stat.map(|found| Estimate {
                value: 0.0 - found.value,
                low: 0.0 - found.high,
                high: 0.0 - found.low,
            })
        };
        Self {
            value: reverse(self.value),
            control: reverse(self.control),
            net: reverse(self.net),
            ..self
        }
    }

    fn verdict(&self, null: f64) -> Conclusion {
        match (&self.value, &self.net) {
            (Ok(value), _) if value.low <= null => Conclusion::DoesNotHold,
            (Ok(value), Ok(net)) if net.low > 0.0 && net.value >= self.least_left * value.value => {
                Conclusion::Holds
            }
            (Ok(_), Ok(_)) => Conclusion::Explained,
            _ => Conclusion::TooFew,
        }
    }
}

named! {
    /// What a run says about a claim. The table calls it the verdict.
    Conclusion {
        Holds = "holds",
        Explained = "explained by the control",
        DoesNotHold = "does not hold",
        TooFew = "too few questions",
    }
}

row! {
    /// One claim on one model and dataset.
    ClaimRow {
        model: String,
        dataset: String,
        claim: String,
        verdict: String,
        layer: Option<usize>,
        n: usize,
        published: String,
        q: Option<f64>,
        a: Option<f64>,
        value: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        control: Option<f64>,
        control_ci_low: Option<f64>,
        control_ci_high: Option<f64>,
        net: Option<f64>,
        net_ci_low: Option<f64>,
        net_ci_high: Option<f64>,
        reason: Option<String>,
    }
}

struct Judged {
    claim: &'static Claim,
    model: String,
    dataset: String,
    layer: Option<usize>,
    effect: Effect,
    verdict: Conclusion,
}

/// By claim, then by model and dataset.
#[derive(Default)]
pub struct Claims(Vec<Judged>);

impl Claims {
    /// Judges the claim on the evidence at the pair's best layer.
    pub fn judge(
        &mut self,
        claim: &'static Claim,
        probed: &Probed,
        effect: impl FnOnce(usize) -> Effect,
    ) {
        let no_probe = || Effect::none(&probed.reason(0).unwrap_or_default());
        let effect = probed.layer.map_or_else(no_probe, effect);
        let last_of_kind = self.0.iter().rposition(|one| one.claim.name == claim.name);
        self.0.insert(
            last_of_kind.map_or(self.0.len(), |at| at + 1),
            Judged {
                claim,
                model: probed.pair.model.name.clone(),
                dataset: probed.pair.dataset.name.clone(),
                layer: probed.layer,
                verdict: effect.verdict(claim.null),
                effect,
            },
        );
    }

    pub fn rows(&self) -> Vec<ClaimRow> {
        self.0.iter().map(Judged::row).collect()
    }

    pub fn tally(&self) -> Option<String> {
        let counts = Conclusion::ALL.iter().filter_map(|&verdict| {
            let count = self.0.iter().filter(|one| one.verdict == verdict).count();
            (count > 0).then(|| format!("{verdict} ({count})"))
        });
        let tally = format!(
            "The paper's claims: {}. See tables/claims.csv.",
            list(counts)
        );
        (!self.0.is_empty()).then_some(tally)
    }
}

impl Judged {
    fn row(&self) -> ClaimRow {
        let effect = &self.effect;
        let [value, ci_low, ci_high] = parts(&effect.value);
        let [control, control_ci_low, control_ci_high] = parts(&effect.control);
        let [net, net_ci_low, net_ci_high] = parts(&effect.net);
        ClaimRow {
            model: self.model.clone(),
            dataset: self.dataset.clone(),
            claim: self.claim.name.into(),
            verdict: self.verdict.to_string(),
            layer: self.layer,
            n: effect.n,
            published: self.claim.published.into(),
            q: effect.pathways[0],
            a: effect.pathways[1],
            value,
            ci_low,
            ci_high,
            control,
            control_ci_low,
            control_ci_high,
            net,
            net_ci_low,
            net_ci_high,
            reason: effect.value.clone().and(effect.net.clone()).err(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn around(value: f64, reach: f64) -> Stat {
        Ok(Estimate {
            value,
            low: value - reach,
            high: value + reach,
        })
    }

    #[test]
    fn each_verdict_has_its_case() {
        let verdict = |value, net| {
            let effect = Effect::new(0, [value, around(0.0, 0.0), net]);
            Effect {
                least_left: 0.2,
                ..effect
            }
            .verdict(0.0)
        };
        assert_eq!(
            verdict(around(0.5, 0.1), around(0.2, 0.1)),
            Conclusion::Holds
        );
        assert_eq!(
            verdict(around(0.5, 0.1), around(0.2, 0.3)),
            Conclusion::Explained
        );
        assert_eq!(
            verdict(around(0.5, 0.1), around(0.05, 0.01)),
            Conclusion::Explained
        );
        assert_eq!(
            verdict(around(0.5, 0.6), around(0.2, 0.1)),
            Conclusion::DoesNotHold
        );
        assert_eq!(
            verdict(around(-0.5, 0.1), around(0.2, 0.1)),
            Conclusion::DoesNotHold
        );
        assert_eq!(
            verdict(around(0.5, 0.1), Err(String::new())),
            Conclusion::TooFew
        );
        assert_eq!(
            verdict(Err(String::new()), around(0.2, 0.1)),
            Conclusion::TooFew
        );
    }
}
