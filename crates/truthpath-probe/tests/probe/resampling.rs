//! The bootstrap and the statistics made for it, against arithmetic by hand.

use std::f64::consts::TAU;

use truthpath_probe::{Bootstrap, Density, Error, Observation, Ranking, auroc};

fn mean(values: &[f64], weights: &[f64]) -> Option<f64> {
    let sum: f64 = values.iter().zip(weights).map(|(v, w)| v * w).sum();
    Some(sum / weights.iter().sum::<f64>())
}

fn each_alone(rows: usize) -> Bootstrap {
    Bootstrap::new(&(0..rows).collect::<Vec<_>>(), 2000, 0)
}

#[test]
fn an_interval_is_as_wide_as_the_number_of_groups_calls_for() {
    // Half are 1, so the mean of n independent ones has a standard error of 0.5 / √n.
    let values: Vec<f64> = (0..1600).map(|row| f64::from(row / 4 % 2)).collect();
    for (size, independent) in [(1, 1600.0_f64), (4, 400.0)] {
        let groups: Vec<usize> = (0..1600).map(|row| 7 * (row / size)).collect();
        let found = Bootstrap::new(&groups, 2000, 0)
            .estimate(|weights| mean(&values, weights))
            .unwrap();
        let width = 2.0 * 1.96 * 0.5 / independent.sqrt();
        assert_eq!(found.value, 0.5);
        assert!(((found.high - found.low) / width - 1.0).abs() < 0.08);
    }
}

#[test]
fn a_statistic_that_hangs_on_one_row_gets_no_interval() {
    let bootstrap = each_alone(50);
    let fragile = bootstrap.estimate(|weights| (weights[0] > 0.0).then_some(1.0));
    assert_eq!(fragile, Err(Error::TooFewToResample));
    assert_eq!(bootstrap.estimate(|_| None), Err(Error::NoRows));
    assert_eq!(each_alone(0).compare(&[]).all, Err(Error::NoRows));
}

/// From `(how many, first, stratum, value)`.
fn observations(kinds: &[(usize, bool, u8, f64)]) -> Vec<Observation> {
    let each = kinds.iter().flat_map(|kind| vec![kind; kind.0]).enumerate();
    each.map(|(row, &(_, first, stratum, value))| Observation::new(row, first, stratum, value))
        .collect()
}

#[test]
fn a_gap_is_split_into_what_the_strata_give_and_the_rest() {
    let mixed = observations(&[
        (30, true, 0, 1.0),
        (10, false, 0, 0.6),
        (10, true, 1, 0.2),
        (50, false, 1, 0.2),
    ]);
    let found = each_alone(100).compare(&mixed);
    // The strata's means are 0.9 and 0.2, so they alone give 29/40 against 19/60.
    let expected = 29.0 / 40.0 - 19.0 / 60.0;
    let gap = 0.8 - 16.0 / 60.0;
    for (found, by_hand) in [
        (found.first, 0.8),
        (found.all, 0.48),
        (found.gap, gap),
        (found.expected_gap, expected),
        (found.matched_gap, gap - expected),
        // The strata's gaps are 0.4 and 0, with the weights 300/40 and 500/60.
        (found.within_gap, 0.4 * 7.5 / (7.5 + 500.0 / 60.0)),
    ] {
        assert!((found.unwrap().value - by_hand).abs() < 1e-12);
    }

    let apart = observations(&[(50, true, 0, 0.9), (50, false, 1, 0.1)]);
    let found = each_alone(100).compare(&apart);
    assert_eq!(found.within_gap, Err(Error::NoRows));
    let matched = found.matched_gap.unwrap();
    assert!(matched.value == 0.0 && matched.low < 0.0 && matched.high > 0.0);
}

#[test]
fn a_weight_counts_like_so_many_copies() {
    let scores = [0.1, 0.4, 0.4, 0.8, 0.3, 0.9];
    let labels = [false, true, false, true, true, false];
    let weights = [2.0, 1.0, 3.0, 1.0, 0.0, 2.0];
    let copies = (0..6).flat_map(|row| vec![(scores[row], labels[row]); weights[row] as usize]);
    let (all_scores, all_labels): (Vec<_>, Vec<_>) = copies.unzip();
    let together = Ranking::new(&scores, &labels, &[0; 6]).unwrap();
    assert_eq!(
        together.auroc(&weights),
        auroc(&all_scores, &all_labels).ok()
    );

    let by_fold = Ranking::new(&scores, &labels, &[0, 0, 0, 0, 1, 1]).unwrap();
    assert_eq!(by_fold.auroc(&[1.0; 6]), Some((3.5 / 4.0 + 0.0) / 2.0));
    assert_eq!(by_fold.auroc(&weights), Some(8.5 / 10.0));
    assert_eq!(by_fold.auroc(&[0.0; 6]), None);
}

#[test]
fn a_density_is_the_sum_of_its_kernels() {
    let values = [(0, 40.0), (1, 44.0), (2, 50.0), (3, 52.0), (4, 60.0)];
    // The quartiles are 44 and 52, and 8 / 1.34 is under the standard deviation of 7.7.
    let width = 0.9 * 8.0 / 1.34 * 5_f64.powf(-0.2);
    let density = Density::new(&values, 0.0..=100.0).unwrap();
    let heights = density.heights(&[1.0; 5]).unwrap();
    for (x, height) in density.points().zip(heights) {
        let kernel = |&(_, value): &(usize, f64)| (-0.5 * ((x - value) / width).powi(2)).exp();
        let by_hand = values.iter().map(kernel).sum::<f64>() / (5.0 * width * TAU.sqrt());
        assert!((height - by_hand).abs() < 1e-9, "at {x}");
    }
}

#[test]
fn two_peaks_have_a_valley_and_a_long_tail_has_next_to_none() {
    let valley = |value: &dyn Fn(usize) -> f64| {
        let values: Vec<_> = (0..200).map(|row| (row, value(row))).collect();
        let density = Density::new(&values, 0.0..=10.0).unwrap();
        let heights = density.heights(&[1.0; 200]).unwrap();
        let area = heights.windows(2).map(|two| (two[0] + two[1]) * 0.05);
        assert!((area.sum::<f64>() - 1.0).abs() < 1e-3);
        density.valley(&[1.0; 200]).unwrap()
    };
    assert!(valley(&|row| if row % 2 == 0 { 2.5 } else { 7.5 }) > 0.9);
    assert!(valley(&|row| -((row as f64 + 0.5) / 200.0).ln()) < 0.01);
    assert_eq!(
        valley(&|row| if row < 15 {
            8.0
        } else {
            1.0 + row as f64 / 200.0
        }),
        0.0
    );
    assert!(Density::new(&[(0, 1.0)], 0.0..=0.0).is_err());
}
