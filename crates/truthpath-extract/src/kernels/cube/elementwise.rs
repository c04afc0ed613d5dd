//! Kernels that treat each value by itself: the gate, scaling and the soft cap. One cube works on
//! one row, and widths are counted in vectors.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;
use truthpath_model::architecture::Activation;

use super::gpu::{Buffer, Gpu, UNITS, array, by_row, lanes, rows, width};
use crate::kernels::GELU;

/// Either activation is `x × sigmoid(linear × x + cubic × x³)`.
#[cube(launch)]
fn gate_kernel<I: Float, F: Float, N: Size>(
    both: &Array<Vector<I, N>>,
    output: &mut Array<Vector<F, N>>,
    width: usize,
    linear: f32,
    cubic: f32,
    #[define(I)] _both_format: StorageType,
    #[define(F)] _output_format: StorageType,
) {
    let (start, one) = (CUBE_POS_X as usize * width, Vector::<f32, N>::new(1.0f32));
    for column in range_stepped(UNIT_POS as usize, width, UNITS) {
        let gate = Vector::<f32, N>::cast_from(both[2 * start + column]);
        let up = Vector::<f32, N>::cast_from(both[2 * start + width + column]);
        let slope = Vector::<f32, N>::new(cubic) * gate * gate + Vector::<f32, N>::new(linear);
        // CubeCL's CUDA source for a negated vector does not compile.
        let decay = Vector::exp(gate * slope * Vector::new(-1.0f32));
        output[start + column] = Vector::cast_from(gate / (one + decay) * up);
    }
}

/// `both` holds the gate's product and then the up projection's in each row.
pub(super) fn gate<R: CubeRuntime>(
    gpu: &Gpu<R>,
    both: &Buffer<R>,
    activation: Activation,
    dtype: DType,
) -> Buffer<R> {
    let output = gpu.empty(rows(both), width(both) / 2, dtype);
    let ((cubes, units), lanes) = (by_row(rows(both)), lanes(width(&output)));
    let [linear, cubic] = match activation {
        Activation::Silu => [1.0, 0.0],
        Activation::Gelu => GELU,
    };
    gate_kernel::launch(
        gpu.count_launch(),
        cubes,
        units,
        lanes,
        array(both),
        array(&output),
        width(&output) / lanes,
        linear,
        cubic,
        both.dtype.into(),
        dtype.into(),
    );
    output
}

#[cube(launch)]
fn scale_kernel<F: Float, N: Size>(
    input: &Array<Vector<f32, N>>,
    output: &mut Array<Vector<F, N>>,
    width: usize,
    factor: f32,
    #[define(F)] _output_format: StorageType,
) {
    let (start, factors) = (CUBE_POS_X as usize * width, Vector::<f32, N>::new(factor));
    for column in range_stepped(UNIT_POS as usize, width, UNITS) {
        output[start + column] = Vector::cast_from(input[start + column] * factors);
    }
}

/// `input` is f32.
pub(super) fn scale<R: CubeRuntime>(
    gpu: &Gpu<R>,
    input: &Buffer<R>,
    factor: f32,
    dtype: DType,
) -> Buffer<R> {
    let output = gpu.empty(rows(input), width(input), dtype);
    let ((cubes, units), lanes) = (by_row(rows(input)), lanes(width(input)));
    scale_kernel::launch(
        gpu.count_launch(),
        cubes,
        units,
        lanes,
        array(input),
        array(&output),
        width(input) / lanes,
        factor,
        dtype.into(),
    );
    output
}

#[cube(launch)]
fn soft_cap_kernel<N: Size>(
    input: &Array<Vector<f32, N>>,
    output: &mut Array<Vector<f32, N>>,
    width: usize,
    cap: f32,
) {
    let (start, caps) = (CUBE_POS_X as usize * width, Vector::<f32, N>::new(cap));
    for column in range_stepped(UNIT_POS as usize, width, UNITS) {
        let bounded = Vector::tanh(input[start + column] / caps);
        output[start + column] = bounded * caps;
    }
}

pub(super) fn soft_cap<R: CubeRuntime>(gpu: &Gpu<R>, input: &Buffer<R>, cap: f32) -> Buffer<R> {
    let output = gpu.empty(rows(input), width(input), DType::F32);
    let ((cubes, units), lanes) = (by_row(rows(input)), lanes(width(input)));
    soft_cap_kernel::launch(
        gpu.count_launch(),
        cubes,
        units,
        lanes,
        array(input),
        array(&output),
        width(input) / lanes,
        cap,
    );
    output
}
