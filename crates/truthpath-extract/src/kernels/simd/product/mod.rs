//! The matrix product on packed weights.
//!
//! A *strip* of a few input rows meets one panel at a time, with the whole sum held in registers.
//! A task is a band of strips that fits the L2 cache, against a run of panels.

mod float;
mod int16;

use std::ops::Range;
use std::sync::PoisonError;

use pulp::{Arch, Simd};
use rayon::prelude::*;
use truthpath_model::architecture::Activation;

use super::madd::{IntegerSet, with_madd};
use super::math::activate;
use super::packed::{Format, Packed};
use super::quantise::quantise;
use super::{Matrix, Rows, View, matrix};

const BAND_BYTES: usize = 400 << 10;
/// Fewer strips than this would not pay for fetching a panel.
const BAND_MIN_STRIPS: usize = 4;
/// A product ends with its slowest thread, so the last tasks must be short.
const TASKS_A_THREAD: usize = 16;
const LINE_WORDS: usize = 16;

/// Input rows, interleaved as the weights' format wants them.
struct Strip<'a> {
    rows: usize,
    words: &'a [u32],
}

struct Task<'a> {
    weights: &'a Packed,
    gate: Option<Activation>,
    strips: &'a [Strip<'a>],
    panels: Range<usize>,
    /// For each row of the strips, the columns that the panels make.
    output: Vec<&'a mut [f32]>,
}

/// One strip against one panel.
struct Tile<'a, 'b> {
    weights: &'a Packed,
    gate: Option<Activation>,
    panel: usize,
    strip: &'a [u32],
    /// The tile's part of the next panel. Fetching it now hides the trip to memory.
    ahead: &'a [u32],
    column: usize,
    output: &'a mut [&'b mut [f32]],
}

/// Evaluates `$body` with the tile's rows as the constant `$name`, so that its sums stay in registers.
macro_rules! with_rows {
    ($tile:expr, $name:ident => $body:expr) => {
        with_rows!($tile, $name => $body; 1 2 3 4 5 6 7 8 9 10 11 12)
    };
    ($tile:expr, $name:ident => $body:expr; $($rows:literal)*) => {
        match $tile.output.len() {
            $($rows => {
                const $name: usize = $rows;
                $body
            })*
            _ => unreachable!("a strip has 1 to 12 rows"),
        }
    };
}
use with_rows;

/// `0..total` in `parts` runs whose lengths differ by at most one.
fn even_parts(total: usize, parts: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..parts).map(move |part| part * total / parts..(part + 1) * total / parts)
}

/// Gated weights need a `gate`, and others must have none.
pub(super) fn multiply(
    kernels: &super::Simd,
    input: Rows,
    weights: &Packed,
    gate: Option<Activation>,
) -> Matrix {
    let (arch, count) = (kernels.arch, input.count);
    let (strip_rows, row_words) = match weights.format {
        Format::Int16(set) => (set.strip_rows(), weights.row_words),
        _ => (float::strip_rows(arch), float::row_words(input.width)),
    };
    let mut space = (kernels.strips.lock()).unwrap_or_else(PoisonError::into_inner);
    if space.len() < count * row_words {
        *space = vec![0; count * row_words];
    }
    let mut space = &mut space[..];
    // Strips of nearly equal height: a last one of one or two rows would wait on its own sums.
    let pieces: Vec<_> = even_parts(count, count.div_ceil(strip_rows))
        .filter_map(|rows| Some((space.split_off_mut(..rows.len() * row_words)?, rows)))
        .collect();
    let (view, pieces) = (input.view(), pieces.into_par_iter().with_min_len(2));
    let strips: Vec<_> = pieces
        .map(|(words, rows)| Strip::new(arch, weights.format, view, rows, words))
        .collect();
    // The output can take its memory.
    drop(input);

    let strip_bytes = strip_rows * row_words * size_of::<u32>();
    let bands = strips
        .len()
        .div_ceil((BAND_BYTES / strip_bytes).max(BAND_MIN_STRIPS));
    let runs = rayon::current_num_threads() * TASKS_A_THREAD.div_ceil(bands);
    let runs = even_parts(weights.panel_count(), runs.min(weights.panel_count()));

    let mut output = vec![0.0; count * weights.outputs];
    let mut rows = output.chunks_exact_mut(weights.outputs);
    let mut tasks = Vec::new();
    for band in even_parts(strips.len(), bands) {
        let (strips, first) = (&strips[band], tasks.len());
        tasks.extend(runs.clone().map(|panels| Task {
            weights,
            gate,
            strips,
            panels,
            output: Vec::new(),
        }));
        for mut row in rows
            .by_ref()
            .take(strips.iter().map(|strip| strip.rows).sum())
        {
            for task in &mut tasks[first..] {
                let columns = row.len().min(task.panels.len() * weights.panel_outputs());
                task.output.extend(row.split_off_mut(..columns));
            }
        }
    }
    tasks
        .into_par_iter()
        .with_max_len(1)
        .for_each(|task| task.run(arch));
    matrix(output, weights.outputs)
}

impl<'a> Strip<'a> {
    fn new(
        arch: Arch,
        format: Format,
        input: View<'_>,
        rows: Range<usize>,
        words: &'a mut [u32],
    ) -> Self {
        let count = rows.len();
        for (index, row) in rows.enumerate() {
            match format {
                Format::Int16(_) => quantise(arch, input.row(row), &mut words[index..], count),
                _ => float::interleave(input.row(row), index, count, words),
            }
        }
        Self { rows: count, words }
    }
}

impl Task<'_> {
    fn run(mut self, arch: Arch) {
        let weights = self.weights;
        for panel in self.panels.clone() {
            let next = weights.panel(panel + 1);
            let mut ahead = next.chunks(next.len().div_ceil(self.strips.len()).max(1));
            let mut rows = &mut self.output[..];
            for strip in self.strips {
                let tile = Tile {
                    weights,
                    gate: self.gate,
                    panel,
                    strip: strip.words,
                    ahead: ahead.next().unwrap_or_default(),
                    column: (panel - self.panels.start) * weights.panel_outputs(),
                    output: rows.split_off_mut(..strip.rows).unwrap_or_default(),
                };
                match weights.format {
                    Format::F32 => float::compute::<false>(arch, tile),
                    Format::Bf16 => float::compute::<true>(arch, tile),
                    Format::Int16(set) => with_madd!(set, madd => int16::compute(madd, tile)),
                }
            }
        }
    }
}

impl Tile<'_, '_> {
    #[inline(always)]
    fn bias<S: Simd>(&self) -> [S::f32s; 2] {
        let bias = &S::as_simd_f32s(&self.weights.bias).0[2 * self.panel..];
        [bias[0], bias[1]]
    }

    #[inline(always)]
    fn finish<S: Simd, const ROWS: usize>(self, simd: S, sums: [[S::f32s; 2]; ROWS]) {
        for (output, [low, high]) in self.output.iter_mut().zip(sums) {
            let output = &mut output[self.column..];
            if let Some(gate) = self.gate {
                write(&[simd.mul_f32s(activate(simd, gate, low), high)], output);
            } else {
                write(&[low, high], output);
            }
        }
    }
}

/// Writes as much of the vectors as there is room for.
#[inline(always)]
fn write<V: bytemuck::Pod>(vectors: &[V], output: &mut [f32]) {
    let values: &[f32] = bytemuck::cast_slice(vectors);
    match output.get_mut(..values.len()) {
        Some(output) => output.copy_from_slice(values),
        None => output.copy_from_slice(&values[..output.len()]),
    }
}
