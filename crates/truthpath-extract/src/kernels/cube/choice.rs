//! Reduces each row of logits to a token and its score.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::gpu::{Buffer, Gpu, Index, UNITS, array, by_row, indices, lanes, width};

/// Each unit finds the best of its own columns, and the first unit joins them. Of equal logits the
/// lowest token wins. A logit that is not a number spoils the sum, as it should.
#[cube(launch)]
fn choice_kernel<N: Size>(
    logits: &Array<Vector<f32, N>>,
    given: &Array<i32>,
    output: &mut Array<f32>,
    width: usize,
) {
    let (row, unit) = (CUBE_POS_X as usize, UNIT_POS as usize);
    let lanes = logits.vector_size();
    let target = given[row];
    let mut top = f32::min_value();
    let mut best = 0usize;
    let mut total = 0.0f32;
    for column in range_stepped(unit, width, UNITS) {
        let values = logits[row * width + column];
        #[unroll]
        for lane in 0..lanes {
            let (logit, token) = (values[lane], column * lanes + lane);
            if logit > top {
                total *= f32::exp(top - logit);
                top = logit;
                best = token;
            }
            total += f32::exp(logit - top);
            if token as i32 == target {
                output[4 * row + 2] = logit;
            }
        }
    }

    let mut tops = SharedMemory::<f32>::new(UNITS);
    let mut bests = SharedMemory::<usize>::new(UNITS);
    let mut totals = SharedMemory::<f32>::new(UNITS);
    tops[unit] = top;
    bests[unit] = best;
    totals[unit] = total;
    sync_cube();
    if unit == 0 {
        for other in 1..UNITS {
            if tops[other] > top || (tops[other] == top && bests[other] < best) {
                top = tops[other];
                best = bests[other];
            }
        }
        total = 0.0f32;
        for other in 0..UNITS {
            total += totals[other] * f32::exp(tops[other] - top);
        }
        output[4 * row] = f32::cast_from(select(target < 0, best as i32, target));
        if target < 0 {
            output[4 * row + 2] = top;
        }
        output[4 * row + 1] = top;
        output[4 * row + 3] = f32::ln(total);
    }
}

/// `given` has each row's token, or -1 for the best. For each row it gives that token, the best logit,
/// the token's logit, and `ln Σ exp(logit - best logit)`.
pub(super) fn choose<R: CubeRuntime>(
    gpu: &Gpu<R>,
    logits: &Buffer<R>,
    given: &Index<R>,
) -> Buffer<R> {
    let ([rows], lanes) = (given.dims(), lanes(width(logits)));
    let (output, (cubes, units)) = (gpu.empty(rows, 4, DType::F32), by_row(rows));
    choice_kernel::launch(
        gpu.count_launch(),
        cubes,
        units,
        lanes,
        array(logits),
        indices(given),
        array(&output),
        width(logits) / lanes,
    );
    output
}
