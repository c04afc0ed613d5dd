//! Random weights, made at memory speed by writing the floats' bit fields directly.

use std::ops::Range;

use super::Dtype;

/// An endless run of floats in which any part can be computed without the rest.
#[derive(Clone, Debug)]
pub(super) struct Noise {
    key: u64,
    /// The bits that are random, for each float in a 64-bit word.
    mask: u64,
    /// The exponent added to each.
    base: u64,
}

impl Noise {
    /// Norm weights lie in `[1, 1.25)`. Other values have either sign and a root mean square
    /// near `1 / sqrt(columns)`, so that a product keeps the scale of its input.
    pub fn new(seed: u64, name: &str, columns: usize, dtype: Dtype) -> Self {
        let (mantissa, bias, lanes) = match dtype {
            Dtype::F32 => (23, 127, 0x0000_0001_0000_0001),
            Dtype::F16 => (10, 15, 0x0001_0001_0001_0001),
            Dtype::Bf16 => (7, 127, 0x0001_0001_0001_0001),
        };
        let (mask, exponent): (u64, i64) = if name.ends_with("norm.weight") {
            ((1 << (mantissa - 2)) - 1, 0)
        } else {
            // A random mantissa and lowest exponent bit span two octaves, with this mean square.
            let mean_square = 35.0 / 6.0;
            let exponent = -0.5 * (mean_square * columns.max(1) as f64).log2();
            let sign = 1 << (8 * dtype.bytes() - 1);
            (sign | ((2 << mantissa) - 1), exponent.round() as i64)
        };
        Self {
            key: name
                .bytes()
                .fold(mix(seed), |key, byte| mix(key ^ u64::from(byte))),
            mask: mask * lanes,
            base: (((bias + exponent).max(1) as u64) << mantissa) * lanes,
        }
    }

    pub fn bytes(&self, range: Range<usize>) -> Vec<u8> {
        let skipped = range.start % 8;
        let mut words = vec![[0; 8]; (skipped + range.len()).div_ceil(8)];
        let mut state = self
            .key
            .wrapping_add(STEP.wrapping_mul(range.start as u64 / 8));
        for word in &mut words {
            *word = (mix(state) & self.mask)
                .wrapping_add(self.base)
                .to_le_bytes();
            state = state.wrapping_add(STEP);
        }
        let mut bytes = words.into_flattened();
        bytes.drain(..skipped);
        bytes.truncate(range.len());
        bytes
    }
}

/// SplitMix64's increment.
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's output function.
#[inline(always)]
fn mix(state: u64) -> u64 {
    let x = state.wrapping_add(STEP);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}
