//! Seeded stand-ins for activations.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use truthpath_probe::{CrossFit, Folds, Matrix, Params, fold_auroc};

#[derive(Clone)]
pub struct Data {
    pub values: Vec<f32>,
    pub columns: usize,
    pub labels: Vec<bool>,
    pub groups: Vec<usize>,
}

impl Data {
    /// Noise with the faults of real activations: shared factors of falling strength, unequal
    /// scales and means far from zero. A third of the labels are true; each row is its own group.
    pub fn noise(rows: usize, columns: usize, seed: u64) -> Self {
        const FACTORS: usize = 24;
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut draw =
            |count| -> Vec<f32> { (0..count).map(|_| rng.random_range(-1.0..1.0)).collect() };
        let (loadings, shapes) = (draw(columns * FACTORS), draw(columns));
        let mut values = Vec::new();
        for _ in 0..rows {
            let (factors, own) = (draw(FACTORS), draw(columns));
            for (j, loadings) in loadings.chunks(FACTORS).enumerate() {
                let shared: f32 = (0..FACTORS)
                    .map(|k| loadings[k] * factors[k] / (k + 1) as f32)
                    .sum();
                values.push((5.0 * shared + own[j]) * shapes[j].exp() + 50.0 * shapes[j]);
            }
        }
        let mut labels: Vec<bool> = (0..rows).map(|row| row % 3 == 0).collect();
        shuffle(&mut labels, seed + 1);
        Self {
            values,
            columns,
            labels,
            groups: (0..rows).collect(),
        }
    }

    /// Moves the true rows by `shift` in the first `columns` columns, with alternating sign.
    pub fn planted(mut self, columns: usize, shift: f32) -> Self {
        for (row, &label) in self.values.chunks_mut(self.columns).zip(&self.labels) {
            for (value, sign) in row[..columns].iter_mut().zip([1.0, -1.0].iter().cycle()) {
                *value += sign * shift * f32::from(label);
            }
        }
        self
    }

    pub fn x(&self) -> Matrix<'_> {
        Matrix::new(&self.values, self.columns).unwrap()
    }

    pub fn folds(&self, count: usize) -> Folds {
        Folds::stratified(&self.labels, &self.groups, count, 0).unwrap()
    }

    pub fn cross_fit(&self, folds: &Folds, params: &Params) -> CrossFit {
        CrossFit::new(self.x(), &self.labels, folds, params).unwrap()
    }

    pub fn held_out_auroc(&self, params: &Params) -> f64 {
        let folds = self.folds(5);
        let scores = self.cross_fit(&folds, params).predict(self.x()).unwrap();
        fold_auroc(&scores, &self.labels, &folds).unwrap()
    }
}

pub fn shuffle(labels: &mut [bool], seed: u64) {
    rand::seq::SliceRandom::shuffle(labels, &mut ChaCha8Rng::seed_from_u64(seed));
}

pub fn with_strengths(strengths: &[f64]) -> Params {
    let mut params = Params::default();
    params.strengths = strengths.to_vec();
    params
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance,
            "at {index}: {found}, not {expected}"
        );
    }
}
