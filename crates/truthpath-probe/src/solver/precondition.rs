//! A cheap approximation of the inverse Hessian, shared by all regressions on a design.
//!
//! The features' covariance is taken to be `FᵀF + diag(rest)`, where the few rows of `F` span its
//! strongest directions. The Hessian is then about `curvature · covariance + penalty`, which
//! Woodbury's identity inverts. No label enters, and it steers the search without moving the
//! optimum, so it may be built from held-out rows too.

use std::collections::BTreeMap;

use super::design::{Design, Operand};
use super::panel::Panel;
use super::problem::scale_for;
use super::vector::{add_scaled, dot, update};

/// The least share of a feature's variance left on the diagonal; it keeps `f32` inverses sound.
const LEAST_REST: f32 = 0.01;
/// Ratios of penalty to curvature are rounded to powers of this, so that few inverses are built.
const RATIO_STEP: f32 = 4.0;

pub(super) struct Preconditioner {
    factor: Panel,
    rest: Vec<f32>,
    inverses: BTreeMap<i32, Inverse>,
}

impl Preconditioner {
    pub(super) fn new(design: &Design, standardise: bool) -> Self {
        let rows: usize = design.blocks.iter().map(|block| block.labels.len()).sum();
        let variance =
            |j: usize| design.blocks.iter().map(|b| b.squares[j]).sum::<f64>() / rows as f64;
        let variances: Vec<f64> = (0..design.width).map(variance).collect();
        let scale: Vec<f32> = variances
            .iter()
            .map(|&v| scale_for(v, standardise))
            .collect();

        // A direction costs one regression's step, and saves more steps the larger the design is.
        let rank = ((rows * design.columns).isqrt() / 28).clamp(16, 128);
        let rank = rank.min(rows).min(design.columns);
        let mut factor = Panel::zeros(rank, design.width);
        // Rows of the data lean toward its strong directions already, so they start the search.
        for index in 0..rank {
            let block = &design.blocks[index % design.blocks.len()];
            let row = factor.row_mut(index);
            row.copy_from_slice(block.centred.row(index * block.labels.len() / rank));
            update(row, &scale, |value, scale| value * scale);
        }
        refine(design, &scale, rows, rank, &mut factor);

        let scaled = variances.iter().zip(&scale);
        let total: Vec<f32> = scaled
            .map(|(v, &s)| (v * f64::from(s).powi(2)) as f32)
            .collect();
        let mut rest = total.clone();
        for row in factor.first_rows(rank) {
            update(&mut rest, row, |rest, loading| rest - loading * loading);
        }
        update(&mut rest, &total, |rest, total| {
            rest.max(LEAST_REST * total)
        });
        Self {
            factor,
            rest,
            inverses: BTreeMap::new(),
        }
    }

    /// Multiplies `vector`, a gradient by coefficients, by the approximate inverse Hessian.
    /// `curvature` is the loss's second derivative by the intercept.
    pub(super) fn apply(&mut self, vector: &mut [f32], curvature: f32, penalty: f32) {
        let level = (penalty / curvature).log(RATIO_STEP).round() as i32;
        let build = || Inverse::new(&self.factor, &self.rest, RATIO_STEP.powi(level));
        let inverse = self.inverses.entry(level).or_insert_with(build);
        let weights = &mut vector[..self.rest.len()];
        let along = inverse.correction.dots(&[weights]);
        let correction = inverse.correction.combinations(&[along.row(0)]);
        update(weights, &inverse.diagonal, |value, inverse| value * inverse);
        add_scaled(weights, -1.0, correction.row(0));
        vector.iter_mut().for_each(|value| *value /= curvature);
    }
}

/// One step of subspace iteration: afterwards `FᵀF` is the part of the covariance that the
/// rows' scores along the old `F` explain.
fn refine(design: &Design, scale: &[f32], rows: usize, rank: usize, factor: &mut Panel) {
    let blocks: Vec<usize> = (0..design.blocks.len()).collect();
    for index in 0..rank {
        update(factor.row_mut(index), scale, |value, scale| value * scale);
    }
    let directions: Vec<_> = factor
        .first_rows(rank)
        .into_iter()
        .map(|vector| Operand {
            blocks: &blocks,
            vector,
        })
        .collect();
    let mut scores = design.dots(&directions);
    orthonormalise(&mut scores);
    let scores: Vec<_> = scores
        .iter()
        .map(|vector| Operand {
            blocks: &blocks,
            vector,
        })
        .collect();
    let loadings = design.combinations(&scores);
    let per_row = (rows as f32).sqrt().recip();
    for (index, loading) in loadings.iter().enumerate() {
        let row = factor.row_mut(index);
        row.copy_from_slice(loading);
        update(row, scale, |value, scale| value * scale * per_row);
    }
}

/// Modified Gram-Schmidt. A vector that adds only rounding error becomes zero.
fn orthonormalise(vectors: &mut [Vec<f32>]) {
    for index in 0..vectors.len() {
        let (done, rest) = vectors.split_at_mut(index);
        let vector = &mut rest[0];
        let before = dot(vector, vector);
        for unit in done {
            let overlap = dot(vector, unit);
            add_scaled(vector, -overlap, unit);
        }
        let after = dot(vector, vector);
        if after > 1e-8 * before {
            let shrink = after.sqrt().recip();
            vector.iter_mut().for_each(|value| *value *= shrink);
        } else {
            vector.fill(0.0);
        }
    }
}

/// `(FᵀF + diag(rest) + ratio)⁻¹`, held as `diag(diagonal) - correctionᵀ · correction`.
struct Inverse {
    diagonal: Vec<f32>,
    correction: Panel,
}

impl Inverse {
    fn new(factor: &Panel, rest: &[f32], ratio: f32) -> Self {
        let rank = factor.rows();
        let diagonal: Vec<f32> = rest.iter().map(|rest| (rest + ratio).recip()).collect();
        let mut scaled = Panel::zeros(rank, factor.width());
        for index in 0..rank {
            let row = scaled.row_mut(index);
            row.copy_from_slice(factor.row(index));
            update(row, &diagonal, |value, inverse| value * inverse);
        }
        let whitener = inverse_root(&factor.dots(&scaled.first_rows(rank)));
        Self {
            diagonal,
            correction: scaled.combinations(&whitener.first_rows(rank)),
        }
    }
}

/// `L⁻¹`, where `L·Lᵀ` is the Cholesky factorisation of the identity plus `gram`.
fn inverse_root(gram: &Panel) -> Panel {
    let size = gram.rows();
    // Row operations that make the left half triangular turn the right half into the answer.
    let augmented = |i: usize| {
        let mut row: Vec<f64> = gram.row(i)[..size]
            .iter()
            .map(|&value| value.into())
            .collect();
        row.resize(2 * size, 0.0);
        row[i] += 1.0;
        row[size + i] = 1.0;
        row
    };
    let mut rows: Vec<Vec<f64>> = (0..size).map(augmented).collect();
    let mut result = Panel::zeros(size, size);
    for i in 0..size {
        let (done, below) = rows.split_at_mut(i + 1);
        // Only rounding can take a pivot under 1.
        let (pivot_row, pivot) = (&done[i], done[i][i].max(1.0));
        for row in below {
            let multiple = row[i] / pivot;
            update(
                &mut row[i..=size + i],
                &pivot_row[i..],
                move |value, above| value - multiple * above,
            );
        }
        let shrink = pivot.sqrt().recip();
        update(result.row_mut(i), &pivot_row[size..], move |_, value| {
            (value * shrink) as f32
        });
    }
    result
}
