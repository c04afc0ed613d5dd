//! A heat map's cells, and the key to their colours.

use super::canvas::{Anchor, Canvas};
use super::panel::Frame;
use super::scale::Span;
use super::theme;
use crate::font::Font;
use crate::text::fixed;
use crate::{HeatMap, Panel};

const KEY_STEPS: usize = 40;
const KEY_HEIGHT: f64 = 9.0;

fn span(map: &HeatMap) -> Span {
    Span::new(&map.scale, map.cells().map(|(_, _, value)| value))
}

pub(super) fn cells(canvas: &mut Canvas, map: &HeatMap, frame: &Frame, panel: &Panel) {
    let span = span(map);
    for (column, row, value) in map.cells() {
        let (x, y) = (column as f64, row as f64);
        of_cell(canvas, panel, (x, y), |canvas| {
            let (across, down) = frame.cell(x, y);
            let share = span.fraction(value);
            canvas.rectangle(across, down, &paint(share));
            let label = fixed(value, 2);
            let (width, height) = (across.1 - across.0, (down.1 - down.0).abs());
            if theme::TICK.width(&label) + 6.0 < width && height > 14.0 {
                let font = Font {
                    colour: if share < 0.48 { "#fff" } else { theme::INK },
                    ..theme::TICK
                };
                let (x, y) = frame.at(x, y);
                canvas.text(&label, font, Anchor::Middle, x, y);
            }
        });
    }
}

/// Draws what a page hides with the dataset of the cell's column, or with that of its row.
pub(super) fn of_cell(
    canvas: &mut Canvas,
    panel: &Panel,
    (x, y): (f64, f64),
    draw: impl FnOnce(&mut Canvas),
) {
    canvas.of_dataset(panel.x.dataset(x), |canvas| {
        canvas.of_dataset(panel.y.dataset(y), draw);
    });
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
