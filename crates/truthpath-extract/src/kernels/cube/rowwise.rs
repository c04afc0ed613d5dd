//! Kernels in which one cube works on one row: sums, norms, and copies between tables.
//! Widths are counted in vectors.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::gpu::{Buffer, Gpu, Index, UNITS, array, by_row, indices, lanes, rows, width};

/// Partial sums are added in two rounds, the second of this many terms.
const GROUPS: usize = 8;

/// The sum of all units' values, in an order that never changes.
#[cube]
fn cube_sum(value: f32) -> f32 {
    let unit = UNIT_POS as usize;
    let mut terms = SharedMemory::<f32>::new(UNITS);
    let mut groups = SharedMemory::<f32>::new(GROUPS);
    terms[unit] = value;
    sync_cube();
    if unit < GROUPS {
        let mut sum = 0.0f32;
        for term in range_stepped(unit, UNITS, GROUPS) {
            sum += terms[term];
        }
        groups[unit] = sum;
    }
    sync_cube();
    let mut total = 0.0f32;
    #[unroll]
    for group in 0..GROUPS {
        total += groups[group];
    }
    total
}

/// Each unit reads only the columns that it would also write.
#[cube]
fn norm_row<F: Float, N: Size>(
    input: &Array<Vector<f32, N>>,
    gain: &Array<Vector<f32, N>>,
    output: &mut Array<Vector<F, N>>,
    width: usize,
    eps: f32,
) {
    let start = CUBE_POS_X as usize * width;
    let mut squares = 0.0f32;
    for column in range_stepped(UNIT_POS as usize, width, UNITS) {
        let values = input[start + column];
        squares += values.dot(values);
    }
    let mean = cube_sum(squares) / f32::cast_from(width * input.vector_size());
    let scale = Vector::<f32, N>::new(1.0f32 / f32::sqrt(mean + eps));
    for column in range_stepped(UNIT_POS as usize, width, UNITS) {
        output[start + column] = Vector::cast_from(input[start + column] * scale * gain[column]);
    }
}

#[cube(launch)]
fn norm_kernel<F: Float, N: Size>(
    input: &Array<Vector<f32, N>>,
    gain: &Array<Vector<f32, N>>,
    output: &mut Array<Vector<F, N>>,
    width: usize,
    eps: f32,
    #[define(F)] _output_format: StorageType,
) {
    norm_row::<F, N>(input, gain, output, width, eps);
}

pub(super) fn norm<R: CubeRuntime>(
    gpu: &Gpu<R>,
    input: &Buffer<R>,
    gain: &Buffer<R>,
    eps: f32,
    dtype: DType,
) -> Buffer<R> {
    let (output, lanes) = (
        gpu.empty(rows(input), width(input), dtype),
        lanes(width(input)),
    );
    let (cubes, units) = by_row(rows(input));
    norm_kernel::launch(
        gpu.count_launch(),
        cubes,
        units,
        lanes,
        array(input),
        array(gain),
        array(&output),
        width(input) / lanes,
        eps,
        dtype.into(),
    );
    output
}

/// `stride` leads from one row of `update` to the next.
#[cube]
fn add_row<N: Size>(
    input: &Array<Vector<f32, N>>,
    update: &Array<Vector<f32, N>>,
    sum: &mut Array<Vector<f32, N>>,
    width: usize,
    stride: usize,
) {
    let row = CUBE_POS_X as usize;
    for column in range_stepped(UNIT_POS as usize, width, UNITS) {
        sum[row * width + column] = input[row * width + column] + update[row * stride + column];
    }
}

#[cube(launch)]
fn add_kernel<N: Size>(
    input: &Array<Vector<f32, N>>,
    update: &Array<Vector<f32, N>>,
    sum: &mut Array<Vector<f32, N>>,
    width: usize,
    stride: usize,
) {
    add_row::<N>(input, update, sum, width, stride);
}

/// An `update` of one row is added to every row.
pub(super) fn add<R: CubeRuntime>(
    gpu: &Gpu<R>,
    input: &Buffer<R>,
    update: &Buffer<R>,
) -> Buffer<R> {
    let (sum, lanes) = (
        gpu.empty(rows(input), width(input), DType::F32),
        lanes(width(input)),
    );
    let ((cubes, units), width) = (by_row(rows(input)), width(input) / lanes);
    let stride = if rows(update) == 1 { 0 } else { width };
    add_kernel::launch(
        gpu.count_launch(),
        cubes,
        units,
        lanes,
        array(input),
        array(update),
        array(&sum),
        width,
        stride,
    );
    sum
}

#[cube(launch)]
fn add_and_norm_kernel<F: Float, N: Size>(
    input: &Array<Vector<f32, N>>,
    update: &Array<Vector<f32, N>>,
    gain: &Array<Vector<f32, N>>,
    sum: &mut Array<Vector<f32, N>>,
    normed: &mut Array<Vector<F, N>>,
    width: usize,
    eps: f32,
    #[define(F)] _normed_format: StorageType,
) {
    add_row::<N>(input, update, sum, width, width);
    norm_row::<F, N>(sum, gain, normed, width, eps);
}

