//! The same attention on NVIDIA's tensor cores, for bf16.
//!
//! A warp takes one key head and one tile, whose pairs are the 16 rows of the instruction
//! `mma.m16n8k16`. Each lane must hold given elements of each operand. But a sum does not mind the
//! order of its terms, nor a row of results that of its columns. So lanes load whole vectors straight
//! from the cache, and nothing passes through shared memory.

use burn::tensor::DType;
use cubecl::prelude::*;

use super::attention::{HIDDEN, Heads, IS_MARKED, IS_ROW, NO_WEIGHT, PAIRS, TILE, effect_of};

pub(super) const WARP: usize = 32;
/// The warps of a cube take neighbouring tiles, which read the same keys.
pub(super) const WARPS: usize = 4;
/// The keys of a block: two products' columns for the scores, and one's terms for the values.
const KEYS: usize = 16;

/// The values that a lane loads at once, if this kernel can be used. Eight lanes share a value's head.
pub(super) fn lanes(dtype: DType, head_dim: usize, group: usize) -> Option<usize> {
    let fits = |lanes: &usize| head_dim.is_multiple_of(8 * lanes);
    let lanes = [8, 4].into_iter().find(fits);
    lanes.filter(|_| dtype == DType::BF16 && group <= PAIRS)
}

/// `count` vectors of a key or a value, `step` apart from `column` on, into the places from `first` on.
#[cube]
fn fetch<F: Float, N: Size>(
    own: &Array<Vector<F, N>>,
    cached: &Array<Vector<F, N>>,
    source: u32,
    column: usize,
    #[comptime] shape: [usize; 4],
    into: &mut Array<Vector<F, N>>,
) {
    let width = comptime![shape[0]];
    let step = comptime![shape[1]];
    let count = comptime![shape[2]];
    let first = comptime![shape[3]];
    let at = (source / 4) as usize * width + column;
    if (source & IS_ROW) != 0 {
        #[unroll]
        for nth in 0..count {
            into[comptime![first + nth]] = own[at + comptime![nth * step]];
        }
    } else {
        #[unroll]
        for nth in 0..count {
            into[comptime![first + nth]] = cached[at + comptime![nth * step]];
        }
    }
}

#[cube]
fn register<F: Float>(low: F, high: F) -> Vector<F, Const<2>> {
    let mut both = Vector::<F, Const<2>>::empty();
    both[0] = low;
    both[1] = high;
    both
}

/// Adds a product of 16 × 16 and 16 × 8 to this lane's four of `sums`, from `first` on.
#[cube]
fn multiply<F: Float>(
    left: &Array<Vector<F, Const<2>>>,
    right: &Array<Vector<F, Const<2>>>,
    sums: &mut Array<f32>,
    #[comptime] first: usize,
) {
    let mut four = Array::<Vector<f32, Const<2>>>::new(2usize);
    four[0] = register::<f32>(sums[first], sums[comptime![first + 1]]);
    four[1] = register::<f32>(sums[comptime![first + 2]], sums[comptime![first + 3]]);
    let mma = cmma::MmaDefinition::<F, F, f32>::new(16usize, 8usize, 16usize);
    mma.execute_inplace(left, right, &mut four);
    #[unroll]
    for nth in 0..4usize {
        let both = four[comptime![nth / 2]];
        sums[comptime![first + nth]] = both[comptime![nth % 2]];
    }
}

