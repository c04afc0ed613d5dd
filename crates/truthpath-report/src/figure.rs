//! What a figure shows. How it looks is decided in `draw`.

use std::ops::RangeInclusive;

use crate::HeatMap;

/// What a figure without panels says, and by default a panel without values.
pub(crate) const NOTHING_TO_DRAW: &str = "Nothing to draw";

/// Panels in a grid under a title, with one shared legend and notes below.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Figure {
    pub(crate) title: String,
    pub(crate) panels: Vec<Panel>,
    pub(crate) columns: Option<usize>,
    pub(crate) notes: Vec<String>,
    pub(crate) guide: String,
    pub(crate) inches: Option<f64>,
    pub(crate) is_bare: bool,
}

impl Figure {
    /// The widths, in inches, that [`Figure::width`] lays a figure out for.
    pub const WIDTHS: RangeInclusive<f64> = 2.0..=20.0;

    /// A figure without panels. An empty title takes no room.
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            panels: Vec::new(),
            columns: None,
            notes: Vec::new(),
            guide: String::new(),
            inches: None,
            is_bare: false,
        }
    }

    /// Adds a panel. The grid fills row by row.
    pub fn panel(mut self, panel: Panel) -> Self {
        self.panels.push(panel);
        self
    }

    /// Sets how many panels share a row of the exported figure. By default up to three do, and
    /// four panels make two rows of two. A report fits panels to the window instead.
    pub fn columns(mut self, columns: usize) -> Self {
        self.columns = Some(columns);
        self
    }

    /// Lays the exported figure out for print at this width, with labels of 7 to 8 points and fewer
    /// panels to a row if need be. A width outside [`Figure::WIDTHS`] counts as the nearest end.
    pub fn width(mut self, inches: f64) -> Self {
        self.inches = Some(inches.max(*Self::WIDTHS.start()).min(*Self::WIDTHS.end()));
        self
    }

    /// Leaves the title and the notes out of the exported figure, for a paper that has a caption.
    pub fn bare(mut self) -> Self {
        self.is_bare = true;
        self
    }

    /// Adds a note in small print, which goes wherever the figure goes. An empty one is ignored.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        let note = note.into();
        if !note.trim().is_empty() {
            self.notes.push(note);
        }
        self
    }

    /// Whether a panel, a series or an axis names this dataset.
    pub fn shows(&self, dataset: &str) -> bool {
        self.panels.iter().flat_map(Panel::plots).any(|plot| {
            let series = plot.series.iter().map(|series| &series.dataset);
            let axes = [&plot.x, &plot.y].into_iter();
            let on_axes =
                axes.flat_map(|axis| axis.datasets.iter().map(|&at| &axis.categories[at]));
            (series.chain([&plot.dataset]).flatten().chain(on_axes)).any(|name| name == dataset)
        })
    }

    /// Sets the sentences on how to read the figure that a report shows with it.
    pub fn guide(mut self, guide: impl Into<String>) -> Self {
        self.guide = guide.into();
        self
    }
}

/// One pair of axes and the series drawn on them.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Panel {
    pub(crate) title: String,
    pub(crate) x: Axis,
    pub(crate) y: Axis,
    pub(crate) series: Vec<Series>,
    pub(crate) references: Vec<f64>,
    pub(crate) empty_message: String,
    pub(crate) strips: Vec<Panel>,
    pub(crate) heat_map: Option<HeatMap>,
    pub(crate) dataset: Option<String>,
}

impl Panel {
    /// A panel without series.
    pub fn new(title: impl Into<String>, x: Axis, y: Axis) -> Self {
        Self {
            title: title.into(),
            x,
            y,
            series: Vec::new(),
            references: Vec::new(),
            empty_message: NOTHING_TO_DRAW.into(),
            strips: Vec::new(),
            heat_map: None,
            dataset: None,
        }
    }

    /// Adds a series.
    pub fn series(mut self, series: Series) -> Self {
        if series.is_bars {
            self.y = self.y.covering(0.0, 0.0);
        }
        self.series.push(series);
        self
    }

    /// Fills the panel with a heat map, and puts the key to its colours below.
    pub fn heat_map(mut self, map: HeatMap) -> Self {
        self.x = self.x.covering(-0.5, map.columns() as f64 - 0.5);
        self.y = self.y.covering(-0.5, map.rows.len() as f64 - 0.5);
        self.heat_map = Some(map);
        self
    }

    /// Adds a grey level line, such as chance.
    pub fn reference(mut self, y: f64) -> Self {
        self.references.push(y);
        self
    }

    /// Sets what the panel says if every point is a gap.
    pub fn when_empty(mut self, message: impl Into<String>) -> Self {
        self.empty_message = message.into();
        self
    }

    /// Names the one dataset that the panel shows, so that a report hides it with that dataset.
    pub fn dataset(mut self, name: impl Into<String>) -> Self {
        self.dataset = Some(name.into());
        self
    }

    /// Hangs a short panel under this one. It shares this panel's title and x axis in place of its own.
    pub fn strip(mut self, mut strip: Panel) -> Self {
        let further = std::mem::take(&mut strip.strips);
        self.strips.push(strip);
        self.strips.extend(further);
        self
    }

