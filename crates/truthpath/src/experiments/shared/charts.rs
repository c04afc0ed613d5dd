//! Figures of [`MeasureRow`]s: a panel for each model.

use truthpath_probe::Density;
use truthpath_report::{Axis, Figure, LineStyle, Panel, Point, Series, fixed};

use crate::base::list;
use crate::experiments::Results;
use crate::probing::Probed;
use crate::probing::measures::{MIN_GROUP, MeasureRow, Stat, parts, stat};

/// The rows of one measure and group, and how they are drawn.
#[derive(Clone, Copy)]
pub struct Curve {
    pub label: &'static str,
    pub rows: [&'static str; 2],
    pub style: LineStyle,
    /// Of its bars. Lines have their dataset's colour.
    pub colour: usize,
}

impl Curve {
    pub fn solid(label: &'static str, rows: [&'static str; 2], colour: usize) -> Self {
        Self {
            label,
            rows,
            style: LineStyle::Solid,
            colour,
        }
    }

    pub fn dashed(label: &'static str, rows: [&'static str; 2], colour: usize) -> Self {
        Self {
            style: LineStyle::Dashed,
            ..Self::solid(label, rows, colour)
        }
    }

    pub fn pathways(measure: &'static str) -> Vec<Self> {
        vec![
            Self::solid("Q-Anchored", [measure, "Q"], 0),
            Self::solid("A-Anchored", [measure, "A"], 1),
        ]
    }
}

pub struct Chart {
    pub title: &'static str,
    pub y: Axis,
    /// Multiplies the values, as by 100 for points.
    pub scale: f64,
    pub reference: f64,
    pub curves: Vec<Curve>,
}

impl Chart {
    /// Shares or their differences, drawn times 100.
    pub fn percent(title: &'static str, y: Axis, curves: Vec<Curve>) -> Self {
        Self {
            title,
            y,
            scale: 100.0,
            reference: 0.0,
            curves,
        }
    }

    /// AUROCs from `lowest` up, with a line at chance.
    pub fn auroc(title: &'static str, lowest: f64, curves: Vec<Curve>) -> Self {
        Self {
            title,
            y: Axis::new("AUROC").covering(lowest, 1.0),
            scale: 1.0,
            reference: 0.5,
            curves,
        }
    }

    /// A line for each dataset and curve. Curves after the first are dashed.
    pub fn lines(&self, results: &Results, rows: &[MeasureRow]) -> Figure {
        let panel = |pairs: &[Probed]| {
            let mut panel = self.panel(pairs, layer_axis(), rows);
            for probed in pairs {
                for (index, curve) in self.curves.iter().enumerate() {
                    let points: Vec<_> = select(rows, probed, curve.rows)
                        .filter_map(|row| Some(self.point(row.layer? as f64, row)))
                        .collect();
                    if points.is_empty() {
                        continue;
                    }
                    let style = if index == 0 {
                        LineStyle::Solid
                    } else {
                        LineStyle::Dashed
                    };
                    let series = of_dataset(results, probed, curve.label, points);
                    panel = panel.series(series.style(style));
                }
            }
            panel
        };
        figure(self.title, results, results.by_model().map(panel)).note(format!(
            "{INTERVALS} A group of fewer than {MIN_GROUP} questions leaves a gap."
        ))
    }

    /// A cluster of bars for each dataset that has rows, at its best layer.
    pub fn bars(&self, results: &Results, rows: &[MeasureRow]) -> Figure {
        let panel = |pairs: &[Probed]| {
            let has_rows = |probed: &&Probed| rows.iter().any(|row| is_of(row, probed));
            let shown: Vec<_> = pairs.iter().filter(has_rows).collect();
            let x = Axis::new("").datasets(shown.iter().map(|one| &one.pair.dataset.title));
            self.curves
                .iter()
                .fold(self.panel(pairs, x, rows), |panel, curve| {
                    let points = shown.iter().zip(0..).map(|(probed, x)| {
                        select(rows, probed, curve.rows)
                            .find(|row| row.layer.is_none() || row.layer == probed.layer)
                            .map_or(Point::gap(f64::from(x)).hover("not computed"), |row| {
                                self.point(f64::from(x), row)
                            })
                    });
                    let series = Series::new(curve.label, points).bars();
                    panel.series(series.colour(curve.colour).style(curve.style))
                })
        };
        at_best_layers(self.title, results, results.by_model().map(panel))
            .note(format!(
                "{INTERVALS} A cross stands for a missing figure, as of a group under {MIN_GROUP} questions."
            ))
    }

    fn panel(&self, pairs: &[Probed], x: Axis, rows: &[MeasureRow]) -> Panel {
        let own = rows
            .iter()
            .filter(|row| pairs.iter().any(|one| is_of(row, one)));
        let mut reasons = own.filter_map(|row| row.reason.as_deref());
        Panel::new(&pairs[0].pair.model.name, x, self.y.clone())
            .reference(self.reference)
            .when_empty(nothing_to_draw(reasons.next()))
    }