/// Four lanes make a *quad*. Of a product's result a quad holds the rows `quad` and `quad + 8`, here
/// called halves, and its lane `part` the columns `2 × part` and `2 × part + 1`, here called sides.
#[cube(launch)]
pub(super) fn mma_attention_kernel<F: Float, N: Size>(
    queries: &Array<Vector<F, N>>,
    keys: &Array<Vector<F, N>>,
    values: &Array<Vector<F, N>>,
    cached_keys: &Array<Vector<F, N>>,
    cached_values: &Array<Vector<F, N>>,
    tiles: &Array<u32>,
    sources: &Array<u32>,
    effects: &Array<f32>,
    output: &mut Array<Vector<F, N>>,
    log_totals: &mut Array<f32>,
    layer: usize,
    window: usize,
    scale: f32,
    cap: f32,
    #[comptime] heads: Heads,
    #[define(F)] _tables: StorageType,
) {
    let group = comptime![heads.group];
    let vectors = comptime![heads.vectors];
    let key_width = comptime![heads.kv_heads * vectors];
    let lanes = queries.vector_size();
    // A lane's vectors of one query or key, and of one value.
    let of_key = comptime![vectors / 4];
    let of_value = comptime![vectors / 8];

    let unit = UNIT_POS as usize;
    let (quad, part) = (unit % WARP / 4, unit % 4);
    let tile = (CUBE_POS_X as usize * WARPS + unit / WARP) * TILE;
    if tile >= tiles.len() {
        terminate!();
    }
    let rows = tiles[tile + 1] as usize;
    let first_position = tiles[tile + 2] as usize;
    let first_source = tiles[tile + 3] as usize;
    let (changed_from, changed_to) = (tiles[tile + 5] as usize, tiles[tile + 6] as usize);
    let key_column = CUBE_POS_Y as usize * vectors;
    let corner = (tiles[tile] as usize * key_width + key_column) * group;
    // A part of a split tile writes to rows of its own.
    let moved = (tiles[tile + 10] - tiles[tile]) as usize * key_width * group;

    let mut places = Array::<usize>::new(2usize);
    let mut positions = Array::<usize>::new(2usize);
    let mut head_shifts = Array::<f32>::new(2usize);
    let mut head_factors = Array::<f32>::new(2usize);
    let mut tops = Array::<f32>::new(2usize);
    let mut totals = Array::<f32>::new(2usize);
    let mut query = Array::<Vector<F, N>>::new(comptime![2 * of_key]);
    let mut sums = Array::<f32>::new(comptime![4 * of_value * lanes]);
    #[unroll]
    for half in 0..2usize {
        // Rows past the last pair repeat it, and are not written.
        let pair = min(quad + 8 * half, rows * group - 1);
        places[half] = corner + pair / group * group * key_width + pair % group * vectors;
        positions[half] = first_position + pair / group;
        let head = CUBE_POS_Y as usize * group + pair % group;
        let effect = effect_of(tiles, tile, layer, head);
        head_shifts[half] = effects[effect];
        head_factors[half] = effects[effect + 1];
        tops[half] = HIDDEN / 10.0;
        totals[half] = 0.0;
        #[unroll]
        for nth in 0..of_key {
            query[comptime![2 * nth + half]] = queries[places[half] + 4 * nth + part];
        }
    }
    #[unroll]
    for sum in 0..comptime![4 * of_value * lanes] {
        sums[sum] = 0.0;
    }

    let mut left = Array::<Vector<F, Const<2>>>::new(4usize);
    let mut right = Array::<Vector<F, Const<2>>>::new(2usize);
    let mut key = Array::<Vector<F, N>>::new(comptime![2 * of_key]);
    let mut value = Array::<Vector<F, N>>::new(comptime![4 * of_value]);
    let mut marks = Array::<u32>::new(4usize);
    let mut scores = Array::<f32>::new(8usize);
    let mut factors = Array::<f32>::new(8usize);

    let end = tiles[tile + 9] as usize;
    let oldest = max(
        max(first_position + 1, window) - window,
        tiles[tile + 8] as usize,
    );
    for block in range_stepped(oldest / KEYS * KEYS, end, KEYS) {
        // Keys past the end repeat the last one, and get no weight.
        #[unroll]
        for eight in 0..2usize {
            let source = sources[first_source + min(block + 8 * eight + quad, end - 1)];
            let shape = comptime![[key_width, 4, of_key, eight * of_key]];
            let column = key_column + part;
            fetch::<F, N>(keys, cached_keys, source, column, shape, &mut key);
        }
        #[unroll]
        for own in 0..4usize {
            let at = block + 2 * part + comptime![own / 2 * 8 + own % 2];
            let source = sources[first_source + min(at, end - 1)];
            let shape = comptime![[key_width, 8, of_value, own * of_value]];
            let column = key_column + quad;
            fetch::<F, N>(values, cached_values, source, column, shape, &mut value);
            marks[own] = source & IS_MARKED;
        }

        #[unroll]
        for score in 0..8usize {
            scores[score] = 0.0;
        }
        #[unroll]
        for step in 0..comptime![of_key * lanes / 4] {
            let nth = comptime![4 * step / lanes];
            let lane = comptime![4 * step % lanes];
            #[unroll]
            for slot in 0..4usize {
                let terms = query[comptime![2 * nth + slot % 2]];
                let at = comptime![lane + slot / 2 * 2];
                left[slot] = register::<F>(terms[at], terms[comptime![at + 1]]);
            }
            #[unroll]
            for eight in 0..2usize {
                let terms = key[comptime![eight * of_key + nth]];
                #[unroll]
                for slot in 0..2usize {
                    let at = comptime![lane + 2 * slot];
                    right[slot] = register::<F>(terms[at], terms[comptime![at + 1]]);
                }
                multiply::<F>(&left, &right, &mut scores, comptime![4 * eight]);
            }
        }

        #[unroll]
        for half in 0..2usize {
            let position = positions[half];
            let (shift, factor) = (head_shifts[half], head_factors[half]);
            let is_changed = position >= changed_from && position < changed_to;
            let mut top = tops[half];
            #[unroll]
            for own in 0..4usize {
                let slot = comptime![own / 2 * 4 + 2 * half + own % 2];
                let at = block + 2 * part + comptime![own / 2 * 8 + own % 2];
                let is_marked = is_changed && at < position && marks[own] != 0;
                let is_seen = at <= position && at + window > position;
                let mut score = scores[slot] * scale;
                if comptime![heads.capped] {
                    score = cap * f32::tanh(score / cap);
                }
                score = select(is_seen, score + select(is_marked, shift, 0.0f32), HIDDEN);
                top = max(top, score);
                scores[slot] = score;
                factors[slot] = select(is_marked, factor, 1.0f32);
            }
            top = max(top, plane_shuffle_xor(top, 1u32));
            top = max(top, plane_shuffle_xor(top, 2u32));
            let fade = f32::exp(tops[half] - top);
            tops[half] = top;
            totals[half] *= fade;
            #[unroll]
            for own in 0..4usize {
                let slot = comptime![own / 2 * 4 + 2 * half + own % 2];
                let weight = f32::exp(scores[slot] - top);
                // The factor comes after the softmax, so the total does not see it.
                totals[half] += weight;
                scores[slot] = weight * factors[slot];
            }
            #[unroll]
            for sum in 0..comptime![2 * of_value * lanes] {
                sums[comptime![sum / 2 * 4 + 2 * half + sum % 2]] *= fade;
            }
        }

        // The scores already lie in the lanes that need them as weights.
        #[unroll]
        for slot in 0..4usize {
            let (low, high) = (scores[comptime![2 * slot]], scores[comptime![2 * slot + 1]]);
            left[slot] = register::<F>(F::cast_from(low), F::cast_from(high));
        }
        #[unroll]
        for column in 0..comptime![of_value * lanes] {
            let lane = comptime![column % lanes];
            #[unroll]
            for slot in 0..2usize {
                let low = value[comptime![2 * slot * of_value + column / lanes]];
                let high = value[comptime![(2 * slot + 1) * of_value + column / lanes]];
                right[slot] = register::<F>(low[lane], high[lane]);
            }
            multiply::<F>(&left, &right, &mut sums, comptime![4 * column]);
        }
    }

    #[unroll]
    for half in 0..2usize {
        let mut total = totals[half];
        total += plane_shuffle_xor(total, 1u32);
        total += plane_shuffle_xor(total, 2u32);
        total = max(total, NO_WEIGHT);
        let (share, place) = (1.0f32 / total, moved + places[half]);
        if quad + 8 * half < rows * group {
            if moved > 0 && part == 0 {
                log_totals[place / vectors] = tops[half] + f32::ln(total);
            }
            #[unroll]
            for written in 0..comptime![2 * of_value] {
                let nth = comptime![written / 2];
                let side = comptime![written % 2];
                let mut mean = Vector::<F, N>::empty();
                #[unroll]
                for lane in 0..lanes {
                    let sum = sums[comptime![4 * (nth * lanes + lane) + 2 * half + side]];
                    mean[lane] = F::cast_from(sum * share);
                }
                output[place + 2 * part + comptime![8 * nth + side]] = mean;
            }
        }
    }
}
