//! Rounds a row of weights or activations to 16-bit integers, block by block.
//!
//! # Why no sum overflows
//!
//! A block is scaled to a Euclidean length of at most [`LENGTH`]. The f32 arithmetic that does so
//! is off by less than one part in 10,000, and rounding moves each of the [`BLOCK`] values by at
//! most ½, so the integers have a length of at most 46,000 × 1.0001 + ½ √256 < 46,013. By the
//! Cauchy-Schwarz inequality, the absolute products of two blocks then add up to less than
//! 46,013² < 2³¹. That bounds every partial sum, in whichever order a kernel adds.

use pulp::{Arch, NullaryFnOnce};

/// The values that share a scale. Twice as many make the error two fifths larger.
const BLOCK: usize = 256;
/// A whole block's words: its scale, and then its values in pairs.
pub(super) const BLOCK_WORDS: usize = 1 + BLOCK / 2;
const LENGTH: f32 = 46_000.0;
/// Smaller blocks are scaled as if they reached this, which keeps the factor finite.
const LEAST_TOP: f32 = 1e-30;
/// Adding 1.5 × 2²³ leaves the nearest integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// Fixed, so that every instruction set adds the squares in the same order.
const PARTIAL_SUMS: usize = 32;

/// The words that a row of `width` values takes.
pub(crate) fn row_words(width: usize) -> usize {
    width.div_ceil(2) + width.div_ceil(BLOCK)
}

/// Writes the row to every `stride`th of the `words`, so that several rows can be interleaved.
pub(super) fn quantise(arch: Arch, row: &[f32], words: &mut [u32], stride: usize) {
    arch.dispatch(Quantise(row, words, stride));
}

/// A closure would not be inlined where the vector instructions are enabled.
struct Quantise<'a>(&'a [f32], &'a mut [u32], usize);

impl NullaryFnOnce for Quantise<'_> {
    type Output = ();

    #[inline(always)]
    fn call(self) {
        let Self(row, words, stride) = self;
        let mut pairs = [0u32; BLOCK / 2];
        for (values, words) in row
            .chunks(BLOCK)
            .zip(words.chunks_mut(BLOCK_WORDS * stride))
        {
            let pairs = &mut pairs[..values.len().div_ceil(2)];
            words[0] = round(values, bytemuck::cast_slice_mut(pairs)).to_bits();
            for (index, pair) in pairs.iter().enumerate() {
                words[(1 + index) * stride] = *pair;
            }
        }
    }
}

/// Gives the block's scale. It is NaN where a value is not finite, so every product shows that.
#[inline(always)]
fn round(values: &[f32], integers: &mut [i16]) -> f32 {
    // Unlike `f32::max`, the order of the bits ranks NaN above every number.
    let mut top = LEAST_TOP.to_bits();
    for value in values {
        top = top.max(value.abs().to_bits());
    }
    let top = f32::from_bits(top);
    if !top.is_finite() {
        integers.fill(0);
        return f32::NAN;
    }

    let widest = f32::from(i16::MAX) / top;
    let (runs, tail) = values.as_chunks::<PARTIAL_SUMS>();
    let mut squares = [0.0; PARTIAL_SUMS];
    for run in runs {
        add_squares(&mut squares, run, widest);
    }
    add_squares(&mut squares, tail, widest);
    let length = squares.iter().sum::<f32>().sqrt();
    let factor = widest * (LENGTH / length).min(1.0);

    let (integers, padding) = integers.split_at_mut(values.len());
    for (integer, value) in integers.iter_mut().zip(values) {
        *integer = (value * factor + ROUNDER).to_bits() as i16;
    }
    padding.fill(0);
    1.0 / factor
}

#[inline(always)]
fn add_squares(sums: &mut [f32], values: &[f32], factor: f32) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += (value * factor) * (value * factor);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_blocks_stay_within_the_bound() {
        let mut longest = 0;
        // Equal values all round the same way, and the one that differs steers them past each ½.
        for count in [1, 2, 3, 64, 254, 255] {
            for step in 0..400 {
                for size in [1e-38, 1.0, -3e38] {
                    let mut values = vec![size; count];
                    values.push(size * (step as f32 / 400.0));
                    let mut integers = vec![0; values.len()];
                    let scale = round(&values, &mut integers);
                    let squares: i64 = integers.iter().map(|&one| i64::from(one).pow(2)).sum();
                    longest = longest.max(squares);
                    for (&integer, value) in integers.iter().zip(values) {
                        let exact = f64::from(value) / f64::from(scale);
                        assert!((f64::from(integer) - exact).abs() < 0.51, "{value}");
                    }
                }
            }
        }
        assert!((46_007 * 46_007..46_013 * 46_013).contains(&longest));
    }
}
