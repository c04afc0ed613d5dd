//! Each SIMD kernel against its portable twin, on odd shapes and every instruction set at hand.

use burn_flex::{Flex, FlexDevice};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulp::Arch;
use truthpath_model::{Config, Weights};

use super::stepwise::Stepwise;
use super::*;
use crate::{Intervention, Knockout, Precision};

fn instruction_sets() -> Vec<Simd> {
    let mut sets = vec![Arch::Scalar, Arch::new()];
    #[cfg(target_arch = "x86_64")]
    sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
    sets.dedup_by_key(|arch| std::mem::discriminant(arch));
    sets.into_iter().map(|arch| Simd::new(arch, None)).collect()
}

pub(super) fn portable() -> Portable<Flex> {
    Portable::new(FlexDevice, Precision::F32)
}

/// Values in -2 to 2, inside a wider matrix so that the rows have gaps.
pub(super) fn values(rows: usize, width: usize, seed: usize) -> Tensor<Flex, 2> {
    let value = |index: usize| 2.0 * ((index * index % 10_007 + seed) as f32).sin();
    let wide: Vec<f32> = (0..rows * (width + 3)).map(value).collect();
    Tensor::<Flex, 2>::from_data(TensorData::new(wide, [rows, width + 3]), &FlexDevice)
        .narrow(1, 2, width)
}

/// Compares the real rows; the portable result may have padding below them.
#[track_caller]
pub(super) fn assert_same(simd: Tensor<Flex, 2>, portable: &Tensor<Flex, 2>) {
    assert_eq!(simd.dims()[1], portable.dims()[1]);
    let (found, expected) = (download(simd).unwrap(), download(portable.clone()).unwrap());
    let scale = expected
        .iter()
        .fold(1.0f32, |top, value| top.max(value.abs()));
    for (index, found) in found.iter().enumerate() {
        assert!(
            (found - expected[index]).abs() < 1e-5 * scale,
            "{found} for {}",
            expected[index]
        );
    }
}

pub(super) fn layer_weights(width: usize, ffn_width: usize, dtype: &str) -> Weights {
    let config = format!(
        r#"{{"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"], "hidden_size": {width},
        "intermediate_size": {ffn_width}, "num_hidden_layers": 1, "num_attention_heads": 3,
        "num_key_value_heads": 1, "head_dim": 6, "vocab_size": 8, "max_position_embeddings": 8,
        "rms_norm_eps": 1e-5, "rope_theta": 1e4, "dtype": "{dtype}"}}"#
    );
    Weights::random(&Config::from_json(&config).unwrap(), 1)
}

pub(super) fn products<K: Kernels>(
    kernels: &K,
    weights: &Weights,
    input: &Matrix<K>,
) -> [Matrix<K>; 3] {
    let part = |name: &str| Projection::named(weights, &format!("model.layers.0.{name}")).unwrap();
    let fused = kernels.load_linear(&[
        part("self_attn.q_proj"),
        part("mlp.up_proj"),
        part("self_attn.k_proj"),
    ]);
    let gated = kernels
        .load_gated(part("mlp.gate_proj"), part("mlp.up_proj"))
        .unwrap();
    [
        kernels.linear(input.clone(), &fused.unwrap()).unwrap(),
        kernels
            .gated(input.clone(), &gated, Activation::Silu)
            .unwrap(),
        kernels
            .gated(input.clone(), &gated, Activation::Gelu)
            .unwrap(),
    ]
}

fn assert_products_agree(rows: usize, width: usize, ffn_width: usize, dtype: &str) {
    let (weights, input) = (
        layer_weights(width, ffn_width, dtype),
        values(rows, width, 0),
    );
    let expected = products(&portable(), &weights, &input);
    for simd in instruction_sets() {
        for (found, expected) in products(&simd, &weights, &input).into_iter().zip(&expected) {
            assert_same(found, expected);
        }
    }
}

