//! Each GPU kernel against its portable twin on the host, at odd shapes. These need a Vulkan driver;
//! `cargo xtask vulkan` runs them.

use burn::tensor::Tensor;
use burn_flex::{Flex, FlexDevice};
use cubecl::wgpu::{WgpuDevice, WgpuRuntime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::kernels::Rotation;
use crate::kernels::tests::{
    assert_same, layer_weights, portable, products, values, with_attention,
};

type Host = Tensor<Flex, 2>;

fn cube() -> Cube<WgpuRuntime> {
    Cube::new(
        WgpuDevice::DefaultDevice,
        Precision::F32,
        Arc::new(Burn { pass_rows: 384 }),
    )
}

fn on<K: Kernels>(kernels: &K, matrix: &Host) -> crate::kernels::Matrix<K> {
    kernels.upload(matrix.to_data())
}

fn gain<K: Kernels>(kernels: &K, width: usize, seed: usize) -> Vector<K> {
    Tensor::from_data(
        values(1, width, seed).flatten::<1>(0, 1).to_data(),
        kernels.device(),
    )
}

fn host<B: Backend>(matrix: Tensor<B, 2>) -> Host {
    Tensor::from_data(matrix.into_data(), &FlexDevice)
}

/// The portable kernels pad an index to 16 rows, so their matrices get as many.
fn sample<K: Kernels>(
    kernels: &K,
    rows: usize,
    width: usize,
    seed: usize,
) -> crate::kernels::Matrix<K> {
    on(kernels, &values(kernels.padded(rows), width, seed))
}

#[track_caller]
fn assert_all_same(found: Vec<Host>, expected: Vec<Host>) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.into_iter().zip(&expected) {
        assert_same(found, expected);
    }
}

fn sums_and_norms<K: Kernels>(kernels: &K, rows: usize, width: usize) -> Vec<Host> {
    let ([a, b], gain) = (
        [0, 1].map(|seed| sample(kernels, rows, width, seed)),
        gain(kernels, width, 2),
    );
    let [sum, normed] = kernels.add_and_norm(a.clone(), b.clone(), &gain, 0.1);
    [
        sum,
        normed,
        kernels.rms_norm(a.clone(), &gain, 0.1),
        kernels.norm_update(a.clone(), &gain, 0.1),
        kernels.scale(a.clone(), 3.0),
        kernels.soft_cap(a.clone(), 1.5),
        kernels.add(a, b),
    ]
    .map(host)
    .into()
}

/// `norm` says whether a norm spans all heads. Gives the three results, and then the two whole
/// tables without their last row, which takes padding.
fn rotated<K: Kernels>(
    kernels: &K,
    rows: usize,
    [group, kv_heads, half]: [usize; 3],
    norm: Option<bool>,
) -> Vec<Host> {
    let key_width = kv_heads * 2 * half;
    let rotation = Rotation {
        cos: sample(kernels, rows, half, 1),
        sin: sample(kernels, rows, half, 2),
    };
    let spans = match norm {
        Some(true) => [group * key_width, key_width],
        _ => [2 * half; 2],
    };
    let gains = [0, 1].map(|which| gain(kernels, spans[which], 3 + which));
    let rotary = Rotary {
        norms: norm.map(|_| &gains),
        eps: 0.1,
        rotation: &rotation,
    };
    let [mut keys, mut cached] = [5, 6].map(|seed| on(kernels, &values(42, key_width, seed)));
    let slots = kernels.index((0..rows).map(|row| row * 7 % 41), 41);
    let fused = sample(kernels, rows, (group + 2) * key_width, 0);
    let heads = kernels.rotate_and_store(fused, rotary, &slots, [&mut keys, &mut cached]);
    let tables = [keys, cached].map(|table| host(table).narrow(0, 0, 41));
    heads.map(host).into_iter().chain(tables).collect()
}

