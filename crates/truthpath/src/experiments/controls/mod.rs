//! The controls that need no further pass of the model.

mod fits;
mod layer_choice;

use serde_json::json;
use truthpath_report::{LineStyle, fixed};

use super::claims::{Claim, Effect};
use super::shared::charts::{Chart, Curve};
use super::shared::refits::Refits;
use super::steps::Step;
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::probing::measures::{MeasureRow, Stat, compare, kappa};
use crate::probing::{Case, Probed, Rankings};
use crate::store::Pair;
use crate::store::table::row;
use fits::{KNOCKOUT_REFIT, PROMPT_LAST, QUESTION_WORDS, REPLY_LENGTH, SHUFFLED};

const PROBE: &str = "probe_auroc";

const CLAIM: Claim = Claim {
    name: "probe",
    statement: "Activations at the answer tell right from wrong",
    published: "AUROC 70–89 (Llama-3-8B)",
    measure: "The probe's held-out AUROC, times 100; 50 is chance. Each fold is scored at the layer \
              that does best on the other folds.",
    control: "a probe on the prompt's last token at any layer, on the question's words or on the \
              reply's length, chosen in the same way",
    null: 0.5,
    in_points: true,
};

row! {
    /// A [`MeasureRow`], whose measure is called a control.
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
        note: Option<String>,
    }
}

