//! A tile in f32, on weights in f32 or bf16. A strip is `[blocks, rows, BLOCK]`.

use pulp::{Arch, Simd, WithSimd};

use super::{LINE_WORDS, Tile, with_rows};
use crate::kernels::simd::math::prefetch;
use crate::kernels::simd::packed::BLOCK;

struct StripRows;

impl WithSimd for StripRows {
    type Output = usize;

    /// Two sums a row, and four registers left for the operands.
    fn with_simd<S: Simd>(self, _: S) -> usize {
        if S::REGISTER_COUNT >= 32 { 12 } else { 6 }
    }
}

pub(super) fn strip_rows(arch: Arch) -> usize {
    arch.dispatch(StripRows)
}

pub(super) fn row_words(width: usize) -> usize {
    width.next_multiple_of(BLOCK)
}

/// Writes the row of this `index` into a strip of `rows`.
pub(super) fn interleave(row: &[f32], index: usize, rows: usize, strip: &mut [u32]) {
    let (whole, tail) = row.as_chunks();
    let blocks: &mut [[f32; BLOCK]] = bytemuck::cast_slice_mut(strip);
    let mut places = blocks[index..].iter_mut().step_by(rows);
    whole
        .iter()
        .zip(&mut places)
        .for_each(|(block, place)| *place = *block);
    for place in places {
        *place = [0.0; BLOCK];
        place[..tail.len()].copy_from_slice(tail);
    }
}

pub(super) fn compute<const BF16: bool>(arch: Arch, tile: Tile<'_, '_>) {
    with_rows!(tile, ROWS => arch.dispatch(Sized::<ROWS, BF16>(tile)));
}

struct Sized<'a, 'b, const ROWS: usize, const BF16: bool>(Tile<'a, 'b>);

impl<const ROWS: usize, const BF16: bool> WithSimd for Sized<'_, '_, ROWS, BF16> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let tile = self.0;
        let mut sums = [tile.bias::<S>(); ROWS];

        let step = if BF16 { 1 } else { 2 };
        let panel = S::as_simd_u32s(tile.weights.panel(tile.panel))
            .0
            .chunks_exact(step * BLOCK);
        let strip: &[[f32; BLOCK]] = bytemuck::cast_slice(tile.strip);
        let mut ahead = tile.ahead.as_chunks::<LINE_WORDS>().0.iter();
        let lines_a_block = ahead.len().div_ceil(panel.len());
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
        tile.finish(simd, sums);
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
