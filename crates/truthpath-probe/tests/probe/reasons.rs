//! Inputs that have no answer get a stated reason.

use truthpath_probe::{
    CrossFit, Error, Folds, Matrix, Params, Probe, auroc, cohen_kappa, fold_auroc, wilson,
};

use crate::data::{Data, with_strengths};

fn fit(data: &Data, params: &Params) -> Result<Probe, Error> {
    Probe::fit(data.x(), &data.labels, &data.groups, params)
}

#[test]
fn a_matrix_is_whole_and_finite() {
    assert!(matches!(
        Matrix::new(&[0.0; 7], 3).unwrap_err(),
        Error::Shape {
            values: 7,
            columns: 3,
            ..
        }
    ));
    assert!(matches!(
        Matrix::new(&[], 0).unwrap_err(),
        Error::Shape {
            values: 0,
            columns: 0,
            ..
        }
    ));
    for bad in [f32::NAN, f32::NEG_INFINITY] {
        let error = Matrix::new(&[0.0, 0.0, 0.0, 0.0, 0.0, bad], 3).unwrap_err();
        assert!(matches!(
            error,
            Error::NonFinite {
                row: 1,
                column: 2,
                ..
            }
        ));
    }
}

#[test]
fn one_class() {
    let mut data = Data::noise(30, 4, 0);
    let folds = data.folds(5);
    data.labels.fill(true);
    assert_eq!(fit(&data, &Params::default()), Err(Error::OneClass));
    assert_eq!(
        Folds::stratified(&data.labels, &data.groups, 5, 0),
        Err(Error::OneClass)
    );
    assert_eq!(auroc(&[0.0; 30], &data.labels), Err(Error::OneClass));
    assert_eq!(
        cohen_kappa(&data.labels, &data.labels),
        Err(Error::OneClass)
    );
    assert_eq!(cohen_kappa(&data.labels, &[false; 30]), Ok(0.0));

    let mut labels = Data::noise(30, 4, 0).labels;
    labels
        .iter_mut()
        .enumerate()
        .for_each(|(row, label)| *label &= folds.of(row) != 3);
    let reason = fold_auroc(&[0.0; 30], &labels, &folds).unwrap_err();
    assert!(matches!(reason, Error::OneClassInFold { fold: 3, .. }));
    assert_eq!(
        CrossFit::new(data.x(), &labels, &folds, &Params::default()),
        Err(reason)
    );
}

#[test]
fn constant_features() {
    let mut data = Data::noise(30, 4, 0);
    data.values.fill(0.1);
    assert_eq!(fit(&data, &Params::default()), Err(Error::ConstantFeatures));
    let result = CrossFit::new(data.x(), &data.labels, &data.folds(5), &Params::default());
    assert_eq!(result, Err(Error::ConstantFeatures));
}

#[test]
fn too_few_rows() {
    let mut data = Data::noise(9, 4, 0);
    let result = Folds::stratified(&data.labels, &data.groups, 5, 0);
    assert!(matches!(
        result,
        Err(Error::TooFewRows {
            folds: 5,
            groups: 3,
            ..
        })
    ));
    assert!(fit(&data, &Params::default()).unwrap().converged());
    data.groups.fill(0);
    assert!(matches!(
        fit(&data, &Params::default()),
        Err(Error::TooFewRows {
            folds: 2,
            groups: 1,
            ..
        })
    ));
    assert!(fit(&data, &with_strengths(&[1.0])).unwrap().converged());

    assert_eq!(
        fit(&Data::noise(0, 4, 0), &Params::default()),
        Err(Error::NoRows)
    );
    assert_eq!(auroc(&[], &[]), Err(Error::NoRows));
    assert_eq!(cohen_kappa(&[], &[]), Err(Error::NoRows));
    assert_eq!(wilson(0, 0), Err(Error::NoRows));
}

#[test]
fn lengths_that_differ() {
    let (data, short, narrow) = (
        Data::noise(30, 4, 0),
        Data::noise(29, 4, 0),
        Data::noise(30, 3, 0),
    );
    let (params, folds) = (Params::default(), data.folds(5));
    let cross_fit = data.cross_fit(&folds, &params);
    let errors = [
        Probe::fit(data.x(), &short.labels, &data.groups, &params).unwrap_err(),
        Probe::fit(data.x(), &data.labels, &short.groups, &params).unwrap_err(),
        CrossFit::new(short.x(), &short.labels, &folds, &params).unwrap_err(),
        CrossFit::new(short.x(), &data.labels, &folds, &params).unwrap_err(),
        cross_fit.predict(short.x()).unwrap_err(),
        cross_fit.predict(narrow.x()).unwrap_err(),
        cross_fit.probes()[0].predict(narrow.x()).unwrap_err(),
        Folds::stratified(&data.labels, &short.groups, 5, 0).unwrap_err(),
        auroc(&[0.0; 29], &data.labels).unwrap_err(),
        fold_auroc(&[0.0; 29], &short.labels, &folds).unwrap_err(),
        cohen_kappa(&data.labels, &short.labels).unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(error, Error::Length { .. }), "{error}");
    }
}

#[test]
fn values_out_of_range() {
    let data = Data::noise(30, 4, 0);
    let (mut no_tolerance, mut no_iterations) = (Params::default(), Params::default());
    (no_tolerance.tolerance, no_iterations.max_iterations) = (f64::NAN, 0);
    let strengths = [&[][..], &[0.0], &[1.0, f64::NAN], &[f64::INFINITY]].map(with_strengths);
    for params in strengths.iter().chain([&no_tolerance, &no_iterations]) {
        assert!(
            matches!(fit(&data, params), Err(Error::Parameter { .. })),
            "{params:?}"
        );
    }
    let one_fold = Folds::stratified(&data.labels, &data.groups, 1, 0);
    assert!(matches!(one_fold, Err(Error::Parameter { .. })));
    assert!(matches!(wilson(3, 2), Err(Error::Parameter { .. })));
    assert!(matches!(
        auroc(&[0.0, f64::NAN], &[true, false]),
        Err(Error::NonFinite {
            row: 1,
            column: 0,
            ..
        })
    ));
}

#[test]
fn unscaled_features_beyond_f32() {
    let mut data = Data::noise(30, 4, 0);
    data.values.iter_mut().for_each(|value| *value *= 1e30);
    let mut params = Params::default();
    params.standardise = false;
    assert_eq!(fit(&data, &params), Err(Error::Overflow));
}
