//! The comparison's figures.

use truthpath_probe::detection::{Cut, Forecast, cuts};
use truthpath_probe::wilson;
use truthpath_report::{Axis, Figure, HeatMap, LineStyle, Panel, Point, Series};

use super::scores::MethodScores;
use super::tables::{MEAN, Measured};
use super::transfer::{Transfer, transferred};
use crate::detector::methods::{Entry, METHODS, PROBE};
use crate::experiments::Results;
use crate::experiments::shared::charts::{INTERVALS, banded, reading};
use crate::probing::measures::MIN_GROUP;

const BLACK: usize = 4;
const MOST_POINTS: usize = 200;
const NOTHING: &str = "Nothing to draw: no detector has scores here";
const POOLED: &str =
    "The folds' calibrated held-out scores are pooled. Intervals are 95% Wilson intervals.";

pub fn all(
    results: &Results,
    compared: &[MethodScores],
    measured: &[Measured],
    transfers: &[Transfer],
) -> Vec<(&'static str, Figure)> {
    let mut figures = vec![
        ("detection", gains(results, measured)),
        ("detection_roc", roc(compared)),
        ("detection_calibration", calibration(compared)),
        ("detection_risk", risk(compared)),
    ];
    if results.datasets().count() > 1 {
        figures.push(("detection_transfer", transfer(results, transfers)));
    }
    let noted = |(name, figure): (_, Figure)| (name, figure.note(results.every_reply_note()));
    figures.into_iter().map(noted).collect()
}

/// The methods that the figures draw, with their colours, in the order of the legend.
fn drawn() -> impl Iterator<Item = (usize, &'static Entry)> {
    let coloured = METHODS.iter().filter_map(|one| Some((one.colour?, one)));
    let mut coloured: Vec<_> = coloured.collect();
    coloured.sort_by_key(|(colour, _)| *colour);
    coloured.into_iter()
}

fn gains(results: &Results, table: &[Measured]) -> Figure {
    let panel = |rows: &[Measured]| {
        let of = |method| {
            rows.iter()
                .filter(move |row| row.method == method && row.measure == "auroc")
        };
        let datasets = of(PROBE).filter(|row| row.dataset != MEAN);
        let x = Axis::new("")
            .datasets(datasets.map(|row| results.title(&row.dataset)))
            .categories(of(PROBE).find(|row| row.dataset == MEAN).map(|_| MEAN));
        let bar = |(x, row): (usize, &Measured)| {
            let gain = [row.vs_probe, row.vs_probe_low, row.vs_probe_high];
            let points = gain.map(|part| Some(100.0 * part?));
            banded(x as f64, points).hover(reading(points, 1, row.n, &row.reason))
        };
        let rivals = drawn().filter(|(_, method)| method.name != PROBE);
        let rivals = rivals.filter(|(_, method)| of(method.name).any(Measured::is_shown));
        let bars = rivals.map(|(colour, method)| {
            let points = of(method.name).enumerate().map(bar);
            Series::new(method.title, points).colour(colour).bars()
        });
        let y = Axis::new("AUROC points over the tuned probe");
        let panel = Panel::new(&rows[0].model, x, y);
        bars.fold(panel.reference(0.0).when_empty(NOTHING), Panel::series)
    };
    (table.chunk_by(|a, b| a.model == b.model).map(panel))
        .fold(Figure::new("Detectors Against the Tuned Probe"), Figure::panel)
        .note(format!("{INTERVALS} They are paired. A cross stands for a missing figure."))
        .guide(
            "A method beats a well-regularised probe only where its whole interval lies above 0. The \
             literature's probe shows how much of a published gain regularisation alone would give.",
        )
}

/// A panel for each model and dataset, with the line that `curve` makes of each drawn method.
fn curves(
    name: &str,
    compared: &[MethodScores],
    [x, y]: [&str; 2],
    diagonal: Option<&str>,
    curve: impl Fn(&str, &[Cut], &Forecast) -> Vec<Point>,
) -> Figure {
    let panel = |one: &MethodScores| {
        let [x, y] = [x, y].map(|label| Axis::new(label).covering(0.0, 1.0));
        let line = |(colour, method): (usize, &Entry)| {
            let (p, forecast) = one.methods.get(method.name)?;
            let points = curve(method.name, &cuts(p, &one.labels).ok()?, forecast);
            Some(Series::new(method.title, points).colour(colour))
        };
        let guide = diagonal.filter(|_| !one.methods.is_empty()).map(|label| {
            let ends = [0.0, 1.0].map(|end| Point::new(end, end).hover(""));
            Series::new(label, ends)
                .style(LineStyle::Dotted)
                .colour(BLACK)
        });
        (drawn().filter_map(line).chain(guide)).fold(
            Panel::new(one.probed.pair.label(), x, y)
                .dataset(&one.probed.pair.dataset.title)
                .when_empty(NOTHING),
            Panel::series,
        )
    };
    compared
        .iter()
        .map(panel)
        .fold(Figure::new(name), Figure::panel)
        .note(POOLED)
}

