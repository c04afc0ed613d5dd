//! Builds rows, and reads drawings back with an XML parser.

use resvg::usvg::{self, roxmltree};
use truthpath_report::{Axis, Figure, Group, Panel, PathwayRow, Point, Report, Section, Series};

pub const AWKWARD: &str = "</script><b>&amp;\"\u{0}\u{1b}[2J\u{ffff}]]>";
pub const AWKWARD_SHOWN: &str = r#"</script><b>&amp;"\u{0}\u{1b}[2J\u{ffff}]]>"#;

pub fn group(n: usize, value: f64) -> Group {
    Group::new(n).accuracy(value, value - 0.1, value + 0.1)
}

/// Q-Anchored at 80% with `n` questions; A-Anchored at 20% with 100.
pub fn row(model: &str, dataset: &str, layer: usize, n: usize) -> PathwayRow {
    PathwayRow::new(model, dataset, layer, group(n, 0.8), group(100, 0.2))
}

/// A page's body is also well-formed XML, so a strict parser can judge it.
pub fn body(page: &str) -> &str {
    &page[page.find("<body>").unwrap()..page.rfind("</html>").unwrap()]
}

/// The body of a page that holds just this section.
pub fn shown(section: Section) -> String {
    body(&Report::new("").section(section).to_html()).to_owned()
}

pub fn plot(points: impl IntoIterator<Item = Point>) -> Figure {
    let panel = Panel::new("", Axis::new("x"), Axis::new("y"));
    Figure::new("").panel(panel.series(Series::new("s", points).unlisted()))
}

/// The contents of every element of this name. Panics unless `xml` is well formed.
pub fn contents(xml: &str, tag: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(xml).unwrap();
    let nodes = document.descendants().filter(|node| node.has_tag_name(tag));
    nodes
        .map(|node| node.text().unwrap_or_default().to_owned())
        .collect()
}

pub fn words(figure: &Figure) -> String {
    contents(&figure.to_svg(), "text").join(" ")
}

pub struct Line {
    pub colour: String,
    pub dashes: Option<String>,
    pub points: Vec<(f64, f64)>,
}

/// The series' lines in drawing order, the legend's samples last.
pub fn lines(figure: &Figure) -> Vec<Line> {
    let svg = figure.to_svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let nodes = document
        .descendants()
        .filter(|node| node.has_attribute("stroke-width"));
    nodes
        .map(|node| Line {
            colour: node.attribute("stroke").unwrap().into(),
            dashes: node.attribute("stroke-dasharray").map(Into::into),
            points: vertices(node.attribute("d").unwrap()),
        })
        .collect()
}

pub fn bands(figure: &Figure) -> Vec<Vec<(f64, f64)>> {
    let svg = figure.to_svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let nodes = document
        .descendants()
        .filter(|node| node.has_attribute("fill-opacity"));
    nodes
        .map(|node| vertices(node.attribute("d").unwrap()))
        .collect()
}

fn vertices(outline: &str) -> Vec<(f64, f64)> {
    let pairs = outline
        .split(['M', 'L', 'z'])
        .filter_map(|pair| pair.split_once(' '));
    pairs
        .map(|(x, y)| (x.parse().unwrap(), y.parse().unwrap()))
        .collect()
}

/// The drawing's size, and each text with its box as usvg's own shaper lays it out.
pub fn text_boxes(figure: &Figure) -> (usvg::Size, Vec<(String, usvg::Rect)>) {
    fn collect(group: &usvg::Group, found: &mut Vec<(String, usvg::Rect)>) {
        for node in group.children() {
            match node {
                usvg::Node::Group(inner) => collect(inner, found),
                usvg::Node::Text(text) => {
                    found.push((text.chunks()[0].text().into(), text.abs_bounding_box()))
                }
                _ => {}
            }
        }
    }
    let mut options = usvg::Options::default();
    let fonts = options.fontdb_mut();
    fonts.load_font_data(include_bytes!("../../fonts/Arimo-Regular.ttf").to_vec());
    fonts.load_font_data(include_bytes!("../../fonts/Arimo-Bold.ttf").to_vec());
    let tree = usvg::Tree::from_str(&figure.to_svg(), &options).unwrap();
    let mut found = Vec::new();
    collect(tree.root(), &mut found);
    (tree.size(), found)
}

/// The middle of the first text that reads `label`.
pub fn middle_of(figure: &Figure, label: &str) -> (f64, f64) {
    let (_, boxes) = text_boxes(figure);
    let (_, rect) = boxes.iter().find(|(text, _)| text == label).unwrap();
    (
        f64::from(rect.left() + rect.right()) / 2.0,
        f64::from(rect.top() + rect.bottom()) / 2.0,
    )
}
