//! The kernels for Flex, with instructions chosen at run time. A row's result never depends
//! on the other rows of its pass, so batching changes no bit.

mod attention;
mod madd;
mod math;
mod packed;
mod product;
mod quantise;
mod rowwise;

use std::sync::Mutex;

use burn::tensor::{Tensor, TensorData, TensorPrimitive};
use burn_flex::{Flex, FlexDevice, FlexTensor};
use pulp::Arch;
use rayon::prelude::*;
use truthpath_model::architecture::Activation;

use super::stepwise::{self, Stepwise};
use super::{Attention, Index, Kernels, Projection, Rotary, Rotation};
use crate::Result;
use crate::pass::{Choice, Later, Pass};
pub(crate) use madd::IntegerSet;
use packed::Packed;
pub(crate) use quantise::row_words as int16_row_words;

type Matrix = Tensor<Flex, 2>;

/// Rows that one thread takes at a time in the cheap row-wise kernels.
const ROWS_A_TASK: usize = 32;

pub(crate) struct Simd {
    arch: Arch,
    /// Set where the products are in int16. All else is f32.
    integers: Option<IntegerSet>,
    /// Room for a product's strips. Allocated anew, its pages would be faulted in each time.
    strips: Mutex<Vec<u32>>,
}

impl Simd {
    pub fn new(arch: Arch, integers: Option<IntegerSet>) -> Self {
        Self {
            arch,
            integers,
            strips: Mutex::default(),
        }
    }

    /// How many outputs a vector of the products holds.
    pub fn lanes(&self) -> usize {
        (self.integers).map_or_else(|| self.arch.dispatch(Lanes), IntegerSet::lanes)
    }
}

struct Lanes;

impl pulp::WithSimd for Lanes {
    type Output = usize;

    fn with_simd<S: pulp::Simd>(self, _: S) -> usize {
        S::F32_LANES
    }
}

/// A matrix whose rows are contiguous, though there may be gaps between them.
struct Rows {
    tensor: FlexTensor,
    count: usize,
    width: usize,
}

/// A borrowed [`Rows`], cheap to index.
#[derive(Clone, Copy)]
struct View<'a> {
    values: &'a [f32],
    stride: usize,
    width: usize,
}

impl Rows {
    fn new(matrix: Matrix) -> Self {
        let [count, width] = matrix.dims();
        let mut tensor = matrix.into_primitive().tensor();
        if tensor.layout().strides()[0] < 0 || tensor.layout().strides()[1] != 1 {
            tensor = tensor.to_contiguous();
        }
        Self {
            tensor,
            count,
            width,
        }
    }

    fn view(&self) -> View<'_> {
        let layout = self.tensor.layout();
        let values = &self.tensor.storage()[layout.start_offset()..];
        View {
            values,
            stride: layout.strides()[0] as usize,
            width: self.width,
        }
    }

    /// A matrix of the same shape, made row by row in parallel.
    fn map(&self, row: impl Fn(usize, &[f32], &mut [f32]) + Sync) -> Matrix {
        let (input, mut output) = (self.view(), vec![0.0; self.count * self.width]);
        let rows = output
            .par_chunks_mut(self.width)
            .with_min_len(ROWS_A_TASK)
            .enumerate();
        rows.for_each(|(index, output)| row(index, input.row(index), output));
        matrix(output, self.width)
    }
}

impl<'a> View<'a> {
    #[inline(always)]
    fn row(&self, index: usize) -> &'a [f32] {
        &self.values[index * self.stride..][..self.width]
    }
}

fn matrix(values: Vec<f32>, width: usize) -> Matrix {
    let shape = [values.len() / width, width];
    let tensor = FlexTensor::from_data(TensorData::new(values, shape));
    Tensor::from_primitive(TensorPrimitive::Float(tensor))
}

impl Kernels for Simd {
    type Backend = Flex;
    type Linear = Packed;
    type Layout = ();

    fn device(&self) -> &FlexDevice {
        &FlexDevice
    }

    fn host(&self) -> super::Host {
        super::Host::Pool
    }

