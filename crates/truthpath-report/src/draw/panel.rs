//! One panel: its title, its axes, and the plots stacked on its x axis.

use super::canvas::{Anchor, Canvas};
use super::scale::{Span, Tick};
use super::{bars, heat, hover, series, theme};
use crate::{Axis, Panel};

const STRIP_HEIGHT: f64 = 84.0;
const STRIP_GAP: f64 = 12.0;
const RIGHT_MARGIN: f64 = 16.0;
const TICK_LENGTH: f64 = 4.0;
/// Keeps a line at 0% or 100% clear of the axes.
const INSET: f64 = 7.0;

/// A plot's rectangle and the values that it spans.
pub(super) struct Frame {
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
    pub x: Span,
    y: Span,
    /// Whether y grows down the page.
    downward: bool,
}

impl Frame {
    pub fn at(&self, x: f64, y: f64) -> (f64, f64) {
        (self.across(x), self.down(y))
    }

    /// The length of 1 along the x axis.
    pub fn unit(&self) -> f64 {
        (self.right - self.left - 2.0 * INSET) / self.x.length()
    }

    /// The left and right, and the top and bottom, of the unit square round a point.
    pub fn cell(&self, x: f64, y: f64) -> ((f64, f64), (f64, f64)) {
        let (from, to) = (self.at(x - 0.5, y - 0.5), self.at(x + 0.5, y + 0.5));
        ((from.0, to.0), (from.1, to.1))
    }

    pub fn across(&self, x: f64) -> f64 {
        self.left + INSET + self.x.fraction(x) * (self.right - self.left - 2.0 * INSET)
    }

    pub fn down(&self, y: f64) -> f64 {
        let share = self.y.fraction(y);
        let share = if self.downward { 1.0 - share } else { share };
        self.bottom - INSET - share * (self.bottom - self.top - 2.0 * INSET)
    }
}

/// The main plot or a strip, measured.
struct Plot<'a> {
    panel: &'a Panel,
    height: f64,
    span: Span,
    ticks: Vec<Tick>,
    label: Vec<String>,
}

impl<'a> Plot<'a> {
    fn new(panel: &'a Panel, height: f64) -> Self {
        let values = panel.points().flat_map(|point| {
            [
                point.y,
                point.band.map(|band| band.0),
                point.band.map(|band| band.1),
            ]
        });
        let span = Span::new(
            &panel.y,
            values.flatten().chain(panel.references.iter().copied()),
        );
        Self {
            panel,
            height,
            span,
            ticks: span.ticks_of(&panel.y, (height / 32.0).clamp(4.0, 8.0)),
            label: theme::LABEL.wrap(&panel.y.label, height),
        }
    }

    /// The room that the y axis needs left of the plot.
    fn gutter(&self) -> f64 {
        let widths = self.ticks.iter().map(|tick| theme::TICK.width(&tick.label));
        self.label.len() as f64 * theme::LABEL.line_height() + widths.fold(24.0, f64::max) + 12.0
    }
}

/// A panel measured for a given size, ready to be drawn anywhere.
pub(super) struct Layout<'a> {
    panel: &'a Panel,
    width: f64,
    gutter: f64,
    title: Vec<String>,
    x: Span,
    plots: Vec<Plot<'a>>,
}

impl<'a> Layout<'a> {
    pub fn new(panel: &'a Panel, width: f64, plot_height: f64) -> Self {
        let heights = std::iter::once(plot_height).chain(std::iter::repeat(STRIP_HEIGHT));
        let plots: Vec<_> = panel
            .plots()
            .zip(heights)
            .map(|(plot, height)| Plot::new(plot, height))
            .collect();
        let gutter = plots
            .iter()
            .map(Plot::gutter)
            .fold(0.0, f64::max)
            .min(width / 2.0);
        let xs = panel
            .plots()
            .flat_map(Panel::points)
            .filter_map(|point| point.x);
        Self {
            panel,
            width,
            gutter,
            title: theme::PANEL_TITLE.wrap(&panel.title, width - gutter - RIGHT_MARGIN),
            x: Span::new(&panel.x, xs),
            plots,
        }
    }

    pub fn title_height(&self) -> f64 {
        self.title.len() as f64 * theme::PANEL_TITLE.line_height() + 4.0
    }