pub(super) fn add_and_norm<R: CubeRuntime>(
    gpu: &Gpu<R>,
    [input, update]: &[Buffer<R>; 2],
    gain: &Buffer<R>,
    eps: f32,
    dtype: DType,
) -> [Buffer<R>; 2] {
    let [sum, normed] =
        [DType::F32, dtype].map(|dtype| gpu.empty(rows(input), width(input), dtype));
    let ((cubes, units), lanes) = (by_row(rows(input)), lanes(width(input)));
    add_and_norm_kernel::launch(
        gpu.count_launch(),
        cubes,
        units,
        lanes,
        array(input),
        array(update),
        array(gain),
        array(&sum),
        array(&normed),
        width(input) / lanes,
        eps,
        dtype.into(),
    );
    [sum, normed]
}

#[cube(launch)]
fn edit_kernel(
    input: &Array<f32>,
    vectors: &Array<f32>,
    factors: &Array<f32>,
    output: &mut Array<f32>,
    width: usize,
) {
    let row = CUBE_POS_X as usize;
    let (start, clears) = (row * width, factors[3 * row] == 1.0f32);
    let mut dot = 0.0f32;
    for column in range_stepped(UNIT_POS as usize, width, UNITS) {
        let value = select(clears, 0.0f32, input[start + column]);
        output[start + column] = value;
        dot += value * vectors[start + column];
    }
    let gain = factors[3 * row + 1] - factors[3 * row + 2] * cube_sum(dot);
    for column in range_stepped(UNIT_POS as usize, width, UNITS) {
        output[start + column] += gain * vectors[start + column];
    }
}

pub(super) fn edit<R: CubeRuntime>(
    gpu: &Gpu<R>,
    [input, vectors, factors]: &[Buffer<R>; 3],
) -> Buffer<R> {
    let output = gpu.empty(rows(input), width(input), DType::F32);
    let (cubes, units) = by_row(rows(input));
    edit_kernel::launch(
        gpu.count_launch(),
        cubes,
        units,
        array(input),
        array(vectors),
        array(factors),
        array(&output),
        width(input),
    );
    output
}

#[cube(launch)]
fn gather_kernel<I: Float, F: Float, N: Size>(
    table: &Array<Vector<I, N>>,
    rows: &Array<i32>,
    output: &mut Array<Vector<F, N>>,
    width: usize,
    first_row: usize,
    #[define(I)] _table_format: StorageType,
    #[define(F)] _output_format: StorageType,
) {
    let row = CUBE_POS_X as usize;
    let (from, to) = (rows[row] as usize * width, (first_row + row) * width);
    for column in range_stepped(UNIT_POS as usize, width, UNITS) {
        output[to + column] = Vector::cast_from(table[from + column]);
    }
}

/// The same rows of each table, one table below the other.
pub(super) fn gather<R: CubeRuntime>(
    gpu: &Gpu<R>,
    tables: &[Buffer<R>],
    rows: &Index<R>,
    dtype: DType,
) -> Buffer<R> {
    let ([count], width) = (rows.dims(), width(&tables[0]));
    let (output, lanes) = (gpu.empty(tables.len() * count, width, dtype), lanes(width));
    for (number, table) in tables.iter().enumerate() {
        let (cubes, units) = by_row(count);
        gather_kernel::launch(
            gpu.count_launch(),
            cubes,
            units,
            lanes,
            array(table),
            indices(rows),
            array(&output),
            width / lanes,
            number * count,
            table.dtype.into(),
            dtype.into(),
        );
    }
    output
}

#[cube(launch)]
fn capture_kernel<F: Float, N: Size>(
    sites: Sequence<Array<Vector<f32, N>>>,
    rows: &Array<i32>,
    slots: &Array<i32>,
    table: &mut Array<Vector<F, N>>,
    width: usize,
    #[define(F)] _table_format: StorageType,
) {
    let from = rows[CUBE_POS_X as usize] as usize * width;
    let to = slots[CUBE_POS_X as usize] as usize * sites.len() * width;
    #[unroll]
    for site in 0..sites.len() {
        let values = sites.index(site);
        for column in range_stepped(UNIT_POS as usize, width, UNITS) {
            table[to + site * width + column] = Vector::cast_from(values[from + column]);
        }
    }
}

pub(super) fn capture<R: CubeRuntime>(
    gpu: &Gpu<R>,
    sites: &[Buffer<R>],
    rows: &Index<R>,
    slots: &Index<R>,
    table: &Buffer<R>,
) {
    let mut sequence = SequenceArg::new();
    sites.iter().for_each(|site| sequence.push(array(site)));
    let ((cubes, units), lanes) = (by_row(rows.dims()[0]), lanes(width(&sites[0])));
    capture_kernel::launch(
        gpu.count_launch(),
        cubes,
        units,
        lanes,
        sequence,
        indices(rows),
        indices(slots),
        array(table),
        width(&sites[0]) / lanes,
        table.dtype.into(),
    );
}
