//! Probes every layer of made-up activations, in which the label shows more clearly with depth.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use truthpath_probe::{CrossFit, Error, Folds, Matrix, Params, fold_auroc, for_each_layer};

const LAYERS: usize = 8;
const ROWS: usize = 600;
const WIDTH: usize = 128;

/// Stands in for reading one layer's `[ROWS, WIDTH]` activations from a file.
fn load(layer: usize, labels: &[bool]) -> Vec<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(layer as u64);
    let shift = |index: usize| 0.02 * layer as f32 * f32::from(labels[index / WIDTH]);
    (0..ROWS * WIDTH)
        .map(|index| rng.random_range(-1.0..1.0) + shift(index))
        .collect()
}

fn main() -> Result<(), Error> {
    let labels: Vec<bool> = (0..ROWS).map(|row| row % 3 == 0).collect();
    // Each two questions share a subject, and so must share a fold.
    let groups: Vec<usize> = (0..ROWS).map(|row| row / 2).collect();
    let folds = Folds::stratified(&labels, &groups, 5, 0)?;

    let aurocs = for_each_layer(LAYERS, ROWS * WIDTH * size_of::<f32>(), |layer| {
        let values = load(layer, &labels);
        let x = Matrix::new(&values, WIDTH)?;
        let scores = CrossFit::new(x, &labels, &folds, &Params::default())?.predict(x)?;
        fold_auroc(&scores, &labels, &folds)
    })?;
    for (layer, auroc) in aurocs.iter().enumerate() {
        println!("layer {layer}: AUROC {auroc:.3}");
    }
    Ok(())
}
