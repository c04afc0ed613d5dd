//! Means by pathway with their intervals, and the long tables that hold them.

use truthpath_probe::{Estimate, cohen_kappa};

use super::bands::Bands;
use super::{Case, Probed};
use crate::store::table::row;

/// A group with fewer questions than this gets no estimate.
pub const MIN_GROUP: usize = 10;
/// A number with its interval, or the reason why there is none.
pub type Stat = Result<Estimate, String>;

pub fn stat(found: truthpath_probe::Result<Estimate>) -> Stat {
    found.map_err(|reason| reason.to_string())
}

/// The value and the ends of its interval, as a table's cells.
pub fn parts(stat: &Stat) -> [Option<f64>; 3] {
    (stat.as_ref()).map_or([None; 3], |found| {
        [found.value, found.low, found.high].map(Some)
    })
}

row! {
    /// One number of one experiment.
    MeasureRow {
        model: String,
        dataset: String,
        /// Null for what no layer has a part in.
        layer: Option<usize>,
        measure: String,
        group: String,
        n: usize,
        value: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        /// Stands in place of the number.
        reason: Option<String>,
    }
}

impl MeasureRow {
    pub fn new(
        probed: &Probed,
        layer: impl Into<Option<usize>>,
        [measure, group]: [&str; 2],
        n: usize,
        stat: &Stat,
    ) -> Self {
        let [value, ci_low, ci_high] = parts(stat);
        Self {
            model: probed.pair.model.name.clone(),
            dataset: probed.pair.dataset.name.clone(),
            layer: layer.into(),
            measure: measure.into(),
            group: group.into(),
            n,
            value,
            ci_low,
            ci_high,
            reason: stat.clone().err(),
        }
    }
}

/// The size of a group that has `cases` members over all seeds.
pub fn mean_size(cases: usize, seeds: usize) -> usize {
    (cases as f64 / seeds as f64).round_ties_even() as usize
}

/// Cohen's κ between "Q-Anchored" and the probe saying "correct", or with `said_correct` false, "wrong".
/// There is none if a side of either split has too few questions.
pub fn kappa(cases: &[Case], said_correct: bool) -> Result<f64, String> {
    let sides = |case: &Case| (case.said_correct() == said_correct, case.q_anchored());
    let (said, q_anchored): (Vec<_>, Vec<_>) = cases.iter().map(sides).unzip();
    let seeds = cases.iter().map(|case| case.repeat + 1).max().unwrap_or(1);
    for split in [&q_anchored, &said] {
        let on_one_side = split.iter().filter(|&&side| side).count();
        let smaller = mean_size(on_one_side.min(split.len() - on_one_side), seeds);
        if smaller < MIN_GROUP {
            return Err(too_few(smaller));
        }
    }
    cohen_kappa(&said, &q_anchored).map_err(|why| why.to_string())
}

/// A quantity's means at one layer, with Q-Anchored first.
pub struct PathwayMeans {
    /// Of Q, A and both; with several seeds, the mean sizes.
    pub sizes: [usize; 3],
    pub q: Stat,
    pub a: Stat,
    pub all: Stat,
    pub gap: Stat,
    /// The gap that the probe's verdict and confidence alone would give.
    pub expected_gap: Stat,
    /// `gap` minus `expected_gap`. It shrinks to 0 with the pathways' overlap, whatever the effect.
    pub matched_gap: Stat,
    /// The gap between questions about which the probe was equally sure.
    pub within_band_gap: Stat,
    /// How many questions lie in bands that hold both pathways.
    pub within_band_n: usize,
}

/// Compares the pathways on the questions for which `value` gives something.
pub fn compare(
    probed: &Probed,
    layer: usize,
    value: impl Fn(&Case) -> Option<f64>,
) -> PathwayMeans {
    let cases = probed.cases(layer).into_iter();
    let cases = cases.filter_map(|case| Some((case, value(&case)?)));
    let seeds = probed.repeats.len();
    let bands = Bands::new(cases.collect(), seeds);
    let observations = &bands.observations;

    let in_q = observations.iter().filter(|one| one.first).count();
    let all = observations.len();
    let sizes = [in_q, all - in_q, all].map(|n| mean_size(n, seeds));
    let no_probe = probed.reason(layer);
    let of = |size: usize, found| match &no_probe {
        Some(reason) => Err(reason.clone()),
        None if size < MIN_GROUP => Err(too_few(size)),
        None => stat(found),
    };
    let (found, smaller) = (
        probed.bootstrap.compare(observations),
        sizes[0].min(sizes[1]),
    );
    let gap = of(smaller, found.gap);
    let overlap = gap.clone().and(bands.check_overlap());
    PathwayMeans {
        sizes,
        q: of(sizes[0], found.first),
        a: of(sizes[1], found.second),
        all: of(sizes[2], found.all),
        gap,
        expected_gap: of(smaller, found.expected_gap),
        matched_gap: of(smaller, found.matched_gap),
        within_band_gap: overlap.and(stat(found.within_gap)),
        within_band_n: bands.shared(),
    }
}

/// [`compare`] at every layer, as a table's rows.
pub fn by_layer(
    probed: &Probed,
    measure: &str,
    value: impl Fn(&Case) -> Option<f64>,
) -> Vec<MeasureRow> {
    let rows = |layer| {
        let found = compare(probed, layer, &value);
        let [q, a, all] = found.sizes;
        [
            ("Q", q, found.q),
            ("A", a, found.a),
            ("all", all, found.all),
            ("gap", all, found.gap),
            ("matched_gap", all, found.matched_gap),
            (
                "within_band_gap",
                found.within_band_n,
                found.within_band_gap,
            ),
        ]
        .map(|(group, n, stat)| MeasureRow::new(probed, layer, [measure, group], n, &stat))
    };
    (0..probed.pair.model.layers).flat_map(rows).collect()
}

pub fn too_few(size: usize) -> String {
    format!("a group has {size} questions, fewer than {MIN_GROUP}")
}
