//! Cross-fitting probes on correlated, made-up activations.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput};
use truthpath_probe::{CrossFit, Folds, Matrix, Params, fold_auroc, for_each_layer};

/// Layers in one measurement, so that the work is shared between threads as in a study.
const LAYERS: usize = 4;
/// Rows and features: a small and a large study of a 360M model, and one of a 1B model.
const SHAPES: [(usize, usize); 3] = [(300, 960), (1500, 960), (4000, 2048)];

/// Uniform numbers in -1..1 from a linear congruential generator.
fn uniform(mut state: u64) -> impl FnMut() -> f32 {
    move || {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    }
}

/// Activations whose k-th direction has variance 1/k, with the label in some of the directions.
/// White noise would be far easier to fit than real activations are.
fn activations(labels: &[bool], columns: usize) -> Vec<f32> {
    let mut draw = uniform(1);
    let directions: Vec<f32> = (0..columns * columns).map(|_| draw()).collect();
    let mut values = vec![0.0; labels.len() * columns];
    for (row, &label) in values.chunks_mut(columns).zip(labels) {
        for (k, direction) in directions.chunks(columns).enumerate() {
            let signal = if label && k < 40 { 0.15 } else { 0.0 };
            let factor = (draw() + signal) / ((k + 1) as f32).sqrt();
            row.iter_mut()
                .zip(direction)
                .for_each(|(value, loading)| *value += factor * loading);
        }
    }
    values
}

fn cross_fit(criterion: &mut Criterion) {
    let mut fixed = Params::default();
    fixed.strengths = vec![0.01];
    let settings = [
        ("fixed_strength", fixed),
        ("chosen_strength", Params::default()),
    ];

    let mut group = truthpath_benches::group(criterion, "probe");
    group.throughput(Throughput::Elements(LAYERS as u64));
    for (rows, columns) in SHAPES {
        let labels: Vec<bool> = (0..rows).map(|row| row % 3 == 0).collect();
        let groups: Vec<usize> = (0..rows).collect();
        let folds = Folds::stratified(&labels, &groups, 5, 0).expect("both classes are common");
        let values = activations(&labels, columns);
        for (name, params) in &settings {
            let layer = |_| {
                let x = Matrix::new(black_box(&values), columns)?;
                let scores = CrossFit::new(x, &labels, &folds, params)?.predict(x)?;
                fold_auroc(&scores, &labels, &folds)
            };
            group.bench_function(
                BenchmarkId::new(*name, format!("{rows}x{columns}")),
                |bencher| {
                    bencher.iter(|| {
                        for_each_layer(LAYERS, size_of_val(&values[..]), layer)
                            .expect("the probes fit")
                    });
                },
            );
        }
    }
}

fn main() {
    truthpath_benches::run(&[cross_fit]);
}
