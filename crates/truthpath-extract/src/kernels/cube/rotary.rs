//! One kernel takes a row's product to its queries, keys and values, and into the cache.

use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::gpu::{
    Buffer, CubeBackend, Gpu, Index, UNITS, array, buffer, by_row, indices, lanes, rows, width,
};
use crate::kernels::Rotary;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Heads {
    queries: usize,
    keys: usize,
    /// The vectors in half a head.
    half: usize,
    normed: bool,
    /// Whether one norm spans all query heads, and one all key heads.
    spans_heads: bool,
}

impl Heads {
    /// The vectors from one head's gain to the next one's.
    fn gain_stride(self) -> usize {
        if self.spans_heads { 2 * self.half } else { 0 }
    }
}

#[cube(launch)]
fn rotary_kernel<F: Float, N: Size>(
    fused: &Array<Vector<f32, N>>,
    query_gain: &Array<Vector<f32, N>>,
    key_gain: &Array<Vector<f32, N>>,
    cos: &Array<Vector<f32, N>>,
    sin: &Array<Vector<f32, N>>,
    slots: &Array<i32>,
    queries: &mut Array<Vector<F, N>>,
    keys: &mut Array<Vector<F, N>>,
    values: &mut Array<Vector<F, N>>,
    cached_keys: &mut Array<Vector<F, N>>,
    cached_values: &mut Array<Vector<F, N>>,
    eps: f32,
    #[comptime] heads: Heads,
    #[define(F)] _tables: StorageType,
) {
    let half = comptime![heads.half];
    let query_heads = comptime![heads.queries];
    let key_heads = comptime![heads.keys];
    let rotated = comptime![heads.queries + heads.keys];
    let query_width = comptime![heads.queries * 2 * heads.half];
    let key_width = comptime![heads.keys * 2 * heads.half];
    let gain_stride = comptime![heads.gain_stride()];
    let (row, unit) = (CUBE_POS_X as usize, UNIT_POS as usize);
    let start = row * (query_width + 2 * key_width);
    let (own, cached) = (row * key_width, slots[row] as usize * key_width);

    let mut means = SharedMemory::<f32>::new(rotated);
    let mut scales = SharedMemory::<f32>::new(rotated);
    if comptime![heads.normed] {
        for head in range_stepped(unit, rotated, UNITS) {
            let mut squares = 0.0f32;
            for column in 0..2 * half {
                let part = fused[start + head * 2 * half + column];
                squares += part.dot(part);
            }
            means[head] = squares / f32::cast_from(2 * half * fused.vector_size());
        }
        sync_cube();
        for head in range_stepped(unit, rotated, UNITS) {
            let mut mean = means[head];
            if comptime![heads.spans_heads] {
                let mut sum = 0.0f32;
                if head < query_heads {
                    for other in 0..query_heads {
                        sum += means[other];
                    }
                    mean = sum / f32::cast_from(query_heads);
                } else {
                    for other in 0..key_heads {
                        sum += means[query_heads + other];
                    }
                    mean = sum / f32::cast_from(key_heads);
                }
            }
            scales[head] = 1.0f32 / f32::sqrt(mean + eps);
        }
        sync_cube();
    }

    for pair in range_stepped(unit, rotated * half, UNITS) {
        let (head, angle) = (pair / half, pair % half);
        let column = head * 2 * half + angle;
        let mut first = fused[start + column];
        let mut second = fused[start + column + half];
        if comptime![heads.normed] {
            let scale = Vector::<f32, N>::new(scales[head]);
            if column < query_width {
                let at = head * gain_stride + angle;
                first = first * scale * query_gain[at];
                second = second * scale * query_gain[at + half];
            } else {
                let at = (head - query_heads) * gain_stride + angle;
                first = first * scale * key_gain[at];
                second = second * scale * key_gain[at + half];
            }
        }
        let (cosine, sine) = (cos[row * half + angle], sin[row * half + angle]);
        let low = Vector::<F, N>::cast_from(first * cosine - second * sine);
        let high = Vector::<F, N>::cast_from(second * cosine + first * sine);
        if column < query_width {
            queries[row * query_width + column] = low;
            queries[row * query_width + column + half] = high;
        } else {
            let column = column - query_width;
            keys[own + column] = low;
            keys[own + column + half] = high;
            cached_keys[cached + column] = low;
            cached_keys[cached + column + half] = high;
        }
    }
    for column in range_stepped(unit, key_width, UNITS) {
        let value = Vector::<F, N>::cast_from(fused[start + query_width + key_width + column]);
        values[own + column] = value;
        cached_values[cached + column] = value;
    }
}

pub(super) fn rotate_and_store<R: CubeRuntime>(
    gpu: &Gpu<R>,
    fused: &Buffer<R>,
    rotary: Rotary<'_, CubeBackend<R>>,
    slots: &Index<R>,
    [cached_keys, cached_values]: &[Buffer<R>; 2],
) -> [Buffer<R>; 3] {
    let [cos, sin] = [&rotary.rotation.cos, &rotary.rotation.sin].map(|m| buffer(m.clone()));
    // Without norms the gains are not read, and any buffer can stand in for them.
    let gains = rotary
        .norms
        .map_or([cos.clone(), sin.clone()], |n| n.clone().map(buffer));
    let (key_width, half, dtype) = (width(cached_keys), width(&cos), cached_keys.dtype);
    let query_width = width(fused) - 2 * key_width;
    let heads = Heads {
        queries: query_width / (2 * half),
        keys: key_width / (2 * half),
        half: half / lanes(half),
        normed: rotary.norms.is_some(),
        spans_heads: rotary
            .norms
            .is_some_and(|gains| gains[0].dims()[0] > 2 * half),
    };
    let outputs = [query_width, key_width, key_width].map(|w| gpu.empty(rows(fused), w, dtype));
    let ((cubes, units), [queries, keys, values]) = (by_row(rows(fused)), &outputs);
    rotary_kernel::launch(
        gpu.count_launch(),
        cubes,
        units,
        lanes(half),
        array(fused),
        array(&gains[0]),
        array(&gains[1]),
        array(&cos),
        array(&sin),
        indices(slots),
        array(queries),
        array(keys),
        array(values),
        array(cached_keys),
        array(cached_values),
        rotary.eps,
        heads,
        dtype.into(),
    );
    outputs
}
