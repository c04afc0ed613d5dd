use resvg::tiny_skia::Pixmap;
use truthpath_report::{Figure, Point, answer_accuracy};

use crate::support::{AWKWARD, plot, row, text_boxes};

fn count_pixels(figure: &Figure, is_wanted: impl Fn([u8; 3]) -> bool) -> usize {
    let image = Pixmap::decode_png(&figure.to_png().unwrap()).unwrap();
    assert!(image.pixels().iter().all(|pixel| pixel.is_opaque()));
    let colours = image
        .pixels()
        .iter()
        .map(|pixel| [pixel.red(), pixel.green(), pixel.blue()]);
    colours.filter(|&colour| is_wanted(colour)).count()
}

#[test]
fn a_point_between_gaps_is_visible() {
    let blue = |middle| {
        count_pixels(
            &plot([Point::gap(0.0), middle, Point::gap(2.0)]),
            |colour| colour == [0x00, 0x72, 0xb2],
        )
    };
    assert_eq!(blue(Point::gap(1.0)), 0);
    assert!(blue(Point::new(1.0, 1.0)) > 100);
}

#[test]
fn the_png_has_its_letters_without_system_fonts() {
    let dark = |title| count_pixels(&Figure::new(title), |[red, ..]| red < 0x30);
    assert_eq!(dark(""), 0);
    assert!(dark("κ") > 100);
    // Two missing letters would be the same box.
    assert_ne!(dark("κ"), dark("Δ"));
}

#[test]
fn the_png_is_three_times_the_drawing() {
    let figure = plot([Point::new(0.0, 0.0)]);
    let (size, _) = text_boxes(&figure);
    let image = Pixmap::decode_png(&figure.to_png().unwrap()).unwrap();
    assert_eq!(
        (image.width(), image.height()),
        (size.width() as u32 * 3, size.height() as u32 * 3)
    );
}

#[test]
fn exports_repeat_exactly_whatever_the_text() {
    let figure = || {
        let rows = [
            row(AWKWARD, "数据 🙂", 0, 50),
            row("نموذج", "e\u{301}", 0, 50),
        ];
        answer_accuracy(&rows, AWKWARD).unwrap()
    };
    assert_eq!(figure().to_svg(), figure().to_svg());
    assert!(figure().to_png().unwrap() == figure().to_png().unwrap());
    let pdf = figure().to_pdf().unwrap();
    assert!(pdf == figure().to_pdf().unwrap());
    let pdf = String::from_utf8_lossy(&pdf);
    for part in ["%PDF-", "+Arimo-Bold", "/FontFile2", "/ToUnicode"] {
        assert!(pdf.contains(part), "{part} is missing");
    }
}

#[test]
fn curves_that_coincide_all_show() {
    let datasets = ["a", "b", "c", "d"].into_iter();
    let rows: Vec<_> = datasets
        .flat_map(|dataset| (0..32).map(move |layer| row("m", dataset, layer, 50)))
        .collect();
    let showing = |rows| {
        count_pixels(&answer_accuracy(rows, "").unwrap(), |colour| {
            colour == [0x00, 0x72, 0xb2]
        })
    };
    let one_layer: Vec<_> = rows.iter().step_by(32).cloned().collect();
    // Six of the first dataset's markers, of over 100 pixels each, beyond what the legend holds.
    assert!(showing(&rows) > showing(&one_layer) + 600);
}
