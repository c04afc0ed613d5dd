//! The matrix product on packed weights.
//!
//! A *strip* of a few input rows meets one panel at a time, with the whole sum held in registers.
//! A task is a band of strips that fits the L2 cache, against a run of panels.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;
use truthpath_model::architecture::Activation;

use super::math::{activate, prefetch};
use super::packed::{BLOCK, Packed};
use super::{Matrix, Rows, matrix};

const BAND_BYTES: usize = 400 << 10;
/// Fewer strips than this would not pay for fetching a panel.
const BAND_MIN_STRIPS: usize = 4;
/// A product ends with its slowest thread, so the last tasks must be short.
const TASKS_A_THREAD: usize = 16;
const LINE_WORDS: usize = 16;

/// Input rows, interleaved block by block: `[blocks, rows]`.
struct Strip<'a> {
    rows: usize,
    values: &'a [[f32; BLOCK]],
}

struct Task<'a> {
    weights: &'a Packed,
    gate: Option<Activation>,
    strips: &'a [Strip<'a>],
    panels: Range<usize>,
    /// For each row of the strips, the columns that the panels make.
    output: Vec<&'a mut [f32]>,
}

struct StripRows;

impl WithSimd for StripRows {
    type Output = usize;

    /// Two sums a row, and four registers left for the operands.
    fn with_simd<S: Simd>(self, _: S) -> usize {
        if S::REGISTER_COUNT >= 32 { 12 } else { 6 }
    }
}

/// `0..total` in `parts` runs whose lengths differ by at most one.
fn even_parts(total: usize, parts: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..parts).map(move |part| part * total / parts..(part + 1) * total / parts)
}

/// Gated weights need a `gate`, and others must have none.
pub(super) fn multiply(
    arch: Arch,
    input: &Rows,
    weights: &Packed,
    gate: Option<Activation>,
) -> Matrix {
    let strip_rows = arch.dispatch(StripRows);
    let mut interleaved = vec![[0.0; BLOCK]; input.count * weights.blocks];
    let strips = interleave(input, strip_rows, &mut interleaved);

    let strip_bytes = strip_rows * weights.blocks * size_of::<[f32; BLOCK]>();
    let bands = strips
        .len()
        .div_ceil((BAND_BYTES / strip_bytes).max(BAND_MIN_STRIPS));
    let runs = rayon::current_num_threads() * TASKS_A_THREAD.div_ceil(bands);
    let runs = even_parts(weights.panel_count(), runs.min(weights.panel_count()));

    let mut output = vec![0.0; input.count * weights.outputs];
    let mut rows = output.chunks_exact_mut(weights.outputs);
    let mut tasks = Vec::new();
    for band in even_parts(strips.len(), bands) {
        let (strips, first) = (&strips[band], tasks.len());
        tasks.extend(runs.clone().map(|panels| Task {
            weights,
            gate,
            strips,
            panels,
            output: Vec::new(),
        }));
        for mut row in rows
            .by_ref()
            .take(strips.iter().map(|strip| strip.rows).sum())
        {
            for task in &mut tasks[first..] {
                let columns = row.len().min(task.panels.len() * weights.panel_outputs());
                task.output.extend(row.split_off_mut(..columns));
            }
        }
    }
    tasks
        .into_par_iter()
        .with_max_len(1)
        .for_each(|task| arch.dispatch(task));
    matrix(output, weights.outputs)
}

/// Strips of nearly equal height: a last one of one or two rows would wait on its own sums.
fn interleave<'a>(input: &Rows, most: usize, mut space: &'a mut [[f32; BLOCK]]) -> Vec<Strip<'a>> {
    let (view, blocks) = (input.view(), input.width.div_ceil(BLOCK));
    let pieces: Vec<_> = even_parts(input.count, input.count.div_ceil(most))
        .filter_map(|rows| Some((space.split_off_mut(..rows.len() * blocks)?, rows)))
        .collect();
    let fill = |(values, rows): (&'a mut [[f32; BLOCK]], Range<usize>)| {
        for (index, row) in rows.clone().enumerate() {
            let (whole, tail) = view.row(row).as_chunks();
            let mut places = values[index..].iter_mut().step_by(rows.len());
            whole
                .iter()
                .zip(&mut places)
                .for_each(|(block, place)| *place = *block);
            places.for_each(|place| place[..tail.len()].copy_from_slice(tail));
        }
        Strip {
            rows: rows.len(),
            values,
        }
    };
    pieces.into_par_iter().with_min_len(2).map(fill).collect()
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let weights = self.weights;
        for panel in self.panels.clone() {
            // Each strip fetches its part of the next panel, which hides the trip to memory.
            let next = weights.panel(panel + 1);
            let part = next.len().div_ceil(self.strips.len()).max(1);
            let mut ahead = next.chunks(part);
            let mut rows = &mut self.output[..];
            for strip in self.strips {
                let tile = Tile {
                    weights,
                    gate: self.gate,
                    panel,
                    strip: strip.values,
                    ahead: ahead.next().unwrap_or_default(),
                    column: (panel - self.panels.start) * weights.panel_outputs(),
                    output: rows.split_off_mut(..strip.rows).unwrap_or_default(),
                };
                macro_rules! with_rows {
                    ($($rows:literal)*) => {
                        match (strip.rows, weights.is_bf16) {
                            $(($rows, true) => simd.vectorize(Sized::<$rows, true>(tile)),)*
                            $(($rows, false) => simd.vectorize(Sized::<$rows, false>(tile)),)*
                            _ => unreachable!("a strip has 1 to 12 rows"),
                        }
                    };
                }
                with_rows!(1 2 3 4 5 6 7 8 9 10 11 12);
            }
        }
    }
}

