//! Ragged attention as a few dense batched products: each tile of queries gathers its own keys.

use std::cell::RefCell;
use std::ops::Range;

use burn::tensor::activation::softmax;
use burn::tensor::backend::Backend;
use burn::tensor::{Bool, DType, Device, Int, Tensor, TensorData};

use super::bucket;
use crate::Result;
use crate::kernels::{Attention, RowGradients, download};
use crate::pass::{Pass, Source, TILE_QUERIES, Tile};

/// Bounds the keys that one batched product gathers, and with them its memory.
const GROUP_KEYS: usize = 32_768;

/// With more edges than this, a pass's groups are made again in each layer, one at a time. Kept, they
/// would take memory that grows with the square of a long intervention's span.
const MOST_KEPT_EDGES: usize = 1 << 22;

/// A score that the softmax turns into exactly 0. Infinity would make 0 × ∞ elsewhere.
const HIDDEN: f32 = -1e30;

/// A pass's tiles, padded into groups of one shape each.
pub(crate) struct Layout<B: Backend> {
    /// The tiles of each group, and its shape.
    shapes: Vec<(Range<usize>, [usize; 3])>,
    /// Empty if they are too large to keep.
    groups: Vec<Group<B>>,
    layers: usize,
    /// For each real row, its place among the groups' padded queries.
    places: Vec<usize>,
    /// `places` on the device, padded as the pass is.
    unpad: Tensor<B, 1, Int>,
}

struct Group<B: Backend> {
    /// Tiles, queries a tile and keys a tile, padding included.
    shape: [usize; 3],
    /// `[tiles × queries]`.
    query_rows: Tensor<B, 1, Int>,
    /// `[tiles × keys]`.
    key_slots: Tensor<B, 1, Int>,
    /// Query position minus key position, `[tiles, 1, queries, keys]`.
    distance: Tensor<B, 4>,
    changes: Option<Changes<B>>,
}

/// What a pass of interventions adds to a group.
struct Changes<B: Backend> {
    /// `[tiles × keys]`: the pass's row for each key that is not cached.
    key_rows: Tensor<B, 1, Int>,
    /// `[tiles × keys, 1]`.
    is_row: Tensor<B, 2, Bool>,
    /// 1 on the changed edges, `[tiles, 1, queries, keys]`.
    edges: Tensor<B, 4>,
    /// The most [`Tile::distinct_heads`].
    heads: usize,
    /// `[tiles, layers × heads, 1, 1]`: added to those edges' scores, and to their factor of 1.
    score_shift: Tensor<B, 4>,
    factor_shift: Tensor<B, 4>,
    /// When differentiating: for each layer, a zero that was added to every edge's factor.
    leaves: Option<RefCell<Vec<Leaf<B>>>>,
}

type Leaf<B> = (usize, Tensor<B, 4>);

fn indices<B: Backend>(values: Vec<i32>, device: &Device<B>) -> Tensor<B, 1, Int> {
    let shape = [values.len()];
    Tensor::from_data(TensorData::new(values, shape), device)
}

impl<B: Backend> Layout<B> {
    pub fn new(pass: &Pass<'_>, layers: usize, device: &Device<B>) -> Self {
        let tiles = pass.tiles(TILE_QUERIES);
        let queries = if tiles.iter().all(|tile| tile.rows.len() == 1) {
            1
        } else {
            TILE_QUERIES
        };
        let keys = bucket(
            tiles
                .iter()
                .map(|tile| tile.positions().end)
                .max()
                .unwrap_or(1),
        );
        let (mut shapes, mut places, mut offset) = (Vec::new(), Vec::new(), 0);
        let most = 1 << (GROUP_KEYS / keys).max(1).ilog2();
        for (number, tiles) in tiles.chunks(most).enumerate() {
            let count = bucket(tiles.len()).min(tiles.len().next_power_of_two());
            for (index, tile) in tiles.iter().enumerate() {
                places.extend((offset + index * queries..).take(tile.rows.len()));
            }
            offset += count * queries;
            shapes.push((
                number * most..number * most + tiles.len(),
                [count, queries, keys],
            ));
        }
        // A backward pass needs every edge in any case.
        let is_kept = offset * keys <= MOST_KEPT_EDGES || !pass.readouts.is_empty();
        let kept = shapes.iter().filter(|_| is_kept);
        let groups =
            kept.map(|(own, shape)| Group::new(pass, &tiles[own.clone()], *shape, layers, device));
        let mut unpad: Vec<i32> = places.iter().map(|&place| place as i32).collect();
        unpad.resize(bucket(places.len()), 0);
        Self {
            groups: groups.collect(),
            shapes,
            layers,
            places,
            unpad: indices(unpad, device),
        }
    }

