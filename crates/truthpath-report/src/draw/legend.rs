//! The legend that a figure's panels share.

use super::canvas::{Anchor, Canvas};
use super::series::{SWATCH_WIDTH, swatch};
use super::theme::LEGEND;
use crate::{Figure, LineStyle, Panel};

const LABEL_INDENT: f64 = SWATCH_WIDTH + 6.0;
const COLUMN_GAP: f64 = 14.0;
const ENTRY_GAP: f64 = 2.0;
const ROW_GAP: f64 = 6.0;

#[derive(PartialEq)]
pub(crate) struct Entry<'a> {
    pub label: &'a str,
    pub colour: usize,
    pub style: LineStyle,
    pub is_bars: bool,
    pub dataset: Option<&'a str>,
}

/// The figure's distinct entries, in one block for each colour.
pub(crate) fn entries(figure: &Figure) -> Vec<Vec<Entry<'_>>> {
    let mut blocks = std::collections::BTreeMap::<usize, Vec<Entry>>::new();
    let plots = figure.panels.iter().flat_map(Panel::plots);
    for series in plots
        .flat_map(|plot| &plot.series)
        .filter(|series| series.in_legend)
    {
        let entry = Entry {
            label: &series.label,
            colour: series.colour,
            style: series.style,
            is_bars: series.is_bars,
            dataset: series.dataset.as_deref(),
        };
        let block = blocks.entry(series.colour).or_default();
        if !block.contains(&entry) {
            block.push(entry);
        }
    }
    blocks.into_values().collect()
}

/// Draws the blocks as a grid, centred in `width`. Returns where it ends.
pub(super) fn draw(canvas: &mut Canvas, figure: &Figure, left: f64, top: f64, width: f64) -> f64 {
    let blocks = entries(figure);
    if blocks.is_empty() {
        return top;
    }
    let wrapped = |entry: &Entry| LEGEND.wrap(entry.label, width - LABEL_INDENT);
    let block_widths: Vec<f64> = blocks
        .iter()
        .map(|block| {
            let lines = block.iter().flat_map(wrapped);
            LABEL_INDENT + lines.map(|line| LEGEND.width(&line)).fold(0.0, f64::max)
        })
        .collect();
    let columns = column_widths(&block_widths, width);

    let mut bottom = top;
    for row in blocks.chunks(columns.len()) {
        let row_top = bottom;
        let mut x = left + (width - total_width(&columns)) / 2.0;
        for (block, column) in row.iter().zip(&columns) {
            let mut y = row_top;
            for entry in block {
                swatch(canvas, entry, x, y + LEGEND.line_height() / 2.0);
                let end = canvas.lines(&wrapped(entry), LEGEND, Anchor::Start, x + LABEL_INDENT, y);
                y = end.max(y + LEGEND.line_height()) + ENTRY_GAP;
            }
            bottom = bottom.max(y + ROW_GAP);
            x += column + COLUMN_GAP;
        }
    }
    bottom
}

/// The columns of the grid with the fewest rows that fits, its rows as even as can be.
fn column_widths(blocks: &[f64], limit: f64) -> Vec<f64> {
    let with_rows = |rows: usize| {
        let count = blocks.len().div_ceil(rows);
        (0..count)
            .map(|column| {
                blocks[column..]
                    .iter()
                    .step_by(count)
                    .copied()
                    .fold(0.0, f64::max)
            })
            .collect::<Vec<_>>()
    };
    (1..blocks.len())
        .map(with_rows)
        .find(|columns| total_width(columns) <= limit)
        .unwrap_or_else(|| with_rows(blocks.len()))
}

fn total_width(columns: &[f64]) -> f64 {
    columns
        .iter()
        .map(|column| column + COLUMN_GAP)
        .sum::<f64>()
        - COLUMN_GAP
}
