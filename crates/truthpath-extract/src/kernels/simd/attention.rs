//! Attention with one query head in each vector lane. Keys and values are then read straight from
//! the cache, wherever their slots lie, and the softmax needs no sum across lanes.

use burn_flex::Flex;
use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::math::{exp, tanh};
use super::{Matrix, Rows, View, matrix};
use crate::kernels::Attention;
use crate::pass::{Pass, Source, TILE_QUERIES, Tile};

/// Independent sums in flight, enough to cover the latency of a multiply-add.
const SUMS: usize = 8;

struct Operands<'a> {
    layer: usize,
    window: usize,
    head_dim: usize,
    scale: f32,
    cap: Option<f32>,
    queries: View<'a>,
    /// The pass's own rows and the cache, as are `values`.
    keys: [View<'a>; 2],
    values: [View<'a>; 2],
}

struct Task<'a> {
    operands: &'a Operands<'a>,
    tile: &'a Tile<'a>,
    output: &'a mut [f32],
}

pub(super) fn attend(arch: Arch, attention: Attention<Flex>, pass: &Pass<'_>) -> Matrix {
    let queries = Rows::new(attention.queries);
    let keys = [attention.keys, attention.cached_keys].map(Rows::new);
    let values = [attention.values, attention.cached_values].map(Rows::new);
    let operands = &Operands {
        layer: attention.layer,
        window: attention.window.unwrap_or(usize::MAX),
        head_dim: attention.head_dim,
        scale: attention.scale,
        cap: attention.cap,
        queries: queries.view(),
        keys: keys.each_ref().map(Rows::view),
        values: values.each_ref().map(Rows::view),
    };
    let tiles = pass.tiles(TILE_QUERIES);
    let mut output = vec![0.0; queries.count * queries.width];
    let mut rest = &mut output[..];
    let task = |tile| {
        let output = rest.split_off_mut(..Tile::positions(tile).len() * queries.width)?;
        Some(Task {
            operands,
            tile,
            output,
        })
    };
    let tasks: Vec<_> = tiles.iter().filter_map(task).collect();
    tasks.into_par_iter().for_each(|task| arch.dispatch(task));
    matrix(output, queries.width)
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self {
            operands,
            tile,
            output,
        } = self;
        let (lanes, head_dim, width) = (S::F32_LANES, operands.head_dim, operands.queries.width);
        let kv_heads = operands.keys[0].width / head_dim;
        let group = width / head_dim / kv_heads;
        let positions = tile.positions();
        let [keys, values] = [&operands.keys, &operands.values].map(|[own, cached]| {
            let row = |position| match tile.source(position) {
                Source::Row(row) => own.row(row),
                Source::Cached(slot) => cached.row(slot as usize),
            };
            (0..positions.end).map(row).collect::<Vec<_>>()
        });

        let zero = simd.splat_f32s(0.0);
        let mut heads = vec![zero; head_dim];
        let mut weights = vec![zero; positions.end.next_multiple_of(SUMS)];
        let (mut shifts, mut factors) = (weights.clone(), weights.clone());
        let pairs = positions.len() * group;
        let differs_by_head = tile.distinct_heads() > 1;
        for first in (0..pairs).step_by(lanes) {
            // The tile's query and the head within its group, for each lane in use.
            let in_lanes = (first..pairs.min(first + lanes)).map(|i| (i / group, i % group));
            let seen = positions.start + (pairs.min(first + lanes) - 1) / group + 1;
            for kv_head in 0..kv_heads {
                if kv_head == 0 || differs_by_head {
                    shifts.fill(zero);
                    factors.fill(simd.splat_f32s(1.0));
                    for (lane, (query, head)) in in_lanes.clone().enumerate() {
                        let shifts = &mut bytemuck::cast_slice_mut(&mut shifts[..seen])[lane..];
                        let factors = &mut bytemuck::cast_slice_mut(&mut factors[..seen])[lane..];
                        let query = (positions.start + query, kv_head * group + head);
                        mark_edges(operands, tile, query, lanes, shifts, factors);
                    }
                }

                let column = |head| (kv_head * group + head) * head_dim;
                heads.fill(zero);
                for (lane, (query, head)) in in_lanes.clone().enumerate() {
                    let query = &operands.queries.row(tile.rows.start + query)[column(head)..];
                    for (vector, &value) in heads.iter_mut().zip(query) {
                        lanes_of(vector)[lane] = value;
                    }
                }
                score(
                    simd,
                    &heads,
                    &keys[..seen],
                    kv_head * head_dim,
                    &mut weights,
                );
                let mut scale = operands.scale;
                if let Some(cap) = operands.cap {
                    for score in &mut weights[..seen] {
                        *score = tanh(simd, simd.mul_f32s(*score, simd.splat_f32s(scale / cap)));
                    }
                    scale = cap;
                }
                softmax(simd, &mut weights[..seen], scale, &shifts, &factors);
                mix(
                    simd,
                    &weights[..seen],
                    &values,
                    kv_head * head_dim,
                    &mut heads,
                );
                for (lane, (query, head)) in in_lanes.clone().enumerate() {
                    let output = &mut output[query * width + column(head)..];
                    for (vector, value) in heads.iter_mut().zip(output) {
                        *value = lanes_of(vector)[lane];
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn lanes_of<V: bytemuck::Pod>(vector: &mut V) -> &mut [f32] {
    bytemuck::cast_slice_mut(std::slice::from_mut(vector))
}

/// Writes which keys one query head cannot see, and the factors on the others. A key's entry is at
/// `key × stride`.
fn mark_edges(
    operands: &Operands<'_>,
    tile: &Tile<'_>,
    (position, head): (usize, usize),
    stride: usize,
    shifts: &mut [f32],
    factors: &mut [f32],
) {
    let too_old = 0..(position + 1).saturating_sub(operands.window);
    for key in too_old.chain(position + 1..shifts.len().div_ceil(stride)) {
        shifts[key * stride] = f32::NEG_INFINITY;
    }
    let effect = tile.effect(operands.layer, head);
    for key in tile.changed_keys(position) {
        factors[key * stride] = effect.factor;
        if effect.hides {
            shifts[key * stride] = f32::NEG_INFINITY;
        }
    }
}

/// `scores[key] = Σ queries[d] × keys[key][column + d]`.
#[inline(always)]
fn score<S: Simd>(
    simd: S,
    queries: &[S::f32s],
    keys: &[&[f32]],
    column: usize,
    scores: &mut [S::f32s],
) {
    for (keys, scores) in keys.chunks(SUMS).zip(scores.as_chunks_mut::<SUMS>().0) {
        let mut rows = [keys[0]; SUMS];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = &keys[index.min(keys.len() - 1)][column..][..queries.len()];
        }
        let mut sums = [simd.splat_f32s(0.0); SUMS];
        for (d, &query) in queries.iter().enumerate() {
            for (sum, row) in sums.iter_mut().zip(&rows) {
                *sum = simd.mul_add_e_f32s(simd.splat_f32s(row[d]), query, *sum);
            }
        }
        *scores = sums;
    }
}

/// `scores = softmax(scores × scale + shifts) × factors`, lane by lane.
#[inline(always)]
fn softmax<S: Simd>(
    simd: S,
    scores: &mut [S::f32s],
    scale: f32,
    shifts: &[S::f32s],
    factors: &[S::f32s],
) {
    let mut top = simd.splat_f32s(f32::NEG_INFINITY);
    for (score, &shift) in scores.iter_mut().zip(shifts) {
        *score = simd.mul_add_e_f32s(*score, simd.splat_f32s(scale), shift);
        top = simd.max_f32s(top, *score);
    }
    let mut sum = simd.splat_f32s(0.0);
    for score in scores.iter_mut() {
        *score = exp(simd, simd.sub_f32s(*score, top));
        sum = simd.add_f32s(sum, *score);
    }
    let share = simd.div_f32s(simd.splat_f32s(1.0), sum);
    for (score, &factor) in scores.iter_mut().zip(factors) {
        *score = simd.mul_f32s(simd.mul_f32s(*score, share), factor);
    }
}

/// `mixed[d] = Σ weights[key] × values[key][column + d]`.
#[inline(always)]
fn mix<S: Simd>(
    simd: S,
    weights: &[S::f32s],
    values: &[&[f32]],
    column: usize,
    mixed: &mut [S::f32s],
) {
    let (blocks, tail) = mixed.as_chunks_mut::<SUMS>();
    for (index, block) in blocks.iter_mut().enumerate() {
        *block = mix_columns(simd, weights, values, column + index * SUMS);
    }
    for (index, single) in tail.iter_mut().enumerate() {
        [*single] = mix_columns(simd, weights, values, column + blocks.len() * SUMS + index);
    }
}

#[inline(always)]
fn mix_columns<S: Simd, const N: usize>(
    simd: S,
    weights: &[S::f32s],
    values: &[&[f32]],
    column: usize,
) -> [S::f32s; N] {
    let mut sums = [simd.splat_f32s(0.0); N];
    for (&weight, row) in weights.iter().zip(values) {
        for (sum, &value) in sums.iter_mut().zip(&row[column..column + N]) {
            *sum = simd.mul_add_e_f32s(simd.splat_f32s(value), weight, *sum);
        }
    }
    sums
}