    pub fn attend(&self, attention: &Attention<B>, pass: &Pass<'_>, dtype: DType) -> Tensor<B, 2> {
        let (tiles, device) = (pass.tiles(TILE_QUERIES), self.unpad.device());
        let output =
            |(index, (own, shape)): (usize, &(Range<usize>, _))| match self.groups.get(index) {
                Some(group) => group.attend(attention, dtype),
                None => Group::new(pass, &tiles[own.clone()], *shape, self.layers, &device)
                    .attend(attention, dtype),
            };
        let mut outputs: Vec<_> = self.shapes.iter().enumerate().map(output).collect();
        let all = if outputs.len() == 1 {
            outputs.remove(0)
        } else {
            Tensor::cat(outputs, 0)
        };
        all.select(0, self.unpad.clone()).cast(DType::F32)
    }
}

impl<B: Backend> Group<B> {
    /// Padding repeats the last real tile, query or key, so that it is finite when they are.
    fn new(
        pass: &Pass<'_>,
        tiles: &[Tile<'_>],
        shape @ [count, queries, keys]: [usize; 3],
        layers: usize,
        device: &Device<B>,
    ) -> Self {
        let tiles = || (0..count).map(|index| &tiles[index.min(tiles.len() - 1)]);
        let (mut query_rows, mut sources) = (Vec::new(), Vec::new());
        let (mut distance, mut edges) = (Vec::new(), vec![0.0f32; count * queries * keys]);
        for tile in tiles() {
            let positions = tile.positions();
            sources.extend((0..keys).map(|key| tile.source(key.min(positions.end - 1))));
            for query in (0..queries).map(|query| query.min(positions.len() - 1)) {
                let position = positions.start + query;
                tile.changed_keys(position)
                    .for_each(|key| edges[distance.len() + key] = 1.0);
                distance.extend((0..keys).map(|key| position as f32 - key as f32));
                query_rows.push((tile.rows.start + query) as i32);
            }
        }
        let dense = |values, shape| Tensor::from_data(TensorData::new(values, shape), device);
        let by_source = |pick: fn(Source) -> i32| {
            indices::<B>(sources.iter().copied().map(pick).collect(), device)
        };
        let changes = pass.intervenes().then(|| {
            let heads = tiles().map(Tile::distinct_heads).max().unwrap_or(1);
            let effects = tiles().flat_map(|tile| {
                (0..layers * heads).map(move |at| tile.effect(at / heads, at % heads))
            });
            let (score_shift, factor_shift) = effects
                .map(|effect| (if effect.hides { HIDDEN } else { 0.0 }, effect.factor - 1.0))
                .unzip();
            let is_row = by_source(|source| matches!(source, Source::Row(_)).into());
            Changes {
                key_rows: by_source(|s| {
                    if let Source::Row(row) = s {
                        row as i32
                    } else {
                        0
                    }
                }),
                is_row: is_row.unsqueeze_dim(1).equal_elem(1),
                edges: dense(edges, [count, 1, queries, keys]),
                heads,
                score_shift: dense(score_shift, [count, layers * heads, 1, 1]),
                factor_shift: dense(factor_shift, [count, layers * heads, 1, 1]),
                leaves: (!pass.readouts.is_empty()).then(RefCell::default),
            }
        });
        Self {
            shape,
            query_rows: indices(query_rows, device),
            key_slots: by_source(|s| {
                if let Source::Cached(slot) = s {
                    slot as i32
                } else {
                    0
                }
            }),
            distance: dense(distance, [count, 1, queries, keys]),
            changes,
        }
    }

    /// # Shapes
    ///
    /// - output: `[tiles × queries, heads × head_dim]`
    fn attend(&self, attention: &Attention<B>, dtype: DType) -> Tensor<B, 2> {
        let [tiles, queries, keys] = self.shape;
        let head_dim = attention.head_dim;
        let heads = attention.queries.dims()[1] / head_dim;
        let kv_heads = attention.keys.dims()[1] / head_dim;
        // The query heads that share a key head are stacked, so keys are never repeated.
        let stacked = heads / kv_heads * queries;

        let gather = |cached: &Tensor<B, 2>, own: &Tensor<B, 2>| {
            let mut rows = cached.clone().select(0, self.key_slots.clone());
            if let Some(changes) = &self.changes {
                let own = own.clone().cast(dtype).select(0, changes.key_rows.clone());
                rows = rows.mask_where(changes.is_row.clone().expand(own.dims()), own);
            }
            rows.reshape([tiles, keys, kv_heads, head_dim])
                .swap_dims(1, 2)
        };
        let query_heads = attention
            .queries
            .clone()
            .cast(dtype)
            .select(0, self.query_rows.clone());
        let scores = query_heads
            .reshape([tiles, queries, heads, head_dim])
            .swap_dims(1, 2)
            .reshape([tiles, kv_heads, stacked, head_dim])
            .matmul(gather(&attention.cached_keys, &attention.keys).swap_dims(2, 3))
            .reshape([tiles, heads, queries, keys])
            .cast(DType::F32);
        let scores = match attention.cap {
            Some(cap) => (scores * (attention.scale / cap)).tanh() * cap,
            None => scores * attention.scale,
        };

        self.weights(scores, attention)
            .cast(dtype)
            .reshape([tiles, kv_heads, stacked, keys])
            .matmul(gather(&attention.cached_values, &attention.values))
            .reshape([tiles, heads, queries, head_dim])
            .swap_dims(1, 2)
            .reshape([tiles * queries, heads * head_dim])
    }

    /// Scores to attention weights, both `[tiles, heads, queries, keys]`.
    fn weights(&self, scores: Tensor<B, 4>, attention: &Attention<B>) -> Tensor<B, 4> {
        let mut unseen = self.distance.clone().lower_elem(0.0);
        if let Some(window) = attention.window {
            unseen = unseen.bool_or(self.distance.clone().greater_equal_elem(window as f32));
        }
        let scores = scores + self.distance.zeros_like().mask_fill(unseen, HIDDEN);
        let Some(changes) = &self.changes else {
            return softmax(scores, 3);
        };
        let (first, heads) = (attention.layer * changes.heads, scores.dims()[1]);
        let on_edges = |shift: &Tensor<B, 4>| {
            let shift = if changes.heads == 1 {
                shift.clone().narrow(1, first, 1)
            } else {
                let columns = (0..heads).map(|head| (first + head.min(changes.heads - 1)) as i32);
                (shift.clone()).select(1, indices(columns.collect(), &shift.device()))
            };
            changes.edges.clone() * shift
        };
        let weights = softmax(scores + on_edges(&changes.score_shift), 3);
        let mut factors = on_edges(&changes.factor_shift) + 1.0;
        if let Some(leaves) = &changes.leaves {
            let leaf = Tensor::zeros(weights.dims(), &weights.device()).require_grad();
            leaves.borrow_mut().push((attention.layer, leaf.clone()));
            factors = factors + leaf;
        }
        weights * factors
    }
}

/// Reduces the gradient of every leaf to two numbers a query, on the device, and gathers them.
pub(super) fn edge_gradients<B: Backend>(
    layouts: &[Layout<B>],
    layers: usize,
    backward: impl FnOnce(&[Tensor<B, 4>]) -> Vec<Option<Tensor<B, 4>>>,
) -> Result<RowGradients> {
    let (mut leaves, mut owners) = (Vec::new(), Vec::new());
    for (stage, layout) in layouts.iter().enumerate() {
        let mut offset = 0;
        for group in &layout.groups {
            if let Some(Changes {
                edges,
                leaves: Some(own),
                ..
            }) = &group.changes
            {
                for (layer, leaf) in own.take() {
                    leaves.push(leaf);
                    owners.push((stage, layer, offset, edges.clone()));
                }
            }
            offset += group.shape[0] * group.shape[1];
        }
    }

    let mut stages = vec![(Vec::new(), Vec::new()); layouts.len()];
    for (gradient, (stage, layer, offset, edges)) in backward(&leaves).into_iter().zip(owners) {
        let Some(gradient) = gradient.map(|gradient| gradient * edges) else {
            continue;
        };
        let [tiles, _, queries, _] = gradient.dims();
        let sum = gradient.clone().sum_dim(3).sum_dim(1);
        let saliency = gradient.abs().sum_dim(3).mean_dim(1);
        stages[stage]
            .0
            .push(Tensor::cat(vec![sum, saliency], 3).reshape([tiles * queries, 2]));
        stages[stage]
            .1
            .extend((offset..offset + tiles * queries).map(|place| (place, layer)));
    }

    let places = &layouts[0].places;
    let mut rows = vec![vec![[0.0; 2]; layers]; places.len()];
    for (parts, owners) in stages.into_iter().filter(|(parts, _)| !parts.is_empty()) {
        let values = download(Tensor::cat(parts, 0))?;
        for (pair, (place, layer)) in values.as_chunks().0.iter().zip(owners) {
            if let Ok(row) = places.binary_search(&place) {
                rows[row][layer] = *pair;
            }
        }
    }
    Ok(rows)
}
