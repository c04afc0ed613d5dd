//! The solver's copy of the features, in blocks of rows.

use rayon::prelude::*;

use super::panel::Panel;
use super::vector::{update, vectorised};
use crate::Matrix;

/// Below this many values, handing blocks to other threads costs more than it saves.
const PARALLEL_VALUES: usize = 1 << 22;

/// Rows that every regression either trains on or leaves out together.
pub(super) struct Block {
    /// The features less the block's own mean. Activations can sit far from zero, where `f32`
    /// products would lose their variation, and a mean over all blocks would see held-out rows.
    pub(super) centred: Panel,
    pub(super) labels: Vec<bool>,
    pub(super) mean: Vec<f64>,
    /// Each feature's summed squared distance from `mean`.
    pub(super) squares: Vec<f64>,
}

impl Block {
    fn new(x: Matrix<'_>, labels: &[bool], rows: &[usize]) -> Self {
        let mut centred = Panel::zeros(rows.len(), x.columns());
        let mut mean = vec![0.0; centred.width()];
        for &row in rows {
            update(&mut mean, x.row(row), |sum, value| sum + f64::from(value));
        }
        mean.iter_mut().for_each(|sum| *sum /= rows.len() as f64);
        let mut squares = vec![0.0; centred.width()];
        for (index, &row) in rows.iter().enumerate() {
            let outputs = centred.row_mut(index).iter_mut().zip(&mut squares);
            let inputs = x.row(row).iter().zip(&mean);
            vectorised!(
                for ((centred, squares), (&value, mean)) in outputs.zip(inputs) {
                    let distance = f64::from(value) - mean;
                    *centred = distance as f32;
                    *squares += distance * distance;
                }
            );
        }
        let labels = rows.iter().map(|&row| labels[row]).collect();
        Self {
            centred,
            labels,
            mean,
            squares,
        }
    }
}

/// A vector, and the blocks that it is to be multiplied with.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    pub(super) blocks: &'a [usize],
    pub(super) vector: &'a [f32],
}

/// All blocks. A vector over rows runs through a list of blocks in order, padding included.
pub(super) struct Design {
    pub(super) blocks: Vec<Block>,
    pub(super) columns: usize,
    /// `columns` with padding: the length of a vector over features.
    pub(super) width: usize,
    parallel: bool,
}

impl Design {
    /// `blocks` lists each block's rows. Neither it nor any block is empty.
    pub(super) fn new(x: Matrix<'_>, labels: &[bool], blocks: &[Vec<usize>]) -> Self {
        let parallel = x.rows() * x.columns() >= PARALLEL_VALUES;
        let blocks = map(parallel, blocks.len(), |block| {
            Block::new(x, labels, &blocks[block])
        });
        Self {
            width: blocks[0].centred.width(),
            columns: x.columns(),
            blocks,
            parallel,
        }
    }

    /// For each vector over features, its dot products with the centred rows of its blocks.
    pub(super) fn dots(&self, operands: &[Operand<'_>]) -> Vec<Vec<f32>> {
        let mut results = vec![Vec::new(); operands.len()];
        self.multiply(
            operands,
            Panel::dots,
            |operand, _| operand.vector,
            |index, panel, dots| results[index].extend_from_slice(&dots[..panel.rows()]),
        );
        results
    }

    /// For each vector over rows, the sum of its blocks' centred rows, weighted by it.
    pub(super) fn combinations(&self, operands: &[Operand<'_>]) -> Vec<Vec<f32>> {
        let mut results = vec![vec![0.0; self.width]; operands.len()];
        self.multiply(
            operands,
            Panel::combinations,
            |operand, block| {
                let earlier = operand.blocks.iter().take_while(|&&other| other < block);
                let start: usize = earlier
                    .map(|&other| self.blocks[other].centred.rows())
                    .sum();
                &operand.vector[start..]
            },
            |index, _, part| update(&mut results[index], part, |sum, part| sum + part),
        );
        results
    }

    /// Multiplies each block once, by its `share` of every operand that lists it. The parts are
    /// collected in the order of the blocks, so the threads cannot change a sum.
    fn multiply<'a>(
        &self,
        operands: &[Operand<'a>],
        product: fn(&Panel, &[&[f32]]) -> Panel,
        share: impl Fn(Operand<'a>, usize) -> &'a [f32] + Sync,
        mut collect: impl FnMut(usize, &Panel, &[f32]),
    ) {
        let users = |block: usize| {
            (0..operands.len()).filter(move |&i| operands[i].blocks.contains(&block))
        };
        let products = map(self.parallel, self.blocks.len(), |block| {
            let vectors: Vec<_> = users(block)
                .map(|index| share(operands[index], block))
                .collect();
            product(&self.blocks[block].centred, &vectors)
        });
        for (block, product) in products.iter().enumerate() {
            for (row, index) in users(block).enumerate() {
                collect(index, &self.blocks[block].centred, product.row(row));
            }
        }
    }
}

fn map<T: Send>(parallel: bool, count: usize, f: impl Fn(usize) -> T + Send + Sync) -> Vec<T> {
    if parallel {
        (0..count).into_par_iter().map(f).collect()
    } else {
        (0..count).map(f).collect()
    }
}