    /// Draws the title above `plot_top` and the rest below it. Returns where the panel ends.
    pub fn draw(&self, canvas: &mut Canvas, panel_left: f64, plot_top: f64) -> f64 {
        let (left, right) = (
            panel_left + self.gutter,
            panel_left + self.width - RIGHT_MARGIN,
        );
        let centre = (left + right) / 2.0;
        let title_top = plot_top - self.title_height();
        canvas.lines(
            &self.title,
            theme::PANEL_TITLE,
            Anchor::Middle,
            centre,
            title_top,
        );

        let x_ticks = self
            .x
            .ticks_of(&self.panel.x, ((right - left) / 40.0).min(10.0));
        let mut labels_end = plot_top;
        let mut bottom = plot_top - STRIP_GAP;
        for (index, plot) in self.plots.iter().enumerate() {
            let top = bottom + STRIP_GAP;
            bottom = top + plot.height;
            let frame = Frame {
                left,
                right,
                top,
                bottom,
                x: self.x,
                y: plot.span,
                downward: !plot.panel.y.categories.is_empty(),
            };
            y_axis(canvas, plot, &frame, panel_left);
            x_axis(canvas, &x_ticks, &frame);
            if index + 1 == self.plots.len() {
                labels_end = x_labels(canvas, &self.panel.x, &x_ticks, &frame);
            }
            contents(canvas, plot.panel, &frame, &self.panel.x);
            hover::areas(canvas, plot.panel, &frame, &self.panel.x);
        }
        let label = theme::LABEL.wrap(&self.panel.x.label, right - left);
        let end = canvas.lines(&label, theme::LABEL, Anchor::Middle, centre, labels_end);
        match &self.panel.heat_map {
            Some(map) => heat::key(canvas, map, (left, right), end + 6.0),
            None => end,
        }
    }
}

fn y_axis(canvas: &mut Canvas, plot: &Plot, frame: &Frame, panel_left: f64) {
    for tick in &plot.ticks {
        let y = frame.down(tick.value);
        if plot.panel.heat_map.is_none() {
            canvas.rule((frame.left, y), (frame.right, y), theme::GRID);
        }
        canvas.rule((frame.left - TICK_LENGTH, y), (frame.left, y), theme::AXIS);
        canvas.of_dataset(plot.panel.y.dataset(tick.value), |canvas| {
            let x = frame.left - TICK_LENGTH - 3.0;
            canvas.text(&tick.label, theme::TICK, Anchor::End, x, y);
        });
    }
    canvas.rule(
        (frame.left, frame.top),
        (frame.left, frame.bottom),
        theme::AXIS,
    );
    for (index, line) in plot.label.iter().enumerate() {
        let x = panel_left + 2.0 + (index as f64 + 0.5) * theme::LABEL.line_height();
        canvas.upward_text(line, theme::LABEL, x, (frame.top + frame.bottom) / 2.0);
    }
}

fn x_axis(canvas: &mut Canvas, ticks: &[Tick], frame: &Frame) {
    canvas.rule(
        (frame.left, frame.bottom),
        (frame.right, frame.bottom),
        theme::AXIS,
    );
    for tick in ticks {
        let x = frame.across(tick.value);
        canvas.rule(
            (x, frame.bottom),
            (x, frame.bottom + TICK_LENGTH),
            theme::AXIS,
        );
    }
}

/// Returns where the labels end. A category's name wraps within its own stretch of the axis.
fn x_labels(canvas: &mut Canvas, axis: &Axis, ticks: &[Tick], frame: &Frame) -> f64 {
    let top = frame.bottom + 13.0 - theme::TICK.line_height() / 2.0;
    let mut end = frame.bottom + 22.0;
    for tick in ticks {
        let lines = if axis.categories.is_empty() {
            vec![tick.label.clone()]
        } else {
            theme::TICK.wrap(&tick.label, frame.unit() - 4.0)
        };
        let x = frame.across(tick.value);
        canvas.of_dataset(axis.dataset(tick.value), |canvas| {
            end = end.max(canvas.lines(&lines, theme::TICK, Anchor::Middle, x, top));
        });
    }
    end
}

fn contents(canvas: &mut Canvas, plot: &Panel, frame: &Frame, x_axis: &Axis) {
    let heat_map = (plot.heat_map.as_ref()).filter(|map| map.cells().next().is_some());
    if let Some(map) = heat_map {
        heat::cells(canvas, map, frame, plot);
    } else if plot.points().all(|point| point.y.is_none()) {
        let lines = theme::MESSAGE.wrap(&plot.empty_message, frame.right - frame.left - 40.0);
        let height = lines.len() as f64 * theme::MESSAGE.line_height();
        let (x, top) = (
            (frame.left + frame.right) / 2.0,
            (frame.top + frame.bottom - height) / 2.0,
        );
        let width = frame.right - frame.left - 1.0;
        // Blanks the grid lines behind the words.
        canvas.path(
            &format!(
                "M{:.1} {top:.1}h{width:.1}v{height:.1}h-{width:.1}z",
                frame.left + 1.5
            ),
            "fill=\"#fff\"",
        );
        canvas.lines(&lines, theme::MESSAGE, Anchor::Middle, x, top);
        return;
    }
    for &level in plot.references.iter().filter(|level| level.is_finite()) {
        let y = frame.down(level);
        canvas.rule((frame.left, y), (frame.right, y), theme::REFERENCE);
    }
    let (bars, lines): (Vec<_>, Vec<_>) = plot.series.iter().partition(|one| one.is_bars);
    bars::draw(canvas, &bars, frame, x_axis);
    // All bands first, so that none tints another series' line.
    for part in [series::band, series::line] {
        for one in &lines {
            canvas.of_dataset(one.dataset.as_deref(), |canvas| part(canvas, one, frame));
        }
    }
}
