//! Checks rows, and sorts them into a panel for each model and a curve for each dataset.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::{Group, PathwayRow, VerdictRow};
use crate::{Error, Point, Result, Series};

const SHARE: RangeInclusive<f64> = 0.0..=1.0;

/// What both kinds of row have in common.
pub(super) trait Row {
    /// Model, dataset and layer.
    fn place(&self) -> (&str, &str, usize);
    /// The two sides of its split.
    fn groups(&self) -> [Group; 2];
    /// Says what is wrong with the row's other values, if anything.
    fn problem(&self) -> Option<String> {
        None
    }
}

impl Row for PathwayRow {
    fn place(&self) -> (&str, &str, usize) {
        (&self.model, &self.dataset, self.layer)
    }

    fn groups(&self) -> [Group; 2] {
        [self.q_anchored, self.a_anchored]
    }
}

impl Row for VerdictRow {
    fn place(&self) -> (&str, &str, usize) {
        (&self.model, &self.dataset, self.layer)
    }

    fn groups(&self) -> [Group; 2] {
        [self.said_correct, self.said_wrong]
    }

    fn problem(&self) -> Option<String> {
        outside("a κ", self.kappa?, -1.0..=1.0)
    }
}

fn group_problem(group: Group) -> Option<String> {
    let [value, low, high] = group.accuracy.filter(|_| group.n >= group.fewest())?;
    outside("an accuracy", value, SHARE)
        .or_else(|| outside("an interval end", low, SHARE))
        .or_else(|| outside("an interval end", high, SHARE))
}

fn outside(what: &str, value: f64, range: RangeInclusive<f64>) -> Option<String> {
    // An interval that ends at 1 can round to just past it.
    const ROUNDING: f64 = 1e-9;
    let (low, high) = range.into_inner();
    (!(low - ROUNDING..=high + ROUNDING).contains(&value))
        .then(|| format!("has {what} of {value}; give a value from {low} to {high}, or none"))
}

pub(super) struct Model<'a, R> {
    pub name: &'a str,
    pub curves: Vec<Curve<'a, R>>,
}

/// One dataset's rows for one model, by layer.
pub(super) struct Curve<'a, R> {
    dataset: &'a str,
    colour: usize,
    pub rows: BTreeMap<usize, &'a R>,
}

impl<R> Curve<'_, R> {
    pub fn series(&self, name: &str, point: impl Fn(&R) -> Point) -> Series {
        let points = self.rows.values().map(|row| point(row));
        Series::new(format!("{name} ({})", self.dataset), points)
            .colour(self.colour)
            .dataset(self.dataset)
    }
}

/// Checks the rows and sorts them into panels and curves.
pub(super) fn by_model<R: Row>(rows: &[R]) -> Result<Vec<Model<'_, R>>> {
    let mut datasets = Vec::new();
    let mut models: Vec<Model<R>> = Vec::new();
    for row in rows {
        let (name, dataset, layer) = row.place();
        let colour = find_or_add(&mut datasets, |known| *known == dataset, || dataset);
        let model = find_or_add(
            &mut models,
            |model| model.name == name,
            || Model {
                name,
                curves: Vec::new(),
            },
        );
        let curves = &mut models[model].curves;
        let curve = find_or_add(
            curves,
            |curve| curve.colour == colour,
            || Curve {
                dataset,
                colour,
                rows: BTreeMap::new(),
            },
        );
        let repeated = curves[curve]
            .rows
            .insert(layer, row)
            .map(|_| "occurs twice; give each model and each dataset a name of its own".to_owned());
        let in_groups = row.groups().into_iter().find_map(group_problem);
        if let Some(problem) = repeated.or(in_groups).or_else(|| row.problem()) {
            return Err(Error::Row {
                model: name.into(),
                dataset: dataset.into(),
                layer,
                problem,
            });
        }
    }
    Ok(models)
}

fn find_or_add<T>(
    items: &mut Vec<T>,
    is_it: impl Fn(&T) -> bool,
    new: impl FnOnce() -> T,
) -> usize {
    items.iter().position(is_it).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    })
}
