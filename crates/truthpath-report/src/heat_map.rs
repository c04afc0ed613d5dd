//! A grid of values shown as colours.

use crate::Axis;
use crate::text::fixed;

/// Rows of values for [`Panel::heat_map`](crate::Panel::heat_map). The value in row `r` and
/// column `c` is drawn at x = `c`, y = `r`.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct HeatMap {
    pub(crate) scale: Axis,
    /// Each cell's value, and what hovering shows.
    pub(crate) rows: Vec<Vec<(Option<f64>, String)>>,
}

impl HeatMap {
    /// A map without rows. `scale` names the values, and says what range the colours span.
    pub fn new(scale: Axis) -> Self {
        Self {
            scale,
            rows: Vec::new(),
        }
    }

    /// Adds a row. A cell without a finite value stays white.
    pub fn row(self, values: impl IntoIterator<Item = Option<f64>>) -> Self {
        self.row_with_hover(values.into_iter().map(|value| {
            let finite = value.filter(|value| value.is_finite());
            (value, finite.map_or("no value".into(), |v| fixed(v, 3)))
        }))
    }

    /// Adds a row of values, each with what a report shows on hovering over its cell.
    pub fn row_with_hover(
        mut self,
        cells: impl IntoIterator<Item = (Option<f64>, impl Into<String>)>,
    ) -> Self {
        let cells = cells.into_iter().map(|(value, text)| (value, text.into()));
        self.rows.push(cells.collect());
        self
    }

    pub(crate) fn columns(&self) -> usize {
        self.rows.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// Column, row and value of each cell that has one.
    pub(crate) fn cells(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        self.rows.iter().enumerate().flat_map(|(row, values)| {
            let cells = values.iter().enumerate();
            cells.filter_map(move |(column, (value, _))| {
                Some((column, row, value.filter(|value| value.is_finite())?))
            })
        })
    }
}
