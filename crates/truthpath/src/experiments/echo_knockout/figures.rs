//! A bar for each variant, at the best layer.

use truthpath_report::{Axis, Figure, Panel, Point, Series};

use super::{AUROC, FLIP_RATE, SURVIVORS, Variant};
use crate::experiments::Results;
use crate::experiments::shared::charts::{Chart, INTERVALS, at_best_layers, select};
use crate::probing::Probed;
use crate::probing::measures::{MIN_GROUP, MeasureRow};

const ECHO: &str = "The echo is the reply's copy of the question's exact tokens. Only replies that \
                    restate the subject before their answer take part.";

pub fn flips(results: &Results, rows: &[MeasureRow]) -> Figure {
    let groups = [
        ("Q", "Q-Anchored"),
        ("A", "A-Anchored"),
        (SURVIVORS, "A-Anchored, and called correct"),
    ];
    let y = Axis::new("Flip Rate (%)").covering(0.0, 100.0);
    let chart = Chart::percent(
        "Flips when the Reply's Echo of the Question Is Lost",
        y,
        Vec::new(),
    );
    bars(&chart, results, rows, FLIP_RATE, Variant::flipping().collect(), &groups).guide(
        "The last group holds the verdicts of \"correct\" that survive the knockout; if they flip when \
         the subject is rewritten, they rested on the restated question. If they flip as often when \
         other words or examples are blocked, the probe may only be reacting to damage.",
    )
}

pub fn aurocs(results: &Results, rows: &[MeasureRow]) -> Figure {
    let chart = Chart::auroc("Probes Fitted Afresh to Each Variant", 0.4, Vec::new());
    bars(&chart, results, rows, AUROC, Variant::ALL.to_vec(), &[("all", "")]).guide(
        "A fresh probe finds a signal that was only moved, so a bar under that of the blocked question \
         shows a signal that was lost. With a neutral subject, the answer carries as much by itself as \
         its bar rises above the one that is read before the answer.",
    )
}

/// A panel for each pair, with a cluster for each group.
fn bars(
    chart: &Chart,
    results: &Results,
    rows: &[MeasureRow],
    measure: &str,
    variants: Vec<Variant>,
    groups: &[(&str, &str)],
) -> Figure {
    let panel = |probed: &Probed| {
        let x = Axis::new("").categories(groups.iter().map(|group| group.1));
        let panel = Panel::new(probed.pair.label(), x, chart.y.clone())
            .reference(chart.reference)
            .dataset(&probed.pair.dataset.title)
            .when_empty("Too few replies restate their subject, or there is no probe");
        variants.iter().fold(panel, |panel, variant| {
            let measure = format!("{measure}_{}", variant.name);
            let points = groups.iter().zip(0..).map(|((group, _), x)| {
                let row =
                    select(rows, probed, [&measure, group]).find(|row| row.layer == probed.layer);
                row.map_or(Point::gap(f64::from(x)).hover("not computed"), |row| {
                    chart.point(f64::from(x), row)
                })
            });
            let series = Series::new(variant.label, points).bars();
            panel.series(series.colour(variant.colour).style(variant.style))
        })
    };
    at_best_layers(chart.title, results, results.pairs.iter().map(panel))
        .note(ECHO)
        .note(format!(
            "{INTERVALS} A cross stands for a missing figure, as of a group under {MIN_GROUP} questions."
        ))
}
