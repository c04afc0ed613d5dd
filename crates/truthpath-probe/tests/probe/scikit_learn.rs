//! Agreement with the values that `scripts/make_probe_fixtures.py` stored.

use serde::Deserialize;
use truthpath_probe::{Params, Probe, auroc, cohen_kappa, fold_auroc, wilson};

use crate::data::{Data, assert_close, with_strengths};

#[derive(Deserialize)]
struct Fixture {
    strengths: Vec<f64>,
    datasets: Vec<Dataset>,
    rankings: Vec<Ranking>,
    intervals: Vec<Share>,
}

#[derive(Deserialize)]
struct Dataset {
    columns: usize,
    values: Vec<f32>,
    labels: Vec<bool>,
    fits: Vec<Fit>,
    nested: Vec<Nested>,
}

#[derive(Deserialize)]
struct Fit {
    strength: f64,
    standardise: bool,
    balanced: bool,
    weights: Vec<f64>,
    probabilities: Vec<f64>,
}

#[derive(Deserialize)]
struct Nested {
    groups: usize,
    strengths: Vec<f64>,
    strength_on_all_rows: f64,
    probabilities: Vec<f64>,
    fold_auroc: f64,
}

#[derive(Deserialize)]
struct Ranking {
    scores: Vec<f64>,
    labels: Vec<bool>,
    auroc: f64,
    kappa_of_positive_scores: f64,
}

#[derive(Deserialize)]
struct Share {
    successes: usize,
    n: usize,
    low: f64,
    high: f64,
}

fn fixture() -> Fixture {
    serde_json::from_str(include_str!("../fixtures/scikit_learn.json")).unwrap()
}

impl Dataset {
    fn in_groups(&self, count: usize) -> Data {
        Data {
            values: self.values.clone(),
            columns: self.columns,
            labels: self.labels.clone(),
            groups: (0..self.labels.len()).map(|row| row % count).collect(),
        }
    }
}

/// The stored values are the optimum itself, so the comparison needs a tight tolerance.
fn tight(strengths: &[f64]) -> Params {
    let mut params = with_strengths(strengths);
    params.tolerance = 1e-6;
    params
}

#[test]
fn a_fixed_strength_gives_the_same_probe() {
    for dataset in fixture().datasets {
        let data = dataset.in_groups(1);
        for fit in &dataset.fits {
            let mut params = tight(&[fit.strength]);
            (params.standardise, params.balanced) = (fit.standardise, fit.balanced);
            let probe = Probe::fit(data.x(), &data.labels, &data.groups, &params).unwrap();
            assert!(probe.converged());
            assert_close(&probe.predict(data.x()).unwrap(), &fit.probabilities, 1e-4);
            let largest = fit
                .weights
                .iter()
                .fold(0.0, |most, weight| weight.abs().max(most));
            assert_close(probe.weights(), &fit.weights, 1e-3 * largest);
        }
    }
}

#[test]
fn cross_fitting_equals_a_nested_grid_search() {
    let fixture = fixture();
    let params = tight(&fixture.strengths);
    for dataset in &fixture.datasets {
        for nested in &dataset.nested {
            let data = dataset.in_groups(nested.groups);
            let folds = data.folds(nested.groups);
            let fit = data.cross_fit(&folds, &params);
            let strength_without = |group| fit.probes()[folds.of(group)].strength();
            let strengths: Vec<f64> = (0..nested.groups).map(strength_without).collect();
            assert_eq!(strengths, nested.strengths);
            let scores = fit.predict(data.x()).unwrap();
            assert_close(&scores, &nested.probabilities, 1e-4);
            let area = fold_auroc(&scores, &data.labels, &folds).unwrap();
            assert_close(&[area], &[nested.fold_auroc], 1e-12);

            let probe = Probe::fit(data.x(), &data.labels, &data.groups, &params).unwrap();
            assert_eq!(probe.strength(), nested.strength_on_all_rows);
        }
    }
}

#[test]
fn auroc_and_kappa_agree() {
    for case in fixture().rankings {
        let positive: Vec<bool> = case.scores.iter().map(|&score| score > 0.0).collect();
        let found = [
            auroc(&case.scores, &case.labels),
            cohen_kappa(&case.labels, &positive),
        ];
        assert_close(
            &found.map(Result::unwrap),
            &[case.auroc, case.kappa_of_positive_scores],
            1e-12,
        );
    }
}

#[test]
fn wilson_intervals_agree() {
    for share in fixture().intervals {
        let interval = wilson(share.successes, share.n).unwrap();
        assert_close(
            &[interval.low, interval.high],
            &[share.low, share.high],
            1e-12,
        );
    }
}
