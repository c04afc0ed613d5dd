//! The paper's claims, and the evidence for each.

mod page;
mod rule;

use truthpath_probe::Estimate;

use crate::base::list;
use crate::config::Experiment;
use crate::probing::measures::{Stat, compare, parts};
use crate::probing::{Case, Probed};
use crate::store::table::row;
pub use rule::Conclusion;

/// How [`Effect::gap`] is controlled, in words.
pub const MATCHED: &str = "the probe's own verdict and confidence";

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
    /// For a gap between the pathways, how many questions `net` rests on.
    pub within_band_n: Option<usize>,
    /// Which control it is, for a claim that has several.
    pub control_name: Option<String>,
    /// Whether each fold has a layer of its own, in place of the best one.
    pub layer_by_fold: bool,
    /// Where the measure departs from its definition.
    pub note: Option<String>,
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
            within_band_n: None,
            control_name: None,
            layer_by_fold: false,
            note: None,
            pathways: [None; 2],
        }
    }

    /// For a claim that the mean of `value` is higher on Q-Anchored than on A-Anchored questions.
    pub fn gap(probed: &Probed, layer: usize, value: impl Fn(&Case) -> Option<f64>) -> Self {
        let means = compare(probed, layer, value);
        Self {
            within_band_n: Some(means.within_band_n),
            pathways: [&means.q, &means.a].map(|mean| parts(mean)[0]),
            ..Self::new(
                means.sizes[2],
                [means.gap, means.expected_gap, means.within_band_gap],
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
        let n = first.sizes[2];
        let net = net.all.map(|net| net.as_difference(n as f64));
        Self::new(n, [first.all, second.all, net])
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
        within_band_n: Option<usize>,
        control_name: String,
        note: Option<String>,
    }
}

/// One claim on one model and dataset.
pub struct Judged {
    pub claim: &'static Claim,
    pub model: String,
    pub dataset: String,
    layer: Option<usize>,
    /// Set once the experiment has been presented.
    experiment: Option<Experiment>,
    pub effect: Effect,
    pub verdict: Conclusion,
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
                layer: probed.layer.filter(|_| !effect.layer_by_fold),
                experiment: None,
                verdict: Conclusion::of(&effect, claim.null),
                effect,
            },
        );
    }

    /// One claim on each model and dataset.
    pub fn named(&self, name: &str) -> Vec<&Judged> {
        self.0.iter().filter(|one| one.claim.name == name).collect()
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
    pub fn control_name(&self) -> &str {
        (self.effect.control_name.as_deref()).unwrap_or(self.claim.control)
    }

    /// Why the value or the net figure is missing.
    fn reason(&self) -> Option<String> {
        self.effect.value.clone().and(self.effect.net.clone()).err()
    }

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
            reason: self.reason(),
            within_band_n: effect.within_band_n,
            control_name: self.control_name().into(),
            note: effect.note.clone(),
        }
    }
}
