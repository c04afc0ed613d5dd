//! A padded, aligned matrix, and its two products with a few vectors at a time.
//!
//! A general matrix product would repack the matrix on every call, which costs more than
//! multiplying it by so few vectors. A vector's result never depends on the vectors beside it.

use pulp::{Arch, Simd, WithSimd};

/// Floats in a cache line, and in the widest SIMD register.
const LINE: usize = 16;
/// The most rows, and the most vectors, that a kernel keeps in registers.
const TILE_ROWS: usize = 4;
const TILE_VECTORS: usize = 6;
/// Rows that stay in the cache while one tile of vectors after another passes over them.
const BAND_ROWS: usize = 32;

/// A row-major matrix, padded with zeros to whole tiles so that the kernels have no edge cases.
pub(super) struct Panel {
    storage: Vec<f32>,
    start: usize,
    rows: usize,
    width: usize,
}

impl Panel {
    pub(super) fn zeros(rows: usize, columns: usize) -> Self {
        let (rows, width) = (
            rows.next_multiple_of(TILE_ROWS),
            columns.next_multiple_of(LINE),
        );
        let storage = vec![0.0; rows * width + LINE];
        let start = storage
            .as_ptr()
            .align_offset(LINE * size_of::<f32>())
            .min(LINE);
        Self {
            storage,
            start,
            rows,
            width,
        }
    }

    /// The number of rows, with padding.
    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    /// The length of a row, with padding.
    pub(super) fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> &[f32] {
        &self.storage[self.start + row * self.width..][..self.width]
    }

    #[inline(always)]
    pub(super) fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.storage[self.start + row * self.width..][..self.width]
    }

    pub(super) fn first_rows(&self, count: usize) -> Vec<&[f32]> {
        (0..count).map(|row| self.row(row)).collect()
    }

    /// Row `v` of the result holds the dot product of each row with `vectors[v]`.
    pub(super) fn dots(&self, vectors: &[&[f32]]) -> Panel {
        Arch::new().dispatch(Product::<false> {
            matrix: self,
            vectors,
        })
    }

    /// Row `v` of the result is the sum of the rows, weighted by `vectors[v]`.
    pub(super) fn combinations(&self, vectors: &[&[f32]]) -> Panel {
        Arch::new().dispatch(Product::<true> {
            matrix: self,
            vectors,
        })
    }
}

struct Product<'a, const COMBINE: bool> {
    matrix: &'a Panel,
    vectors: &'a [&'a [f32]],
}

impl<const COMBINE: bool> WithSimd for Product<'_, COMBINE> {
    type Output = Panel;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Panel {
        if S::REGISTER_COUNT >= 32 {
            self.by_tiles::<S, TILE_ROWS>(simd)
        } else {
            self.by_tiles::<S, { TILE_ROWS / 2 }>(simd)
        }
    }
}

impl<const COMBINE: bool> Product<'_, COMBINE> {
    #[inline(always)]
    fn by_tiles<S: Simd, const R: usize>(&self, simd: S) -> Panel {
        let (rows, count) = (self.matrix.rows, self.vectors.len());
        let mut out = Panel::zeros(count, if COMBINE { self.matrix.width } else { rows });
        for band in (0..rows).step_by(BAND_ROWS) {
            for first in (0..count).step_by(TILE_VECTORS) {
                for row in (band..rows.min(band + BAND_ROWS)).step_by(R) {
                    match count - first {
                        1 => self.tile::<S, R, 1>(simd, row, first, &mut out),
                        2 => self.tile::<S, R, 2>(simd, row, first, &mut out),
                        3 => self.tile::<S, R, 3>(simd, row, first, &mut out),
                        4 => self.tile::<S, R, 4>(simd, row, first, &mut out),
                        5 => self.tile::<S, R, 5>(simd, row, first, &mut out),
                        _ => self.tile::<S, R, TILE_VECTORS>(simd, row, first, &mut out),
                    }
                }
            }
        }
        out
    }

    /// `R` rows from `row` on, with `V` vectors from `first` on. It uses plain loops because a
    /// closure that is not inlined would lose the instruction set.
    #[inline(always)]
    fn tile<S: Simd, const R: usize, const V: usize>(
        &self,
        simd: S,
        row: usize,
        first: usize,
        out: &mut Panel,
    ) {
        let steps = self.matrix.width / S::F32_LANES;
        let mut rows = [&[][..]; R];
        for (r, slot) in rows.iter_mut().enumerate() {
            *slot = &S::as_simd_f32s(self.matrix.row(row + r)).0[..steps];
        }
        let vectors = &self.vectors[first..first + V];
        if COMBINE {
            let mut weights = [[simd.splat_f32s(0.0); R]; V];
            for v in 0..V {
                for r in 0..R {
                    weights[v][r] = simd.splat_f32s(vectors[v][row + r]);
                }
            }
            let sums = S::as_mut_simd_f32s(&mut out.storage[out.start + first * out.width..]).0;
            add_combinations(simd, rows, weights, sums);
        } else {
            let dots = lane_dots::<S, R, V>(simd, rows, vectors);
            for (v, dots) in dots.into_iter().enumerate() {
                for (slot, lanes) in out.row_mut(first + v)[row..row + R].iter_mut().zip(dots) {
                    *slot = simd.reduce_sum_f32s(lanes);
                }
            }
        }
    }
}

