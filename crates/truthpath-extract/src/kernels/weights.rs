//! A checkpoint's linear layers, on their way to a device.

use burn::tensor::{DType, TensorData};
use half::bf16;
use rayon::prelude::*;
use truthpath_model::{Dtype, Tensor, Weights};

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
        values.copy_from_slice(&weight.to_f32(rows));
    });
    TensorData::new(values, shape).convert_dtype(dtype)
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
