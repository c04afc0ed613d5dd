//! A pass's edits of one site, in the form that the kernels take.

use burn::tensor::TensorData;

use super::{Kernels, Matrix};
use crate::Site;
use crate::edit::{Operation, Write};
use crate::pass::Pass;

/// Applies the edits to `matrix`. It has the pass's rows, or only its `kept` ones.
pub(crate) fn apply<K: Kernels>(
    kernels: &K,
    pass: &Pass<'_>,
    (layer, site): (usize, Site),
    only_kept: bool,
    mut matrix: Matrix<K>,
) -> Matrix<K> {
    let [padded, width] = matrix.dims();
    // Round `n` holds each row's edit number `n`, with the place of its vector.
    let mut rounds: Vec<Vec<(usize, Operation, usize)>> = Vec::new();
    let (mut vectors, mut counts) = (Vec::<&[f32]>::new(), Vec::new());
    for segment in &pass.segments {
        let is_here = |write: &&Write| (write.layer, write.site) == (layer, site);
        for write in segment.writes.iter().filter(is_here) {
            counts.resize(padded, 0);
            if !vectors
                .last()
                .is_some_and(|last| std::ptr::eq(*last, &*write.vector))
            {
                vectors.push(&write.vector);
            }
            let rows = segment.rows.clone().zip(segment.start..);
            let rows = rows.filter(|&(_, position)| write.covers(position));
            let place = |(row, _)| match only_kept {
                true => pass.kept.binary_search(&row).ok(),
                false => Some(row),
            };
            for row in rows.filter_map(place) {
                rounds.resize_with(rounds.len().max(counts[row] + 1), Vec::new);
                rounds[counts[row]].push((row, write.operation, vectors.len() - 1));
                counts[row] += 1;
            }
        }
    }
    if rounds.is_empty() {
        return matrix;
    }
    let table = kernels.upload(TensorData::new(vectors.concat(), [vectors.len(), width]));
    for round in rounds {
        let (mut factors, mut places) = (vec![[0.0f32; 3]; padded], vec![0; padded]);
        for (row, operation, place) in round {
            places[row] = place;
            factors[row] = match operation {
                Operation::Add => [0.0, 1.0, 0.0],
                Operation::Replace => [1.0, 1.0, 0.0],
                Operation::Ablate => [0.0, 0.0, 1.0],
            };
        }
        let vectors = kernels.select(table.clone(), &kernels.index(places.into_iter(), 0));
        let factors = kernels.upload(TensorData::new(factors.concat(), [padded, 3]));
        matrix = kernels.edit(matrix, vectors, factors);
    }
    matrix
}
