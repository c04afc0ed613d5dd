//! Figures as SVG. Lengths are CSS pixels, with y running down.

mod bars;
mod canvas;
mod heat;
mod hover;
mod legend;
mod panel;
mod scale;
mod series;
mod theme;

pub(crate) use legend::{Entry, entries};

use crate::figure::NOTHING_TO_DRAW;
use crate::text::dataset_attribute;
use crate::{Figure, Panel};
use canvas::{Anchor, Canvas, picture};
use panel::Layout;

const MARGIN: f64 = 14.0;
const ROW_GAP: f64 = 14.0;
/// A panel's width with its labels, and the height of its plot.
const GRID_PANEL: (f64, f64) = (440.0, 250.0);
const LONE_PANEL: (f64, f64) = (660.0, 330.0);

/// The whole figure as one document, with `css` as its style sheet.
pub(crate) fn sheet(figure: &Figure, css: &str) -> String {
    let count = figure.panels.len();
    let automatic = if count == 4 { 2 } else { 3 };
    let columns = figure.columns.unwrap_or(automatic).clamp(1, count.max(1));
    let (panel_width, plot_height) = if columns == 1 { LONE_PANEL } else { GRID_PANEL };
    let inner = panel_width * columns as f64;
    let width = inner + 2.0 * MARGIN;

    let mut canvas = Canvas::default();
    let title = theme::TITLE.wrap(&figure.title, inner);
    let mut y = canvas.lines(&title, theme::TITLE, Anchor::Middle, width / 2.0, MARGIN) + 8.0;

    if count == 0 {
        canvas.text(
            NOTHING_TO_DRAW,
            theme::MESSAGE,
            Anchor::Middle,
            width / 2.0,
            y + ROW_GAP,
        );
        y += 3.0 * ROW_GAP;
    }
    for row in figure.panels.chunks(columns) {
        let layouts: Vec<_> = row
            .iter()
            .map(|panel| Layout::new(panel, panel_width, plot_height))
            .collect();
        // Plots in a row start level, however long their titles are.
        let plot_top = y + layouts.iter().map(Layout::title_height).fold(0.0, f64::max);
        let row_left = (width - panel_width * row.len() as f64) / 2.0;
        for (column, layout) in layouts.iter().enumerate() {
            let left = row_left + panel_width * column as f64;
            y = y.max(layout.draw(&mut canvas, left, plot_top) + ROW_GAP);
        }
    }

    y = legend::draw(&mut canvas, figure, MARGIN, y, inner);
    for note in &figure.notes {
        let lines = theme::NOTE.wrap(note, inner - 8.0);
        y = canvas.lines(&lines, theme::NOTE, Anchor::Start, MARGIN + 4.0, y + 2.0);
    }
    canvas.into_document(width, y + MARGIN, &figure.title, css)
}

/// One panel as an element of a page, with hover areas.
pub(crate) fn inline_panel(panel: &Panel, figure_title: &str) -> String {
    let (width, plot_height) = GRID_PANEL;
    let layout = Layout::new(panel, width, plot_height);
    let mut canvas = Canvas::in_page();
    let bottom = layout.draw(&mut canvas, 0.0, layout.title_height() + 2.0);
    let label = picture(&format!("{figure_title}: {}", panel.title));
    let attributes = label + &dataset_attribute(panel.dataset.as_deref());
    canvas.into_element(width, bottom + 2.0, &attributes)
}

/// A legend entry's sample of line as an element of a page.
pub(crate) fn inline_swatch(entry: &Entry) -> String {
    let mut canvas = Canvas::default();
    series::swatch(&mut canvas, entry, 1.0, 6.0);
    canvas.into_element(series::SWATCH_WIDTH + 2.0, 12.0, "aria-hidden=\"true\"")
}
