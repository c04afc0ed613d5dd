//! Bars and heat maps.

use resvg::usvg::roxmltree;
use truthpath_report::{Axis, Figure, HeatMap, Panel, Point, Series};

use crate::support::{AWKWARD, AWKWARD_SHOWN, middle_of, words};

/// The fill, middle x, top and bottom of each rectangle but the background.
fn rectangles(figure: &Figure) -> Vec<(String, f64, f64, f64)> {
    let svg = figure.to_svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let placed = |node: &roxmltree::Node| node.has_tag_name("rect") && node.has_attribute("x");
    let measure = |node: roxmltree::Node| {
        let [x, y, width, height] = ["x", "y", "width", "height"]
            .map(|name| node.attribute(name).unwrap().parse::<f64>().unwrap());
        let fill = node.attribute("fill").unwrap().to_owned();
        (fill, x + width / 2.0, y, y + height)
    };
    document.descendants().filter(placed).map(measure).collect()
}

fn near(a: f64, b: f64) -> bool {
    (a - b).abs() < 1.5
}

#[test]
fn bars_rise_from_zero_on_either_side_of_their_category() {
    let x = Axis::new("").categories(["first", "second"]);
    let one = [Point::new(0.0, 40.0).band(30.0, 60.0), Point::gap(1.0)];
    let other = [Point::new(0.0, 20.0), Point::new(1.0, 50.0)];
    let panel = Panel::new("", x, Axis::new("y"))
        .series(Series::new("one", one).bars())
        .series(Series::new("other", other).colour(1).bars());
    let figure = Figure::new("").panel(panel);
    let bars = rectangles(&figure);
    assert_eq!(bars.len(), 3 + 2, "three bars, and the legend's two");
    for (bar, value) in bars.iter().zip(["40", "20", "50"]) {
        assert!(near(bar.2, middle_of(&figure, value).1), "{value}");
        assert!(near(bar.3, middle_of(&figure, "0").1));
    }
    let middle = (bars[0].1 + bars[1].1) / 2.0;
    assert!(bars[0].1 < middle && near(middle, middle_of(&figure, "first").0));
    assert!(words(&figure).contains('×') && words(&figure).contains("60"));
}

#[test]
fn a_heat_map_reads_from_the_top_and_leaves_missing_cells_out() {
    let map = HeatMap::new(Axis::new(AWKWARD).covering(0.5, 1.0))
        .row([Some(0.5), Some(1.0)])
        .row([None, Some(0.75), Some(f64::NAN)]);
    let y = Axis::new("").categories(["upper", "lower"]);
    let panel = Panel::new("", Axis::new("Layer").whole_numbers(), y).heat_map(map);
    let figure = Figure::new("").panel(panel);
    let cells = rectangles(&figure);
    let fills: Vec<_> = cells[..3].iter().map(|cell| cell.0.as_str()).collect();
    assert_eq!(fills, ["#440154", "#fde725", "#21918c"]);
    let middle = |index: usize| (cells[index].2 + cells[index].3) / 2.0;
    assert!(near(middle(0), middle_of(&figure, "upper").1) && middle(0) < middle(2));
    assert!(near(cells[2].1, middle_of(&figure, "1").0));
    assert!(near(middle(2), middle_of(&figure, "0.75").1));
    assert!(words(&figure).contains(AWKWARD_SHOWN));
}
