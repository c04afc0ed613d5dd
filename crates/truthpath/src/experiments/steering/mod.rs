//! Whether the model uses the probe's direction: later probes and the reply, with it added and subtracted.

mod pushes;

use std::collections::HashMap;

use serde_json::json;
use truthpath_report::{Axis, Section};

use super::shared::charts::{Chart, Curve};
use super::steps::{self, Step};
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::probing::Case;
use crate::probing::measures::{MeasureRow, compare};
use crate::store::Pair;
use pushes::{PUSHES, Pushed, VARIANTS};

const NAME: &str = "steering";

/// How far a variant lies from the clean pass.
type Change = fn(&Pushed, &Pushed) -> Option<f64>;

const MEASURES: [(&str, Change); 3] = [
    ("later_p", |clean, pushed| {
        over_later(clean, pushed, |before, after| after - before)
    }),
    ("later_flips", |clean, pushed| {
        over_later(clean, pushed, |before, after| {
            f64::from((before < 0.5) != (after < 0.5))
        })
    }),
    ("log_prob", |clean, pushed| {
        Some(pushed.log_prob? - clean.log_prob?)
    }),
];

fn over_later(clean: &Pushed, pushed: &Pushed, change: fn(f64, f64) -> f64) -> Option<f64> {
    let pairs = clean.p.iter().zip(&pushed.p).skip(1);
    let changes =
        Vec::from_iter(pairs.filter_map(|(&before, &after)| Some(change(before?, after?))));
    (!changes.is_empty()).then(|| changes.iter().sum::<f64>() / changes.len() as f64)
}

/// The bars of one measure: each push of the probe's direction by pathway, and then the random ones.
macro_rules! curves {
    ($measure:literal) => {
        vec![
            Curve::solid(
                "Added, Q-Anchored",
                [concat!($measure, "_add_probe"), "Q"],
                0,
            ),
            Curve::solid(
                "Added, A-Anchored",
                [concat!($measure, "_add_probe"), "A"],
                1,
            ),
            Curve::solid("Random added", [concat!($measure, "_add_random"), "all"], 2),
            Curve::dashed(
                "Subtracted, Q-Anchored",
                [concat!($measure, "_subtract_probe"), "Q"],
                0,
            ),
            Curve::dashed(
                "Subtracted, A-Anchored",
                [concat!($measure, "_subtract_probe"), "A"],
                1,
            ),
            Curve::dashed(
                "Random subtracted",
                [concat!($measure, "_subtract_random"), "all"],
                2,
            ),
        ]
    };
}

pub struct Steering;

impl Procedure for Steering {
    fn steps(&self, pair: Pair) -> Vec<Step> {
        let size = pair.reporting().gradient_sample.min(pair.dataset.questions);
        let step = Step {
            key: json!(size),
            gradients: size,
            only_forwards: true,
            ..Step::new(NAME.into(), 0, pushes::make)
        };
        Vec::from_iter((size > 0).then_some(step))
    }

    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let mut rows = Vec::new();
        for probed in results.pairs {
            let files = steps::read::<Pushed>(probed, &self.steps(probed.pair), PUSHES)?;
            let Some((layer, pushed)) = probed.layer.zip(files.map(|all| all.concat())) else {
                continue;
            };
            let by_row = HashMap::<_, _>::from_iter(
                pushed.chunks(VARIANTS.len()).map(|all| (all[0].row, all)),
            );
            for (name, change) in MEASURES {
                for (variant, (direction, sign)) in VARIANTS.into_iter().enumerate().skip(1) {
                    let found = compare(probed, layer, |case: &Case| {
                        let all = by_row.get(&probed.questions[case.index].row)?;
                        change(&all[0], &all[variant])
                    });
                    let measure = format!(
                        "{name}_{}_{direction}",
                        if sign > 0.0 { "add" } else { "subtract" }
                    );
                    let groups = [
                        ("Q", found.q),
                        ("A", found.a),
                        ("all", found.all),
                        ("gap", found.gap),
                    ];
                    let is_last = name != "log_prob" && layer + 1 == probed.pair.model.layers;
                    rows.extend(groups.into_iter().zip([0, 1, 2, 2]).map(
                        |((group, stat), size)| {
                            let stat = if is_last {
                                Err("the best layer is the last, so no probe follows it".into())
                            } else {
                                stat
                            };
                            MeasureRow::new(
                                probed,
                                layer,
                                [&measure, group],
                                found.sizes[size],
                                &stat,
                            )
                        },
                    ));
                }
            }
        }
        let sample = results.setting(|reporting| reporting.gradient_sample);
        let note = format!(
            "Up to {sample} questions of each dataset. The direction is added from the prompt's last token on. \
             Its length is the activations' typical distance from their mean."
        );
        let y = Axis::new("Change in P(correct) (points)").covering(0.0, 0.0);
        let later = Chart::percent("Later Probes Under Steering", y, curves!("later_p"));
        let later = later.bars(results, &rows).note(&note).guide(
            "Each bar is how far the probes of the later layers move when a direction is added or subtracted. \
             If those layers carry the probe's direction on, they follow it, and not the random ones.",
        );
        let y = Axis::new("Change in Log-Probability").covering(0.0, 0.0);
        let reply = Chart {
            scale: 1.0,
            ..Chart::percent("The Reply Under Steering", y, curves!("log_prob"))
        };
        let reply = reply.bars(results, &rows).note(&note).guide(
            "Each bar is the change in the log-probability of the model's own reply. Any push tends to lower \
             it, so compare with the random directions.",
        );
        let section = Section::new("Steering").figure(out.figure(NAME, later));
        let section = section.figure(out.figure("steering_reply", reply));
        out.sections.push(section);
        out.table(NAME, &rows)
    }
}
