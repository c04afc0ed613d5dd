//! Attention that reads keys and values where they lie in the cache.
//!
//! A cube takes one key head and a tile of queries. A *pair* is one of those queries in one of the
//! heads that share the key head. Keys go by in blocks, with a running softmax, and each key and
//! value is fetched once for all pairs. Blocks start at fixed positions, so a row's sums do not
//! depend on the tile that it is in, unless its keys are split over several cubes.

use burn::tensor::{DType, TensorData};
use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::gpu::{Buffer, CubeBackend, Gpu, array, buffer, lanes, rows, width};
use super::merge::merge;
use super::mma_attention::{self, WARP, WARPS, mma_attention_kernel};
use crate::intervention::Effect;
use crate::kernels::Attention;
use crate::pass::{Pass, Segment, Source};

/// The keys of a block, and the units of a cube.
const KEYS: usize = 32;
/// Each unit keeps a sum for every pair in its registers.
pub(super) const PAIRS: usize = 16;
/// A score whose weight is exactly 0. The running maximum starts above it.
pub(super) const HIDDEN: f32 = -1e30;
/// In place of the total weight of a part whose keys are all hidden. Any other total is 1 or more.
pub(super) const NO_WEIGHT: f32 = 1e-30;

/// With no more sequences than this decoding, a tile for each would leave most of a card idle.
const FEW_SEQUENCES: usize = 64;
/// Their keys are then split into at most so many parts, of at least so many keys.
const MOST_PARTS: usize = 32;
const PART_KEYS: usize = 256;

/// The numbers that describe a tile: its first row, its rows, its first position, where its
/// sequence starts in `sources` and in `effects`, the range of queries that are intervened on,
/// how many heads have effects of their own, the range of its keys, and its first row of output.
pub(super) const TILE: usize = 11;
/// A source is a slot or a row, times four, plus these flags.
pub(super) const IS_ROW: u32 = 1;
pub(super) const IS_MARKED: u32 = 2;

pub(crate) struct Layout<R: CubeRuntime> {
    tiles: Buffer<R>,
    /// For each position of each sequence, where its key and value are.
    sources: Buffer<R>,
    /// For each intervention, layer and head: what is added to a changed edge's score, and its factor.
    effects: Buffer<R>,
    /// For each row whose keys are split: the row, that of its first part, the step to the next part's,
    /// and the number of parts.
    splits: Option<Buffer<R>>,
    /// With the parts' rows, which follow the pass's.
    output_rows: usize,
}

fn tile_rows(group: usize) -> usize {
    (PAIRS / group).max(1)
}

