//! The colours as colour-blind readers see them.

use std::collections::BTreeSet;

use resvg::usvg::roxmltree;
use truthpath_report::{Axis, Figure, Panel, Point, Series};

use crate::support::lines;

type Matrix = [[f64; 3]; 3];

/// Machado, Oliveira and Fernandes' model (2009) at full severity, on linear RGB.
const PROTANOPIA: Matrix = [
    [0.152286, 1.052583, -0.204868],
    [0.114503, 0.786281, 0.099216],
    [-0.003882, -0.048116, 1.051998],
];
const DEUTERANOPIA: Matrix = [
    [0.367322, 0.860646, -0.227968],
    [0.280085, 0.672501, 0.047413],
    [-0.011820, 0.042940, 0.968881],
];
const TRITANOPIA: Matrix = [
    [1.255528, -0.076749, -0.178779],
    [-0.078411, 0.930809, 0.147602],
    [0.004733, 0.691367, 0.303900],
];
const RGB_TO_XYZ: Matrix = [
    [0.4124, 0.3576, 0.1805],
    [0.2126, 0.7152, 0.0722],
    [0.0193, 0.1192, 0.9505],
];
/// In CIELAB, where about 2 is just noticeable.
const APART: f64 = 15.0;

fn times(matrix: Matrix, vector: [f64; 3]) -> [f64; 3] {
    matrix.map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum())
}

fn lab(colour: &str, vision: Matrix) -> [f64; 3] {
    let linear = [1, 3, 5].map(|at| {
        match f64::from(u8::from_str_radix(&colour[at..at + 2], 16).unwrap()) / 255.0 {
            dark if dark <= 0.04045 => dark / 12.92,
            part => ((part + 0.055) / 1.055).powf(2.4),
        }
    });
    let seen = times(vision, linear).map(|part| part.clamp(0.0, 1.0));
    let (xyz, white) = (times(RGB_TO_XYZ, seen), times(RGB_TO_XYZ, [1.0; 3]));
    let [x, y, z] = [0, 1, 2].map(|axis| match xyz[axis] / white[axis] {
        dark if dark <= 0.008856 => 7.787 * dark + 16.0 / 116.0,
        share => share.cbrt(),
    });
    [116.0 * y - 16.0, 500.0 * (x - y), 200.0 * (y - z)]
}

fn distance(a: &str, b: &str, vision: Matrix) -> f64 {
    let parts = lab(a, vision).into_iter().zip(lab(b, vision));
    parts.map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

fn figure(colour: usize, shape: fn(Series) -> Series) -> Figure {
    let series = Series::new("", [0.0, 1.0].map(|x| Point::new(x, x))).colour(colour);
    let panel = Panel::new("", Axis::new(""), Axis::new("")).series(shape(series));
    Figure::new("").panel(panel)
}

#[test]
fn any_two_colours_stay_apart_without_one_kind_of_cone() {
    // The simulation does merge matplotlib's red and green.
    assert!(distance("#d62728", "#2ca02c", DEUTERANOPIA) < APART);
    let colour = |index| lines(&figure(index, |line| line)).remove(0).colour;
    let colours: Vec<_> = (0..8).map(colour).chain(["#ffffff".into()]).collect();
    for vision in [PROTANOPIA, DEUTERANOPIA, TRITANOPIA] {
        for (index, a) in colours.iter().enumerate() {
            for b in &colours[..index] {
                assert!(distance(a, b, vision) > APART, "{a} and {b}");
            }
        }
    }
}

#[test]
fn lines_and_bars_differ_in_more_than_colour() {
    for shape in [|line| line, Series::bars] as [fn(Series) -> Series; 2] {
        let outline = |index| {
            let svg = figure(index, shape).to_svg();
            let document = roxmltree::Document::parse(&svg).unwrap();
            let paths = document
                .descendants()
                .filter_map(|node| node.attribute("d"));
            String::from_iter(paths)
        };
        assert_eq!(BTreeSet::from_iter((0..8).map(outline)).len(), 8);
    }
}
