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
/// In print a pixel is 0.6 points, so that tick labels have 7 points and axis labels 8.
const PRINTED_PIXELS_PER_INCH: f64 = 120.0;
const PRINTED_MARGIN: f64 = 2.0;
/// In print, panels share a row only if each gets this width.
const NARROWEST_PANEL: f64 = 260.0;

/// How a sheet is divided.
struct Grid {
    columns: usize,
    margin: f64,
    panel_width: f64,
    plot_height: f64,
}

impl Grid {
    fn new(figure: &Figure) -> Self {
        let count = figure.panels.len();
        let automatic = if count == 4 { 2 } else { 3 };
        let columns = figure.columns.unwrap_or(automatic).clamp(1, count.max(1));
        let Some(inches) = figure.inches else {
            let (panel_width, plot_height) = if columns == 1 { LONE_PANEL } else { GRID_PANEL };
            return Self {
                columns,
                margin: MARGIN,
                panel_width,
                plot_height,
            };
        };
        let inner = (inches * PRINTED_PIXELS_PER_INCH).round() - 2.0 * PRINTED_MARGIN;
        let columns = columns.min((inner / NARROWEST_PANEL) as usize).max(1);
        let panel_width = inner / columns as f64;
        Self {
            columns,
            margin: PRINTED_MARGIN,
            panel_width,
            plot_height: (panel_width / 2.0).clamp(170.0, LONE_PANEL.1),
        }
    }
}

/// The whole figure as one document, with `css` as its style sheet.
pub(crate) fn sheet(figure: &Figure, css: &str) -> String {
    let Grid {
        columns,
        margin,
        panel_width,
        plot_height,
    } = Grid::new(figure);
    let inner = panel_width * columns as f64;
    let width = (inner + 2.0 * margin).round();

    let (mut canvas, mut y) = (Canvas::default(), margin);
    if !figure.is_bare {
        let title = theme::TITLE.wrap(&figure.title, inner);
        y = canvas.lines(&title, theme::TITLE, Anchor::Middle, width / 2.0, y) + 8.0;
    }

    if figure.panels.is_empty() {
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

    y = legend::draw(&mut canvas, figure, margin, y, inner);
    for note in figure.notes.iter().filter(|_| !figure.is_bare) {
        let lines = theme::NOTE.wrap(note, inner - 8.0);
        y = canvas.lines(&lines, theme::NOTE, Anchor::Start, margin + 4.0, y + 2.0);
    }
    canvas.into_document((width, y + margin), figure.inches, &figure.title, css)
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
