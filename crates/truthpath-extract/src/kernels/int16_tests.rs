//! The products in 16-bit integers, on every instruction set at hand.

use burn_flex::{Flex, FlexDevice};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulp::Arch;
use truthpath_model::Weights;

use super::tests::{layer_weights, portable, products, values};
use super::*;

/// The scalar reference comes first.
fn instruction_sets() -> impl Iterator<Item = Simd> {
    let sets = IntegerSet::all().into_iter();
    sets.map(|set| Simd::new(Arch::new(), Some(set)))
}

fn matrix(values: Vec<f32>, width: usize) -> Tensor<Flex, 2> {
    let shape = [values.len() / width, width];
    Tensor::from_data(TensorData::new(values, shape), &FlexDevice)
}

fn bits(matrix: Tensor<Flex, 2>) -> Vec<u32> {
    bytemuck::cast_vec(download(matrix).unwrap())
}

fn assert_products_agree(rows: usize, width: usize, ffn_width: usize, dtype: &str) {
    let weights = layer_weights(width, ffn_width, dtype);
    let input = values(rows, width, 0);
    let exact = products(&portable(), &weights, &input).map(|one| download(one).unwrap());
    let mut reference = None;
    for simd in instruction_sets() {
        let found = products(&simd, &weights, &input);
        for (found, exact) in found.iter().zip(&exact) {
            let found = download(found.clone()).unwrap();
            let top = exact.iter().fold(0.0f32, |top, one| top.max(one.abs()));
            for (found, exact) in found.iter().zip(exact) {
                assert!((found - exact).abs() <= 1e-3 * top, "{found} for {exact}");
            }
        }
        // The gated products also hold an `exp`, whose last bit depends on the instruction set.
        let linear = bits(found[0].clone());
        assert_eq!(reference.get_or_insert(linear.clone()), &linear);
    }
}

fn up_projection(weights: &Weights) -> Projection {
    Projection::named(weights, "model.layers.0.mlp.up_proj").unwrap()
}

#[test]
fn a_product_of_several_bands_agrees() {
    assert_products_agree(131, 2100, 70, "bfloat16");
}

#[test]
fn a_row_has_the_same_bits_whichever_rows_are_beside_it() {
    let weights = layer_weights(300, 40, "bfloat16");
    let input = values(29, 300, 0);
    for simd in instruction_sets() {
        let together = products(&simd, &weights, &input);
        for (first, rows) in [(0, 1), (3, 2), (11, 7), (16, 13)] {
            let part = |matrix: &Tensor<Flex, 2>| matrix.clone().narrow(0, first, rows);
            for (alone, together) in products(&simd, &weights, &part(&input))
                .iter()
                .zip(&together)
            {
                assert_eq!(bits(alone.clone()), bits(part(together)));
            }
        }
    }
}

/// By Cauchy-Schwarz, no input gives a row of weights a larger sum than that row itself.
#[test]
fn the_worst_inputs_do_not_overflow() {
    let (width, outputs) = (1024, 20);
    let weights = layer_weights(width, outputs, "float32");
    let rows = up_projection(&weights).weight.to_f32(0..outputs);
    for factor in [1.0, -1.0, 1e-25, 3e30] {
        let input = Vec::from_iter(rows.iter().map(|value| value * factor));
        for simd in instruction_sets() {
            let packed = simd.load_linear(&[up_projection(&weights)]).unwrap();
            let found = simd.linear(matrix(input.clone(), width), &packed).unwrap();
            let found = download(found).unwrap();
            for (index, row) in rows.chunks(width).enumerate() {
                let squares: f64 = row.iter().map(|&value| f64::from(value).powi(2)).sum();
                let ratio =
                    f64::from(found[index * outputs + index]) / (squares * f64::from(factor));
                assert!((ratio - 1.0).abs() < 1e-4, "{ratio} at {factor}");
            }
        }
    }
}

#[test]
fn a_value_that_is_not_finite_shows_in_its_own_row_and_no_other() {
    let weights = layer_weights(300, 20, "bfloat16");
    for (column, fault) in [
        (0, f32::NAN),
        (255, f32::INFINITY),
        (299, f32::NEG_INFINITY),
    ] {
        let mut input = download(values(3, 300, 0)).unwrap();
        input[300 + column] = fault;
        // A row of zeros has no scale of its own either.
        input[600..].fill(0.0);
        for simd in instruction_sets() {
            for found in products(&simd, &weights, &matrix(input.clone(), 300)) {
                let width = found.dims()[1];
                for (at, value) in download(found).unwrap().into_iter().enumerate() {
                    assert_eq!(value.is_nan(), at / width == 1, "{value} at {at}");
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn products_agree(
        rows in 1..40usize,
        width in prop_oneof![1..70usize, 250..260usize, 510..516usize],
        ffn_width in 1..100usize,
        dtype in prop::sample::select(vec!["bfloat16", "float16", "float32"]),
    ) {
        assert_products_agree(rows, width, ffn_width, dtype);
    }
}
