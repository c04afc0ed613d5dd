//! What is there is found, and what is not there is not.

use truthpath_probe::{Matrix, Params, Probe};

use crate::data::{Data, assert_close, shuffle, with_strengths};

#[test]
fn a_planted_signal_is_found_and_shuffled_labels_are_not() {
    let mut data = Data::noise(900, 200, 1).planted(20, 0.5);
    let planted = data.held_out_auroc(&Params::default());
    assert!(planted > 0.95, "{planted}");
    shuffle(&mut data.labels, 7);
    let shuffled = data.held_out_auroc(&Params::default());
    assert!((shuffled - 0.5).abs() < 0.07, "{shuffled}");
}

#[test]
fn the_path_goes_on_to_a_signal_under_much_stronger_noise() {
    // The label shows only in the small difference between two columns.
    let mut data = Data::noise(300, 12, 2);
    for (row, &label) in data.values.chunks_mut(12).zip(&data.labels) {
        row[1] = row[0] + 0.1 * f32::from(label);
    }
    let early = data.held_out_auroc(&with_strengths(&[1e-5, 1e-4, 1e-3, 1e-2]));
    let whole = data.held_out_auroc(&Params::default());
    assert!(early < 0.6 && whole > 0.99, "{early}, {whole}");
}

#[test]
fn other_activations_of_the_same_rows_go_to_the_same_probes() {
    let (clean, other) = (
        Data::noise(90, 10, 3).planted(4, 1.0),
        Data::noise(90, 10, 3),
    );
    let folds = clean.folds(5);
    let fit = clean.cross_fit(&folds, &Params::default());
    let scores = fit.predict(other.x()).unwrap();
    for (row, features) in other.values.chunks(10).enumerate() {
        let probe = &fit.probes()[folds.of(row)];
        let products = probe
            .weights()
            .iter()
            .zip(features)
            .map(|(w, &x)| w * f64::from(x));
        let logit = products.sum::<f64>() + probe.bias();
        assert_close(&[scores[row]], &[1.0 / (1.0 + (-logit).exp())], 1e-12);
    }
}

#[test]
fn standardised_probes_ignore_units() {
    let data = Data::noise(120, 9, 4).planted(4, 1.0);
    let scores = |unit: f32| {
        let values: Vec<f32> = data.values.iter().map(|value| value * unit).collect();
        let x = Matrix::new(&values, 9).unwrap();
        let probe = Probe::fit(x, &data.labels, &data.groups, &Params::default()).unwrap();
        probe.predict(x).unwrap()
    };
    for power in [-80, 100] {
        assert_close(&scores(2f32.powi(power)), &scores(1.0), 1e-6);
    }
}

#[test]
fn an_unscaled_probe_converges_beside_a_massive_activation() {
    let mut data = Data::noise(400, 150, 5).planted(20, 0.5);
    data.values
        .iter_mut()
        .skip(149)
        .step_by(150)
        .for_each(|value| *value *= 300.0);
    let mut params = with_strengths(&[1.0]);
    params.standardise = false;
    let fit = data.cross_fit(&data.folds(5), &params);
    assert!(fit.probes().iter().all(Probe::converged));
    assert!(data.held_out_auroc(&params) > 0.9);
}

#[test]
fn correlated_features_take_few_iterations() {
    // Guards the preconditioner, without which results stay right but come slowly.
    let data = Data::noise(1000, 500, 6).planted(20, 0.3);
    let mut params = with_strengths(&[0.01]);
    params.max_iterations = 15;
    assert!(
        data.cross_fit(&data.folds(5), &params)
            .probes()
            .iter()
            .all(Probe::converged)
    );
    params.max_iterations = 1;
    assert!(
        !data
            .cross_fit(&data.folds(5), &params)
            .probes()
            .iter()
            .any(Probe::converged)
    );
}