impl From<MeasureRow> for ControlRow {
    fn from(row: MeasureRow) -> Self {
        Self {
            note: misses_chance(&row).then(|| format!("The interval excludes 0.5. {MISSED}")),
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
}

const MISSED: &str = "One interval in twenty misses by chance, so a small miss is no sign of a leak. \
    An AUROC well above 0.5 that stays under another --seed would be one.";

fn misses_chance(row: &MeasureRow) -> bool {
    let ends = row.ci_low.zip(row.ci_high);
    row.measure == SHUFFLED && ends.is_some_and(|(low, high)| low > 0.5 || high < 0.5)
}

/// A comment on the shuffled labels whose interval excludes chance.
fn shuffle_notice(results: &Results, rows: &[MeasureRow]) -> Option<String> {
    let place = |row: &MeasureRow| {
        let (dataset, layer, auroc) = (results.title(&row.dataset), row.layer?, row.value?);
        Some(format!(
            "{} on {dataset}, layer {layer} ({})",
            row.model,
            fixed(auroc, 3)
        ))
    };
    let missing = rows.iter().filter(|row| misses_chance(row));
    let places: Vec<_> = missing.filter_map(place).collect();
    (!places.is_empty()).then(|| {
        let places = places.join("; ");
        format!("With shuffled labels, the AUROC's interval excludes 0.5 for {places}. {MISSED}")
    })
}

fn control_steps(pair: Pair) -> Vec<Step> {
    let step = |repeat| Step {
        key: json!(pair.reporting().control_layers.min(pair.model.layers)),
        ..Step::new(format!("controls-{repeat}"), repeat, fits::make)
    };
    pair.repeats().map(step).collect()
}

pub struct Controls;

impl Procedure for Controls {
    fn steps(&self, pair: Pair) -> Vec<Step> {
        let mut steps = control_steps(pair);
        steps.extend(layer_choice::steps(pair));
        steps
    }

    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let mut rows = Vec::new();
        for probed in results.pairs {
            if let Some(refits) = Refits::read(probed, &control_steps(probed.pair))? {
                rows.extend(aurocs(probed, &refits));
                let nested = layer_choice::effect(probed)?;
                out.claims.judge(&CLAIM, probed, |layer| {
                    nested
                        .or_else(|why| layer_choice::unnested(probed, &refits, layer, &why))
                        .unwrap_or_else(|why| Effect::none(&why))
                });
            }
            rows.extend((0..probed.pair.model.layers).flat_map(|layer| splits(probed, layer)));
        }
        let curves = vec![
            Curve::solid("The probe", [PROBE, "all"], 0),
            Curve::dashed("Refitted after the knockout", [KNOCKOUT_REFIT, "all"], 0),
            Curve::solid("The prompt's last token", [PROMPT_LAST, "all"], 1),
            Curve::dashed("The question's words", [QUESTION_WORDS, "all"], 1),
            Curve::dashed("The reply's length", [REPLY_LENGTH, "all"], 2),
            Curve {
                style: LineStyle::Dotted,
                ..Curve::solid("Shuffled labels", [SHUFFLED, "all"], 4)
            },
        ];
        let chart = Chart::auroc("Controls: What Else Predicts a Correct Answer", 0.0, curves);
        let figure = chart.bars(results, &rows).guide(
            "If the refitted probe stays high, the knockout moved the signal and did not remove it. The \
             next three bars see nothing of the answer's content, so the probe reads the answer only as \
             far as it rises above them; shuffled labels must stay near 0.5.",
        );
        let notice = shuffle_notice(results, &rows);
        out.show("Controls", notice.as_slice(), "controls", figure);
        let rows: Vec<_> = rows.into_iter().map(ControlRow::from).collect();
        out.table("controls", &rows)
    }
}

/// Each control probe's AUROC, and how far the real probe is ahead of it.
fn aurocs(probed: &Probed, refits: &Refits) -> Vec<MeasureRow> {
    let (mut rows, n, place) = (Vec::new(), probed.questions.len(), probed.pair.reading());
    let mut add = |name: &str, layer: Option<usize>, scores: Result<Rankings, String>| {
        let scores = || scores.as_ref().map_err(Clone::clone);
        let auroc = scores().and_then(|scores| scores.estimate(&probed.bootstrap));
        rows.push(MeasureRow::new(probed, layer, [name, "all"], n, &auroc));
        let is_rival = ![PROBE, SHUFFLED].contains(&name);
        if let Some(at) = layer.or(probed.layer).filter(|_| is_rival) {
            let lead = scores().and_then(|scores| {
                let probe = probed.rankings(place, at)?;
                probe.lead(scores, &probed.bootstrap)
            });
            let name = name.replace("_auroc", "_lead");
            rows.push(MeasureRow::new(probed, at, [&name, "all"], n, &lead));
        }
    };
    for layer in fits::layers(probed) {
        add(PROBE, Some(layer), probed.rankings(place, layer));
        for name in [KNOCKOUT_REFIT, PROMPT_LAST, SHUFFLED] {
            add(name, Some(layer), refits.rankings(name, Some(layer)));
        }
    }
    for name in [QUESTION_WORDS, REPLY_LENGTH] {
        add(name, None, refits.rankings(name, None));
    }
    rows
}

/// How far one layer's pathways coincide with its probe's predictions.
fn splits(probed: &Probed, layer: usize) -> Vec<MeasureRow> {
    let (cases, n) = (probed.cases(layer), probed.questions.len());
    let row = |names: [&str; 2], n, stat: &Stat| MeasureRow::new(probed, layer, names, n, stat);
    let without_interval = |names: [&str; 2], value: Result<f64, String>| {
        let value = probed.reason(layer).map_or(value, Err);
        MeasureRow {
            value: value.clone().ok(),
            reason: value.err(),
            ..row(names, n, &Err(String::new()))
        }
    };
    let mut rows = Vec::new();
    for (said, verdict, name) in [
        (true, "said_correct", "verdict_kappa"),
        (false, "said_wrong", "mirror_kappa"),
    ] {
        rows.push(without_interval([name, "all"], kappa(&cases, said)));
        let means = compare(probed, layer, |case| {
            (case.said_correct() == said).then_some(f64::from(case.correct))
        });
        let names = ["verdict_accuracy", verdict];
        rows.push(row(names, means.sizes[2], &means.all));
        for (q, pathway) in [(true, "Q"), (false, "A")] {
            for (correct, label) in [(true, "correct"), (false, "wrong")] {
                let is_in =
                    |c: &&Case| (c.q_anchored(), c.said_correct(), c.correct) == (q, said, correct);
                let count = cases.iter().filter(is_in).count() as f64 / probed.repeats.len() as f64;
                let group = format!("{pathway}/{verdict}/{label}");
                rows.push(without_interval(["count", &group], Ok(count)));
            }
        }
    }
    let means = compare(probed, layer, |case| Some(f64::from(case.correct)));
    rows.push(row(["matched_accuracy_gap", "all"], n, &means.matched_gap));
    let (within, gap) = (means.within_band_n, &means.within_band_gap);
    rows.push(row(["within_band_gap", "all"], within, gap));
    rows
}
