//! Colours, type and marker shapes.

use crate::font::Font;

pub(super) const INK: &str = "#1b1f24";
const FAINT_INK: &str = "#4d5560";
pub(super) const AXIS: &str = "#4d5560";
pub(super) const GRID: &str = "#e4e7eb";
pub(super) const REFERENCE: &str = "#8a929c";

pub(super) const TITLE: Font = font(18.0, true, INK);
pub(super) const PANEL_TITLE: Font = font(14.0, true, INK);
pub(super) const LABEL: Font = font(13.5, false, INK);
pub(super) const TICK: Font = font(12.0, false, FAINT_INK);
pub(super) const LEGEND: Font = font(12.0, false, INK);
pub(super) const MESSAGE: Font = font(13.0, false, FAINT_INK);
pub(super) const NOTE: Font = font(11.0, false, FAINT_INK);

const fn font(size: f64, bold: bool, colour: &'static str) -> Font {
    Font { size, bold, colour }
}

/// Okabe and Ito's colour-blind-safe palette, with Paul Tol's wine for its yellow, which is too
/// faint as a line on white. The pink comes last: without green cones it is close to the green.
const COLOURS: [&str; 8] = [
    "#0072b2", "#d55e00", "#009e73", "#882255", "#000000", "#e69f00", "#56b4e9", "#cc79a7",
];

/// Circle, square, triangle, diamond, inverted triangle, plus, and triangles to the right and left,
/// as paths from their centre. They tell series apart without colour.
const MARKERS: [&str; 8] = [
    "m-2.8 0a2.8 2.8 0 1 0 5.6 0a2.8 2.8 0 1 0-5.6 0z",
    "m-2.5-2.5h5v5h-5z",
    "m0-3.5l3.2 5.6h-6.4z",
    "m0-3.4l3.4 3.4l-3.4 3.4l-3.4-3.4z",
    "m0 3.5l3.2-5.6h-6.4z",
    "m-1-3.4h2v2.4h2.4v2h-2.4v2.4h-2v-2.4h-2.4v-2h2.4z",
    "m3.5 0l-5.6 3.2v-6.4z",
    "m-3.5 0l5.6 3.2v-6.4z",
];

/// Five even stops of the viridis scale, whose lightness rises steadily.
const HEAT: [[f64; 3]; 5] = [
    [68.0, 1.0, 84.0],
    [59.0, 82.0, 139.0],
    [33.0, 145.0, 140.0],
    [94.0, 201.0, 98.0],
    [253.0, 231.0, 37.0],
];

/// The colour of a share from 0 to 1.
pub(super) fn heat(share: f64) -> String {
    let place = share * (HEAT.len() - 1) as f64;
    let (from, to) = (HEAT[place as usize], HEAT[place.ceil() as usize]);
    let [red, green, blue] =
        [0, 1, 2].map(|part| (from[part] + place.fract() * (to[part] - from[part])).round() as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

pub(super) fn colour(index: usize) -> &'static str {
    COLOURS[index % COLOURS.len()]
}

/// Each time the colours repeat, they move on by one shape.
pub(super) fn marker(index: usize) -> &'static str {
    MARKERS[(index % COLOURS.len() + index / COLOURS.len()) % MARKERS.len()]
}
