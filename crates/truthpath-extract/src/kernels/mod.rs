//! The few operations that decide the decoder's speed. [`Portable`] writes them in burn's tensor
//! operations for any back end. [`Simd`] replaces them on the CPU, and `Cube` on a GPU.

#[cfg(any(feature = "cuda", feature = "wgpu"))]
pub(crate) mod cube;
mod host;
#[cfg(test)]
mod int16_tests;
mod portable;
mod simd;
mod stepwise;
#[cfg(test)]
mod tests;
mod weights;
pub(crate) mod writes;

use burn::tensor::backend::Backend;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use rayon::prelude::*;
use truthpath_model::architecture::Activation;

pub(crate) use crate::pass::Traffic;
use crate::pass::{Choice, Draw, Later, Pass};
use crate::{Error, Result, TokenScore};
pub(crate) use host::Host;
pub(crate) use portable::Portable;
pub(crate) use simd::{IntegerSet, Simd, int16_row_words};
pub(crate) use weights::{Projection, gain, required};

pub(crate) type Matrix<K> = Tensor<<K as Kernels>::Backend, 2>;
pub(crate) type Vector<K> = Tensor<<K as Kernels>::Backend, 1>;
pub(crate) type Index<K> = Tensor<<K as Kernels>::Backend, 1, Int>;

/// GELU's approximation by tanh is `x × sigmoid(GELU[0] × x + GELU[1] × x³)`.
const GELU: [f32; 2] = [1.595_769_2, 0.071_354_814];

/// For each row and layer, the edge gradients' signed sum and saliency.
type RowGradients = Vec<Vec<[f32; 2]>>;

/// The operations on one device. The residual stream and the results of [`linear`](Self::linear)
/// are f32. Weights, tables, and matrices that only a product or attention will read may be narrower.
pub(crate) trait Kernels: Sized + Send + 'static {
    type Backend: Backend;
    /// Weights in the form that the products want.
    type Linear: Send;
    /// What attention prepares once for a pass.
    type Layout: Send;

    fn device(&self) -> &Device<Self::Backend>;

    /// Everything else must be called from there.
    fn host(&self) -> Host;

    /// The number of rows to compute for `rows` real ones.
    fn padded(&self, rows: usize) -> usize;

    /// Loads projections of one input as one product, their outputs side by side.
    fn load_linear(&self, parts: &[Projection]) -> Result<Self::Linear>;

    /// Loads the two projections of [`gated`](Self::gated).
    fn load_gated(&self, gate: Projection, up: Projection) -> Result<Self::Linear>;

    /// `[rows, inputs]` to `[rows, outputs]`.
    fn linear(&self, input: Matrix<Self>, weights: &Self::Linear) -> Result<Matrix<Self>>;

    /// `activation(gate(input)) × up(input)`.
    fn gated(
        &self,
        input: Matrix<Self>,
        weights: &Self::Linear,
        activation: Activation,
    ) -> Result<Matrix<Self>>;

    fn rms_norm(&self, input: Matrix<Self>, gain: &Vector<Self>, eps: f32) -> Matrix<Self>;

    /// The norm of a block's output, which is added to the residual stream and so stays f32.
    fn norm_update(&self, update: Matrix<Self>, gain: &Vector<Self>, eps: f32) -> Matrix<Self> {
        self.rms_norm(update, gain, eps)
    }

    fn scale(&self, matrix: Matrix<Self>, factor: f32) -> Matrix<Self> {
        matrix * factor
    }

    /// `cap × tanh(matrix / cap)`.
    fn soft_cap(&self, matrix: Matrix<Self>, cap: f32) -> Matrix<Self> {
        (matrix / cap).tanh() * cap
    }

    fn add(&self, hidden: Matrix<Self>, update: Matrix<Self>) -> Matrix<Self> {
        hidden + update
    }

    /// Each row `x` has a row `v` of `vectors`, and the `factors` clear, add and project. If clear is
    /// 1, `x` is first set to 0. It then gains `(add - project × x·v) × v`.
    fn edit(
        &self,
        matrix: Matrix<Self>,
        vectors: Matrix<Self>,
        factors: Matrix<Self>,
    ) -> Matrix<Self> {
        let [clear, add, project] = [0, 1, 2].map(|at| factors.clone().narrow(1, at, 1));
        let cleared = clear.equal_elem(1.0).expand(matrix.dims());
        let matrix = matrix.mask_fill(cleared, 0.0);
        let dots = (matrix.clone() * vectors.clone()).sum_dim(1);
        matrix + vectors * (add - project * dots)
    }

    /// The sum, and its norm.
    fn add_and_norm(
        &self,
        hidden: Matrix<Self>,
        update: Matrix<Self>,
        gain: &Vector<Self>,
        eps: f32,
    ) -> [Matrix<Self>; 2] {
        let sum = hidden + update;
        [sum.clone(), self.rms_norm(sum, gain, eps)]
    }

    /// Splits a product into queries, keys and values, and rotates the first two. The keys and
    /// values are also written to the rows `slots` of their tables.
    fn rotate_and_store(
        &self,
        fused: Matrix<Self>,
        rotary: Rotary<'_, Self::Backend>,
        slots: &Index<Self>,
        tables: [&mut Matrix<Self>; 2],
    ) -> [Matrix<Self>; 3];

    /// A table of the cache. A row is read only after it has been written.
    fn table(&self, rows: usize, width: usize) -> Result<Matrix<Self>>;

    /// Writes these `rows` of the sites, side by side, to the rows `slots` of the table.
    fn capture(
        &self,
        sites: Vec<Matrix<Self>>,
        rows: &Index<Self>,
        slots: &Index<Self>,
        table: &mut Matrix<Self>,
    );

    /// Starts copying a matrix to the host.
    fn fetch(&self, matrix: Matrix<Self>) -> Later<TensorData> {
        let data = matrix.try_into_data();
        Box::new(|| data.map_err(Error::device))
    }

    /// Copies the same rows of each table to the host, as `[tables × padded rows, width]`.
    fn read(&self, tables: &[Matrix<Self>], slots: &Index<Self>) -> Later<TensorData> {
        let rows = |table: &Matrix<Self>| self.select(table.clone(), slots);
        self.fetch(Tensor::cat(tables.iter().map(rows).collect(), 0))
    }

    fn select(&self, matrix: Matrix<Self>, rows: &Index<Self>) -> Matrix<Self> {
        matrix.select(0, rows.clone())
    }

    /// Rows of a table of the cache, in f32.
    fn recall(&self, table: Matrix<Self>, rows: &Index<Self>) -> Matrix<Self> {
        self.select(table, rows).cast(DType::F32)
    }

    /// Looks tokens up in an embedding table that was loaded as a linear layer. `None` if these
    /// kernels rearrange their weights.
    fn embed(&self, _table: &Self::Linear, _tokens: &[u32]) -> Option<Matrix<Self>> {
        None
    }

    /// `group` query heads share a key head.
    fn layout(&self, pass: &Pass<'_>, group: usize, layers: usize) -> Self::Layout;

    /// Causal attention with the pass's interventions, to `[rows, heads × head_dim]`.
    fn attend(
        &self,
        attention: Attention<Self::Backend>,
        pass: &Pass<'_>,
        layout: &Self::Layout,
    ) -> Matrix<Self>;

    /// Scores each target, or the best token where there is none, from `[rows, vocabulary]`.
    fn choose(&self, logits: Matrix<Self>, targets: &[Option<u32>]) -> Result<Later<Vec<Choice>>>;

    /// As [`choose`](Self::choose), but the tokens of some rows are drawn at random.
    fn draw(
        &self,
        logits: Matrix<Self>,
        targets: &[Option<u32>],
        draws: &[Draw],
    ) -> Result<Later<Vec<Choice>>> {
        let (all, vocabulary) = (download(logits.clone())?, logits.dims()[1]);
        let draw = |&(row, sampling, position): &Draw| {
            (
                row,
                sampling.draw(&all[row * vocabulary..][..vocabulary], position),
            )
        };
        let mut targets = targets.to_vec();
        for (row, token) in draws.par_iter().map(draw).collect::<Vec<_>>() {
            targets[row] = Some(token);
        }
        self.choose(logits, &targets)
    }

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

    /// How many kernels and products have been launched, where these kernels count them.
    fn launches(&self) -> u64 {
        0
    }

    fn traffic(&self) -> Traffic {
        Traffic::default()
    }

    fn upload(&self, values: TensorData) -> Matrix<Self> {
        Tensor::from_data(values, self.device())
    }

    fn vector(&self, values: Vec<f32>) -> Vector<Self> {
        let shape = [values.len()];
        Tensor::from_data(TensorData::new(values, shape), self.device())
    }

    /// Uploads row numbers, padded with `filler`.
    fn index(&self, rows: impl Iterator<Item = usize>, filler: usize) -> Index<Self> {
        let mut rows: Vec<i32> = rows.map(|row| row as i32).collect();
        let padded = self.padded(rows.len());
        rows.resize(padded, filler as i32);
        Tensor::from_data(TensorData::new(rows, [padded]), self.device())
    }
}

