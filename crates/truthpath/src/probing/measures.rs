//! Means by pathway with their intervals, and the long tables that hold them.

use truthpath_probe::{Estimate, Observation, cohen_kappa};

use super::{Case, Probed};
use crate::store::table::row;

/// A group with fewer questions than this gets no estimate.
pub const MIN_GROUP: usize = 10;
/// The most bands of confidence that one verdict's questions are matched in.
const BANDS: usize = 128;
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
pub fn kappa(cases: &[Case], said_correct: bool) -> Result<f64, String> {
    let sides = |case: &Case| (case.said_correct() == said_correct, case.q_anchored());
    let (said, q_anchored): (Vec<_>, Vec<_>) = cases.iter().map(sides).unzip();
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
    pub expected_gap: Stat,
    pub matched_gap: Stat,
}

/// Compares the pathways on the questions for which `value` gives something.
pub fn compare(
    probed: &Probed,
    layer: usize,
    value: impl Fn(&Case) -> Option<f64>,
) -> PathwayMeans {
    let cases = probed.cases(layer).into_iter();
    let mut cases: Vec<_> = cases
        .filter_map(|case| Some((case, value(&case)?)))
        .collect();
    cases.sort_by(|a, b| a.0.clean.total_cmp(&b.0.clean));
    let seeds = probed.repeats.len();
    let mut observations = Vec::new();
    for verdict in cases.chunk_by(|a, b| a.0.said_correct() == b.0.said_correct()) {
        // Bands that are too wide leave confidence unmatched, and ones that are too narrow hold only
        // one pathway. The square root of the count lies between.
        let bands = (verdict.len() / seeds).isqrt().clamp(1, BANDS);
        observations.extend(verdict.iter().enumerate().map(|(rank, (case, value))| {
            let stratum = usize::from(case.said_correct()) * BANDS + rank * bands / verdict.len();
            Observation::new(case.index, case.q_anchored(), stratum as u8, *value)
        }));
    }

    let in_q = observations.iter().filter(|one| one.first).count();
    let sizes = [in_q, cases.len() - in_q, cases.len()].map(|n| mean_size(n, seeds));
    let no_probe = probed.reason(layer);
    let of = |size: usize, found| match &no_probe {
        Some(reason) => Err(reason.clone()),
        None if size < MIN_GROUP => Err(too_few(size)),
        None => stat(found),
    };
    let (found, smaller) = (
        probed.bootstrap.compare(&observations),
        sizes[0].min(sizes[1]),
    );
    PathwayMeans {
        sizes,
        q: of(sizes[0], found.first),
        a: of(sizes[1], found.second),
        all: of(sizes[2], found.all),
        gap: of(smaller, found.gap),
        expected_gap: of(smaller, found.expected_gap),
        matched_gap: of(smaller, found.matched_gap),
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
        ]
        .map(|(group, n, stat)| MeasureRow::new(probed, layer, [measure, group], n, &stat))
    };
    (0..probed.pair.model.layers).flat_map(rows).collect()
}

/// A statistic, its control and their difference, from the same resamples.
pub fn paired(probed: &Probed, both: impl Fn(&[f64]) -> Option<(f64, f64)> + Sync) -> [Stat; 3] {
    let found = probed.bootstrap.estimates(|weights| match both(weights) {
        Some((value, control)) => vec![Some(value), Some(control), Some(value - control)],
        None => vec![None; 3],
    });
    [0, 1, 2].map(|index| stat(found[index].clone()))
}

pub fn too_few(size: usize) -> String {
    format!("a group has {size} questions, fewer than {MIN_GROUP}")
}
