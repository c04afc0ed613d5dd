//! Nothing about a fold reaches the probe that is judged on it.

use truthpath_probe::{CrossFit, Params, Probe};

use crate::data::{Data, assert_close};

#[test]
fn held_out_labels_change_no_bit_of_a_probe() {
    let data = Data::noise(210, 40, 1).planted(8, 0.6);
    let mut params = Params::default();
    params.balanced = true;
    for count in [2, 3, 4, 5, 7] {
        let folds = data.folds(count);
        let mut flipped = data.clone();
        for (row, label) in flipped.labels.iter_mut().enumerate() {
            *label ^= folds.of(row) == 0;
        }
        let (before, after) = (
            data.cross_fit(&folds, &params),
            flipped.cross_fit(&folds, &params),
        );
        assert_eq!(before.probes()[0], after.probes()[0]);
        assert_ne!(before.probes()[1], after.probes()[1]);
    }
}

#[test]
fn held_out_features_do_not_move_the_optimum() {
    let data = Data::noise(200, 30, 2).planted(8, 0.6);
    let folds = data.folds(5);
    let mut distorted = data.clone();
    for (row, features) in distorted.values.chunks_mut(30).enumerate() {
        if folds.of(row) == 0 {
            features[..10]
                .iter_mut()
                .for_each(|value| *value = *value * 20.0 + 1e6);
        }
    }
    let mut params = Params::default();
    params.tolerance = 1e-6;
    let [before, after] =
        [&data, &distorted].map(|d| d.cross_fit(&folds, &params).probes()[0].clone());
    assert_eq!(before.strength(), after.strength());
    assert_close(
        &after.predict(data.x()).unwrap(),
        &before.predict(data.x()).unwrap(),
        1e-4,
    );
}

#[test]
fn a_feature_that_varies_only_in_held_out_rows_gets_no_weight() {
    let mut data = Data::noise(100, 6, 3).planted(4, 1.0);
    let folds = data.folds(5);
    for (row, features) in data.values.chunks_mut(6).enumerate() {
        features[5] = if folds.of(row) == 2 { features[0] } else { 0.1 };
    }
    for (fold, probe) in data
        .cross_fit(&folds, &Params::default())
        .probes()
        .iter()
        .enumerate()
    {
        assert_eq!(probe.weights()[5] == 0.0, fold == 2);
    }
}

/// Rows that carry no signal, each four times over: only remembering a twin can score well.
fn twins(seed: u64) -> (Data, Data) {
    let distinct = Data::noise(150, 300, seed);
    let apart = Data {
        values: distinct.values.repeat(4),
        columns: distinct.columns,
        labels: distinct.labels.repeat(4),
        groups: (0..600).collect(),
    };
    (
        Data {
            groups: distinct.groups.repeat(4),
            ..apart.clone()
        },
        apart,
    )
}

#[test]
fn groups_keep_twins_out_of_the_score() {
    // With so few distinct rows one AUROC strays far by chance, so many are averaged.
    let mut sum = 0.0;
    for seed in 0..24 {
        let (grouped, apart) = twins(seed);
        assert!(apart.held_out_auroc(&Params::default()) > 0.95);
        sum += grouped.held_out_auroc(&Params::default());
    }
    assert_close(&[sum / 24.0], &[0.5], 0.04);
}

#[test]
fn groups_keep_twins_out_of_the_choice_of_strength() {
    let params = Params::default();
    let strengths = |data: &Data| {
        let mut probes = vec![Probe::fit(data.x(), &data.labels, &data.groups, &params).unwrap()];
        for count in [3, 5] {
            probes.extend_from_slice(data.cross_fit(&data.folds(count), &params).probes());
        }
        probes.iter().map(Probe::strength).collect::<Vec<_>>()
    };
    let (grouped, apart) = twins(4);
    let (grouped, apart) = (strengths(&grouped), strengths(&apart));
    assert!(
        grouped.iter().all(|&strength| strength < 0.02),
        "{grouped:?}"
    );
    assert!(apart.iter().all(|&strength| strength > 0.02), "{apart:?}");
}

#[test]
fn the_fits_that_chose_the_strengths_are_the_nested_ones() {
    let (data, params) = (Data::noise(120, 20, 3).planted(4, 1.0), Params::default());
    for (count, is_whole) in [(3, false), (4, true), (5, true), (6, false)] {
        let (folds, every_fold) = (data.folds(count), Vec::from_iter(0..count));
        let nested = CrossFit::nested(data.x(), &data.labels, &folds, &every_fold, None, &params);
        let reused = data.cross_fit(&folds, &params).as_nested();
        assert_eq!(reused, nested.ok().filter(|_| is_whole), "{count}");
    }
}
