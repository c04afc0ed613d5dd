//! Attention with one query head in each vector lane. Keys and values are then read straight from
//! the cache, wherever their slots lie, and the softmax needs no sum across lanes.
//!
//! A *pair* is a query in one of the heads that share a key head. Up to three vectors of pairs meet
//! the keys together, so that a long sequence is fetched seldom and each fetch feeds many sums.

use std::ops::Range;

use burn_flex::Flex;
use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::math::{exp, prefetch, tanh};
use super::{Matrix, Rows, View, matrix};
use crate::kernels::Attention;
use crate::pass::{Pass, Source, Tile};

const MOST_VECTORS: usize = 3;
/// The pairs of a tile: [`MOST_VECTORS`] of the widest vectors.
const TILE_PAIRS: usize = 48;
/// Keys are fetched this many at a time, and their values mixed while they are in the first-level cache.
const KEY_BLOCK: usize = 32;
const LINE_VALUES: usize = 16;

struct Operands<'a> {
    layer: usize,
    window: usize,
    head_dim: usize,
    /// How many query heads share a key head.
    group: usize,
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
        group: queries.width / keys[0].width,
        scale: attention.scale,
        cap: attention.cap,
        queries: queries.view(),
        keys: keys.each_ref().map(Rows::view),
        values: values.each_ref().map(Rows::view),
    };
    let tiles = pass.tiles((TILE_PAIRS / operands.group).max(1));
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
        let (operands, tile) = (self.operands, self.tile);
        let positions = tile.positions();
        let oldest = (positions.start + 1).saturating_sub(operands.window);
        let [keys, values] = [&operands.keys, &operands.values].map(|[own, cached]| {
            let row = |position| match tile.source(position) {
                Source::Row(row) => own.row(row),
                Source::Cached(slot) => cached.row(slot as usize),
            };
            (oldest..positions.end).map(row).collect::<Vec<_>>()
        });

        let (count, step) = (
            positions.len() * operands.group,
            MOST_VECTORS * S::F32_LANES,
        );
        for first in (0..count).step_by(step) {
            let pairs = first..count.min(first + step);
            let seen = positions.start + (pairs.end - 1) / operands.group + 1 - oldest;
            let vectors = pairs.len().div_ceil(S::F32_LANES);
            let batch = Batch {
                operands,
                tile,
                pairs,
                oldest,
                keys: &keys[..seen],
                values: &values[..seen],
                output: &mut *self.output,
            };
            match (vectors, S::REGISTER_COUNT >= 32) {
                (1, _) => simd.vectorize(Sized::<1, 8>(batch)),
                (2, true) => simd.vectorize(Sized::<2, 8>(batch)),
                (2, false) => simd.vectorize(Sized::<2, 4>(batch)),
                (_, true) => simd.vectorize(Sized::<3, 8>(batch)),
                // Twelve sums would just fit, but the compiler then keeps one of them in memory.
                (_, false) => simd.vectorize(Sized::<3, 3>(batch)),
            }
        }
    }
}

/// Some of a tile's pairs, for every key head.
struct Batch<'a> {
    operands: &'a Operands<'a>,
    tile: &'a Tile<'a>,
    pairs: Range<usize>,
    /// The position of the first of `keys` and `values`.
    oldest: usize,
    keys: &'a [&'a [f32]],
    values: &'a [&'a [f32]],
    output: &'a mut [f32],
}

/// A batch of `V` vectors, each with `N` sums in registers.
struct Sized<'a, const V: usize, const N: usize>(Batch<'a>);

impl<const V: usize, const N: usize> WithSimd for Sized<'_, V, N> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let batch = self.0;
        let (operands, tile, seen) = (batch.operands, batch.tile, batch.keys.len());
        let (head_dim, group, width) = (operands.head_dim, operands.group, operands.queries.width);
        let (zero, stride) = ([simd.splat_f32s(0.0); V], V * S::F32_LANES);
        let mut heads = vec![zero; head_dim];
        let mut padded = vec![zero; seen.next_multiple_of(N)];

        for kv_head in 0..operands.keys[0].width / head_dim {
            // Each lane's query in the tile, and its head.
            let lanes =
                (batch.pairs.clone()).map(|pair| (pair / group, kv_head * group + pair % group));
            let lanes = lanes.enumerate();
            let columns = kv_head * head_dim..(kv_head + 1) * head_dim;
            heads.fill(zero);
            for (lane, (query, head)) in lanes.clone() {
                let query = &operands.queries.row(tile.rows.start + query)[head * head_dim..];
                for (vectors, &value) in heads.iter_mut().zip(query) {
                    lanes_of(std::slice::from_mut(vectors))[lane] = value;
                }
            }
            score::<S, V, N>(simd, &heads, batch.keys, columns.clone(), &mut padded);
            let weights = &mut padded[..seen];
            let mut scale = operands.scale;
            if let Some(cap) = operands.cap {
                for score in weights.as_flattened_mut() {
                    *score = tanh(simd, simd.mul_f32s(*score, simd.splat_f32s(scale / cap)));
                }
                scale = cap;
            }

            let first_position = tile.positions().start;
            for (lane, (query, head)) in lanes.clone() {
                let (scores, position) = (&mut lanes_of(weights)[lane..], first_position + query);
                let mut hide =
                    |key: usize| scores[(key - batch.oldest) * stride] = f32::NEG_INFINITY;
                (batch.oldest..(position + 1).saturating_sub(operands.window)).for_each(&mut hide);
                (position + 1..batch.oldest + seen).for_each(&mut hide);
                if tile.effect(operands.layer, head).hides {
                    tile.changed_keys(position)
                        .filter(|&key| key >= batch.oldest)
                        .for_each(hide);
                }
            }
            softmax(simd, weights, scale);
            for (lane, (query, head)) in lanes.clone() {
                let (weights, factor) = (
                    &mut lanes_of(weights)[lane..],
                    tile.effect(operands.layer, head).factor,
                );
                for key in tile
                    .changed_keys(first_position + query)
                    .filter(|&key| key >= batch.oldest)
                {
                    weights[(key - batch.oldest) * stride] *= factor;
                }
            }

            heads.fill(zero);
            mix::<S, V, N>(simd, weights, batch.values, columns, &mut heads);
            for (lane, (query, head)) in lanes {
                let output = &mut batch.output[query * width + head * head_dim..];
                for (vectors, value) in heads.iter_mut().zip(output) {
                    *value = lanes_of(std::slice::from_mut(vectors))[lane];
                }
            }
        }
    }
}

