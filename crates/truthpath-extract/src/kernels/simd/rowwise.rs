//! Kernels that work on one row at a time.

use pulp::{Simd, WithSimd};

use super::math::{exp, tanh};
use crate::TokenScore;
use crate::pass::Choice;

pub(super) struct RmsNorm<'a> {
    pub input: &'a [f32],
    pub gain: &'a [f32],
    pub eps: f32,
    pub output: &'a mut [f32],
}

impl WithSimd for RmsNorm<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (vectors, tail) = S::as_simd_f32s(self.input);
        let mut squares = simd.splat_f32s(0.0);
        for &vector in vectors {
            squares = simd.mul_add_e_f32s(vector, vector, squares);
        }
        let sum = simd.reduce_sum_f32s(squares) + tail.iter().map(|x| x * x).sum::<f32>();
        let scale = 1.0 / (sum / self.input.len() as f32 + self.eps).sqrt();
        for ((output, input), gain) in self.output.iter_mut().zip(self.input).zip(self.gain) {
            *output = input * scale * gain;
        }
    }
}

pub(super) struct SoftCap<'a> {
    pub input: &'a [f32],
    pub cap: f32,
    pub output: &'a mut [f32],
}

impl WithSimd for SoftCap<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.output.copy_from_slice(self.input);
        let ((vectors, tail), cap) = (S::as_mut_simd_f32s(self.output), simd.splat_f32s(self.cap));
        for vector in vectors {
            *vector = simd.mul_f32s(tanh(simd, simd.div_f32s(*vector, cap)), cap);
        }
        for value in tail {
            *value = (*value / self.cap).tanh() * self.cap;
        }
    }
}

pub(super) fn rotate(input: &[f32], cos: &[f32], sin: &[f32], output: &mut [f32]) {
    let half = cos.len();
    let sin = &sin[..half];
    for (input, output) in input
        .chunks_exact(2 * half)
        .zip(output.chunks_exact_mut(2 * half))
    {
        let (first, second) = (&input[..half], &input[half..][..half]);
        let (new_first, new_second) = output.split_at_mut(half);
        for index in 0..half {
            new_first[index] = first[index] * cos[index] - second[index] * sin[index];
            new_second[index] = second[index] * cos[index] + first[index] * sin[index];
        }
    }
}

pub(super) struct Choose<'a> {
    pub logits: &'a [f32],
    pub target: Option<u32>,
}

impl WithSimd for Choose<'_> {
    type Output = Choice;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Choice {
        let (vectors, tail) = S::as_simd_f32s(self.logits);
        let mut tops = simd.splat_f32s(f32::NEG_INFINITY);
        for &vector in vectors {
            tops = simd.max_f32s(tops, vector);
        }
        let top = tail
            .iter()
            .fold(simd.reduce_max_f32s(tops), |top, &logit| top.max(logit));

        let mut sums = simd.splat_f32s(0.0);
        for &vector in vectors {
            sums = simd.add_f32s(sums, exp(simd, simd.sub_f32s(vector, simd.splat_f32s(top))));
        }
        let sum = simd.reduce_sum_f32s(sums) + tail.iter().map(|x| (x - top).exp()).sum::<f32>();

        let best = || {
            self.logits
                .iter()
                .position(|&logit| logit == top)
                .unwrap_or(0) as u32
        };
        let token = self.target.unwrap_or_else(best);
        let logit = self.logits[token as usize];
        Choice {
            token,
            score: TokenScore {
                logit,
                log_prob: logit - top - sum.ln(),
            },
        }
    }
}