/// One strip against one panel.
struct Tile<'a, 'b> {
    weights: &'a Packed,
    gate: Option<Activation>,
    panel: usize,
    strip: &'a [[f32; BLOCK]],
    ahead: &'a [u32],
    column: usize,
    output: &'a mut [&'b mut [f32]],
}

/// A tile whose shape the compiler knows, so that its sums stay in registers.
struct Sized<'a, 'b, const ROWS: usize, const BF16: bool>(Tile<'a, 'b>);

impl<const ROWS: usize, const BF16: bool> WithSimd for Sized<'_, '_, ROWS, BF16> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Tile {
            weights,
            gate,
            panel,
            strip,
            ahead,
            column,
            output,
        } = self.0;
        let bias = &S::as_simd_f32s(&weights.bias).0[2 * panel..];
        let mut sums = [[bias[0], bias[1]]; ROWS];

        let step = if BF16 { 1 } else { 2 };
        let panel = S::as_simd_u32s(weights.panel(panel))
            .0
            .chunks_exact(step * BLOCK);
        let mut ahead = ahead.as_chunks::<LINE_WORDS>().0.iter();
        let lines_a_block = ahead.len().div_ceil(weights.blocks);
        for (inputs, block) in strip.as_chunks::<ROWS>().0.iter().zip(panel) {
            for line in ahead.by_ref().take(lines_a_block) {
                prefetch::<false, _>(line);
            }
            // Four steps a turn: with fewer, counting them holds the sums up.
            for k in (0..BLOCK / 4).map(|turn| 4 * turn) {
                // With vectors of a whole line, the second-level cache cannot keep up unless it is
                // asked for the next block now.
                if S::F32_LANES == LINE_WORDS {
                    let weights = block.as_ptr().wrapping_add(step * (BLOCK + k));
                    let rows = inputs
                        .as_ptr()
                        .wrapping_add(ROWS + k / 4 * ROWS.div_ceil(4));
                    for line in 0..4 * step {
                        prefetch::<true, _>(weights.wrapping_add(line));
                    }
                    for line in 0..ROWS.div_ceil(4) {
                        prefetch::<true, _>(rows.wrapping_add(line));
                    }
                }
                sums = add_step::<S, ROWS, BF16>(simd, sums, inputs, block, k);
                sums = add_step::<S, ROWS, BF16>(simd, sums, inputs, block, k + 1);
                sums = add_step::<S, ROWS, BF16>(simd, sums, inputs, block, k + 2);
                sums = add_step::<S, ROWS, BF16>(simd, sums, inputs, block, k + 3);
            }
        }

        for (output, [low, high]) in output.iter_mut().zip(sums) {
            let output = &mut output[column..];
            if let Some(gate) = gate {
                write(&[simd.mul_f32s(activate(simd, gate, low), high)], output);
            } else {
                write(&[low, high], output);
            }
        }
    }
}

/// Adds the products of a block's input `k`.
#[inline(always)]
fn add_step<S: Simd, const ROWS: usize, const BF16: bool>(
    simd: S,
    mut sums: [[S::f32s; 2]; ROWS],
    inputs: &[[f32; BLOCK]; ROWS],
    block: &[S::u32s],
    k: usize,
) -> [[S::f32s; 2]; ROWS] {
    let (low, high) = if BF16 {
        (
            simd.wrapping_dyn_shl_u32s(block[k], simd.splat_u32s(16)),
            simd.and_u32s(block[k], simd.splat_u32s(0xffff_0000)),
        )
    } else {
        (block[2 * k], block[2 * k + 1])
    };
    let (low, high) = (
        simd.transmute_f32s_u32s(low),
        simd.transmute_f32s_u32s(high),
    );
    for row in 0..ROWS {
        let input = simd.splat_f32s(inputs[row][k]);
        sums[row][0] = simd.mul_add_e_f32s(input, low, sums[row][0]);
        sums[row][1] = simd.mul_add_e_f32s(input, high, sums[row][1]);
    }
    sums
}

/// Writes as much of the vectors as there is room for.
#[inline(always)]
fn write<V: bytemuck::Pod>(vectors: &[V], output: &mut [f32]) {
    let values: &[f32] = bytemuck::cast_slice(vectors);
    match output.get_mut(..values.len()) {
        Some(output) => output.copy_from_slice(values),
        None => output.copy_from_slice(&values[..output.len()]),
    }
}
