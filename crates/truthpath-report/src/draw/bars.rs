//! Bars that stand side by side at each x, with their intervals.

use super::canvas::{Anchor, Canvas, polyline};
use super::panel::Frame;
use super::{series, theme};
use crate::{Axis, LineStyle, Point, Series};

/// The share of the distance between two categories that a cluster of bars takes.
const CLUSTER: f64 = 0.8;
const WIDEST: f64 = 44.0;

pub(super) fn draw(canvas: &mut Canvas, all: &[&Series], frame: &Frame, axis: &Axis) {
    let unit = frame.unit();
    let width = (CLUSTER * unit / all.len().max(1) as f64).min(WIDEST);
    for (index, series) in all.iter().enumerate() {
        let shift = (index as f64 - (all.len() - 1) as f64 / 2.0) * width;
        for point in &series.points {
            let Some(x) = point.x else { continue };
            let dataset = series.dataset.as_deref().or(axis.dataset(x));
            let middle = frame.across(x) + shift;
            canvas.of_dataset(dataset, |canvas| {
                bar(canvas, series, point, frame, middle, width);
            });
        }
    }
}

fn bar(canvas: &mut Canvas, series: &Series, point: &Point, frame: &Frame, x: f64, width: f64) {
    let base = frame.down(0.0);
    let Some(end) = point.y.map(|y| frame.down(y)) else {
        return canvas.text("×", theme::TICK, Anchor::Middle, x, base - 7.0);
    };
    let sides = (x - 0.42 * width, x + 0.42 * width);
    canvas.rectangle(sides, (end, base), &paint(series.colour, series.style));
    if let Some((low, high)) = point.band {
        let ends = (frame.down(low), frame.down(high));
        series::error_bar(canvas, x, ends, &format!("stroke=\"{}\"", theme::INK));
    }
    marker(canvas, series.colour, (x, end));
}

/// The colour's own shape, so that bars differ in more than colour.
pub(super) fn marker(canvas: &mut Canvas, colour: usize, at: (f64, f64)) {
    let paint = format!(
        "fill=\"#fff\" stroke=\"{}\" stroke-linejoin=\"round\"",
        theme::INK
    );
    canvas.path(&(polyline([at]) + theme::marker(colour)), &paint);
}

pub(super) fn paint(colour: usize, style: LineStyle) -> String {
    let (opacity, edge) = match style {
        LineStyle::Solid => (0.85, ""),
        LineStyle::Dashed => (0.3, ""),
        LineStyle::Dotted => (0.08, " stroke-dasharray=\"2 2\""),
    };
    let colour = theme::colour(colour);
    format!("fill=\"{colour}\" fill-opacity=\"{opacity}\" stroke=\"{colour}\"{edge}")
}
