//! How much the probe depends on attention to the question, question by question.

mod gradients;

use serde_json::json;
use truthpath_probe::{Density, Estimate};
use truthpath_report::Panel;

use super::claims::{Claim, Effect};
use super::shared::charts::{
    INTERVALS, at_best_layers, density_curve, density_panel, density_points, nothing_to_draw,
    of_dataset,
};
use super::steps::{self, Step};
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::config::Position;
use crate::probing::Probed;
use crate::probing::measures::{MIN_GROUP, parts};
use crate::store::Pair;
use crate::store::table::row;
use gradients::{QuestionSaliency, SALIENCY};

const NAME: &str = "saliency";
/// The questions of one step: the unit of resuming and sharding.
const PART: usize = 32;
/// Two peaks need enough questions for two groups.
const FEWEST: usize = 2 * MIN_GROUP;
/// The curve ends a quarter past this share of the values, so that a stray one cannot squeeze it.
const SHOWN: f64 = 0.975;

const CLAIM: Claim = Claim {
    name: NAME,
    statement: "Saliency has two peaks",
    published: "two peaks, one near 0",
    measure: "The depth of the valley between two peaks in the density of the loss's saliency, as a share \
              of the highest peak. Up to 0.1 counts as one peak.",
    control: "the same for the logit's saliency, which lacks the loss's factor |p − y|. The net figure \
              is this depth minus 0.1, so the claim holds only if both have two peaks",
    null: 0.1,
    in_points: false,
};

/// What is differentiated, and on which edges.
struct Kind {
    target: &'static str,
    edges: &'static str,
    title: &'static str,
    value: fn(&QuestionSaliency) -> Option<f64>,
}

const KINDS: [Kind; 4] = [
    Kind {
        target: "loss",
        edges: "answer",
        title: "loss, E_Q → E_A",
        value: |row| row.loss_to_answer,
    },
    Kind {
        target: "logit",
        edges: "answer",
        title: "logit, E_Q → E_A",
        value: |row| row.logit_to_answer,
    },
    Kind {
        target: "loss",
        edges: "all",
        title: "loss, E_Q → all",
        value: |row| row.loss_to_all,
    },
    Kind {
        target: "logit",
        edges: "all",
        title: "logit, E_Q → all",
        value: |row| row.logit_to_all,
    },
];

row! {
    /// One point of one density.
    DensityRow {
        model: String,
        dataset: String,
        layer: Option<usize>,
        target: String,
        edges: String,
        n: usize,
        saliency: Option<f64>,
        /// `saliency` over the sample's mean. The density is per unit of this.
        relative: Option<f64>,
        density: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        reason: Option<String>,
    }
}

pub struct Saliency;

impl Procedure for Saliency {
    fn steps(&self, pair: Pair) -> Vec<Step> {
        let size = pair.reporting().gradient_sample.min(pair.dataset.questions);
        let step = |start: usize| {
            let end = size.min(start + PART);
            Step {
                key: json!([start, end]),
                gradients: end - start,
                ..Step::new(
                    format!("{NAME}-{:05}", start / PART),
                    0,
                    move |context, into| gradients::make(context, into, start..end),
                )
            }
        };
        (0..size).step_by(PART).map(step).collect()
    }

    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let (mut table, mut panels) = (Vec::new(), Vec::new());
        for pairs in results.by_model() {
            let mut series = KINDS.map(|_| Vec::new());
            for probed in pairs {
                let Some(parts) = steps::read(probed, &self.steps(probed.pair), SALIENCY)? else {
                    continue;
                };
                let rows: Vec<QuestionSaliency> = parts.concat();
                let spreads = KINDS.map(|kind| Spread::new(probed, &rows, &kind));
                for ((kind, spread), series) in KINDS.iter().zip(&spreads).zip(&mut series) {
                    let points = tabulate(probed, kind, spread, &mut table);
                    series.push(of_dataset(results, probed, "", points));
                }
                // Nothing that is read before the answer depends on the answer's own attention.
                let before = probed.pair.reading().1 == Position::BeforeAnswer;
                let [loss, logit] = [0, 1].map(|kind| &spreads[kind + 2 * usize::from(before)]);
                out.claims
                    .judge(&CLAIM, probed, |_| effect(probed, loss, logit));
            }
            panels.extend(KINDS.iter().zip(series).map(|(kind, series)| {
                let title = format!("{}: {}", pairs[0].pair.model.name, kind.title);
                let is_own = |row: &&DensityRow| {
                    let model = pairs[0].pair.model.name.as_str();
                    [&*row.model, &row.target, &row.edges] == [model, kind.target, kind.edges]
                };
                let reason = table
                    .iter()
                    .find(is_own)
                    .and_then(|row| row.reason.as_deref());
                let panel = density_panel(&title, "Saliency over Its Mean")
                    .when_empty(nothing_to_draw(reason));
                series.into_iter().fold(panel, Panel::series)
            }));
        }
        let sample = results.setting(|reporting| reporting.gradient_sample);
        let figure = at_best_layers("Saliency of Attention to the Question", results, panels.into_iter())
            .columns(2)
            .note(format!(
                "Up to {sample} questions of each dataset, under the first seed. Saliency is |A · ∂/∂A|, summed \
                 over the edges from the question's exact tokens (E_Q) to the answer's (E_A) or to all later \
                 tokens, and averaged over heads and layers. {INTERVALS}"
            ))
            .guide(
                "The paper finds two peaks for the probe's loss, but the loss's gradient is the logit's times \
                 |p − y|, which alone puts a peak near 0 wherever the probe is sure and right. Two pathways \
                 should show in the logit's panels too.",
            );
        out.show("Saliency", &[], NAME, figure);
        out.table(NAME, &table)
    }
}

