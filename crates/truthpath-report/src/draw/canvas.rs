//! The few SVG elements that figures are made of. All text is escaped here.

use crate::font::{FAMILY, Font};
use crate::text::{dataset_attribute, escape, put};

#[derive(Clone, Copy)]
pub(super) enum Anchor {
    Start,
    Middle,
    End,
}

#[derive(Default)]
pub(super) struct Canvas {
    body: String,
    in_page: bool,
}

impl Canvas {
    /// A canvas that also keeps what the page's script needs.
    pub fn in_page() -> Self {
        Self {
            body: String::new(),
            in_page: true,
        }
    }

    /// Draws what a page hides with `dataset`.
    pub fn of_dataset(&mut self, dataset: Option<&str>, draw: impl FnOnce(&mut Self)) {
        match dataset.filter(|_| self.in_page) {
            Some(_) => self.in_page_only(&dataset_attribute(dataset), draw),
            None => draw(self),
        }
    }

    /// Draws a group that exported figures lack. Each of the `attributes` has a space before it.
    pub fn in_page_only(&mut self, attributes: &str, draw: impl FnOnce(&mut Self)) {
        if self.in_page {
            put!(self.body, "<g{attributes}>");
            draw(self);
            self.body.push_str("</g>\n");
        }
    }

    /// `paint` holds the path's other attributes.
    pub fn path(&mut self, outline: &str, paint: &str) {
        put!(self.body, "<path d=\"{outline}\" {paint}/>\n");
    }

    /// A rectangle between two x and two y, each pair in any order.
    pub fn rectangle(&mut self, across: (f64, f64), down: (f64, f64), paint: &str) {
        put!(self.body, "<rect {} {paint}/>\n", extent(across, down));
    }

    /// A thin straight line.
    pub fn rule(&mut self, from: (f64, f64), to: (f64, f64), colour: &str) {
        self.path(
            &polyline([from, to]),
            &format!("stroke=\"{colour}\" stroke-linecap=\"square\""),
        );
    }

    /// One line of text, centred on the height `middle`.
    pub fn text(&mut self, text: &str, font: Font, anchor: Anchor, x: f64, middle: f64) {
        let baseline = middle + 0.35 * font.size;
        self.placed_text(
            text,
            font,
            anchor,
            &format!("x=\"{x:.1}\" y=\"{baseline:.1}\""),
        );
    }

    /// One line of text that reads upward, centred on a point.
    pub fn upward_text(&mut self, text: &str, font: Font, x: f64, y: f64) {
        let baseline = x + 0.35 * font.size;
        let place = format!("transform=\"translate({baseline:.1} {y:.1}) rotate(-90)\"");
        self.placed_text(text, font, Anchor::Middle, &place);
    }

    /// Lines of text from `top` down. Returns where they end.
    pub fn lines(&mut self, lines: &[String], font: Font, anchor: Anchor, x: f64, top: f64) -> f64 {
        for (index, line) in lines.iter().enumerate() {
            self.text(
                line,
                font,
                anchor,
                x,
                top + (index as f64 + 0.5) * font.line_height(),
            );
        }
        top + lines.len() as f64 * font.line_height()
    }

    fn placed_text(&mut self, text: &str, font: Font, anchor: Anchor, place: &str) {
        let anchor = match anchor {
            Anchor::Start => "",
            Anchor::Middle => " text-anchor=\"middle\"",
            Anchor::End => " text-anchor=\"end\"",
        };
        let weight = if font.bold {
            " font-weight=\"bold\""
        } else {
            ""
        };
        let Font { size, colour, .. } = font;
        put!(
            self.body,
            "<text {place} font-size=\"{size}\" fill=\"{colour}\"{weight}{anchor}>{}</text>\n",
            escape(text)
        );
    }

    /// An unpainted rectangle that shows `title` under the pointer, also without a script.
    pub fn hover_area(
        &mut self,
        across: (f64, f64),
        down: (f64, f64),
        attributes: &str,
        title: &str,
    ) {
        put!(
            self.body,
            "<rect {}{attributes}><title>{}</title></rect>\n",
            extent(across, down),
            escape(title)
        );
    }

    /// An `svg` element for a page, which supplies the font.
    pub fn into_element(self, width: f64, height: f64, attributes: &str) -> String {
        format!(
            "<svg {} {attributes}>\n{}</svg>",
            size(width, height, None),
            self.body
        )
    }

    /// A file of its own, on white. With `inches`, it is scaled to that width.
    pub fn into_document(
        self,
        (width, height): (f64, f64),
        inches: Option<f64>,
        label: &str,
        css: &str,
    ) -> String {
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" {} {}>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}<style>\n{css}</style>\n</svg>\n",
            size(width, height, inches),
            picture(label),
            self.body
        )
    }
}

fn size(width: f64, height: f64, inches: Option<f64>) -> String {
    let (width, height) = (width.ceil(), height.ceil());
    let [across, down] = [width, height].map(|pixels| match inches {
        Some(inches) => format!("{}in", (pixels * inches / width * 1e4).round() / 1e4),
        None => pixels.to_string(),
    });
    format!("width=\"{across}\" height=\"{down}\" viewBox=\"0 0 {width} {height}\"")
}

/// The attributes of a drawing that has text, and a name for screen readers.
pub(super) fn picture(label: &str) -> String {
    format!(
        "role=\"img\" aria-label=\"{}\" font-family=\"{FAMILY}\" \
         text-rendering=\"geometricPrecision\"",
        escape(label)
    )
}

fn extent(across: (f64, f64), down: (f64, f64)) -> String {
    format!(
        "x=\"{:.1}\" y=\"{:.1}\" width=\"{:.1}\" height=\"{:.1}\"",
        across.0.min(across.1),
        down.0.min(down.1),
        (across.1 - across.0).abs(),
        (down.1 - down.0).abs()
    )
}

/// The outline of a path through `points`.
pub(super) fn polyline(points: impl IntoIterator<Item = (f64, f64)>) -> String {
    let mut outline = String::new();
    for (x, y) in points {
        let command = if outline.is_empty() { 'M' } else { 'L' };
        put!(outline, "{command}{x:.1} {y:.1}");
    }
    outline
}
