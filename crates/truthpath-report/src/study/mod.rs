//! The study's figures: a panel for each model, a colour for each dataset, layers across.

mod curves;
mod rows;

pub use rows::{Group, MIN_GROUP, PathwayRow, VerdictRow};

use crate::text::fixed;
use crate::{Axis, Figure, LineStyle, Panel, Point, Result};
use curves::{Model, Row, by_model};

/// "Answer Accuracy by Layer": Q-Anchored solid and A-Anchored dashed, with bands.
///
/// `data_note` says which data the figure shows. Panels and colours follow the order in which
/// models and datasets first occur in `rows`, so rows in one order give matching figures.
/// A line joins the layers that have rows: to break it, give a row without a value.
///
/// # Errors
/// If two rows have the same model, dataset and layer, or a value is outside its range.
pub fn answer_accuracy(rows: &[PathwayRow], data_note: &str) -> Result<Figure> {
    let mut figure = Figure::new("Answer Accuracy by Layer");
    for model in by_model(rows)? {
        let names = ["Q-Anchored", "A-Anchored"];
        figure = figure.panel(split_panel(&model, names, fewest(rows)));
    }
    Ok(figure
        .note(data_note)
        .note(
            "Q-Anchored: the layer's probe changes its prediction when attention to the \
             question's exact tokens is knocked out. A-Anchored: it does not.",
        )
        .note(bands_and_gaps(fewest(rows)))
        .guide(
            "Each line is the share of the model's answers that were correct, among the questions \
             where that layer's probe changes its mind once the question is blocked (Q-Anchored, \
             solid) or does not (A-Anchored, dashed). The paper finds solid above dashed, but that alone \
             does not show two pathways: compare the control split by the probe's verdict.",
        ))
}

/// The control for [`answer_accuracy`]: the same curves split by the probe's own verdict, over a
/// strip of Cohen's κ between the two splits. Arguments and errors are the same as there.
pub fn verdict_split(rows: &[VerdictRow], data_note: &str) -> Result<Figure> {
    let models = by_model(rows)?;
    let least = rows.iter().filter_map(|row| row.kappa).fold(0.0, f64::min);
    let mut figure = Figure::new("Control: Answer Accuracy by the Probe's Verdict");
    for model in models {
        let mut strip = Panel::new(
            "",
            layer_axis(),
            Axis::new("Cohen's κ").covering(least, 1.0),
        )
        .reference(0.0)
        .when_empty("κ is undefined at every layer");
        for curve in &model.curves {
            strip = strip.series(curve.series("κ", kappa).unlisted());
        }
        let names = ["Probe said correct", "Probe said wrong"];
        let panel = split_panel(&model, names, fewest(rows));
        figure = figure.panel(panel.strip(strip));
    }
    Ok(figure
        .note(data_note)
        .note(
            "Cohen's κ is the agreement between \"probe said correct\" and \"Q-Anchored\": 1 if \
             they are the same questions, 0 at chance, a gap where it is undefined or a group is too small.",
        )
        .note(bands_and_gaps(fewest(rows)))
        .guide(
            "Here the questions are split by what the probe said, with nothing blocked. If these \
             curves look like the pathway curves and κ is near 1, then \"Q-Anchored\" is only \
             another name for \"the probe said correct\", and is no evidence of a second pathway.",
        ))
}

/// The largest of the groups' least sizes.
fn fewest(rows: &[impl Row]) -> usize {
    let groups = rows.iter().flat_map(Row::groups);
    groups.map(Group::fewest).max().unwrap_or(MIN_GROUP)
}

fn bands_and_gaps(fewest: usize) -> String {
    format!(
        "Bands and bars are 95% Wilson intervals. A group of fewer than {fewest} questions is \
         too small to estimate and leaves a gap."
    )
}

fn layer_axis() -> Axis {
    Axis::new("Layer").whole_numbers()
}

/// The accuracy of two groups for each dataset, the first solid and the second dashed.
fn split_panel<R: Row>(model: &Model<R>, names: [&str; 2], fewest: usize) -> Panel {
    let y = Axis::new("Answer Accuracy (%)").covering(0.0, 100.0);
    let mut panel = Panel::new(model.name, layer_axis(), y).when_empty(format!(
        "Nothing to draw: no group has {fewest} or more questions at any layer"
    ));
    for curve in &model.curves {
        for (side, style) in [LineStyle::Solid, LineStyle::Dashed]
            .into_iter()
            .enumerate()
        {
            let series = curve.series(names[side], |row| {
                accuracy(row.place().2, row.groups()[side])
            });
            panel = panel.series(series.style(style));
        }
    }
    panel
}

fn accuracy(layer: usize, group: Group) -> Point {
    let (x, n) = (layer as f64, group.n);
    match group.accuracy {
        _ if n < group.fewest() => Point::gap(x).hover(format!("too few questions, n = {n}")),
        None => Point::gap(x).hover(format!("no estimate, n = {n}")),
        Some(shares) => {
            let [value, low, high] = shares.map(|share| share * 100.0);
            let [v, l, h] = [value, low, high].map(|percent| fixed(percent, 1));
            Point::new(x, value)
                .band(low, high)
                .hover(format!("{v}% ({l} to {h}), n = {n}"))
        }
    }
}

fn kappa(row: &VerdictRow) -> Point {
    let x = row.layer as f64;
    let n = row.said_correct.n.saturating_add(row.said_wrong.n);
    match (row.kappa, row.reason.as_deref()) {
        (Some(kappa), _) => Point::new(x, kappa).hover(format!("{}, n = {n}", fixed(kappa, 2))),
        (None, why) => Point::gap(x).hover(format!("{}, n = {n}", why.unwrap_or("no value"))),
    }
}
