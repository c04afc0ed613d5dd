//! Detectors' measures and nested fits, against what `scripts/make_detector_fixtures.py` stored.

use serde::Deserialize;
use truthpath_probe::detection::{Calibration, Forecast, cuts, mlp_logits};
use truthpath_probe::{CrossFit, Error, Folds, Matrix, Params};

#[derive(Deserialize)]
struct Fixture {
    rankings: Vec<Ranking>,
    nested: Nested,
}

#[derive(Deserialize)]
struct Ranking {
    scores: Vec<f64>,
    labels: Vec<bool>,
    calibrated: Vec<f64>,
    weights: Vec<f64>,
    /// Of the wrong class and of the right one, with the rows in two folds by turns.
    average_precision: [f64; 2],
    brier: f64,
    calibration_error: f64,
    bin_predicted: Vec<f64>,
    bin_observed: Vec<f64>,
    thresholds: Vec<f64>,
    precision: Vec<f64>,
    recall: Vec<f64>,
    false_positive_rate: Vec<f64>,
}

/// Five groups, which so become the folds. Group 0 is held out.
#[derive(Deserialize)]
struct Nested {
    columns: usize,
    values: Vec<f32>,
    labels: Vec<bool>,
    groups: Vec<usize>,
    fits: Vec<Fit>,
}

#[derive(Deserialize)]
struct Fit {
    strengths: Vec<f64>,
    among: Option<Vec<bool>>,
    logits: Vec<f64>,
}

fn fixture() -> Fixture {
    serde_json::from_str(include_str!("../fixtures/detection.json")).unwrap()
}

