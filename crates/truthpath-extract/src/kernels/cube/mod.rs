//! The kernels for GPUs, written in CubeCL on burn's buffers. Sizes are arguments, so no batch is
//! padded and none compiles or tunes anything. Units share values only through shared memory, so
//! no result depends on the size of a device's planes.

mod attention;
mod choice;
#[cfg(feature = "cuda")]
pub(crate) mod cublas;
mod draw;
mod elementwise;
mod gpu;
mod merge;
mod mma_attention;
mod product;
mod rotary;
mod rowwise;
#[cfg(all(test, feature = "wgpu"))]
mod tests;
mod watch;

use std::sync::Arc;

use burn::tensor::backend::Backend;
use burn::tensor::{DType, Device, Tensor, TensorData, TensorPrimitive};
use burn_cubecl::CubeRuntime;
use burn_cubecl::kernel::into_contiguous;
use truthpath_model::architecture::Activation;

use super::{Attention, Host, Index, Kernels, Projection, Rotary, Traffic, Vector, weights};
use crate::pass::{Choice, Draw, Later, Pass};
use crate::{Precision, Result, TokenScore};
pub(crate) use gpu::{Buffer, CubeBackend};
use gpu::{Gpu, Matrix, buffer, matrix};
pub(crate) use product::{Burn, Product};
pub(crate) use watch::Afterwards;

/// The text of every kernel. CubeCL finds a compiled kernel by its name alone, so what it has cached
/// is good only for this text.
#[cfg(feature = "cuda")]
pub(crate) const SOURCES: [&str; 8] = [
    include_str!("attention.rs"),
    include_str!("choice.rs"),
    include_str!("draw.rs"),
    include_str!("elementwise.rs"),
    include_str!("merge.rs"),
    include_str!("mma_attention.rs"),
    include_str!("rotary.rs"),
    include_str!("rowwise.rs"),
];

pub(crate) struct Cube<R: CubeRuntime> {
    gpu: Gpu<R>,
    /// The format of weights, tables and the inputs of products.
    dtype: DType,
    product: Arc<dyn Product<R>>,
}

pub(crate) struct Linear<R: CubeRuntime> {
    /// `[outputs, inputs]`, as stored: tensor cores want both operands contiguous along the inputs.
    weight: Buffer<R>,
    /// `[1, outputs]`.
    bias: Option<Buffer<R>>,
}

impl<R: CubeRuntime> Cube<R> {
    pub fn new(device: R::Device, precision: Precision, product: Arc<dyn Product<R>>) -> Self {
        Self {
            gpu: Gpu::new(device),
            dtype: weights::dtype(precision),
            product,
        }
    }

    /// Weights and tables are allocated at their exact size, outside the pools' large pages.
    fn persistent(&self, allocate: impl Fn() -> Buffer<R> + Send) -> Buffer<R> {
        let device = &self.gpu.device;
        CubeBackend::<R>::memory_persistent_allocations(device, (), move |()| allocate())
    }

    fn multiply(&self, input: Matrix<R>, weights: &Linear<R>, dtype: DType) -> Result<Buffer<R>> {
        let mut input = buffer(input);
        // Only where no norm comes before a block.
        if input.dtype != self.dtype {
            input = elementwise::scale(&self.gpu, &input, 1.0, self.dtype);
        }
        let output = self
            .gpu
            .empty(gpu::rows(&input), gpu::rows(&weights.weight), dtype);
        self.gpu.count_launch();
        self.product.multiply(&input, &weights.weight, &output)?;
        Ok(output)
    }
}

impl<R: CubeRuntime> Kernels for Cube<R> {
    type Backend = CubeBackend<R>;
    type Linear = Linear<R>;
    type Layout = attention::Layout<R>;

    fn device(&self) -> &Device<Self::Backend> {
        &self.gpu.device
    }

    fn host(&self) -> Host {
        Host::Gpu(self.gpu.thread.clone())
    }

    fn padded(&self, rows: usize) -> usize {
        rows
    }

