//! A tile in 16-bit integers. Strips and panels are quantised rows, interleaved word by word.
//!
//! A block's sum is exact, and is then scaled and added in f32. So every instruction set gives the
//! same bits.

use std::iter::zip;

use bytemuck::Zeroable;
use pulp::Simd;

use super::{LINE_WORDS, Tile, with_rows};
use crate::kernels::simd::madd::{Madd, Pairs};
use crate::kernels::simd::math::prefetch;
use crate::kernels::simd::quantise::BLOCK_WORDS;

/// How far ahead weights are asked for, in steps of one pair.
const STEPS_AHEAD: usize = 8;

pub(super) fn compute<M: Madd>(madd: M, tile: Tile<'_, '_>) {
    with_rows!(tile, ROWS => match const { ROWS <= M::STRIP_ROWS } {
        true => madd.vectorize(Sized::<M, ROWS>(madd, tile)),
        false => unreachable!("a strip has at most `STRIP_ROWS` rows"),
    });
}

struct Sized<'a, 'b, M, const ROWS: usize>(M, Tile<'a, 'b>);

impl<M: Madd, const ROWS: usize> pulp::NullaryFnOnce for Sized<'_, '_, M, ROWS> {
    type Output = ();

    #[inline(always)]
    fn call(self) {
        let Self(madd, tile) = self;
        let simd = madd.simd();
        let strip: &[[u32; ROWS]] = tile.strip.as_chunks().0;
        let panel = M::Simd::as_simd_u32s(tile.weights.panel(tile.panel)).0;
        let panel: &[[Pairs<M>; 2]] = panel.as_chunks().0;
        let mut ahead = tile.ahead.as_ptr();
        let stride = size_of_val(tile.ahead).div_ceil(panel.len());

        let mut totals = [tile.bias::<M::Simd>(); ROWS];
        for (inputs, weights) in zip(strip.chunks(BLOCK_WORDS), panel.chunks(BLOCK_WORDS)) {
            let mut sums = [[M::Sums::zeroed(); 2]; ROWS];
            for (inputs, weights) in zip(&inputs[1..], &weights[1..]) {
                prefetch::<false, _>(ahead);
                ahead = ahead.wrapping_byte_add(stride);
                // With vectors of a whole line, the second-level cache cannot keep up by itself.
                if M::Simd::F32_LANES == LINE_WORDS {
                    let later = weights.as_ptr().wrapping_add(2 * STEPS_AHEAD);
                    prefetch::<true, _>(later);
                    prefetch::<true, _>(later.wrapping_add(1));
                }
                for row in 0..ROWS {
                    let pair = simd.splat_u32s(inputs[row]);
                    sums[row][0] = madd.add_products(sums[row][0], pair, weights[0]);
                    sums[row][1] = madd.add_products(sums[row][1], pair, weights[1]);
                }
            }
            for row in 0..ROWS {
                let row_scale = simd.splat_f32s(f32::from_bits(inputs[0][row]));
                for side in 0..2 {
                    let sum = madd.to_floats(sums[row][side]);
                    let sum = simd.mul_f32s(sum, simd.transmute_f32s_u32s(weights[0][side]));
                    let sum = simd.mul_f32s(sum, row_scale);
                    totals[row][side] = simd.add_f32s(totals[row][side], sum);
                }
            }
        }
        tile.finish(simd, totals);
    }
}
