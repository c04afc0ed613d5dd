//! The knockout in a window of layers that slides through the model.

use serde_json::json;
use truthpath_extract::Intervention;
use truthpath_report::{Axis, HeatMap, Panel};

use super::shared::charts::{figure, layer_axis, reading};
use super::shared::rescoring::{self, Rescored};
use super::steps::Step;
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::config::Layers;
use crate::inference::passes::{Pass, PassContext, Trial};
use crate::probing::measures::{compare, parts};
use crate::probing::{Case, Probed};
use crate::store::Pair;
use crate::store::table::row;

const NAME: &str = "knockout_sweep";
const FLIP_RATE: &str = "flip_rate";
/// By default a window holds this fraction of the layers.
const WINDOWS_IN_MODEL: usize = 8;

row! {
    /// What one window of layers does to one layer's probe.
    SweepRow {
        model: String,
        dataset: String,
        first_blocked: usize,
        last_blocked: usize,
        layer: usize,
        measure: String,
        group: String,
        n: usize,
        value: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        reason: Option<String>,
    }
}

pub struct KnockoutSweep;

impl Procedure for KnockoutSweep {
    fn steps(&self, pair: Pair) -> Vec<Step> {
        let windows = windows_of(pair);
        rescoring::each_seed(NAME, pair, |_| Pass {
            key: json!(windows),
            readings: windows.len(),
            ..Pass::new(NAME, 1.0 + windows.len() as f64, trials)
        })
    }

    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let (mut rows, mut panels, mut notices) = (Vec::new(), Vec::new(), Vec::new());
        for probed in results.pairs {
            let Some(scores) = Rescored::read_all(probed, &self.steps(probed.pair))? else {
                continue;
            };
            let first = rows.len();
            for window in windows_of(probed.pair) {
                if let Some(scores) = scores.get(&variant(window)) {
                    rows.extend(measure(probed, window, scores));
                    notices.extend(scores.faults(probed));
                }
            }
            panels.push(panel(probed, &rows[first..]));
        }
        if !panels.is_empty() {
            let title = "Flips by the Layers in which the Question Is Blocked";
            let map = figure(title, results, panels.into_iter())
                .note(
                    "The share of all questions whose probe flips. A white cell has no probe, or lies \
                     before its window. tables/knockout_sweep.csv has the intervals, each pathway and ΔP.",
                )
                .guide(
                    "Each row blocks attention to the question in a few layers only. A row that turns \
                     bright holds the layers in which the model reads from the question what the probes \
                     of those columns need.",
                );
            out.show("Knockout sweep", &notices, NAME, map);
        }
        out.table(NAME, &rows)
    }
}

fn windows_of(pair: Pair) -> Vec<Layers> {
    let reporting = pair.reporting();
    windows(
        pair.model.layers,
        reporting.sweep_window,
        reporting.sweep_stride,
    )
}

/// The last window always ends with the model.
fn windows(layers: usize, size: Option<usize>, stride: Option<usize>) -> Vec<Layers> {
    let size = size.unwrap_or(layers.div_ceil(WINDOWS_IN_MODEL));
    let size = size.min(layers).max(1);
    let end = layers.saturating_sub(size);
    let starts = (0..end).step_by(stride.unwrap_or(size.div_ceil(2)).max(1));
    let window = |first| Layers {
        first,
        last: first + size - 1,
    };
    starts.chain([end]).map(window).collect()
}

fn variant(window: Layers) -> String {
    format!("layers_{window}")
}

fn trials(context: &PassContext, _seed: u64) -> Result<Vec<Trial>> {
    let (windows, mut trials) = (windows_of(context.pair), Vec::new());
    for asked @ (_, answer) in &context.answers {
        let keys = &answer.key_positions;
        let knockout = Intervention::knockout(keys.clone(), context.generator.settings.knockout);
        for &window in &windows {
            trials.push(Trial {
                changed: keys.clone(),
                intervention: Some(knockout.clone().layers(window.range())),
                ..context.with_stored_reply(
                    asked,
                    &variant(window),
                    answer.prompt_tokens.clone(),
                )?
            });
        }
    }
    Ok(trials)
}

/// From the window's first layer on, since it cannot change an earlier one.
fn measure(probed: &Probed, window: Layers, scores: &Rescored) -> Vec<SweepRow> {
    let mut rows = Vec::new();
    for layer in window.first..probed.pair.model.layers {
        let flips = compare(probed, layer, |case| {
            Some(f64::from(case.flips(scores.p(case)?)))
        });
        let delta = compare(probed, layer, |case: &Case| {
            Some(case.delta(scores.p(case)?))
        });
        for (measure, means) in [(FLIP_RATE, flips), ("delta_p", delta)] {
            let groups = [("Q", means.q), ("A", means.a), ("all", means.all)];
            for ((group, mean), n) in groups.into_iter().zip(means.sizes) {
                let [value, ci_low, ci_high] = parts(&mean);
                rows.push(SweepRow {
                    model: probed.pair.model.name.clone(),
                    dataset: probed.pair.dataset.name.clone(),
                    first_blocked: window.first,
                    last_blocked: window.last,
                    layer,
                    measure: measure.into(),
                    group: group.into(),
                    n,
                    value,
                    ci_low,
                    ci_high,
                    reason: mean.err(),
                });
            }
        }
    }
    rows
}

fn panel(probed: &Probed, rows: &[SweepRow]) -> Panel {
    let mut map = HeatMap::new(Axis::new("Flip Rate (%)").covering(0.0, 5.0));
    let mut names = Vec::new();
    for window in rows.chunk_by(|a, b| a.first_blocked == b.first_blocked) {
        let (first, last) = (window[0].first_blocked, window[0].last_blocked);
        names.push(if first == last {
            first.to_string()
        } else {
            format!("{first}–{last}")
        });
        let before = (0..first).map(|_| (None, "before the window".to_owned()));
        let drawn = window
            .iter()
            .filter(|row| row.measure == FLIP_RATE && row.group == "all");
        map = map.row_with_hover(before.chain(drawn.map(|row| {
            let parts = [row.value, row.ci_low, row.ci_high].map(|share| Some(100.0 * share?));
            (parts[0], reading(parts, 1, row.n, &row.reason))
        })));
    }
    Panel::new(
        probed.pair.label(),
        layer_axis(),
        Axis::new("Blocked Layers").categories(names),
    )
    .heat_map(map)
    .dataset(&probed.pair.dataset.title)
    .when_empty("No layer has a probe")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::list;

    #[test]
    fn windows_reach_the_last_layer_once() {
        assert_eq!(list(windows(7, Some(4), None)), "0-3, 2-5, 3-6");
        assert_eq!(list(windows(6, Some(2), Some(2))), "0-1, 2-3, 4-5");
        assert_eq!(list(windows(3, Some(9), None)), "0-2");
        assert_eq!(
            [32, 80].map(|layers| windows(layers, None, None).len()),
            [15, 15]
        );
    }
}