/// The dot product of each row with each vector, not yet summed across the lanes.
#[inline(always)]
fn lane_dots<S: Simd, const R: usize, const V: usize>(
    simd: S,
    rows: [&[S::f32s]; R],
    floats: &[&[f32]],
) -> [[S::f32s; R]; V] {
    let steps = rows[0].len();
    let mut vectors = [&[][..]; V];
    for v in 0..V {
        vectors[v] = &S::as_simd_f32s(floats[v]).0[..steps];
    }
    let mut sums = [[simd.splat_f32s(0.0); R]; V];
    for step in 0..steps {
        let values = column::<S, R>(rows, step);
        let factors = column::<S, V>(vectors, step);
        for v in 0..V {
            for r in 0..R {
                sums[v][r] = simd.mul_add_e_f32s(factors[v], values[r], sums[v][r]);
            }
        }
    }
    sums
}

/// Adds the rows, weighted by `weights[v]`, to row `v` of `out`.
#[inline(always)]
fn add_combinations<S: Simd, const R: usize, const V: usize>(
    simd: S,
    rows: [&[S::f32s]; R],
    weights: [[S::f32s; R]; V],
    mut out: &mut [S::f32s],
) {
    let steps = rows[0].len();
    let mut sums: [&mut [S::f32s]; V] = std::array::from_fn(|_| Default::default());
    for sum in &mut sums {
        (*sum, out) = out.split_at_mut(steps);
    }
    for step in 0..steps {
        let values = column::<S, R>(rows, step);
        for (sums, weights) in sums.iter_mut().zip(&weights) {
            let mut sum = sums[step];
            for r in 0..R {
                sum = simd.mul_add_e_f32s(weights[r], values[r], sum);
            }
            sums[step] = sum;
        }
    }
}

#[inline(always)]
fn column<S: Simd, const R: usize>(rows: [&[S::f32s]; R], step: usize) -> [S::f32s; R] {
    let mut values = [rows[0][step]; R];
    for r in 1..R {
        values[r] = rows[r][step];
    }
    values
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn instruction_sets() -> Vec<Arch> {
        let mut sets = vec![Arch::Scalar, Arch::new()];
        #[cfg(target_arch = "x86_64")]
        sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
        sets
    }

    /// Small integers keep every sum exact, in whatever order it is formed.
    fn integers(rng: &mut ChaCha8Rng, rows: usize, columns: usize) -> Panel {
        let mut panel = Panel::zeros(rows, columns);
        for row in 0..rows {
            panel.row_mut(row)[..columns].fill_with(|| rng.random_range(-9..=9i8).into());
        }
        panel
    }

    #[test]
    fn products_match_plain_loops_on_every_instruction_set() {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        for count in (0..14).cycle().take(70) {
            let (rows, columns) = (rng.random_range(1..80), rng.random_range(1..70));
            let matrix = &integers(rng, rows, columns);
            let (right, left) = (integers(rng, count, columns), integers(rng, count, rows));
            let (right, left) = (right.first_rows(count), left.first_rows(count));
            for arch in instruction_sets() {
                let dots = arch.dispatch(Product::<false> {
                    matrix,
                    vectors: &right,
                });
                let sums = arch.dispatch(Product::<true> {
                    matrix,
                    vectors: &left,
                });
                for v in 0..count {
                    let dot = |i: usize| (0..columns).map(|j| matrix.row(i)[j] * right[v][j]).sum();
                    let sum = |j: usize| (0..rows).map(|i| matrix.row(i)[j] * left[v][i]).sum();
                    assert_eq!(
                        dots.row(v)[..rows],
                        (0..rows).map(dot).collect::<Vec<f32>>()
                    );
                    assert_eq!(
                        sums.row(v)[..columns],
                        (0..columns).map(sum).collect::<Vec<f32>>()
                    );
                }
            }
        }
    }
}
