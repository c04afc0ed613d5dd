//! Vector functions that the instruction sets lack.

use pulp::Simd;
use truthpath_model::architecture::Activation;

use crate::kernels::GELU;

/// `e^x` to about one unit in the last place. Exactly 0 below -87; NaN stays NaN.
#[inline(always)]
pub(super) fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Adding 1.5 × 2^23 leaves the rounded integer in the low bits; 127 is the exponent's bias.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    // ln 2 in two parts, the first short enough that its multiples are exact.
    const LN_2_PARTS: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
    const TAYLOR: [f32; 7] = [
        1.0 / 720.0,
        1.0 / 120.0,
        1.0 / 24.0,
        1.0 / 6.0,
        0.5,
        1.0,
        1.0,
    ];

    let largest = simd.splat_f32s(88.0);
    let x = simd.select_f32s(simd.greater_than_f32s(x, largest), largest, x);
    let rounder = simd.splat_f32s(ROUNDER);
    let rounded = simd.mul_add_e_f32s(x, simd.splat_f32s(std::f32::consts::LOG2_E), rounder);
    let power = simd.sub_f32s(rounded, rounder);

    let mut rest = x;
    for part in LN_2_PARTS {
        rest = simd.mul_add_e_f32s(power, simd.splat_f32s(-part), rest);
    }
    let mut series = simd.splat_f32s(1.0 / 5040.0);
    for coefficient in TAYLOR {
        series = simd.mul_add_e_f32s(series, rest, simd.splat_f32s(coefficient));
    }
    let scale = simd.wrapping_dyn_shl_u32s(simd.transmute_u32s_f32s(rounded), simd.splat_u32s(23));
    let result = simd.mul_f32s(series, simd.transmute_f32s_u32s(scale));
    simd.select_f32s(
        simd.less_than_f32s(x, simd.splat_f32s(-87.0)),
        simd.splat_f32s(0.0),
        result,
    )
}

#[inline(always)]
pub(super) fn activate<S: Simd>(simd: S, activation: Activation, x: S::f32s) -> S::f32s {
    let logit = match activation {
        Activation::Silu => x,
        Activation::Gelu => {
            let (linear, cubic) = (simd.splat_f32s(GELU[0]), simd.splat_f32s(GELU[1]));
            simd.mul_f32s(x, simd.mul_add_e_f32s(simd.mul_f32s(x, x), cubic, linear))
        }
    };
    let decay = exp(simd, simd.neg_f32s(logit));
    simd.div_f32s(x, simd.add_f32s(simd.splat_f32s(1.0), decay))
}

/// To a few units in the last place, also near 0, where the formula with `exp` cancels.
#[inline(always)]
pub(super) fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    const TAYLOR: [f32; 4] = [-17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0];

    let (one, square) = (simd.splat_f32s(1.0), simd.mul_f32s(x, x));
    let mut series = simd.splat_f32s(62.0 / 2835.0);
    for coefficient in TAYLOR {
        series = simd.mul_add_e_f32s(series, square, simd.splat_f32s(coefficient));
    }
    let grown = exp(simd, simd.add_f32s(x, x));
    simd.select_f32s(
        simd.less_than_f32s(square, simd.splat_f32s(0.0625)),
        simd.mul_f32s(series, x),
        simd.div_f32s(simd.sub_f32s(grown, one), simd.add_f32s(grown, one)),
    )
}

/// Asks for the cache line at `address` ahead of its use: for the first-level cache if it is needed
/// `SOON`, and otherwise for the second.
#[inline(always)]
#[allow(unsafe_code)]
pub(super) fn prefetch<const SOON: bool, T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this SIMD instruction is part of every x86-64 processor. It reads no memory, so any
    // address will do.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match SOON {
            true => _mm_prefetch::<_MM_HINT_T0>(address.cast()),
            false => _mm_prefetch::<_MM_HINT_T1>(address.cast()),
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(test)]
mod tests {
    use super::{exp, tanh};
    use pulp::Scalar;

    #[test]
    fn exp_is_as_exact_as_f32_allows() {
        for step in -8600..8700 {
            let x = step as f32 / 100.0;
            let error = f64::from(exp(Scalar, x)) / f64::from(x).exp() - 1.0;
            assert!(error.abs() < 2e-7, "{x}: {error}");
        }
        assert_eq!(exp(Scalar, f32::NEG_INFINITY), 0.0);
        assert!(exp(Scalar, f32::NAN).is_nan());
    }

    #[test]
    fn tanh_is_exact_near_zero_and_far_from_it() {
        for step in (-10_000..10_000).filter(|&step| step != 0) {
            let x = (step as f32 / 1000.0).powi(3);
            let error = f64::from(tanh(Scalar, x)) / f64::from(x).tanh() - 1.0;
            assert!(error.abs() < 5e-7, "{x}: {error}");
        }
    }
}
