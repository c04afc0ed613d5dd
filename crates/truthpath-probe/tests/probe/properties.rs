//! Seeded property tests.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use truthpath_probe::{Error, Folds, Probe, auroc, wilson};

use crate::data::{Data, with_strengths};

/// The largest component of the gradient of scikit-learn's mean objective, in `f64`, by the
/// weights of the centred (and perhaps standardised) features and by the intercept.
fn steepest_slope(data: &Data, probe: &Probe, standardise: bool) -> f64 {
    let n = data.labels.len() as f64;
    let scores = probe.predict(data.x()).unwrap();
    let errors: Vec<f64> = scores
        .iter()
        .zip(&data.labels)
        .map(|(p, &y)| p - f64::from(y))
        .collect();
    let mut steepest = errors.iter().sum::<f64>().abs() / n;
    for (j, weight) in probe.weights().iter().enumerate() {
        let column = || {
            data.values
                .chunks(data.columns)
                .map(|row| f64::from(row[j]))
        };
        let mean = column().sum::<f64>() / n;
        let deviation = (column().map(|x| (x - mean).powi(2)).sum::<f64>() / n).sqrt();
        let unit = if standardise { deviation } else { 1.0 };
        let by_loss: f64 = column()
            .zip(&errors)
            .map(|(x, error)| (x - mean) / unit * error)
            .sum();
        steepest = steepest.max((by_loss + weight * unit / probe.strength()).abs() / n);
    }
    steepest
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_fit_ends_within_its_tolerance(
        (rows, columns, seed) in (2..120usize, 1..70usize, 0..1000u64),
        (shift, power, standardise) in (0.0..4f32, -5..=4, any::<bool>()),
    ) {
        let data = Data::noise(rows, columns, seed).planted(1, shift);
        let mut params = with_strengths(&[10f64.powi(power)]);
        params.standardise = standardise;
        let probe = Probe::fit(data.x(), &data.labels, &data.groups, &params).unwrap();
        prop_assert!(probe.converged());
        // The fit measures its gradient in f32, hence the allowance.
        let slope = steepest_slope(&data, &probe, standardise);
        prop_assert!(slope < 1.05 * params.tolerance, "{slope}");
    }

    #[test]
    fn auroc_is_the_share_of_pairs_won(mut rows in vec((-4..4i8, any::<bool>()), 2..60)) {
        (rows[0].1, rows[1].1) = (true, false);
        let (scores, labels): (Vec<f64>, Vec<bool>) =
            rows.iter().map(|&(score, label)| (f64::from(score), label)).unzip();
        let (mut halves, mut pairs) = (0, 0);
        for positive in rows.iter().filter(|row| row.1) {
            for negative in rows.iter().filter(|row| !row.1) {
                halves += 1 + positive.0.cmp(&negative.0) as i32;
                pairs += 1;
            }
        }
        prop_assert_eq!(auroc(&scores, &labels), Ok(f64::from(halves) / f64::from(2 * pairs)));
    }

    #[test]
    fn folds_keep_groups_whole_and_hold_both_classes(
        rows in vec((prop::bool::weighted(0.2), 0..25usize), 10..90),
        count in 2..7usize,
        seed: u64,
    ) {
        let (labels, groups): (Vec<bool>, Vec<usize>) = rows.iter().copied().unzip();
        let holding = |class| (0..25).filter(|&group| rows.contains(&(class, group))).count();
        let result = Folds::stratified(&labels, &groups, count, seed);
        if holding(true).min(holding(false)) < count {
            prop_assert!(matches!(result, Err(Error::TooFewRows { .. } | Error::OneClass)), "{result:?}");
            return Ok(());
        }
        let folds = result.unwrap();
        let mut fold_of_group = [None; 25];
        let mut classes = vec![[false; 2]; count];
        for (row, &(label, group)) in rows.iter().enumerate() {
            prop_assert_eq!(*fold_of_group[group].get_or_insert(folds.of(row)), folds.of(row));
            classes[folds.of(row)][usize::from(label)] = true;
        }
        prop_assert_eq!(classes, vec![[true; 2]; count]);
    }

    #[test]
    fn single_rows_are_dealt_evenly_and_by_the_seed(rows in 40..200usize, count in 2..8usize, seed in 0..1000u64) {
        let Data { labels, groups, .. } = Data::noise(rows, 1, seed);
        let deal = |seed| Folds::stratified(&labels, &groups, count, seed).unwrap();
        let folds = deal(seed);
        for class in [false, true] {
            let mut sizes = vec![0; count];
            (0..rows).filter(|&row| labels[row] == class).for_each(|row| sizes[folds.of(row)] += 1);
            prop_assert!(sizes.iter().max().unwrap() - sizes.iter().min().unwrap() <= 1);
        }
        prop_assert_eq!(&folds, &deal(seed));
        prop_assert_ne!(&folds, &deal(seed + 1));
    }

    #[test]
    fn wilson_holds_the_share_and_mirrors(successes in 0..40usize, failures in 1..5000usize) {
        let n = successes + failures;
        let (interval, mirror) = (wilson(successes, n).unwrap(), wilson(failures, n).unwrap());
        let share = successes as f64 / n as f64;
        prop_assert!(0.0 <= interval.low && interval.low <= share && share < interval.high);
        prop_assert!((interval.low + mirror.high - 1.0).abs() < 1e-12 && mirror.high <= 1.0);
    }
}