    fn load_linear(&self, parts: &[Projection]) -> Result<Linear<R>> {
        let weight = self.persistent(|| self.gpu.upload(weights::stack(parts, self.dtype)));
        let bias = weights::bias(parts).map(|bias| self.gpu.upload(bias));
        self.gpu.finish_uploads()?;
        parts.iter().for_each(|part| part.weight.release());
        Ok(Linear { weight, bias })
    }

    fn load_gated(&self, gate: Projection, up: Projection) -> Result<Linear<R>> {
        self.load_linear(&[gate, up])
    }

    fn linear(&self, input: Matrix<R>, weights: &Linear<R>) -> Result<Matrix<R>> {
        let product = self.multiply(input, weights, DType::F32)?;
        Ok(matrix(match &weights.bias {
            Some(bias) => rowwise::add(&self.gpu, &product, bias),
            None => product,
        }))
    }

    fn gated(
        &self,
        input: Matrix<R>,
        weights: &Linear<R>,
        activation: Activation,
    ) -> Result<Matrix<R>> {
        // The widest matrix of a layer stays narrow, unless a bias has to be added to it.
        let both = match weights.bias {
            Some(_) => buffer(self.linear(input, weights)?),
            None => self.multiply(input, weights, self.dtype)?,
        };
        Ok(matrix(elementwise::gate(
            &self.gpu, &both, activation, self.dtype,
        )))
    }

    fn rms_norm(&self, input: Matrix<R>, gain: &Vector<Self>, eps: f32) -> Matrix<R> {
        let (input, gain) = (buffer(input), buffer(gain.clone()));
        matrix(rowwise::norm(&self.gpu, &input, &gain, eps, self.dtype))
    }

    fn norm_update(&self, update: Matrix<R>, gain: &Vector<Self>, eps: f32) -> Matrix<R> {
        let (update, gain) = (buffer(update), buffer(gain.clone()));
        matrix(rowwise::norm(&self.gpu, &update, &gain, eps, DType::F32))
    }

    fn scale(&self, input: Matrix<R>, factor: f32) -> Matrix<R> {
        matrix(elementwise::scale(
            &self.gpu,
            &buffer(input),
            factor,
            DType::F32,
        ))
    }

    fn soft_cap(&self, input: Matrix<R>, cap: f32) -> Matrix<R> {
        matrix(elementwise::soft_cap(&self.gpu, &buffer(input), cap))
    }

    fn add(&self, hidden: Matrix<R>, update: Matrix<R>) -> Matrix<R> {
        matrix(rowwise::add(&self.gpu, &buffer(hidden), &buffer(update)))
    }

    fn edit(&self, input: Matrix<R>, vectors: Matrix<R>, factors: Matrix<R>) -> Matrix<R> {
        matrix(rowwise::edit(
            &self.gpu,
            &[input, vectors, factors].map(buffer),
        ))
    }

    fn add_and_norm(
        &self,
        hidden: Matrix<R>,
        update: Matrix<R>,
        gain: &Vector<Self>,
        eps: f32,
    ) -> [Matrix<R>; 2] {
        let (terms, gain) = ([hidden, update].map(buffer), buffer(gain.clone()));
        rowwise::add_and_norm(&self.gpu, &terms, &gain, eps, self.dtype).map(matrix)
    }

    fn rotate_and_store(
        &self,
        fused: Matrix<R>,
        rotary: Rotary<'_, Self::Backend>,
        slots: &Index<Self>,
        tables: [&mut Matrix<R>; 2],
    ) -> [Matrix<R>; 3] {
        let tables = tables.map(|table| buffer(table.clone()));
        rotary::rotate_and_store(&self.gpu, &buffer(fused), rotary, slots, &tables).map(matrix)
    }

    fn table(&self, rows: usize, width: usize) -> Result<Matrix<R>> {
        let table = self.persistent(|| self.gpu.empty(rows, width, self.dtype));
        Ok(matrix(table))
    }

