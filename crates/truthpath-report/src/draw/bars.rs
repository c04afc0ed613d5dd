//! Bars that stand side by side at each x, with their intervals.

use super::canvas::{Anchor, Canvas};
use super::panel::Frame;
use super::{series, theme};
use crate::{LineStyle, Series};

/// The share of the distance between two categories that a cluster of bars takes.
const CLUSTER: f64 = 0.8;
const WIDEST: f64 = 44.0;

pub(super) fn draw(canvas: &mut Canvas, all: &[&Series], frame: &Frame) {
    let unit = frame.unit();
    let width = (CLUSTER * unit / all.len().max(1) as f64).min(WIDEST);
    for (index, series) in all.iter().enumerate() {
        let shift = (index as f64 - (all.len() - 1) as f64 / 2.0) * width;
        for point in &series.points {
            let Some(x) = point.x else { continue };
            let (middle, base) = frame.at(x, 0.0);
            let middle = middle + shift;
            let Some(y) = point.y else {
                canvas.text("×", theme::TICK, Anchor::Middle, middle, base - 7.0);
                continue;
            };
            let sides = (middle - 0.42 * width, middle + 0.42 * width);
            let paint = paint(series.colour, series.style);
            canvas.rectangle(sides, (frame.at(x, y).1, base), &paint);
            if let Some((low, high)) = point.band {
                let ends = (frame.at(x, low).1, frame.at(x, high).1);
                series::error_bar(canvas, middle, ends, &format!("stroke=\"{}\"", theme::INK));
            }
        }
    }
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