    /// This panel and its strips, from the top down.
    pub(crate) fn plots(&self) -> impl Iterator<Item = &Panel> {
        std::iter::once(self).chain(&self.strips)
    }

    pub(crate) fn points(&self) -> impl Iterator<Item = &Point> {
        self.series.iter().flat_map(|series| &series.points)
    }
}

/// A linear axis. It always spans its data, so no point is ever cut off.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Axis {
    pub(crate) label: String,
    pub(crate) covers: Vec<f64>,
    pub(crate) whole_numbers: bool,
    pub(crate) categories: Vec<String>,
    /// Which of the categories are datasets.
    datasets: Vec<usize>,
}

impl Axis {
    /// An axis that spans just its data.
    pub fn new(label: impl Into<String>) -> Self {
        Self {
            label: label.into(),
            covers: Vec::new(),
            whole_numbers: false,
            categories: Vec::new(),
            datasets: Vec::new(),
        }
    }

    /// Makes the axis span at least `low` to `high`.
    pub fn covering(mut self, low: f64, high: f64) -> Self {
        self.covers.extend([low, high]);
        self
    }

    /// Names the values 0, 1, 2 and so on, after any that have a name already. On a y axis they run
    /// from the top down.
    pub fn categories(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.categories.extend(names.into_iter().map(Into::into));
        let count = self.categories.len() as f64;
        self.covering(-0.5, count - 0.5)
    }

    /// As [`Axis::categories`], where each is a dataset: a report hides its bars or cells with it.
    pub fn datasets(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let first = self.categories.len();
        let mut axis = self.categories(names);
        axis.datasets.extend(first..axis.categories.len());
        axis
    }

    /// Puts ticks on whole numbers only.
    pub fn whole_numbers(mut self) -> Self {
        self.whole_numbers = true;
        self
    }

    pub(crate) fn category(&self, value: f64) -> Option<&str> {
        let name = self.categories.get(value as usize);
        name.filter(|_| value >= 0.0).map(String::as_str)
    }

    pub(crate) fn dataset(&self, value: f64) -> Option<&str> {
        self.category(value)
            .filter(|_| self.datasets.contains(&(value as usize)))
    }
}

/// How a series' line is stroked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LineStyle {
    /// Unbroken, with filled markers.
    #[default]
    Solid,
    /// Dashes, with hollow markers.
    Dashed,
    /// Dots, with crosses as markers: for controls.
    Dotted,
}

/// Points joined in the order given.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Series {
    pub(crate) label: String,
    pub(crate) points: Vec<Point>,
    pub(crate) colour: usize,
    pub(crate) style: LineStyle,
    pub(crate) is_bars: bool,
    pub(crate) in_legend: bool,
    pub(crate) dataset: Option<String>,
}

impl Series {
    /// A solid line in the first colour. Series of equal label, colour and style share a legend entry.
    pub fn new(label: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        Self {
            label: label.into(),
            points: points.into_iter().collect(),
            colour: 0,
            style: LineStyle::Solid,
            is_bars: false,
            in_legend: true,
            dataset: None,
        }
    }

    /// Picks a colour and a marker shape. The first 8 indices differ in both, and the first 64 in
    /// at least one.
    pub fn colour(mut self, index: usize) -> Self {
        self.colour = index;
        self
    }

    /// Sets the stroke.
    pub fn style(mut self, style: LineStyle) -> Self {
        self.style = style;
        self
    }

    /// Draws a bar from 0 to each point, beside the panel's other bars at that x, for an axis with
    /// [`Axis::categories`]. A band becomes an error bar and a gap a cross. The three styles fill a
    /// bar strongly, lightly and hardly at all.
    pub fn bars(mut self) -> Self {
        self.is_bars = true;
        self
    }

    /// Names the dataset that the series shows, so that a report hides it with that dataset.
    pub fn dataset(mut self, name: impl Into<String>) -> Self {
        self.dataset = Some(name.into());
        self
    }

    /// Leaves the series out of the legend.
    pub fn unlisted(mut self) -> Self {
        self.in_legend = false;
        self
    }
}

/// A value, or a gap where there is none. A number that is not finite makes a gap.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Point {
    pub(crate) x: Option<f64>,
    pub(crate) y: Option<f64>,
    pub(crate) band: Option<(f64, f64)>,
    pub(crate) hover: Option<String>,
}

impl Point {
    /// A value.
    pub fn new(x: f64, y: f64) -> Self {
        Self {
            y: finite(x).and(finite(y)),
            ..Self::gap(x)
        }
    }

    /// A break in the line at `x`.
    pub fn gap(x: f64) -> Self {
        Self {
            x: finite(x),
            y: None,
            band: None,
            hover: None,
        }
    }

    /// Shades from `low` to `high`. A point without a shaded neighbour gets an error bar instead.
    pub fn band(mut self, low: f64, high: f64) -> Self {
        self.band = self.y.and(finite(low).zip(finite(high)));
        self
    }

    /// Sets what a report shows after the series' label on hovering. By default it is the value;
    /// an empty text leaves the point out.
    pub fn hover(mut self, text: impl Into<String>) -> Self {
        self.hover = Some(text.into());
        self
    }
}

fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}
