//! The areas of a page's plots that give values under the pointer.
//!
//! An area's title is a heading, then a line for each series: its label, a tab, and its reading.
//! `data-series` numbers those lines' series, and the group's `data-sets` has every series' dataset.

use super::canvas::Canvas;
use super::heat;
use super::panel::Frame;
use crate::text::{escape, fixed, printable, put};
use crate::{Axis, HeatMap, Panel, Point};

/// A continuous axis is cut into so many stretches, whatever the number of points.
const STRETCHES: usize = 40;

/// A point that has something to say.
#[derive(PartialEq)]
struct Reading {
    series: usize,
    x: f64,
    text: String,
}

impl Reading {
    fn new(series: usize, point: &Point) -> Option<Self> {
        let text = (point.hover.clone()).or_else(|| point.y.map(|y| (y as f32).to_string()));
        Some(Self {
            series,
            x: point.x?,
            text: text.filter(|text| !text.is_empty())?,
        })
    }
}

/// Areas span the plot's height and list every series. Areas round single points would hide each
/// other where curves meet, and could not give the size of a group that is a gap.
pub(super) fn areas(canvas: &mut Canvas, plot: &Panel, frame: &Frame, axis: &Axis) {
    let datasets: Vec<_> = (plot.series.iter())
        .map(|series| escape(&printable(series.dataset.as_deref().unwrap_or_default())))
        .collect();
    let attributes = format!(" class=\"hover\" data-sets=\"{}\"", datasets.join("&#9;"));
    canvas.in_page_only(&attributes, |canvas| {
        if let Some(map) = &plot.heat_map {
            cells(canvas, map, plot, frame);
        }
        let readings = plot.series.iter().enumerate().flat_map(|(index, series)| {
            (series.points.iter()).filter_map(move |point| Reading::new(index, point))
        });
        if axis.whole_numbers || !axis.categories.is_empty() {
            at_each_x(canvas, readings.collect(), plot, frame, axis);
        } else {
            nearest(canvas, &Vec::from_iter(readings), plot, frame, axis);
        }
    });
}

fn at_each_x(
    canvas: &mut Canvas,
    mut readings: Vec<Reading>,
    plot: &Panel,
    frame: &Frame,
    axis: &Axis,
) {
    readings.sort_by(|a, b| a.x.total_cmp(&b.x));
    let columns: Vec<_> = readings.chunk_by(|a, b| a.x == b.x).collect();
    let mut left = frame.left;
    for (index, column) in columns.iter().enumerate() {
        let x = column[0].x;
        let halfway = |next: &&[Reading]| (frame.across(x) + frame.across(next[0].x)) / 2.0;
        let right = columns.get(index + 1).map_or(frame.right, halfway);
        let lines = column.iter().map(|one| (one.series, one.text.clone()));
        canvas.of_dataset(axis.dataset(x), |canvas| {
            area(canvas, plot, frame, (left, right), &place(axis, x), lines);
        });
        left = right;
    }
}

/// For series that need not share their x, such as ROC curves: each one's nearest point.
fn nearest(canvas: &mut Canvas, readings: &[Reading], plot: &Panel, frame: &Frame, axis: &Axis) {
    let width = (frame.right - frame.left) / STRETCHES as f64;
    let near = |stretch: usize| -> Vec<&Reading> {
        let middle = frame.left + (stretch as f64 + 0.5) * width;
        let distance = |one: &Reading| (frame.across(one.x) - middle).abs();
        let series = readings.chunk_by(|a, b| a.series == b.series);
        let closest = series.map(|all| {
            all.iter()
                .min_by(|a, b| distance(a).total_cmp(&distance(b)))
        });
        closest.flatten().collect()
    };
    let stretches: Vec<_> = (0..STRETCHES).map(near).collect();
    let decimals = (2.0 - frame.x.length().log10().floor()).clamp(0.0, 9.0) as u8;
    let heading = format!("{} against {}", plot.y.label, axis.label);
    let mut left = frame.left;
    for same in stretches
        .chunk_by(|a, b| a == b)
        .filter(|same| !same[0].is_empty())
    {
        let right = left + same.len() as f64 * width;
        let line = |one: &&Reading| {
            let x = fixed(one.x, decimals);
            (one.series, format!("at {x}: {}", one.text))
        };
        area(
            canvas,
            plot,
            frame,
            (left, right),
            &heading,
            same[0].iter().map(line),
        );
        left = right;
    }
}

fn area(
    canvas: &mut Canvas,
    plot: &Panel,
    frame: &Frame,
    across: (f64, f64),
    heading: &str,
    lines: impl Iterator<Item = (usize, String)>,
) {
    let (mut title, mut numbers) = (printable(heading), Vec::new());
    for (series, text) in lines {
        title += &line(&plot.series[series].label, &text);
        numbers.push(series.to_string());
    }
    let attributes = format!(" data-series=\"{}\"", numbers.join(" "));
    canvas.hover_area(across, (frame.top, frame.bottom), &attributes, &title);
}

fn cells(canvas: &mut Canvas, map: &HeatMap, plot: &Panel, frame: &Frame) {
    for (row, cells) in map.rows.iter().enumerate() {
        for (column, (_, text)) in cells.iter().enumerate() {
            let (x, y) = (column as f64, row as f64);
            let mut title = printable(&place(&plot.y, y));
            put!(title, "; {}", printable(&place(&plot.x, x)));
            title += &line(&map.scale.label, text);
            let (across, down) = frame.cell(x, y);
            heat::of_cell(canvas, plot, (x, y), |canvas| {
                canvas.hover_area(across, down, "", &title);
            });
        }
    }
}

fn line(label: &str, text: &str) -> String {
    format!("\n{}\t{}", printable(label), printable(text))
}

/// A value on an axis in words: "Layer 3", "Tested on PopQA".
fn place(axis: &Axis, value: f64) -> String {
    let name = (axis.category(value)).map_or_else(|| (value as f32).to_string(), Into::into);
    format!("{} {name}", axis.label).trim_start().to_owned()
}
