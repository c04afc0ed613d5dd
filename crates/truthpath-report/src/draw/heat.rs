//! A heat map's cells, and the key to their colours.

use super::canvas::{Anchor, Canvas};
use super::panel::Frame;
use super::scale::Span;
use super::theme;
use crate::HeatMap;
use crate::font::Font;
use crate::text::fixed;

const KEY_STEPS: usize = 40;
const KEY_HEIGHT: f64 = 9.0;

fn span(map: &HeatMap) -> Span {
    Span::new(&map.scale, map.cells().map(|(_, _, value)| value))
}

pub(super) fn cells(canvas: &mut Canvas, map: &HeatMap, frame: &Frame, hover: bool) {
    let span = span(map);
    for (column, row, value) in map.cells() {
        let (x, y) = (column as f64, row as f64);
        let ((left, top), (right, bottom)) =
            (frame.at(x - 0.5, y - 0.5), frame.at(x + 0.5, y + 0.5));
        let (across, down) = ((left, right), (top.min(bottom), top.max(bottom)));
        let share = span.fraction(value);
        canvas.rectangle(across, down, &paint(share));
        let label = fixed(value, 2);
        if theme::TICK.width(&label) + 6.0 < right - left && down.1 - down.0 > 14.0 {
            let font = Font {
                colour: if share < 0.6 { "#fff" } else { theme::INK },
                ..theme::TICK
            };
            let (x, y) = frame.at(x, y);
            canvas.text(&label, font, Anchor::Middle, x, y);
        }
        if hover {
            let title = format!("{}: {}", map.scale.label, fixed(value, 3));
            canvas.hover_area(across, down, &title);
        }
    }
}

/// Draws the key in the middle of `left` to `right`, from `top` down. Returns where it ends.
pub(super) fn key(canvas: &mut Canvas, map: &HeatMap, (left, right): (f64, f64), top: f64) -> f64 {
    let width = 0.7 * (right - left);
    let at = |share: f64| (left + right - width) / 2.0 + share * width;
    for step in 0..KEY_STEPS {
        let [from, to] = [step, step + 1].map(|edge| edge as f64 / KEY_STEPS as f64);
        let paint = paint((from + to) / 2.0);
        canvas.rectangle((at(from), at(to)), (top, top + KEY_HEIGHT), &paint);
    }
    let (span, below) = (span(map), top + KEY_HEIGHT + 10.0);
    for tick in span.ticks(6.0) {
        let x = at(span.fraction(tick.value));
        canvas.text(&tick.label, theme::TICK, Anchor::Middle, x, below);
    }
    let label = theme::LEGEND.wrap(&map.scale.label, right - left);
    canvas.lines(&label, theme::LEGEND, Anchor::Middle, at(0.5), below + 8.0)
}

/// The edge has the cell's own colour, which closes the seams between cells.
fn paint(share: f64) -> String {
    let colour = theme::heat(share);
    format!("fill=\"{colour}\" stroke=\"{colour}\"")
}
