use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use truthpath_report::{Axis, Figure, Panel, Point, Series, VerdictRow, verdict_split};

use crate::support::{AWKWARD, AWKWARD_SHOWN, contents, group, lines, plot, text_boxes};

#[test]
fn no_text_is_cut_off_or_overlaps_another() {
    let long = "owner/Some-Very-Long-Model-Name-".repeat(3) + &"W".repeat(60);
    for (panels, layers, datasets) in [
        (1, 2, 1),
        (1, 80, 9),
        (2, 16, 4),
        (3, 28, 5),
        (4, 80, 4),
        (5, 32, 2),
        (6, 80, 7),
    ] {
        let mut rows = Vec::new();
        for (panel, set) in (0..panels).flat_map(|panel| (0..datasets).map(move |set| (panel, set)))
        {
            let name =
                |index: usize| format!("{}{index}", if index % 4 == 1 { &long } else { "short" });
            let (correct, wrong) = (group(if panel == 2 { 0 } else { 50 }, 0.8), group(5, 0.2));
            rows.extend((0..layers).map(|layer| {
                VerdictRow::new(name(panel), name(set), layer, correct, wrong).kappa(-0.6)
            }));
        }
        let figure = verdict_split(&rows, &"A long note. ".repeat(40)).unwrap();
        let (size, boxes) = text_boxes(&figure);
        assert_eq!(boxes.len(), contents(&figure.to_svg(), "text").len());
        for (index, (text, a)) in boxes.iter().enumerate() {
            let inside = a.left() >= 0.0
                && a.top() >= 0.0
                && a.right() <= size.width()
                && a.bottom() <= size.height();
            assert!(inside, "{panels} panels: {text:?} is cut off");
            for (other, b) in &boxes[..index] {
                assert!(
                    a.intersect(b).is_none(),
                    "{panels} panels: {text:?} overlaps {other:?}"
                );
            }
        }
    }
}

#[test]
fn users_text_stays_text() {
    let panel = Panel::new(AWKWARD, Axis::new(AWKWARD), Axis::new(AWKWARD))
        .series(Series::new(AWKWARD, [Point::gap(0.0)]))
        .when_empty(AWKWARD);
    let svg = Figure::new(AWKWARD).panel(panel).note(AWKWARD).to_svg();
    let texts = contents(&svg, "text");
    assert_eq!(
        texts.iter().filter(|text| *text == AWKWARD_SHOWN).count(),
        7,
        "{texts:?}"
    );
}

#[test]
fn a_value_that_is_not_finite_breaks_the_line() {
    let values = [1.0, 2.0, f64::NAN, 1.0, 2.0, 3.0, f64::INFINITY, 1.0, 2.0];
    let figure = plot(
        values
            .into_iter()
            .enumerate()
            .map(|(x, y)| Point::new(x as f64, y)),
    );
    let runs: Vec<_> = lines(&figure)
        .iter()
        .map(|line| line.points.len())
        .collect();
    assert_eq!(runs, [2, 3, 2]);
}

#[test]
fn sixty_four_colour_indices_all_look_different() {
    let drawings: std::collections::BTreeSet<_> = (0..64)
        .map(|index| {
            let series = Series::new("s", [Point::new(0.0, 0.0)]).colour(index);
            Figure::new("")
                .panel(Panel::new("", Axis::new(""), Axis::new("")).series(series))
                .to_svg()
        })
        .collect();
    assert_eq!(drawings.len(), 64);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_numbers_and_text_give_a_sound_drawing(
        numbers in prop::collection::vec(prop::array::uniform4(prop::num::f64::ANY), 0..5),
        title in prop::collection::vec(any::<char>(), 0..40),
        columns in 0..4usize,
    ) {
        let points = numbers.iter().map(|&[x, y, low, high]| Point::new(x, y).band(low, high));
        let figure = plot(points).note(String::from_iter(title)).columns(columns);
        let svg = figure.to_svg();
        prop_assert!(contents(&svg, "text").len() < 40);
        prop_assert!(!svg.contains("NaN") && !svg.contains("inf"));
        for (x, y) in lines(&figure).iter().flat_map(|line| &line.points) {
            prop_assert!((0.0..700.0).contains(x) && (0.0..400.0).contains(y));
        }
    }
}
