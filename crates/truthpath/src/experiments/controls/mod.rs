//! The controls that need no further pass of the model.

mod fits;

use serde_json::json;
use truthpath_probe::cohen_kappa;
use truthpath_report::{Axis, LineStyle};

use super::claims::{Claim, Effect};
use super::shared::charts::{Chart, Curve};
use super::shared::refits::Refits;
use super::steps::Step;
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::probing::measures::{MeasureRow, compare, paired, stat};
use crate::probing::{Case, Probed, Rankings};
use crate::store::Pair;
use crate::store::table::row;
use fits::{KNOCKOUT_REFIT, PROMPT_LAST, QUESTION_WORDS, REPLY_LENGTH, SHUFFLED};

const PROBE: &str = "probe_auroc";

const CLAIM: Claim = Claim {
    name: "probe",
    statement: "Activations at the answer tell right from wrong",
    published: "AUROC 70–89 (Llama-3-8B)",
    measure: "The probe's held-out AUROC, times 100; 50 is chance.",
    control: "the best of the probes on the question's words, on the prompt's last token and on the reply's length",
    null: 0.5,
    in_points: true,
};

row! {
    /// A [`MeasureRow`], under this table's name for it.
    ControlRow {
        model: String,
        dataset: String,
        layer: Option<usize>,
        control: String,
        group: String,
        n: usize,
        value: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        reason: Option<String>,
    }
}

pub struct Controls;

impl Procedure for Controls {
    fn steps(&self, pair: Pair) -> Vec<Step> {
        let step = |repeat| Step {
            key: json!(pair.reporting().control_layers.min(pair.model.layers)),
            ..Step::new(format!("controls-{repeat}"), repeat, fits::make)
        };
        pair.repeats().map(step).collect()
    }

    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let mut rows = Vec::new();
        for probed in results.pairs {
            if let Some(refits) = Refits::read(probed, &self.steps(probed.pair))? {
                rows.extend(aurocs(probed, &refits));
                out.claims.judge(&CLAIM, probed, |layer| {
                    effect(probed, &refits, layer).unwrap_or_else(|why| Effect::none(&why))
                });
            }
            rows.extend((0..probed.pair.model.layers).flat_map(|layer| splits(probed, layer)));
        }
        let bar = |label, name, style, colour| Curve::new(label, [name, "all"], style, colour);
        let chart = Chart {
            title: "Controls: What Else Predicts a Correct Answer",
            y: Axis::new("AUROC").covering(0.0, 1.0),
            scale: 1.0,
            reference: 0.5,
            curves: vec![
                bar("The probe", PROBE, LineStyle::Solid, 0),
                bar(
                    "Refitted after the knockout",
                    KNOCKOUT_REFIT,
                    LineStyle::Dashed,
                    0,
                ),
                bar("The prompt's last token", PROMPT_LAST, LineStyle::Solid, 1),
                bar("The question's words", QUESTION_WORDS, LineStyle::Dashed, 1),
                bar("The reply's length", REPLY_LENGTH, LineStyle::Dashed, 2),
                bar("Shuffled labels", SHUFFLED, LineStyle::Dotted, 4),
            ],
        };
        let figure = chart.bars(results, &rows).guide(
            "If the refitted probe stays high, the knockout moved the signal and did not remove it. The \
             next three bars see nothing of the answer's content, so the probe reads the answer only as \
             far as it rises above them; shuffled labels must stay near 0.5.",
        );
        out.show("Controls", &[], "controls", figure);
        out.table(
            "controls",
            &rows.into_iter().map(renamed).collect::<Vec<_>>(),
        )
    }
}

fn probe(probed: &Probed, layer: usize) -> Result<Rankings, String> {
    let (site, position) = probed.pair.reading();
    probed.rankings(site, position, layer)
}

