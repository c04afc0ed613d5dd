//! Each kind of 95% interval, on simulated data whose truth is known by arithmetic or from a sample
//! that is far larger.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use truthpath_probe::detection::{Forecast, Measure, logistic};
use truthpath_probe::{
    Bootstrap, CrossFit, Density, Estimate, Folds, Matrix, Observation, Ranking, auroc_trials,
    wilson,
};

use crate::data::with_strengths;

const RUNS: u64 = 400;
const RESAMPLES: usize = 300;

type Random = ChaCha8Rng;

fn normal(random: &mut Random) -> f64 {
    let radius = (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt();
    radius * (std::f64::consts::TAU * random.random::<f64>()).cos()
}

fn each_alone(rows: usize) -> Bootstrap {
    Bootstrap::new(&Vec::from_iter(0..rows), RESAMPLES, 0)
}

/// Each of `run`'s intervals comes with its truth.
fn coverage(run: impl Fn(&mut Random) -> Vec<(Estimate, f64)> + Sync) -> Vec<f64> {
    let runs = (0..RUNS).into_par_iter();
    let runs: Vec<_> = runs
        .map(|seed| run(&mut Random::seed_from_u64(seed)))
        .collect();
    let share = |index: usize| {
        let found = runs.iter().map(|run| run[index]);
        let covers = |(one, truth): &(Estimate, f64)| (one.low..=one.high).contains(truth);
        found.filter(covers).count() as f64 / RUNS as f64
    };
    (0..runs[0].len()).map(share).collect()
}

#[track_caller]
fn assert_covered(what: &str, run: impl Fn(&mut Random) -> Vec<(Estimate, f64)> + Sync) {
    let shares = coverage(|random| {
        let found = run(random);
        assert!(found.iter().all(|(one, _)| one.low < one.high), "{found:?}");
        found
    });
    println!("{what}: {shares:?}");
    assert!(shares.iter().all(|&one| one >= 0.92), "{what}: {shares:?}");
}

fn two_sides(sizes: [usize; 2], mut value: impl FnMut(usize) -> f64) -> Vec<Observation> {
    let observe =
        |row| Observation::new(row, row < sizes[0], 0, value(usize::from(row >= sizes[0])));
    (0..sizes[0] + sizes[1]).map(observe).collect()
}

#[test]
fn none_of_twelve_reaches_a_quarter() {
    let found = each_alone(42).compare(&two_sides([12, 30], |side| side as f64));
    let first = found.first.unwrap();
    // 1.96² / (12 + 1.96²).
    assert!(first.low == 0.0 && (first.high - 0.2425).abs() < 1e-4);
    assert!(found.gap.unwrap().high > -0.8);
}

#[test]
fn shares_and_their_gap() {
    for (sizes, shares) in [
        ([12, 100], [0.05, 0.4]),
        ([12, 12], [0.9, 0.3]),
        ([60, 200], [0.75, 0.01]),
    ] {
        assert_covered(&format!("{sizes:?} {shares:?}"), |random| {
            let observations = two_sides(sizes, |side| f64::from(random.random_bool(shares[side])));
            let found = each_alone(observations.len()).compare(&observations);
            let first = found.first.unwrap();
            // The main figure's bands.
            let ends = wilson((first.value * sizes[0] as f64).round() as usize, sizes[0]).unwrap();
            let band = Estimate {
                low: ends.low,
                high: ends.high,
                ..first
            };
            vec![
                (first, shares[0]),
                (band, shares[0]),
                (found.second.unwrap(), shares[1]),
                (found.gap.unwrap(), shares[0] - shares[1]),
            ]
        });
    }
}

#[test]
fn means_and_their_gap() {
    for sizes in [[10, 15], [40, 200]] {
        for is_skewed in [false, true] {
            assert_covered(&format!("{sizes:?}, skewed: {is_skewed}"), |random| {
                let observations = two_sides(sizes, |side| match is_skewed {
                    true => -(1.0 - random.random::<f64>()).ln() * (1 + side) as f64,
                    false => normal(random) + (1 + side) as f64,
                });
                let found = each_alone(observations.len()).compare(&observations);
                let found = [found.first, found.second, found.gap].map(Result::unwrap);
                found.into_iter().zip([1.0, 2.0, -1.0]).collect()
            });
        }
    }
}

#[test]
fn rows_that_move_together_and_repeat_under_seeds() {
    assert_covered("groups of four, three seeds", |random| {
        let groups = Vec::from_iter((0..120).map(|row| row / 4));
        let shares = Vec::from_iter((0..30).map(|_| random.random_range(0.0..0.8)));
        let mut observations = Vec::new();
        for (row, &group) in groups.iter().enumerate() {
            let value = f64::from(random.random_bool(shares[group]));
            let usual = random.random_bool(0.3);
            for _seed in 0..3 {
                let first = usual != random.random_bool(0.1);
                observations.push(Observation::new(row, first, 0, value));
            }
        }
        let found = Bootstrap::new(&groups, RESAMPLES, 0).compare(&observations);
        let found = [found.first, found.all, found.gap].map(Result::unwrap);
        found.into_iter().zip([0.4, 0.4, 0.0]).collect()
    });
}

#[test]
fn the_gap_within_strata() {
    for (rows, strata, effect) in [(120, 14, 0.0), (400, 28, 0.2)] {
        assert_covered(&format!("{rows} rows"), |random| {
            let observe = |row| {
                let stratum = row * strata / rows;
                let level = (stratum as f64 + 0.5) / strata as f64;
                let first = random.random_bool(0.1 + 0.7 * level);
                let value = random.random_bool(0.05 + 0.7 * level + effect * f64::from(first));
                Observation::new(row, first, stratum as u8, f64::from(value))
            };
            let found = each_alone(rows).compare(&Vec::from_iter((0..rows).map(observe)));
            vec![(found.within_gap.unwrap(), effect)]
        });
    }
}

#[test]
fn a_paired_difference_of_rare_flips() {
    assert_covered("30 rows", |random| {
        let flips = |_| f64::from(random.random_bool(0.02)) - f64::from(random.random_bool(0.06));
        let found = each_alone(30).compare(&two_sides([30, 0], flips));
        vec![(found.all.unwrap().as_difference(30.0), -0.04)]
    });
}

const WIDTH: usize = 48;

fn examples(random: &mut Random, rows: usize, shift: f64) -> (Vec<f32>, Vec<bool>) {
    let labels = Vec::from_iter((0..rows).map(|row| row % 2 == 0));
    let value = |at: usize| {
        let signal = shift * f64::from(at % WIDTH < 4 && labels[at / WIDTH]);
        (normal(random) + signal) as f32
    };
    ((0..rows * WIDTH).map(value).collect(), labels)
}

/// The held-out scores of probes on new examples, and the trials that their AUROC rests on.
fn cross_fitted(random: &mut Random, shift: f64) -> (Ranking, f64) {
    let (values, labels) = examples(random, 100, shift);
    let folds = Folds::stratified(&labels, &Vec::from_iter(0..100), 5, 0).unwrap();
    let x = Matrix::new(&values, WIDTH).unwrap();
    let probes = CrossFit::new(x, &labels, &folds, &with_strengths(&[0.01])).unwrap();
    let ranking = Ranking::new(&probes.logits(x).unwrap(), &labels, folds.by_row()).unwrap();
    (ranking, auroc_trials(labels))
}

#[test]
fn the_auroc_of_cross_fitted_probes_and_a_difference_of_two() {
    let (bootstrap, whole) = (each_alone(100), [1.0; 100]);
    for shift in [0.0, 0.5, 1.8] {
        // Every held-out AUROC is unbiased for that of such a fit, so their mean is the truth.
        let others = (RUNS..3 * RUNS).into_par_iter().map(|seed| {
            let (ranking, _) = cross_fitted(&mut Random::seed_from_u64(seed), shift);
            ranking.auroc(&whole).unwrap()
        });
        let truth = others.collect::<Vec<_>>().iter().sum::<f64>() / (2 * RUNS) as f64;
        assert_covered(&format!("AUROC {truth:.3}"), |random| {
            let [(one, trials), (other, _)] = [0, 1].map(|_| cross_fitted(random, shift));
            let own = bootstrap.estimate(|w| one.auroc(w)).unwrap();
            let lead = bootstrap.estimate(|w| Some(one.auroc(w)? - other.auroc(w)?));
            vec![
                (own.cross_fitted().as_share(trials), truth),
                (lead.unwrap().cross_fitted().as_difference(trials), 0.0),
            ]
        });
    }
    // The simulation can tell a sound interval from one that leaves the fitting out.
    let unwidened = coverage(|random| {
        let (ranking, _) = cross_fitted(random, 0.0);
        vec![(bootstrap.estimate(|w| ranking.auroc(w)).unwrap(), 0.5)]
    });
    assert!(unwidened[0] < 0.9, "{unwidened:?}");
}

#[test]
fn the_measures_of_a_detector() {
    let measures = [
        Measure::Auroc,
        Measure::AveragePrecision(true),
        Measure::AveragePrecision(false),
        Measure::Brier,
        Measure::CalibrationError,
        Measure::RecallAt(0.1),
    ];
    // With a confidence of 1 it is calibrated, and its true calibration error is 0.
    for (rows, spread, confidence) in [(60, 2.0, 1.0), (60, 8.0, 1.0), (300, 2.0, 2.0)] {
        let forecast = |random: &mut Random, rows: usize| {
            let logits = Vec::from_iter((0..rows).map(|_| spread * normal(random) - 1.0));
            let labels = Vec::from_iter(logits.iter().map(|&x| random.random_bool(logistic(x))));
            let p = Vec::from_iter(logits.iter().map(|&x| logistic(confidence * x)));
            Forecast::new(&p, &labels, &vec![0; rows]).unwrap()
        };
        let large = forecast(&mut Random::seed_from_u64(RUNS), 200_000);
        let truths = measures.map(|measure| match measure {
            Measure::CalibrationError if confidence == 1.0 => 0.0,
            _ => measure.of(&large, &vec![1.0; 200_000]).unwrap(),
        });
        let bootstrap = each_alone(rows);
        assert_covered(&format!("{rows} rows, spread {spread}"), |random| {
            let own = forecast(random, rows);
            let found = measures.map(|measure| {
                let resampled = bootstrap.estimate(|w| measure.of(&own, w)).unwrap();
                measure.interval(resampled, &[&own])
            });
            found.into_iter().zip(truths).collect()
        });
    }
}

#[test]
fn the_height_of_a_density_at_its_peak_and_in_its_tail() {
    let bootstrap = Bootstrap::new(&Vec::from_iter(0..100), 60, 0);
    assert_covered("100 rows", |random| {
        let values = Vec::from_iter((0..100).map(|row| (row, normal(random))));
        let density = Density::new(&values, -5.0..=5.0).unwrap();
        let heights = bootstrap.estimates(|w| {
            let heights = density.heights(w).unwrap();
            [50, 60, 85].map(|point| Some(heights[point])).into()
        });
        let truths =
            [0.0_f64, 1.0, 3.5].map(|x| (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt());
        let found = heights
            .into_iter()
            .map(|one| density.interval(one.unwrap()));
        found.zip(truths).collect()
    });
}