/// One kind of saliency over the sample, in units of its mean.
struct Spread {
    n: usize,
    mean: f64,
    density: Result<Density, String>,
}

impl Spread {
    fn new(probed: &Probed, rows: &[QuestionSaliency], kind: &Kind) -> Self {
        let placed = rows
            .iter()
            .filter_map(|row| probed.index_of(row.row).zip((kind.value)(row)));
        let mut values: Vec<_> = placed.collect();
        let n = values.len();
        let mean = values.iter().map(|one| one.1).sum::<f64>() / n as f64;
        values.iter_mut().for_each(|one| one.1 /= mean);
        values.sort_by(|a, b| a.1.total_cmp(&b.1));
        let density = match probed.layer {
            None => Err(probed.reason(0).unwrap_or_default()),
            _ if n < FEWEST => Err(format!(
                "{n} questions have a saliency, fewer than {FEWEST}"
            )),
            _ if mean == 0.0 => Err("every saliency is 0".into()),
            _ => {
                let end = 1.25 * values[(SHOWN * (n - 1) as f64) as usize].1.max(1.0);
                Density::new(&values, 0.0..=end).map_err(|why| why.to_string())
            }
        };
        Self { n, mean, density }
    }
}

/// Adds the density's rows, or one row with the reason, and returns its points.
fn tabulate(
    probed: &Probed,
    kind: &Kind,
    spread: &Spread,
    table: &mut Vec<DensityRow>,
) -> Vec<truthpath_report::Point> {
    let row = |relative: Option<f64>, height: &_| {
        let [density, ci_low, ci_high] = parts(height);
        DensityRow {
            model: probed.pair.model.name.clone(),
            dataset: probed.pair.dataset.name.clone(),
            layer: probed.layer,
            target: kind.target.into(),
            edges: kind.edges.into(),
            n: spread.n,
            saliency: relative.map(|relative| relative * spread.mean),
            relative,
            density,
            ci_low,
            ci_high,
            reason: height.clone().err(),
        }
    };
    match &spread.density {
        Ok(density) => {
            let curve = density_curve(probed, density);
            table.extend(curve.iter().map(|(x, height)| row(Some(*x), height)));
            density_points(&curve, spread.n)
        }
        Err(reason) => {
            table.push(row(None, &Err(reason.clone())));
            Vec::new()
        }
    }
}

fn effect(probed: &Probed, loss: &Spread, logit: &Spread) -> Effect {
    let depth = |spread: &Spread, less: f64| {
        let density = spread.density.as_ref().map_err(Clone::clone)?;
        let found = probed.estimate(|weights| density.valley(weights))?;
        let Estimate { value, low, high } = found.as_share(spread.n as f64);
        let [value, low, high] = [value, low, high].map(|depth| depth - less);
        Ok(Estimate { value, low, high })
    };
    Effect::new(
        loss.n,
        [
            depth(loss, 0.0),
            depth(logit, 0.0),
            depth(logit, CLAIM.null),
        ],
    )
}