#[inline(always)]
fn lanes_of<T: bytemuck::Pod, const V: usize>(vectors: &mut [[T; V]]) -> &mut [f32] {
    bytemuck::cast_slice_mut(vectors.as_flattened_mut())
}

/// A head's columns lie too far apart from row to row for the processor to fetch them by itself.
#[inline(always)]
fn fetch_ahead(rows: &[&[f32]], first: usize, count: usize, columns: &Range<usize>) {
    for row in rows.iter().skip(first).take(count) {
        for column in columns.clone().step_by(LINE_VALUES) {
            prefetch::<true, _>(row.as_ptr().wrapping_add(column));
        }
    }
}

/// `scores[key] = Σ queries[d] × keys[key][columns][d]`.
#[inline(always)]
fn score<S: Simd, const V: usize, const N: usize>(
    simd: S,
    queries: &[[S::f32s; V]],
    keys: &[&[f32]],
    columns: Range<usize>,
    scores: &mut [[S::f32s; V]],
) {
    for (block, scores) in scores.as_chunks_mut::<N>().0.iter_mut().enumerate() {
        fetch_ahead(keys, block * N + KEY_BLOCK / 2, N, &columns);
        let mut rows = [keys[0]; N];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = &keys[(block * N + index).min(keys.len() - 1)][columns.start..][..queries.len()];
        }
        let mut sums = [[simd.splat_f32s(0.0); V]; N];
        for (d, queries) in queries.iter().enumerate() {
            for (sums, row) in sums.iter_mut().zip(&rows) {
                let key = simd.splat_f32s(row[d]);
                for (sum, &query) in sums.iter_mut().zip(queries) {
                    *sum = simd.mul_add_e_f32s(key, query, *sum);
                }
            }
        }
        *scores = sums;
    }
}

/// `scores = softmax(scores × scale)`, lane by lane.
#[inline(always)]
fn softmax<S: Simd, const V: usize>(simd: S, scores: &mut [[S::f32s; V]], scale: f32) {
    let mut tops = [simd.splat_f32s(f32::NEG_INFINITY); V];
    for scores in scores.iter_mut() {
        for (score, top) in scores.iter_mut().zip(&mut tops) {
            *score = simd.mul_f32s(*score, simd.splat_f32s(scale));
            *top = simd.max_f32s(*top, *score);
        }
    }
    let mut shares = [simd.splat_f32s(0.0); V];
    for scores in scores.iter_mut() {
        for ((score, sum), top) in scores.iter_mut().zip(&mut shares).zip(tops) {
            *score = exp(simd, simd.sub_f32s(*score, top));
            *sum = simd.add_f32s(*sum, *score);
        }
    }
    for share in &mut shares {
        *share = simd.div_f32s(simd.splat_f32s(1.0), *share);
    }
    for scores in scores.iter_mut() {
        for (score, share) in scores.iter_mut().zip(shares) {
            *score = simd.mul_f32s(*score, share);
        }
    }
}

/// `mixed[d] += Σ weights[key] × values[key][columns][d]`.
#[inline(always)]
fn mix<S: Simd, const V: usize, const N: usize>(
    simd: S,
    weights: &[[S::f32s; V]],
    values: &[&[f32]],
    columns: Range<usize>,
    mixed: &mut [[S::f32s; V]],
) {
    let (runs, tail) = mixed.as_chunks_mut::<N>();
    // Each run of columns fetches its share of the next block.
    let share = KEY_BLOCK.div_ceil(runs.len().max(1));
    for (block, (weights, rows)) in weights
        .chunks(KEY_BLOCK)
        .zip(values.chunks(KEY_BLOCK))
        .enumerate()
    {
        for (index, run) in runs.iter_mut().enumerate() {
            fetch_ahead(
                values,
                (block + 1) * KEY_BLOCK + index * share,
                share,
                &columns,
            );
            *run = mix_columns(simd, weights, rows, columns.start + index * N, *run);
        }
        for (index, single) in tail.iter_mut().enumerate() {
            let column = columns.start + runs.len() * N + index;
            [*single] = mix_columns(simd, weights, rows, column, [*single]);
        }
    }
}

#[inline(always)]
fn mix_columns<S: Simd, const V: usize, const N: usize>(
    simd: S,
    weights: &[[S::f32s; V]],
    values: &[&[f32]],
    column: usize,
    mut sums: [[S::f32s; V]; N],
) -> [[S::f32s; V]; N] {
    for (weights, row) in weights.iter().zip(values) {
        for (sums, &value) in sums.iter_mut().zip(&row[column..column + N]) {
            let value = simd.splat_f32s(value);
            for (sum, &weight) in sums.iter_mut().zip(weights) {
                *sum = simd.mul_add_e_f32s(value, weight, *sum);
            }
        }
    }
    sums
}