/// Cosines and sines, each `[rows, head_dim / 2]`.
pub(crate) struct Rotation<B: Backend> {
    pub cos: Tensor<B, 2>,
    pub sin: Tensor<B, 2>,
}

/// What one layer does to each query and key head: a norm in some families, and then a rotation
/// that pairs the head's two halves.
pub(crate) struct Rotary<'a, B: Backend> {
    /// The gains for queries and for keys. A norm spans as many values as its gain: one head, or all.
    pub norms: Option<&'a [Tensor<B, 1>; 2]>,
    pub eps: f32,
    pub rotation: &'a Rotation<B>,
}

/// The operands of one layer's attention.
#[derive(Clone)]
pub(crate) struct Attention<B: Backend> {
    pub layer: usize,
    /// How many keys a query sees, itself included.
    pub window: Option<usize>,
    pub head_dim: usize,
    /// The factor from a query's product with a key to their score.
    pub scale: f32,
    /// Bounds each score, as `cap × tanh(score / cap)`, before anything is hidden.
    pub cap: Option<f32>,
    /// `[rows, heads × head_dim]`.
    pub queries: Tensor<B, 2>,
    /// `[rows, kv_heads × head_dim]`, as are `values`.
    pub keys: Tensor<B, 2>,
    pub values: Tensor<B, 2>,
    /// `[slots, kv_heads × head_dim]`, as are `cached_values`.
    pub cached_keys: Tensor<B, 2>,
    pub cached_values: Tensor<B, 2>,
}

/// `columns` has four values for each target: the best token, its logit, the target's logit, and
/// `ln Σ exp(logit - best logit)`.
fn choices(targets: &[Option<u32>], columns: &[f32]) -> Vec<Choice> {
    let choice = |(target, &[best, top, given, log_sum]): (&Option<u32>, &[f32; 4])| {
        let (token, logit) = target.map_or((best as u32, top), |token| (token, given));
        let log_prob = logit - top - log_sum;
        let score = TokenScore { logit, log_prob };
        Choice { token, score }
    };
    let rows = columns.as_chunks().0;
    targets.iter().zip(rows).map(choice).collect()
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
