//! A checkpoint's linear layers, on their way to a device.

use burn::tensor::{DType, TensorData};
use half::bf16;
use rayon::prelude::*;
use truthpath_model::{Dtype, Tensor, Weights};

use crate::sampling::mix;
use crate::{Error, Precision, Result};

/// Rows that one thread copies at a time.
const ROWS_A_TASK: usize = 64;

/// A linear layer in the checkpoint.
pub(crate) struct Projection {
    /// `[outputs, inputs]`.
    pub(super) weight: Tensor,
    bias: Option<Tensor>,
}

impl Projection {
    pub fn named(weights: &Weights, name: &str) -> Result<Self> {
        Ok(Self {
            weight: required(weights, &format!("{name}.weight"))?,
            bias: weights.tensor(&format!("{name}.bias")),
        })
    }

    /// These outputs, in this order. No family that needs this has biases.
    pub fn select(&self, outputs: impl Iterator<Item = usize>) -> Self {
        Self {
            weight: self.weight.select_rows(outputs),
            bias: None,
        }
    }

    /// The bias, which is zero where the checkpoint has none.
    pub(super) fn bias_values(&self) -> Vec<f32> {
        self.bias
            .as_ref()
            .map_or_else(|| vec![0.0; self.weight.rows()], |bias| bias.to_f32(0..1))
    }
}

pub(crate) fn required(weights: &Weights, name: &str) -> Result<Tensor> {
    let missing = || Error::Setting(format!("the checkpoint has no tensor {name}"));
    weights.tensor(name).ok_or_else(missing)
}

/// What the norm of this name multiplies by.
pub(crate) fn gain(weights: &Weights, norm: &str) -> Result<Vec<f32>> {
    let stored = required(weights, &format!("{norm}.weight"))?.to_f32(0..1);
    let offset = weights.config().architecture.gain_offset;
    Ok(stored.into_iter().map(|value| value + offset).collect())
}

pub(super) fn dtype(precision: Precision) -> DType {
    match precision {
        Precision::F32 | Precision::Int16 => DType::F32,
        Precision::Bf16 => DType::BF16,
    }
}

/// The projections' weights one below the other, `[outputs, inputs]`.
pub(super) fn stack(parts: &[Projection], dtype: DType) -> TensorData {
    let weights: Vec<&Tensor> = parts.iter().map(|part| &part.weight).collect();
    let shape = [weights.iter().map(|w| w.rows()).sum(), weights[0].columns()];
    if dtype == DType::BF16 && weights.iter().all(|w| w.dtype() == Dtype::Bf16) {
        let bits = copied::<u16>(&weights, |weight, rows, values| {
            bytemuck::cast_slice_mut(values).copy_from_slice(&weight.bytes(rows));
        });
        return TensorData::new(bytemuck::cast_vec::<u16, bf16>(bits), shape);
    }
    let values = copied(&weights, |weight, rows, values| {
        let first = rows.start * weight.columns();
        values.copy_from_slice(&weight.to_f32(rows));
        if dtype == DType::BF16 && weight.is_merged() {
            round_without_bias(values, first);
        }
    });
    TensorData::new(values, shape).convert_dtype(dtype)
}

/// An adapter's update is often under half a step of bf16, so the nearest value is the old weight and
/// the update is lost. Here a weight goes up or down by chance, so that each product keeps the update.
/// `first` is the place of the first value in its tensor, which seeds the draws.
fn round_without_bias(values: &mut [f32], first: usize) {
    for (place, value) in (first as u64..).zip(values).filter(|it| it.1.is_finite()) {
        let chance = (mix(place) >> 48) as u32;
        *value = f32::from_bits((value.to_bits() + chance) & !0xffff);
    }
}

fn copied<T: Copy + Default + Send>(
    weights: &[&Tensor],
    copy: impl Fn(&Tensor, std::ops::Range<usize>, &mut [T]) + Sync,
) -> Vec<T> {
    let columns = weights[0].columns();
    let mut values = vec![T::default(); weights.iter().map(|w| w.rows() * columns).sum()];
    let mut rest = &mut values[..];
    for weight in weights {
        let own = rest
            .split_off_mut(..weight.rows() * columns)
            .unwrap_or_default();
        let blocks = own.par_chunks_mut(ROWS_A_TASK * columns).enumerate();
        blocks.for_each(|(block, values)| {
            let first = block * ROWS_A_TASK;
            copy(weight, first..first + values.len() / columns, values);
        });
    }
    values
}

/// The projections' biases side by side, `[1, outputs]`, if any of them has one.
pub(super) fn bias(parts: &[Projection]) -> Option<TensorData> {
    parts.iter().any(|part| part.bias.is_some()).then(|| {
        let values: Vec<f32> = parts.iter().flat_map(Projection::bias_values).collect();
        let shape = [1, values.len()];
        TensorData::new(values, shape)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A layer of 1,024 × 1,024 with an update of rank 1, and an input of which half lies along it.
    #[test]
    fn a_merged_update_loses_about_as_much_as_rounding_the_input_does() {
        const WIDTH: usize = 1024;
        let noise = |seed: usize| (mix(seed as u64) >> 40) as f32 / (1 << 23) as f32 - 1.0;
        let nearest =
            |values: &[f32]| Vec::from_iter(values.iter().map(|&it| bf16::from_f32(it).to_f32()));
        let input = Vec::from_iter((0..WIDTH).map(|at| noise(at) + noise(WIDTH + at)));
        let base = nearest(&Vec::from_iter(
            (0..WIDTH * WIDTH).map(|at| noise(3 * WIDTH + at)),
        ));
        for size in [3e-4, 1e-3, 3e-3] {
            let update = |at: usize| size * noise(2 * WIDTH + at / WIDTH) * noise(at % WIDTH);
            let merged = Vec::from_iter((0..WIDTH * WIDTH).map(|at| base[at] + update(at)));
            let error = |weights: &[f32], rounded: &[f32]| {
                let dot = |row: &[f32], input: &[f32]| {
                    row.iter()
                        .zip(input)
                        .map(|(a, b)| f64::from(*a) * f64::from(*b))
                        .sum::<f64>()
                };
                let rows = weights.chunks(WIDTH).zip(merged.chunks(WIDTH));
                rows.map(|(row, exact)| (dot(row, rounded) - dot(exact, &input)).powi(2))
                    .sum::<f64>()
                    .sqrt()
            };
            let mut unbiased = merged.clone();
            round_without_bias(&mut unbiased, 0);
            assert_eq!(nearest(&unbiased), unbiased);
            let of_input = error(&merged, &nearest(&input));
            let [nearest, unbiased] =
                [nearest(&merged), unbiased].map(|it| error(&it, &input) / of_input);
            println!(
                "{size}: {nearest:.2} and {unbiased:.2} times the error of rounding the input"
            );
            // Rounding by chance has at most twice the variance of rounding to the nearest.
            assert!(nearest > 1.5 * unbiased && unbiased < 2f64.sqrt());
        }
    }
}