impl<R: CubeRuntime> Layout<R> {
    /// `group` query heads share a key head.
    pub(super) fn new(gpu: &Gpu<R>, pass: &Pass<'_>, group: usize, layers: usize) -> Self {
        let numbers = |Effect { hides, factor }| [if hides { HIDDEN } else { 0.0 }, factor];
        let (mut tiles, mut sources) = (Vec::new(), Vec::new());
        let mut effects = numbers(Effect::NONE).repeat(layers);
        let (mut first_source, mut first_effect, mut queries) = (0, 0, 0..0);
        let is_decoding = |segment: &Segment| segment.rows.len() <= PAIRS;
        let are_few = pass.segments.iter().filter(|it| is_decoding(it)).count() <= FEW_SEQUENCES;
        let (mut splits, mut output_rows) = (Vec::new(), pass.tokens.len());
        for tile in pass.tiles(tile_rows(group)) {
            let (segment, heads) = (tile.segment, tile.distinct_heads());
            if tile.rows.start == segment.rows.start {
                let end = segment.start + segment.rows.len();
                (first_source, first_effect, queries) = (sources.len(), 0, 0..0);
                sources.extend((0..end).map(|position| match tile.source(position) {
                    Source::Cached(slot) => 4 * slot,
                    Source::Row(row) => 4 * row as u32 + IS_ROW,
                }));
                if let Some(intervention) = segment.intervention {
                    for key in intervention.keys.iter().filter(|&&key| key < end) {
                        sources[first_source + key] += IS_MARKED;
                    }
                    first_effect = effects.len();
                    let effect = |at: usize| numbers(tile.effect(at / heads, at % heads));
                    effects.extend((0..layers * heads).flat_map(effect));
                    queries =
                        intervention.queries.start.min(end)..intervention.queries.end.min(end);
                }
            }
            let (keys, rows) = (tile.positions().end, tile.rows.len());
            let part_keys = match are_few && is_decoding(segment) && keys > 2 * PART_KEYS {
                true => PART_KEYS.max(keys.div_ceil(MOST_PARTS).next_multiple_of(KEYS)),
                false => keys,
            };
            let (parts, mut first_output) = (keys.div_ceil(part_keys), tile.rows.start);
            if parts > 1 {
                let split = |row| [tile.rows.start + row, output_rows + row, rows, parts];
                splits.extend((0..rows).flat_map(split).map(|number| number as u32));
                (first_output, output_rows) = (output_rows, output_rows + parts * rows);
            }
            for part in 0..parts {
                let described: [usize; TILE] = [
                    tile.rows.start,
                    rows,
                    tile.positions().start,
                    first_source,
                    first_effect,
                    queries.start,
                    queries.end,
                    heads,
                    part * part_keys,
                    keys.min((part + 1) * part_keys),
                    first_output + part * rows,
                ];
                tiles.extend(described.map(|number| number as u32));
            }
        }
        let split_rows = splits.len() / 4;
        let shapes = ([tiles.len() / TILE, TILE], [sources.len()], [effects.len()]);
        Self {
            tiles: gpu.upload(TensorData::new(tiles, shapes.0)),
            sources: gpu.upload(TensorData::new(sources, shapes.1)),
            effects: gpu.upload(TensorData::new(effects, shapes.2)),
            splits: (split_rows > 0).then(|| gpu.upload(TensorData::new(splits, [split_rows, 4]))),
            output_rows,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Heads {
    pub kv_heads: usize,
    pub group: usize,
    /// The vectors in a head.
    pub vectors: usize,
    pub capped: bool,
}

/// Where a head's shift and factor are in `effects`. The last head listed stands for all after it.
#[cube]
pub(super) fn effect_of(tiles: &Array<u32>, tile: usize, layer: usize, head: usize) -> usize {
    let listed = tiles[tile + 7] as usize;
    tiles[tile + 4] as usize + 2 * (layer * listed + min(head, listed - 1))
}

/// One vector of a key or a value.
#[cube]
fn fetch<F: Float, N: Size>(
    own: &Array<Vector<F, N>>,
    cached: &Array<Vector<F, N>>,
    source: u32,
    column: usize,
    #[comptime] width: usize,
) -> Vector<f32, N> {
    let at = (source / 4) as usize * width + column;
    if (source & IS_ROW) != 0 {
        Vector::<f32, N>::cast_from(own[at])
    } else {
        Vector::<f32, N>::cast_from(cached[at])
    }
}

#[cube(launch)]
fn attention_kernel<F: Float, N: Size>(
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
    let most_rows = comptime![tile_rows(heads.group)];
    let most_pairs = comptime![most_rows * group];
    let key_width = comptime![heads.kv_heads * vectors];
    let rounds = comptime![vectors.div_ceil(KEYS)];
    // An odd stride spreads the keys over the banks of shared memory.
    let stride = comptime![most_pairs | 1];

    let (unit, tile) = (UNIT_POS as usize, CUBE_POS_X as usize * TILE);
    let rows = tiles[tile + 1] as usize;
    let first_position = tiles[tile + 2] as usize;
    let first_source = tiles[tile + 3] as usize;
    let (changed_from, changed_to) = (tiles[tile + 5] as usize, tiles[tile + 6] as usize);
    let key_column = CUBE_POS_Y as usize * vectors;
    let corner = (tiles[tile] as usize * key_width + key_column) * group;
    // A part of a split tile writes to rows of its own.
    let moved = (tiles[tile + 10] - tiles[tile]) as usize * key_width * group;

    let mut scaled = SharedMemory::<Vector<f32, N>>::new(comptime![most_pairs * vectors]);
    let mut weights = SharedMemory::<f32>::new(comptime![KEYS * stride]);
    let mut block_sources = SharedMemory::<u32>::new(KEYS);
    let mut tops = SharedMemory::<f32>::new(most_pairs);
    let mut totals = SharedMemory::<f32>::new(most_pairs);
    let mut fades = SharedMemory::<f32>::new(most_pairs);
    let mut sums = Array::<Vector<f32, N>>::new(comptime![rounds * most_pairs]);
    let mut scores = Array::<f32>::new(most_pairs);

    for at in range_stepped(unit, rows * group * vectors, KEYS) {
        let (row, column) = (at / (group * vectors), at % (group * vectors));
        let query = Vector::<f32, N>::cast_from(queries[corner + row * group * key_width + column]);
        scaled[at] = query * Vector::new(scale);
    }
    for pair in range_stepped(unit, rows * group, KEYS) {
        tops[pair] = HIDDEN / 10.0;
        totals[pair] = 0.0;
    }
    #[unroll]
    for sum in 0..comptime![rounds * most_pairs] {
        sums[sum] = Vector::new(0.0f32);
    }
    sync_cube();

    let end = tiles[tile + 9] as usize;
    let oldest = max(
        max(first_position + 1, window) - window,
        tiles[tile + 8] as usize,
    );
    for block in range_stepped(oldest / KEYS * KEYS, end, KEYS) {
        let count = min(end - block, KEYS);

        // A unit scores one key against every pair.
        if unit < count {
            let source = sources[first_source + block + unit];
            block_sources[unit] = source;
            #[unroll]
            for pair in 0..most_pairs {
                scores[pair] = 0.0;
            }
            for column in 0..vectors {
                let key = fetch::<F, N>(keys, cached_keys, source, key_column + column, key_width);
                #[unroll]
                for row in 0..most_rows {
                    if row < rows {
                        #[unroll]
                        for head in 0..group {
                            let pair = comptime![row * group + head];
                            scores[pair] += key.dot(scaled[pair * vectors + column]);
                        }
                    }
                }
            }
            #[unroll]
            for pair in 0..most_pairs {
                if comptime![heads.capped] {
                    scores[pair] = cap * f32::tanh(scores[pair] / cap);
                }
                weights[unit * stride + pair] = scores[pair];
            }
        }
        sync_cube();

        // A unit turns one pair's scores into weights.
        for pair in range_stepped(unit, rows * group, KEYS) {
            let position = first_position + pair / group;
            let is_changed = position >= changed_from && position < changed_to;
            let head = CUBE_POS_Y as usize * group + pair % group;
            let effect = effect_of(tiles, tile, layer, head);
            let (shift, factor) = (effects[effect], effects[effect + 1]);
            let mut top = tops[pair];
            for key in 0..count {
                let is_edge = is_changed && block + key < position;
                let is_marked = is_edge && (block_sources[key] & IS_MARKED) != 0;
                let is_seen = block + key <= position && block + key + window > position;
                let score = weights[key * stride + pair] + select(is_marked, shift, 0.0f32);
                let score = select(is_seen, score, HIDDEN);
                weights[key * stride + pair] = score;
                top = select(score > top, score, top);
            }
            let fade = f32::exp(tops[pair] - top);
            let mut total = totals[pair] * fade;
            for key in 0..count {
                let is_edge = is_changed && block + key < position;
                let is_marked = is_edge && (block_sources[key] & IS_MARKED) != 0;
                let weight = f32::exp(weights[key * stride + pair] - top);
                // The factor comes after the softmax, so the total does not see it.
                total += weight;
                weights[key * stride + pair] = weight * select(is_marked, factor, 1.0f32);
            }
            tops[pair] = top;
            totals[pair] = total;
            fades[pair] = fade;
        }
        sync_cube();

        // A unit mixes one vector of the values for every pair.
        #[unroll]
        for round in 0..rounds {
            let column = round * KEYS + unit;
            if column < vectors {
                #[unroll]
                for pair in 0..most_pairs {
                    if pair < rows * group {
                        sums[comptime![round * most_pairs + pair]] *= Vector::new(fades[pair]);
                    }
                }
                for key in 0..count {
                    let (source, column) = (block_sources[key], key_column + column);
                    let value = fetch::<F, N>(values, cached_values, source, column, key_width);
                    #[unroll]
                    for row in 0..most_rows {
                        if row < rows {
                            #[unroll]
                            for head in 0..group {
                                let pair = comptime![row * group + head];
                                let weight = Vector::new(weights[key * stride + pair]);
                                sums[comptime![round * most_pairs + pair]] += weight * value;
                            }
                        }
                    }
                }
            }
        }
        sync_cube();
    }

    #[unroll]
    for round in 0..rounds {
        let column = round * KEYS + unit;
        #[unroll]
        for pair in 0..most_pairs {
            if column < vectors && pair < rows * group {
                let total = max(totals[pair], NO_WEIGHT);
                let mean = sums[comptime![round * most_pairs + pair]] / Vector::new(total);
                let head = comptime![pair / group * group * key_width + pair % group * vectors];
                output[moved + corner + head + column] = Vector::cast_from(mean);
                if moved > 0 && column == 0 {
                    log_totals[(moved + corner + head) / vectors] = tops[pair] + f32::ln(total);
                }
            }
        }
    }
}

pub(super) fn attend<R: CubeRuntime>(
    gpu: &Gpu<R>,
    attention: Attention<CubeBackend<R>>,
    layout: &Layout<R>,
) -> Buffer<R> {
    let (queries, keys, head_dim) = (
        buffer(attention.queries),
        buffer(attention.keys),
        attention.head_dim,
    );
    let (group, tiles) = (width(&queries) / width(&keys), rows(&layout.tiles));
    let on_tensor_cores = mma_attention::lanes(queries.dtype, head_dim, group);
    let (cubes, units, lanes) = match on_tensor_cores {
        Some(lanes) => (tiles.div_ceil(WARPS), WARPS * WARP, lanes),
        None => (tiles, KEYS, lanes(head_dim)),
    };
    let launch = match on_tensor_cores {
        Some(_) => mma_attention_kernel::launch::<R>,
        None => attention_kernel::launch::<R>,
    };
    let heads = Heads {
        kv_heads: width(&keys) / head_dim,
        group,
        vectors: head_dim / lanes,
        capped: attention.cap.is_some(),
    };
    let mut output = gpu.empty(layout.output_rows, width(&queries), queries.dtype);
    let log_totals = gpu.empty(layout.output_rows, heads.kv_heads * group, DType::F32);
    // Half the range, so that adding a position cannot overflow.
    let window = attention
        .window
        .unwrap_or(usize::MAX)
        .min(i32::MAX as usize);
    launch(
        gpu.count_launch(),
        CubeCount::new_2d(cubes as u32, heads.kv_heads as u32),
        CubeDim::new_1d(units as u32),
        lanes,
        array(&queries),
        array(&keys),
        array(&buffer(attention.values)),
        array(&buffer(attention.cached_keys)),
        array(&buffer(attention.cached_values)),
        array(&layout.tiles),
        array(&layout.sources),
        array(&layout.effects),
        array(&output),
        array(&log_totals),
        attention.layer,
        window,
        attention.scale,
        attention.cap.unwrap_or(1.0),
        heads,
        queries.dtype.into(),
    );
    if let Some(splits) = &layout.splits {
        merge(gpu, splits, &log_totals, &output);
        output.meta.shape[0] = rows(&queries);
    }
    output
}