/// Each segment has a start below 70, a length, and one of five interventions or none. `check` also
/// gets the portable kernels' result.
pub(super) fn with_attention(
    [kv_heads, group, head_dim]: [usize; 3],
    segments: &[(usize, usize, usize)],
    window: Option<usize>,
    check: impl Fn(Attention<Flex>, &Pass<'_>, &Tensor<Flex, 2>),
) {
    let slots: Vec<u32> = (0..1100).map(|position| position * 7 % 71).collect();
    let keys = || vec![0, 3, 4, 17, 33];
    let interventions = [
        Intervention::knockout(keys(), Knockout::Zero),
        Intervention::knockout(keys(), Knockout::Mask),
        Intervention::scale(keys(), vec![1.7]).queries(5..20),
        Intervention::knockout(keys(), Knockout::Zero).heads(vec![(0, 1), (1, 0)]),
        Intervention::knockout(keys(), Knockout::Mask)
            .heads(vec![(0, 0), (0, kv_heads * group - 1)]),
    ];
    let mut pass = Pass::default();
    for &(start, length, change) in segments {
        pass.push(
            &vec![0; length],
            start,
            &slots[..start],
            interventions.get(change),
        );
    }
    let (rows, key_width) = (pass.tokens.len(), kv_heads * head_dim);
    let attention = Attention {
        layer: 0,
        window,
        head_dim,
        scale: 1.0 / (head_dim as f32).sqrt(),
        // Half of the cases have one.
        cap: rows.is_multiple_of(2).then_some(3.0),
        queries: values(rows, group * key_width, 0),
        keys: values(rows, key_width, 1),
        values: values(rows, key_width, 2),
        cached_keys: values(71, key_width, 3),
        cached_values: values(71, key_width, 4),
    };
    let expected = portable().attend(
        attention.clone(),
        &pass,
        &portable().layout(&pass, group, 1),
    );
    check(attention, &pass, &expected);
}

#[test]
fn a_product_of_several_bands_agrees() {
    assert_products_agree(131, 2100, 70, "bfloat16");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn products_agree(
        rows in 1..40usize,
        width in 1..70usize,
        ffn_width in 1..100usize,
        dtype in prop::sample::select(vec!["bfloat16", "float16", "float32"]),
    ) {
        assert_products_agree(rows, width, ffn_width, dtype);
    }

    #[test]
    fn norms_and_rotations_agree(rows in 1..70usize, heads in 1..5usize, half in 1..20usize) {
        let input = values(rows, heads * 2 * half, 0);
        let gain = values(1, heads * 2 * half, 1).flatten(0, 1);
        let rotation = Rotation { cos: values(rows, half, 2), sin: values(rows, half, 3) };
        for simd in instruction_sets() {
            assert_same(simd.rms_norm(input.clone(), &gain, 0.1), &portable().rms_norm(input.clone(), &gain, 0.1));
            assert_same(simd.soft_cap(input.clone(), 1.5), &portable().soft_cap(input.clone(), 1.5));
            assert_same(simd.rotate(input.clone(), &rotation), &portable().rotate(input.clone(), &rotation));
        }
    }

    #[test]
    fn stores_agree(width in 1..40usize, first in 0..9usize) {
        fn stored<K: Stepwise<Backend = Flex>>(kernels: &K, width: usize, first: usize) -> Matrix<K> {
            let slots = kernels.index((0..16).map(|row| (first + row * 7) % 25), 0);
            let mut table = kernels.table(25, width).unwrap();
            kernels.store(&mut table, &slots, values(16, width, 0));
            table
        }
        assert_same(stored(&Simd::new(Arch::new(), None), width, first), &stored(&portable(), width, first));
    }

    #[test]
    fn choices_agree(vocabulary in 1..90u32, targets in prop::collection::vec(any::<Option<u32>>(), 1..16)) {
        let targets: Vec<_> = targets.iter().map(|target| target.map(|token| token % vocabulary)).collect();
        let logits = values(16, vocabulary as usize, 0) * 20.0;
        let expected = portable().choose(logits.clone(), &targets).unwrap()().unwrap();
        for simd in instruction_sets() {
            for (found, expected) in simd.choose(logits.clone(), &targets).unwrap()().unwrap().iter().zip(&expected) {
                prop_assert_eq!((found.token, found.score.logit), (expected.token, expected.score.logit));
                prop_assert!((found.score.log_prob - expected.score.log_prob).abs() < 1e-4);
            }
        }
    }

    #[test]
    fn attention_agrees(
        (kv_heads, group, head_dim) in (1..3usize, 1..6usize, 1..21usize),
        segments in prop::collection::vec((0..30usize, 1..36usize, 0..6usize), 1..4),
        window in prop::option::of(1..20usize),
    ) {
        with_attention([kv_heads, group, head_dim], &segments, window, |attention, pass, expected| {
            for simd in instruction_sets() {
                assert_same(simd.attend(attention.clone(), pass, &()), expected);
            }
        });
    }
}
