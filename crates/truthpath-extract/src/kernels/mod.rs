//! The few operations that decide the decoder's speed. [`Portable`] writes them in burn's tensor
//! operations for any back end; [`Simd`] replaces them on the CPU.

mod portable;
mod simd;
#[cfg(test)]
mod tests;

use burn_tensor::backend::Backend;
use burn_tensor::{DType, Device, Int, Tensor, TensorData};
use truthpath_model::Weights;

use crate::pass::{Choice, Pass};
use crate::{Error, Result};
pub(crate) use portable::Portable;
pub(crate) use simd::Simd;

pub(crate) type Matrix<K> = Tensor<<K as Kernels>::Backend, 2>;
pub(crate) type Index<K> = Tensor<<K as Kernels>::Backend, 1, Int>;

/// For each row and layer, the edge gradients' signed sum and saliency.
type RowGradients = Vec<Vec<[f32; 2]>>;

/// The operations on one device. Matrices are f32 on the way in and out; only weights, tables and
/// the inside of products may be narrower.
pub(crate) trait Kernels: Sized + Send + 'static {
    type Backend: Backend;
    /// Weights in the form that the products want.
    type Linear: Send;
    /// What attention prepares once for a pass.
    type Layout;

    fn device(&self) -> &Device<Self::Backend>;

    /// Runs a whole pass on the thread that suits these kernels.
    fn host<T: Send>(pass: impl FnOnce() -> T + Send) -> T {
        pass()
    }

    /// The number of rows to compute for `rows` real ones.
    fn padded(&self, rows: usize) -> usize;

    /// Loads projections of one input as one product, their outputs side by side.
    fn load_linear(&self, parts: &[Projection]) -> Result<Self::Linear>;

    /// Loads the two projections of [`swiglu`](Self::swiglu).
    fn load_gated(&self, gate: Projection, up: Projection) -> Result<Self::Linear>;

    /// `[rows, inputs]` to `[rows, outputs]`.
    fn linear(&self, input: Matrix<Self>, weights: &Self::Linear) -> Matrix<Self>;

    /// `silu(gate(input)) × up(input)`.
    fn swiglu(&self, input: Matrix<Self>, weights: &Self::Linear) -> Matrix<Self>;

    fn rms_norm(
        &self,
        input: Matrix<Self>,
        gain: &Tensor<Self::Backend, 1>,
        eps: f32,
    ) -> Matrix<Self>;

    /// Rotary embedding of `[rows, heads × head_dim]`, pairing each head's two halves.
    fn rotate(&self, heads: Matrix<Self>, rotation: &Rotation<Self::Backend>) -> Matrix<Self>;

    /// A zeroed table of the cache.
    fn table(&self, rows: usize, width: usize) -> Matrix<Self>;

    /// Overwrites the table's rows `slots`, in place.
    fn store(&self, table: &mut Matrix<Self>, slots: &Index<Self>, rows: Matrix<Self>);

    fn layout(&self, pass: &Pass<'_>, layers: usize) -> Self::Layout;

    /// Causal attention with the pass's interventions, to `[rows, heads × head_dim]`.
    fn attend(
        &self,
        attention: Attention<Self::Backend>,
        pass: &Pass<'_>,
        layout: &Self::Layout,
    ) -> Matrix<Self>;

    /// Scores each target, or the best token where there is none, from `[rows, vocabulary]`.
    fn choose(&self, logits: Matrix<Self>, targets: &[Option<u32>]) -> Result<Vec<Choice>>;

    /// Differentiates `objective` on the edges of the pass that made `layouts`, one for each stage.
    /// `None` if these kernels cannot.
    fn edge_gradients(
        &self,
        _objective: Tensor<Self::Backend, 1>,
        _layouts: &[Self::Layout],
        _layers: usize,
    ) -> Result<Option<RowGradients>> {
        Ok(None)
    }

    fn vector(&self, weights: &truthpath_model::Tensor) -> Tensor<Self::Backend, 1> {
        Tensor::from_data(
            TensorData::new(weights.to_f32(0..1), [weights.columns()]),
            self.device(),
        )
    }

    /// Uploads row numbers, padded with `filler`.
    fn index(&self, rows: impl Iterator<Item = usize>, filler: usize) -> Index<Self> {
        let mut rows: Vec<i32> = rows.map(|row| row as i32).collect();
        let padded = self.padded(rows.len());
        rows.resize(padded, filler as i32);
        Tensor::from_data(TensorData::new(rows, [padded]), self.device())
    }
}

/// A linear layer in the checkpoint.
pub(crate) struct Projection {
    /// `[outputs, inputs]`.
    weight: truthpath_model::Tensor,
    bias: Option<truthpath_model::Tensor>,
}

impl Projection {
    pub fn named(weights: &Weights, name: &str) -> Result<Self> {
        Ok(Self {
            weight: required(weights, &format!("{name}.weight"))?,
            bias: weights.tensor(&format!("{name}.bias")),
        })
    }

    /// The bias, which is zero where the checkpoint has none.
    fn bias_values(&self) -> Vec<f32> {
        self.bias
            .as_ref()
            .map_or_else(|| vec![0.0; self.weight.rows()], |bias| bias.to_f32(0..1))
    }
}

/// The cosines and sines of a pass's positions, each `[rows, head_dim / 2]`.
pub(crate) struct Rotation<B: Backend> {
    cos: Tensor<B, 2>,
    sin: Tensor<B, 2>,
}

impl<B: Backend> Rotation<B> {
    /// Angles are f32 and made on the host: bf16 cannot even count positions past 256.
    pub fn new(kernels: &impl Kernels<Backend = B>, pass: &Pass<'_>, frequencies: &[f32]) -> Self {
        let shape = [kernels.padded(pass.tokens.len()), frequencies.len()];
        let table = |function: fn(f32) -> f32| {
            let row = |position| {
                frequencies
                    .iter()
                    .map(move |f| function(position as f32 * f))
            };
            let mut values: Vec<f32> = pass.positions().flat_map(row).collect();
            values.resize(shape[0] * shape[1], 0.0);
            Tensor::from_data(TensorData::new(values, shape), kernels.device())
        };
        Self {
            cos: table(f32::cos),
            sin: table(f32::sin),
        }
    }
}

/// The operands of one layer's attention.
#[derive(Clone)]
pub(crate) struct Attention<B: Backend> {
    pub layer: usize,
    /// How many keys a query sees, itself included.
    pub window: Option<usize>,
    pub head_dim: usize,
    /// `[rows, heads × head_dim]`.
    pub queries: Tensor<B, 2>,
    /// `[rows, kv_heads × head_dim]`, as are `values`.
    pub keys: Tensor<B, 2>,
    pub values: Tensor<B, 2>,
    /// `[slots, kv_heads × head_dim]`, as are `cached_values`.
    pub cached_keys: Tensor<B, 2>,
    pub cached_values: Tensor<B, 2>,
}

pub(crate) fn required(weights: &Weights, name: &str) -> Result<truthpath_model::Tensor> {
    let missing = || Error::Setting(format!("the checkpoint has no tensor {name}"));
    weights.tensor(name).ok_or_else(missing)
}

/// Copies a tensor to the host as f32, waiting for the device.
pub(crate) fn download<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Result<Vec<f32>> {
    let data = tensor
        .cast(DType::F32)
        .try_into_data()
        .map_err(Error::device)?;
    data.into_vec()
        .map_err(|error| Error::device(format!("{error:?}")))
}