    pub fn point(&self, x: f64, row: &MeasureRow) -> Point {
        let scaled = [row.value, row.ci_low, row.ci_high].map(|v| Some(v? * self.scale));
        let is_large = self.scale > 1.0 || scaled[0].is_some_and(|value| value.abs() > 10.0);
        let hover = reading(scaled, if is_large { 1 } else { 3 }, row.n, &row.reason);
        banded(x, scaled).hover(hover)
    }
}

/// What an empty panel says, given the reason for the first of its missing values.
pub fn nothing_to_draw(reason: Option<&str>) -> String {
    format!(
        "Nothing to draw: {}",
        reason.unwrap_or("this was not measured on these data")
    )
}

/// A value with its interval, or a gap.
pub fn banded(x: f64, parts: [Option<f64>; 3]) -> Point {
    match parts {
        [Some(value), Some(low), Some(high)] => Point::new(x, value).band(low, high),
        _ => Point::gap(x),
    }
}

/// What hovering shows: a value with its interval, or why there is none, and the group's size.
pub fn reading(parts: [Option<f64>; 3], decimals: u8, n: usize, reason: &Option<String>) -> String {
    match parts {
        [Some(value), Some(low), Some(high)] => {
            let [value, low, high] = [value, low, high].map(|part| fixed(part, decimals));
            format!("{value} ({low} to {high}), n = {n}")
        }
        _ => format!("{}, n = {n}", reason.as_deref().unwrap_or("no value")),
    }
}

pub const INTERVALS: &str = "Intervals are 95%, from resampling subjects.";

pub fn layer_axis() -> Axis {
    Axis::new("Layer").whole_numbers()
}

pub fn figure(title: &str, results: &Results, panels: impl Iterator<Item = Panel>) -> Figure {
    let figure = panels.fold(Figure::new(title), Figure::panel);
    let note = results.data_note(|data| figure.shows(&data.title));
    figure.note(note)
}

pub fn of_dataset(results: &Results, probed: &Probed, label: &str, points: Vec<Point>) -> Series {
    let dataset = probed.pair.dataset;
    let label = match label {
        "" => dataset.title.clone(),
        _ => format!("{label} ({})", dataset.title),
    };
    Series::new(label, points)
        .colour(results.colour(dataset))
        .dataset(&dataset.title)
}

/// A figure of one layer a dataset.
pub fn at_best_layers(
    title: &str,
    results: &Results,
    panels: impl Iterator<Item = Panel>,
) -> Figure {
    let figure = figure(title, results, panels);
    let of_model = |pairs: &[Probed]| {
        let shown = pairs
            .iter()
            .filter(|one| figure.shows(&one.pair.dataset.title));
        let layers = list(shown.map(|probed| {
            let layer = probed
                .layer
                .map_or("none".into(), |layer| layer.to_string());
            format!("{}\u{a0}{layer}", probed.pair.dataset.title)
        }));
        (!layers.is_empty()).then(|| format!("{}: {layers}", pairs[0].pair.model.name))
    };
    match Vec::from_iter(results.by_model().filter_map(of_model)).join("; ") {
        models if models.is_empty() => figure,
        models => figure.note(format!(
            "At the layer whose probe has the highest AUROC on these questions. {models}."
        )),
    }
}

fn is_of(row: &MeasureRow, probed: &Probed) -> bool {
    row.model == probed.pair.model.name && row.dataset == probed.pair.dataset.name
}

pub fn select<'a>(
    rows: &'a [MeasureRow],
    probed: &Probed,
    [measure, group]: [&str; 2],
) -> impl Iterator<Item = &'a MeasureRow> {
    rows.iter()
        .filter(move |row| is_of(row, probed) && row.measure == measure && row.group == group)
}

pub fn density_panel(title: &str, x: &str) -> Panel {
    Panel::new(title, Axis::new(x), Axis::new("Density").covering(0.0, 0.0))
}

/// A density's points, each with its height and that height's interval.
pub fn density_curve(probed: &Probed, density: &Density) -> Vec<(f64, Stat)> {
    let heights = probed.bootstrap.estimates(|weights| {
        let heights = density.heights(weights).unwrap_or_default();
        heights.into_iter().map(Some).collect()
    });
    density
        .points()
        .zip((heights.into_iter()).map(|height| Ok(density.interval(stat(height)?))))
        .collect()
}

/// `n` is the number of questions behind the curve.
pub fn density_points(curve: &[(f64, Stat)], n: usize) -> Vec<Point> {
    let point = |(x, height): &(f64, Stat)| {
        banded(*x, parts(height)).hover(reading(parts(height), 4, n, &height.clone().err()))
    };
    curve.iter().map(point).collect()
}
