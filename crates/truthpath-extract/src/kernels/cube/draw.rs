//! Draws a token from a row of logits, as [`Sampling::draw`](crate::Sampling) does on the host.
//!
//! The token is the one at which the running sum of the weights reaches a given mass. Instead of
//! sorting, each token gets a key that orders it, and the wanted key is found one digit at a time.

use burn::tensor::TensorData;
use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::gpu::{Buffer, Gpu, Index, UNITS, array, by_row, indices, width};
use crate::pass::Draw;

const DIGITS: usize = 16;
/// A key is eight digits that fall with the weight, and then six of the token's number.
const WEIGHT_ROUNDS: u32 = 8;
const ROUNDS: u32 = 14;

/// `draws` has the row, the temperature, `top_p` and the random share for each cube.
#[cube(launch)]
fn draw_kernel(logits: &Array<f32>, draws: &Array<f32>, tokens: &mut Array<i32>, width: usize) {
    let (own, unit) = (4 * CUBE_POS_X as usize, UNIT_POS as usize);
    let (row, temperature) = (usize::cast_from(draws[own]), draws[own + 1]);
    let is_sorted = draws[own + 2] < 1.0f32;
    let mut sums = SharedMemory::<f32>::new(comptime![DIGITS * UNITS]);
    let mut totals = SharedMemory::<f32>::new(DIGITS);

    let mut top = f32::min_value();
    for token in range_stepped(unit, width, UNITS) {
        top = max(top, logits[row * width + token]);
    }
    sums[unit] = top;
    sync_cube();
    for other in 0..UNITS {
        top = max(top, sums[other]);
    }
    sync_cube();

    // With `top_p`, a first search finds the mass of the likeliest tokens that reach it.
    let mut whole = 0.0f32;
    let mut found = 0u32;
    let first_search = select(is_sorted, 0usize, 1usize);
    let first_round = select(is_sorted, 0u32, WEIGHT_ROUNDS);
    for search in first_search..2usize {
        let mut found_weight = 0u32;
        let mut before = 0.0f32;
        let mut reached = 0.0f32;
        found = 0u32;
        for round in first_round..ROUNDS {
            let is_of_weight = round < WEIGHT_ROUNDS;
            let shift = 4 * (select(is_of_weight, WEIGHT_ROUNDS, ROUNDS) - 1 - round);
            #[unroll]
            for digit in 0..DIGITS {
                sums[digit * UNITS + unit] = 0.0f32;
            }
            for token in range_stepped(unit, width, UNITS) {
                let weight = f32::exp((logits[row * width + token] - top) / temperature);
                let rank = select(is_sorted, u32::reinterpret(weight) ^ u32::MAX, 0u32);
                let key = select(is_of_weight, rank, token as u32) >> shift;
                let prefix = select(is_of_weight, found_weight, found);
                if key >> 4 == prefix && (is_of_weight || rank == found_weight) {
                    sums[(key & 15) as usize * UNITS + unit] += weight;
                }
            }
            sync_cube();
            if unit < DIGITS {
                let mut total = 0.0f32;
                for other in 0..UNITS {
                    total += sums[unit * UNITS + other];
                }
                totals[unit] = total;
            }
            sync_cube();

            if search == first_search && round == first_round {
                for digit in 0..DIGITS {
                    whole += totals[digit];
                }
            }
            // If rounding leaves the mass out of reach, the last digit with any weight is taken.
            let mass = whole * draws[own + 2 + search];
            let mut chosen = 0u32;
            let mut running = before;
            let mut is_reached = false;
            for digit in 0..DIGITS {
                if !is_reached && totals[digit] > 0.0f32 {
                    chosen = digit as u32;
                    before = running;
                    running += totals[digit];
                    is_reached = running >= mass;
                }
            }
            reached = running;
            if is_of_weight {
                found_weight = 16 * found_weight + chosen;
            } else {
                found = 16 * found + chosen;
            }
        }
        whole = reached;
    }
    if unit == 0 {
        tokens[row] = found as i32;
    }
}

/// Writes each drawn row's token into `tokens`.
pub(super) fn draw<R: CubeRuntime>(
    gpu: &Gpu<R>,
    logits: &Buffer<R>,
    draws: &[Draw],
    tokens: &Index<R>,
) {
    let numbers = draws.iter().flat_map(|&(row, sampling, position)| {
        let share = sampling.share(position) as f32;
        [row as f32, sampling.temperature, sampling.top_p, share]
    });
    let described = gpu.upload(TensorData::new(numbers.collect(), [draws.len(), 4]));
    let (cubes, units) = by_row(draws.len());
    draw_kernel::launch(
        gpu.count_launch(),
        cubes,
        units,
        array(logits),
        array(&described),
        indices(tokens),
        width(logits),
    );
}