/// Evenly spaced, and ending with the last.
fn thinned(cuts: &[Cut]) -> impl Iterator<Item = &Cut> {
    let stride = cuts.len().div_ceil(MOST_POINTS).max(1);
    cuts.iter().rev().step_by(stride).rev()
}

/// A share of `n` replies, which shows its Wilson interval on hovering.
fn share(x: f64, share: f64, n: usize) -> Point {
    let ends = wilson((share * n as f64).round() as usize, n).ok();
    let parts = [Some(share), ends.map(|e| e.low), ends.map(|e| e.high)];
    Point::new(x, share).hover(reading(parts, 2, n, &None))
}

fn roc(compared: &[MethodScores]) -> Figure {
    let axes = [
        "Share of wrong replies passed",
        "Share of correct replies passed",
    ];
    let curve = |_: &str, cuts: &[Cut], _: &Forecast| {
        let correct = cuts
            .last()
            .map_or(0.0, |all| all.precision * all.rows as f64)
            .round() as usize;
        let points = thinned(cuts).map(|cut| share(cut.false_positive_rate, cut.recall, correct));
        [share(0.0, 0.0, correct)]
            .into_iter()
            .chain(points)
            .collect()
    };
    curves("ROC Curves", compared, axes, Some("Chance"), curve)
        .guide("Each point is one threshold. A better detector bends further toward the top left.")
}

fn calibration(compared: &[MethodScores]) -> Figure {
    let axes = ["Predicted probability", "Share of correct replies"];
    let curve = |method: &str, _: &[Cut], forecast: &Forecast| {
        let bins = forecast.reliability().into_iter();
        let points = bins.filter(|bin| bin.rows >= MIN_GROUP).map(|bin| {
            let point = share(
                bin.predicted,
                bin.positives as f64 / bin.rows as f64,
                bin.rows,
            );
            match wilson(bin.positives, bin.rows) {
                Ok(ends) if method == "ensemble" => point.band(ends.low, ends.high),
                _ => point,
            }
        });
        points.collect()
    };
    curves("Calibration", compared, axes, Some("Calibrated"), curve)
        .note(format!(
            "Ten equal bins, without those of fewer than {MIN_GROUP} replies. The band is the \
             ensemble's."
        ))
        .guide(
            "On the diagonal, a probability of 0.7 means that seven in ten such replies are \
             correct. A curve below it trusts the replies too much, and one above it too little.",
        )
}

fn risk(compared: &[MethodScores]) -> Figure {
    let axes = ["Share of replies passed", "Share of those that are wrong"];
    let curve = |_: &str, cuts: &[Cut], _: &Forecast| {
        let all = cuts.last().map_or(1, |cut| cut.rows) as f64;
        let point = |cut: &Cut| share(cut.rows as f64 / all, 1.0 - cut.precision, cut.rows);
        thinned(cuts)
            .filter(|cut| cut.rows >= MIN_GROUP)
            .map(point)
            .collect()
    };
    curves("Risk Against Coverage", compared, axes, None, curve).guide(
        "Replies are passed from the most trusted down. Lower is better; at the right edge every reply \
         is passed, and the risk is the model's own error rate.",
    )
}

fn transfer(results: &Results, table: &[Transfer]) -> Figure {
    let least = table.iter().filter_map(|row| row.auroc).fold(0.5, f64::min);
    let mut figure = Figure::new("Training on One Dataset, Testing on Another");
    for of_model in table.chunk_by(|a, b| a.model == b.model) {
        let sources = || of_model.chunk_by(|a, b| a.trained_on == b.trained_on);
        let [x, y] = ["Tested on", "Trained on"].map(|label| {
            Axis::new(label).datasets(sources().map(|rows| results.title(&rows[0].trained_on)))
        });
        for method in transferred() {
            let cell = |row: &Transfer| {
                let parts = [row.auroc, row.ci_low, row.ci_high];
                (row.auroc, reading(parts, 3, row.n, &row.reason))
            };
            let empty = HeatMap::new(Axis::new("AUROC").covering(least, 1.0));
            let map = sources().fold(empty, |map, rows| {
                let own = rows.iter().filter(|row| row.method == method.name);
                map.row_with_hover(own.map(cell))
            });
            let name = format!("{}: {}", of_model[0].model, method.title);
            figure = figure.panel(
                Panel::new(name, x.clone(), y.clone())
                    .heat_map(map)
                    .when_empty(NOTHING),
            );
        }
    }
    figure
        .columns(2)
        .note("Questions and subjects that the training data holds too are left out. The intervals are in tables/detection_transfer.csv.")
        .guide(
            "Each cell is a detector trained on its row's dataset and tested on its column's. Compare it \
             with the diagonal in its own column, where the detector was trained on that same dataset.",
        )
}