    fn capture(
        &self,
        sites: Vec<Matrix<R>>,
        rows: &Index<Self>,
        slots: &Index<Self>,
        table: &mut Matrix<R>,
    ) {
        let sites: Vec<_> = sites.into_iter().map(buffer).collect();
        rowwise::capture(&self.gpu, &sites, rows, slots, &buffer(table.clone()));
    }

    fn fetch(&self, matrix: Matrix<R>) -> Later<TensorData> {
        self.gpu.download(into_contiguous(buffer(matrix)))
    }

    fn read(&self, tables: &[Matrix<R>], slots: &Index<Self>) -> Later<TensorData> {
        let tables: Vec<_> = tables.iter().cloned().map(buffer).collect();
        let rows = rowwise::gather(&self.gpu, &tables, slots, self.dtype);
        self.gpu.download(rows)
    }

    fn select(&self, source: Matrix<R>, rows: &Index<Self>) -> Matrix<R> {
        let dtype = source.dtype();
        matrix(rowwise::gather(&self.gpu, &[buffer(source)], rows, dtype))
    }

    fn recall(&self, table: Matrix<R>, rows: &Index<Self>) -> Matrix<R> {
        matrix(rowwise::gather(
            &self.gpu,
            &[buffer(table)],
            rows,
            DType::F32,
        ))
    }

    fn embed(&self, table: &Linear<R>, tokens: &[u32]) -> Option<Matrix<R>> {
        let rows = self.index(tokens.iter().map(|&token| token as usize), 0);
        let table = std::slice::from_ref(&table.weight);
        Some(matrix(rowwise::gather(&self.gpu, table, &rows, DType::F32)))
    }

    fn layout(&self, pass: &Pass<'_>, group: usize, layers: usize) -> Self::Layout {
        attention::Layout::new(&self.gpu, pass, group, layers)
    }

    fn attend(
        &self,
        attention: Attention<Self::Backend>,
        _: &Pass<'_>,
        layout: &Self::Layout,
    ) -> Matrix<R> {
        matrix(attention::attend(&self.gpu, attention, layout))
    }

    fn choose(&self, logits: Matrix<R>, targets: &[Option<u32>]) -> Result<Later<Vec<Choice>>> {
        self.draw(logits, targets, &[])
    }

    fn draw(
        &self,
        logits: Matrix<R>,
        targets: &[Option<u32>],
        draws: &[Draw],
    ) -> Result<Later<Vec<Choice>>> {
        let tokens = targets.iter().map(|it| it.map_or(-1, |token| token as i32));
        let tokens = TensorData::new(tokens.collect(), [targets.len()]);
        let (tokens, logits) = (
            Tensor::from_primitive(self.gpu.upload(tokens)),
            buffer(logits),
        );
        if !draws.is_empty() {
            draw::draw(&self.gpu, &logits, draws, &tokens);
        }
        let columns = (self.gpu).download(choice::choose(&self.gpu, &logits, &tokens));
        let choice = |&[token, top, logit, log_sum]: &[f32; 4]| Choice {
            token: token as u32,
            score: TokenScore {
                logit,
                log_prob: logit - top - log_sum,
            },
        };
        Ok(Box::new(move || {
            let columns: Vec<f32> = columns()?.iter().collect();
            Ok(columns.as_chunks().0.iter().map(choice).collect())
        }))
    }

    fn traffic(&self) -> Traffic {
        self.gpu.traffic()
    }

    fn launches(&self) -> u64 {
        self.gpu.launches()
    }

    fn upload(&self, values: TensorData) -> Matrix<R> {
        matrix(self.gpu.upload(values))
    }

    fn vector(&self, values: Vec<f32>) -> Vector<Self> {
        let shape = [values.len()];
        let values = TensorData::new(values, shape);
        Tensor::from_primitive(TensorPrimitive::Float(self.gpu.upload(values)))
    }

    fn index(&self, rows: impl Iterator<Item = usize>, _: usize) -> Index<Self> {
        let rows: Vec<i32> = rows.map(|row| row as i32).collect();
        let shape = [rows.len()];
        Tensor::from_primitive(self.gpu.upload(TensorData::new(rows, shape)))
    }
}
