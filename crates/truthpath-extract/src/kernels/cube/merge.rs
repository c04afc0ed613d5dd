//! Joins the parts of an attention whose keys were split.

use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::gpu::{Buffer, Gpu, UNITS, array, by_row, rows, width};

/// Each part's mean counts by the total weight of its keys.
#[cube(launch)]
fn merge_kernel<F: Float>(
    splits: &Array<u32>,
    log_totals: &Array<f32>,
    output: &mut Array<F>,
    heads: usize,
    head_dim: usize,
    #[define(F)] _output_format: StorageType,
) {
    let (split, width) = (4 * CUBE_POS_X as usize, heads * head_dim);
    let (first, step) = (splits[split + 1] as usize, splits[split + 2] as usize);
    let row = splits[split] as usize;
    let end = first + step * splits[split + 3] as usize;
    for column in range_stepped(UNIT_POS as usize, width, UNITS) {
        let mut top = f32::min_value();
        for part in range_stepped(first, end, step) {
            top = max(top, log_totals[part * heads + column / head_dim]);
        }
        let mut sum = 0.0f32;
        let mut total = 0.0f32;
        for part in range_stepped(first, end, step) {
            let weight = f32::exp(log_totals[part * heads + column / head_dim] - top);
            sum += weight * f32::cast_from(output[part * width + column]);
            total += weight;
        }
        output[row * width + column] = F::cast_from(sum / total);
    }
}

pub(super) fn merge<R: CubeRuntime>(
    gpu: &Gpu<R>,
    splits: &Buffer<R>,
    log_totals: &Buffer<R>,
    output: &Buffer<R>,
) {
    let (cubes, units) = by_row(rows(splits));
    merge_kernel::launch(
        gpu.count_launch(),
        cubes,
        units,
        array(splits),
        array(log_totals),
        array(output),
        width(log_totals),
        width(output) / width(log_totals),
        output.dtype.into(),
    );
}