    fn padded(&self, rows: usize) -> usize {
        rows
    }

    fn load_linear(&self, parts: &[Projection]) -> Result<Packed> {
        Packed::side_by_side(self, parts)
    }

    fn load_gated(&self, gate: Projection, up: Projection) -> Result<Packed> {
        Packed::gated(self, gate, up)
    }

    fn linear(&self, input: Matrix, weights: &Packed) -> Result<Matrix> {
        Ok(product::multiply(self, Rows::new(input), weights, None))
    }

    /// Gated weights apply the gate as each tile of the product leaves the registers.
    fn gated(&self, input: Matrix, weights: &Packed, activation: Activation) -> Result<Matrix> {
        Ok(product::multiply(
            self,
            Rows::new(input),
            weights,
            Some(activation),
        ))
    }

    fn rms_norm(&self, input: Matrix, gain: &Tensor<Flex, 1>, eps: f32) -> Matrix {
        let gain = Rows::new(gain.clone().unsqueeze());
        let gain = gain.view().row(0);
        Rows::new(input).map(|_, input, output| {
            self.arch.dispatch(rowwise::RmsNorm {
                input,
                gain,
                eps,
                output,
            });
        })
    }

    fn soft_cap(&self, matrix: Matrix, cap: f32) -> Matrix {
        Rows::new(matrix).map(|_, input, output| {
            self.arch.dispatch(rowwise::SoftCap { input, cap, output });
        })
    }

    fn rotate_and_store(
        &self,
        fused: Matrix,
        rotary: Rotary<'_, Flex>,
        slots: &Index<Self>,
        tables: [&mut Matrix; 2],
    ) -> [Matrix; 3] {
        stepwise::rotate_and_store(self, fused, rotary, slots, tables)
    }

    fn capture(
        &self,
        sites: Vec<Matrix>,
        rows: &Index<Self>,
        slots: &Index<Self>,
        table: &mut Matrix,
    ) {
        stepwise::capture(self, sites, rows, slots, table);
    }

    /// Zeroed by the allocator, so a row takes no memory until it is used.
    fn table(&self, rows: usize, width: usize) -> Result<Matrix> {
        Ok(matrix(vec![0.0; rows * width], width))
    }

    fn layout(&self, _: &Pass<'_>, _: usize, _: usize) {}

    fn attend(&self, attention: Attention<Flex>, pass: &Pass<'_>, (): &()) -> Matrix {
        attention::attend(self.arch, attention, pass)
    }

    fn choose(&self, logits: Matrix, targets: &[Option<u32>]) -> Result<Later<Vec<Choice>>> {
        let logits = Rows::new(logits);
        let logits = logits.view();
        let choose = |(row, &target)| {
            self.arch.dispatch(rowwise::Choose {
                logits: logits.row(row),
                target,
            })
        };
        let choices = targets.par_iter().enumerate().map(choose).collect();
        Ok(Box::new(|| Ok(choices)))
    }
}

impl Stepwise for Simd {
    fn rotate(&self, heads: Matrix, rotation: &Rotation<Flex>) -> Matrix {
        let (cos, sin) = (
            Rows::new(rotation.cos.clone()),
            Rows::new(rotation.sin.clone()),
        );
        let (cos, sin) = (cos.view(), sin.view());
        Rows::new(heads).map(|row, input, output| {
            rowwise::rotate(input, cos.row(row), sin.row(row), output);
        })
    }

    fn store(&self, table: &mut Matrix, slots: &Index<Self>, rows: Matrix) {
        let (rows, slots) = (Rows::new(rows), slots.to_data());
        table.inplace(|table| {
            let mut table = table.into_primitive().tensor();
            let (values, view) = (table.storage_mut::<f32>(), rows.view());
            for (row, slot) in slots.iter::<i32>().enumerate() {
                values[slot as usize * rows.width..][..rows.width].copy_from_slice(view.row(row));
            }
            Tensor::from_primitive(TensorPrimitive::Float(table))
        });
    }
}