/// Each control probe's AUROC, and how far the real probe is ahead of it.
fn aurocs(probed: &Probed, refits: &Refits) -> Vec<MeasureRow> {
    let (mut rows, n) = (Vec::new(), probed.questions.len());
    let mut add = |name: &str, layer: Option<usize>, scores: Result<Rankings, String>| {
        let scores = scores.as_ref().map_err(Clone::clone);
        let auroc = |scores: &Rankings| stat(probed.bootstrap.estimate(|w| scores.auroc(w)));
        rows.push(MeasureRow::new(
            probed,
            layer,
            [name, "all"],
            n,
            &scores.clone().and_then(auroc),
        ));
        if let Some(at) = layer
            .or(probed.layer)
            .filter(|_| ![PROBE, SHUFFLED].contains(&name))
        {
            let lead = scores.and_then(|scores| {
                let probe = probe(probed, at)?;
                stat(
                    probed
                        .bootstrap
                        .estimate(|w| Some(probe.auroc(w)? - scores.auroc(w)?)),
                )
            });
            rows.push(MeasureRow::new(
                probed,
                at,
                [&name.replace("_auroc", "_lead"), "all"],
                n,
                &lead,
            ));
        }
    };
    for layer in fits::layers(probed) {
        add(PROBE, Some(layer), probe(probed, layer));
        for name in [KNOCKOUT_REFIT, PROMPT_LAST, SHUFFLED] {
            add(name, Some(layer), refits.rankings(name, Some(layer)));
        }
    }
    for name in [QUESTION_WORDS, REPLY_LENGTH] {
        add(name, None, refits.rankings(name, None));
    }
    rows
}

fn effect(probed: &Probed, refits: &Refits, layer: usize) -> Result<Effect, String> {
    let (probe, whole) = (probe(probed, layer)?, vec![1.0; probed.questions.len()]);
    // One that cannot be fitted, as where all replies are equally long, is no rival.
    let rivals = [
        (PROMPT_LAST, Some(layer)),
        (QUESTION_WORDS, None),
        (REPLY_LENGTH, None),
    ]
    .into_iter()
    .filter_map(|(name, layer)| refits.rankings(name, layer).ok())
    .filter_map(|rival| Some((rival.auroc(&whole)?, rival)));
    let (_, best) = rivals
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .ok_or("no control could be fitted")?;
    let found = paired(probed, |weights| {
        probe.auroc(weights).zip(best.auroc(weights))
    });
    Ok(Effect::new(whole.len(), found))
}

/// How one layer's pathways lie against its probe's verdict.
fn splits(probed: &Probed, layer: usize) -> Vec<MeasureRow> {
    let (cases, seeds, n) = (
        probed.cases(layer),
        probed.repeats.len(),
        probed.questions.len(),
    );
    let exact = |name: &str, group: &str, n, value: Result<f64, String>| MeasureRow {
        value: value.clone().ok(),
        reason: value.err(),
        ..MeasureRow::new(probed, layer, [name, group], n, &Err(String::new()))
    };
    let unless_missing = |value| probed.reason(layer).map_or(value, Err);
    let flipped: Vec<_> = cases.iter().map(Case::q_anchored).collect();
    let mut rows = Vec::new();
    for (said, verdict, kappa) in [
        (true, "said_correct", "verdict_kappa"),
        (false, "said_wrong", "mirror_kappa"),
    ] {
        let agrees: Vec<_> = cases
            .iter()
            .map(|case| case.said_correct() == said)
            .collect();
        let value = cohen_kappa(&agrees, &flipped).map_err(|why| why.to_string());
        rows.push(exact(kappa, "all", n, unless_missing(value)));

        let accuracy = compare(probed, layer, |case| {
            (case.said_correct() == said).then_some(f64::from(case.correct))
        });
        rows.push(MeasureRow::new(
            probed,
            layer,
            ["verdict_accuracy", verdict],
            accuracy.sizes[2],
            &accuracy.all,
        ));
        for (q, pathway) in [(true, "Q"), (false, "A")] {
            for (correct, label) in [(true, "correct"), (false, "wrong")] {
                let is_in =
                    |c: &&Case| (c.q_anchored(), c.said_correct(), c.correct) == (q, said, correct);
                let count = cases.iter().filter(is_in).count() as f64 / seeds as f64;
                let group = format!("{pathway}/{verdict}/{label}");
                rows.push(exact("count", &group, n, unless_missing(Ok(count))));
            }
        }
    }
    let matched = compare(probed, layer, |case| Some(f64::from(case.correct))).matched_gap;
    rows.push(MeasureRow::new(
        probed,
        layer,
        ["matched_accuracy_gap", "all"],
        n,
        &matched,
    ));
    rows
}

fn renamed(row: MeasureRow) -> ControlRow {
    ControlRow {
        model: row.model,
        dataset: row.dataset,
        layer: row.layer,
        control: row.measure,
        group: row.group,
        n: row.n,
        value: row.value,
        ci_low: row.ci_low,
        ci_high: row.ci_high,
        reason: row.reason,
    }
}
