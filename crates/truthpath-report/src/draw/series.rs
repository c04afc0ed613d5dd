//! One series: its band, its line and its markers.

use super::canvas::{Canvas, polyline};
use super::panel::Frame;
use super::{Entry, bars, theme};
use crate::{LineStyle, Point, Series};

pub(super) const SWATCH_WIDTH: f64 = 30.0;
/// A line gets about this many markers at most, so that 80 layers stay readable.
const MARKERS: usize = 10;
/// So many colours take turns with their markers, which keeps curves that coincide all visible.
const TURNS: usize = 4;

pub(super) fn band(canvas: &mut Canvas, series: &Series, frame: &Frame) {
    let colour = theme::colour(series.colour);
    let edges = |point: &Point| {
        let (x, (low, high)) = point.x.zip(point.band)?;
        Some((frame.at(x, low), frame.at(x, high)))
    };
    for run in runs(series, edges) {
        if let [((x, low), (_, high))] = run[..] {
            let paint = format!("stroke=\"{colour}\" stroke-opacity=\"0.55\"");
            error_bar(canvas, x, (low, high), &paint);
        } else {
            let lower = run.iter().map(|edges| edges.0);
            let upper = run.iter().rev().map(|edges| edges.1);
            let outline = polyline(lower.chain(upper)) + "z";
            canvas.path(
                &outline,
                &format!("fill=\"{colour}\" fill-opacity=\"0.13\""),
            );
        }
    }
}

pub(super) fn line(canvas: &mut Canvas, series: &Series, frame: &Frame) {
    let stride = series.points.len().div_ceil(MARKERS).max(TURNS);
    let turn = series.colour % TURNS * stride / TURNS;
    for run in runs(series, |point| Some(frame.at(point.x?, point.y?))) {
        if run.len() > 1 {
            stroke(canvas, series.colour, series.style, &run);
        }
        // A run's ends are always marked: a lone point stays visible, and a gap looks meant.
        let is_marked =
            |index: usize| index == 0 || index + 1 == run.len() || index % stride == turn;
        let marked: Vec<_> = (0..run.len())
            .filter(|&index| is_marked(index))
            .map(|index| run[index])
            .collect();
        markers(canvas, series.colour, series.style, &marked);
    }
}

pub(super) fn error_bar(canvas: &mut Canvas, x: f64, (low, high): (f64, f64), paint: &str) {
    let bar = format!("M{x:.1} {low:.1}m-2.5 0h5m-2.5 0V{high:.1}m-2.5 0h5");
    canvas.path(&bar, &format!("fill=\"none\" {paint}"));
}

/// A sample of a series for the legend, from `left` at the height `y`.
pub(super) fn swatch(canvas: &mut Canvas, entry: &Entry, left: f64, y: f64) {
    let (colour, style, right) = (entry.colour, entry.style, left + SWATCH_WIDTH);
    let middle = left + SWATCH_WIDTH / 2.0;
    if entry.is_bars {
        let paint = bars::paint(colour, style);
        canvas.rectangle((left + 3.0, right - 3.0), (y - 5.0, y + 5.0), &paint);
        bars::marker(canvas, colour, (middle, y));
    } else {
        stroke(canvas, colour, style, &[(left, y), (right, y)]);
        markers(canvas, colour, style, &[(middle, y)]);
    }
}

/// The non-empty stretches of points for which `place` gives something.
fn runs<T: Copy>(series: &Series, place: impl Fn(&Point) -> Option<T>) -> Vec<Vec<T>> {
    let placed: Vec<_> = series.points.iter().map(place).collect();
    placed
        .split(Option::is_none)
        .filter(|run| !run.is_empty())
        .map(|run| run.iter().flatten().copied().collect())
        .collect()
}

fn stroke(canvas: &mut Canvas, colour: usize, style: LineStyle, points: &[(f64, f64)]) {
    let pattern = match style {
        LineStyle::Solid => "",
        LineStyle::Dashed => " stroke-dasharray=\"5 3.3\"",
        LineStyle::Dotted => " stroke-dasharray=\"0.1 3.6\" stroke-linecap=\"round\"",
    };
    let paint = format!(
        "fill=\"none\" stroke=\"{}\" stroke-width=\"1.7\" stroke-linejoin=\"round\"{pattern}",
        theme::colour(colour)
    );
    canvas.path(&polyline(points.iter().copied()), &paint);
}

fn markers(canvas: &mut Canvas, index: usize, style: LineStyle, points: &[(f64, f64)]) {
    let colour = theme::colour(index);
    let (shape, fill) = match style {
        LineStyle::Solid => (theme::marker(index), colour),
        LineStyle::Dashed => (theme::marker(index), "#fff"),
        LineStyle::Dotted => ("m-2.2-2.2l4.4 4.4m0-4.4l-4.4 4.4", "none"),
    };
    let outline: String = points
        .iter()
        .map(|&point| polyline([point]) + shape)
        .collect();
    canvas.path(
        &outline,
        &format!("fill=\"{fill}\" stroke=\"{colour}\" stroke-linejoin=\"round\""),
    );
}