fn captured<K: Kernels>(kernels: &K, rows: usize, width: usize, sites: usize) -> Vec<Host> {
    let mut table = on(kernels, &values(42, sites * width, 9));
    let found = (0..sites)
        .map(|seed| on(kernels, &values(50, width, seed)))
        .collect();
    let kept = kernels.index((0..rows).map(|row| row * 3 % 50), 0);
    kernels.capture(
        found,
        &kept,
        &kernels.index((0..rows).map(|row| row * 7 % 41), 41),
        &mut table,
    );
    let other = on(kernels, &values(42, sites * width, 8));
    let read = kernels.read(
        &[table.clone(), other.clone()],
        &kernels.index((0..16).map(|row| row * 5 % 41), 0),
    );
    vec![
        Tensor::from_data(read().unwrap(), &FlexDevice),
        host(table).narrow(0, 0, 41),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 10,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn products_and_gates_agree(rows in 1..70usize, width in 1..70usize, ffn_width in 1..300usize) {
        let (weights, input) = (layer_weights(width, ffn_width, "bfloat16"), values(rows, width, 0));
        let found = products(&cube(), &weights, &on(&cube(), &input));
        assert_all_same(found.map(host).into(), products(&portable(), &weights, &input).into());
    }

    #[test]
    fn sums_and_norms_agree(rows in 1..20usize, width in 1..700usize) {
        assert_all_same(sums_and_norms(&cube(), rows, width), sums_and_norms(&portable(), rows, width));
    }

    #[test]
    fn rotations_and_stores_agree(rows in 1..40usize, heads in [1..6usize, 1..4usize, 1..41usize]) {
        for norm in [None, Some(false), Some(true)] {
            assert_all_same(rotated(&cube(), rows, heads, norm), rotated(&portable(), rows, heads, norm));
        }
    }

    #[test]
    fn captures_and_reads_agree(rows in 1..40usize, width in 1..600usize, sites in 1..4usize) {
        assert_all_same(captured(&cube(), rows, width, sites), captured(&portable(), rows, width, sites));
    }

    #[test]
    fn choices_agree(vocabulary in 1..900u32, targets in prop::collection::vec(any::<Option<u32>>(), 1..16)) {
        let targets: Vec<_> = targets.iter().map(|target| target.map(|token| token % vocabulary)).collect();
        // Rounding makes ties, which the lowest token must win.
        let logits = (values(16, vocabulary as usize, 0) * 20.0).round();
        let expected = portable().choose(logits.clone(), &targets).unwrap()().unwrap();
        let found = cube().choose(on(&cube(), &logits), &targets).unwrap()().unwrap();
        prop_assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(&expected) {
            prop_assert_eq!((found.token, found.score.logit), (expected.token, expected.score.logit));
            prop_assert!((found.score.log_prob - expected.score.log_prob).abs() < 1e-4);
        }
    }

    #[test]
    fn draws_agree(vocabulary in 1..5000usize, seed in any::<u64>()) {
        // Rounding makes ties, which go by the tokens' order.
        let logits = (values(16, vocabulary, 0) * 40.0).round() / 8.0;
        let draws = Vec::from_iter((1..16).map(|row| {
            let mut sampling = crate::Sampling::new(seed);
            (sampling.temperature, sampling.top_p) = ([1.0, 0.3, 2.0][row % 3], [1.0, 0.9, 0.4, 0.0][row % 4]);
            (row, sampling, 7 * row)
        }));
        let expected = portable().draw(logits.clone(), &[None; 16], &draws).unwrap()().unwrap();
        let found = cube().draw(on(&cube(), &logits), &[None; 16], &draws).unwrap()().unwrap();
        let tokens = |all: &[Choice]| Vec::from_iter(all.iter().map(|it| (it.token, it.score.logit)));
        prop_assert_eq!(tokens(&found), tokens(&expected));
    }

    #[test]
    fn attention_agrees(
        heads in [1..3usize, 1..20usize, 1..70usize],
        segments in prop::collection::vec((0..70usize, 1..36usize, 0..6usize), 1..4),
        window in prop::option::of(1..50usize),
    ) {
        assert_attention_agrees(heads, &segments, window);
    }

    #[test]
    fn attention_with_split_keys_agrees(
        heads in [1..3usize, 1..5usize, 1..20usize],
        segments in prop::collection::vec((500..1100usize, 1..20usize, 0..6usize), 1..3),
        window in prop::option::of(1..900usize),
    ) {
        assert_attention_agrees(heads, &segments, window);
    }
}

fn assert_attention_agrees(
    heads: [usize; 3],
    segments: &[(usize, usize, usize)],
    window: Option<usize>,
) {
    with_attention(heads, segments, window, |attention, pass, expected| {
        let cube = cube();
        let attention = Attention {
            layer: attention.layer,
            window,
            head_dim: attention.head_dim,
            scale: attention.scale,
            cap: attention.cap,
            queries: on(&cube, &attention.queries),
            keys: on(&cube, &attention.keys),
            values: on(&cube, &attention.values),
            cached_keys: on(&cube, &attention.cached_keys),
            cached_values: on(&cube, &attention.cached_values),
        };
        assert_same(
            host(cube.attend(attention, pass, &cube.layout(pass, heads[1], 1))),
            expected,
        );
    });
}

/// A buffer that no device can hold makes CubeCL's thread panic.
#[test]
fn a_failure_on_the_device_s_thread_is_an_error() {
    use cubecl::Runtime;
    let client = WgpuRuntime::client(&WgpuDevice::DefaultDevice);
    let afterwards = super::Host::Gpu(Arc::new(Afterwards::<WgpuRuntime>(vec![client.clone()])));
    for host in [cube().host(), afterwards] {
        let allocate = |bytes: usize| host.run(|| Ok(client.empty(bytes).size()));
        let error = allocate(1 << 46).unwrap_err().to_string();
        assert!(error.contains("ran out of memory"), "{error}");
        assert!(allocate(64).is_ok());
    }
}