#[track_caller]
fn assert_near(found: impl IntoIterator<Item = f64>, expected: &[f64], tolerance: f64) {
    let found: Vec<f64> = found.into_iter().collect();
    let near = std::iter::zip(&found, expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(
        near && found.len() == expected.len(),
        "{found:?}\nis not\n{expected:?}"
    );
}

#[test]
fn curves_match_scikit_learn() {
    for case in fixture().rankings {
        let cuts = cuts(&case.scores, &case.labels).unwrap();
        assert_near(cuts.iter().map(|cut| cut.threshold), &case.thresholds, 0.0);
        assert_near(cuts.iter().map(|cut| cut.precision), &case.precision, 1e-6);
        assert_near(cuts.iter().map(|cut| cut.recall), &case.recall, 1e-6);
        let false_alarms = cuts.iter().map(|cut| cut.false_positive_rate);
        assert_near(false_alarms, &case.false_positive_rate, 1e-6);
    }
}

#[test]
fn calibration_and_weighted_measures_match_scikit_learn() {
    for case in fixture().rankings {
        let map = Calibration::fit(&case.scores, &case.labels).unwrap();
        assert_near(
            case.scores.iter().map(|&s| map.apply(s)),
            &case.calibrated,
            1e-4,
        );

        let folds: Vec<_> = (0..case.labels.len()).map(|row| row % 2).collect();
        let forecast = Forecast::new(&case.calibrated, &case.labels, &folds).unwrap();
        let weights = &case.weights;
        let areas = [false, true].map(|class| forecast.average_precision(class, weights).unwrap());
        assert_near(areas, &case.average_precision, 1e-12);
        assert_near(forecast.brier(weights), &[case.brier], 1e-12);
        assert_near(
            forecast.calibration_error(weights),
            &[case.calibration_error],
            1e-12,
        );
        let bins = forecast.reliability();
        assert_near(
            bins.iter().map(|bin| bin.predicted),
            &case.bin_predicted,
            1e-6,
        );
        let observed = bins
            .iter()
            .map(|bin| bin.positives as f64 / bin.rows as f64);
        assert_near(observed, &case.bin_observed, 1e-6);
    }
}

#[test]
fn useless_scores_get_the_base_rate_and_keep_their_order() {
    let labels = [true, true, false, false];
    for scores in [[0.1; 4], [0.0; 4], [1.0, 2.0, 3.0, 4.0]] {
        let map = Calibration::fit(&scores, &labels).unwrap();
        assert!(map.slope > 0.0);
        assert_near(scores.map(|score| map.apply(score)), &[0.5; 4], 1e-3);
    }
}

#[test]
fn a_measure_that_cannot_be_had_has_a_reason() {
    assert_eq!(cuts(&[0.1, 0.2], &[true, true]), Err(Error::OneClass));
    assert_eq!(Calibration::fit(&[], &[]), Err(Error::NoRows));
    let forecast = |p| Forecast::new(&[p], &[true], &[0]);
    assert!(matches!(forecast(1.5), Err(Error::Parameter { .. })));
    assert!(matches!(forecast(f64::NAN), Err(Error::NonFinite { .. })));
    let forecast = forecast(0.5).unwrap();
    assert_eq!(forecast.average_precision(false, &[1.0]), None);
    assert_eq!(forecast.brier(&[0.0]), None);
    assert_eq!(forecast.brier(&[1.0, 9.0]), Some(0.25));
}

impl Nested {
    fn logits(&self, labels: &[bool], fit: &Fit, all_folds: bool) -> Result<Vec<f64>, Error> {
        let x = Matrix::new(&self.values, self.columns)?;
        let folds = Folds::stratified(&self.labels, &self.groups, 5, 0)?;
        let count = if all_folds { 5 } else { 1 };
        let held_out: Vec<_> = (0..count).map(|step| (folds.of(0) + step) % 5).collect();
        let mut params = Params::default();
        (params.strengths, params.tolerance) = (fit.strengths.clone(), 1e-6);
        CrossFit::nested(x, labels, &folds, &held_out, fit.among.as_deref(), &params)?[0].logits(x)
    }
}

#[test]
fn nested_scores_match_scikit_learn_whichever_folds_are_fitted_beside_them() {
    let data = fixture().nested;
    for fit in &data.fits {
        for all_folds in [false, true] {
            assert_near(
                data.logits(&data.labels, fit, all_folds).unwrap(),
                &fit.logits,
                2e-3,
            );
        }
    }
}

#[test]
fn held_out_labels_change_no_score() {
    let data = fixture().nested;
    let inverted: Vec<bool> = std::iter::zip(&data.labels, &data.groups)
        .map(|(&label, &group)| label != (group == 0))
        .collect();
    for fit in &data.fits {
        let logits = |labels| data.logits(labels, fit, true).unwrap();
        assert_eq!(logits(&inverted), logits(&data.labels));
    }
}

#[test]
fn too_few_marked_rows_are_refused() {
    let mut data = fixture().nested;
    let mut fit = data.fits.remove(0);
    fit.among = Some(data.labels.clone());
    assert_eq!(data.logits(&data.labels, &fit, false), Err(Error::OneClass));
    fit.among = Some(data.groups.iter().map(|&group| group == 1).collect());
    assert!(matches!(
        data.logits(&data.labels, &fit, false),
        Err(Error::TooFewRows { .. })
    ));
    fit.among = Some(vec![false; data.labels.len()]);
    assert_eq!(data.logits(&data.labels, &fit, false), Err(Error::NoRows));
}

#[test]
fn recall_at_a_false_positive_rate_follows_the_roc_curve_through_ties() {
    // From the least trusted up: wrong, wrong, a tie of one right and two wrong, right, wrong, right.
    let p = [0.1, 0.2, 0.3, 0.3, 0.3, 0.4, 0.5, 0.6];
    let labels = [false, false, true, false, false, true, false, true];
    let forecast = Forecast::new(&p, &labels, &[0; 8]).unwrap();
    for (rate, expected) in [(0.0, 0.4), (0.1, 0.4 + 0.3 * 0.4), (0.5, 0.8), (1.0, 1.0)] {
        let found = forecast.recall_at(rate, &[1.0; 8]).unwrap();
        assert!((found - expected).abs() < 1e-12, "{rate}: {found}");
    }
    assert_eq!(forecast.recall_at(0.1, &[1.0, 1.0]), None);
}

#[test]
fn an_mlp_learns_what_no_line_separates_and_never_sees_its_held_out_fold() {
    let data = crate::data::Data::noise(600, 6, 4);
    let column = |at: usize| {
        let values = Vec::from_iter(data.values.iter().skip(at).step_by(6).copied());
        let mean = values.iter().sum::<f32>() / 600.0;
        Vec::from_iter(values.into_iter().map(|value| value - mean))
    };
    let first = column(0);
    let mut sizes = Vec::from_iter(first.iter().map(|value| value.abs()));
    sizes.sort_by(f32::total_cmp);
    let mut labels = Vec::from_iter(first.iter().map(|value| value.abs() > sizes[300]));
    let folds = Folds::stratified(&labels, &data.groups, 5, 0).unwrap();
    let held_out = Vec::from_iter((0..600).filter(|&row| folds.of(row) == 2));
    let auroc = |logits: &[f64]| {
        let (scores, labels): (Vec<_>, Vec<_>) = held_out
            .iter()
            .map(|&row| (logits[row], labels[row]))
            .unzip();
        truthpath_probe::auroc(&scores, &labels).unwrap()
    };

    let logits = mlp_logits(data.x(), &labels, &folds, 2, 0).unwrap();
    assert!(auroc(&logits) > 0.95, "{}", auroc(&logits));
    let linear = CrossFit::new(data.x(), &labels, &folds, &Params::default()).unwrap();
    assert!(auroc(&linear.logits(data.x()).unwrap()) < 0.65);

    held_out.iter().for_each(|&row| labels[row] ^= true);
    assert_eq!(mlp_logits(data.x(), &labels, &folds, 2, 0).unwrap(), logits);
}
