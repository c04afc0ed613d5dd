//! Copying captured activations to the host.

use burn::tensor::{DType, Tensor, TensorData};
use rayon::prelude::*;

use super::stage::Stage;
use crate::footprint::Footprint;
use crate::kernels::Kernels;
use crate::pass::{Later, Pass, Slot};
use crate::values::{Recycler, Values};
use crate::{Direction, Result};

/// What is on its way from one stage.
pub(super) struct Reads {
    /// The layers that were read, or the numbers of the directions.
    parts: Vec<usize>,
    /// For each chunk of the slots, `[layers × rows × sites, width]` or `[directions × rows, 1]`.
    chunks: Vec<Later<TensorData>>,
}

/// Waits for results that were started in this order.
pub(super) fn last_first<T>(started: Vec<Later<T>>) -> Result<Vec<T>> {
    let mut all = Result::<Vec<_>>::from_iter(started.into_iter().rev().map(|later| later()))?;
    all.reverse();
    Ok(all)
}

fn chunk_rows(footprint: &Footprint, pass: &Pass<'_>) -> usize {
    match pass.scope.directions[..] {
        [] => footprint.transfer_rows(),
        _ => footprint.pass_rows(),
    }
}

/// Starts copying what the pass reads from the stage's layers below `depth`.
pub(super) fn start<K: Kernels>(
    stage: &Stage<K>,
    footprint: &Footprint,
    pass: &Pass<'_>,
    depth: usize,
) -> Reads {
    let (kernels, first, width) = (&stage.kernels, stage.first_layer, footprint.config.width);
    let (planned, directions) = (&footprint.sites, &pass.scope.directions);
    let (layers, sites) = (
        first..depth.min(first + stage.layers.len()),
        pass.scope.copied_sites(planned),
    );
    let is_here = |&number: &usize| layers.contains(&directions[number].layer);
    let is_copied = |&layer: &usize| !sites.is_empty() && pass.scope.copies_layer(layer);
    let parts: Vec<_> = match directions.len() {
        0 => layers.clone().filter(is_copied).collect(),
        count => (0..count).filter(is_here).collect(),
    };
    let read = |slots: &[Slot]| {
        if directions.is_empty() {
            let tables = Vec::from_iter(parts.iter().map(|&layer| stage.captured(layer, width)));
            return kernels.read(&tables, &stage.rows(planned, slots, &sites));
        }
        // A sum for each row, unlike a matrix product, does not depend on the other rows.
        let dots = |direction: &Direction| {
            let rows = stage.rows(planned, slots, &[direction.site]);
            let values = kernels.recall(stage.captured(direction.layer, width), &rows);
            let weights = TensorData::new(direction.values.clone(), [1, width]);
            (values * kernels.upload(weights)).sum_dim(1)
        };
        let columns = parts.iter().map(|&number| dots(&directions[number]));
        kernels.fetch(Tensor::cat(columns.collect(), 0))
    };
    let chunks = pass.reads.chunks(chunk_rows(footprint, pass));
    let chunks = chunks.filter(|_| !parts.is_empty()).map(read).collect();
    Reads { parts, chunks }
}

/// For each slot that the pass reads, `[sites, layers, width]` or its dot products with the directions.
pub(super) fn finish(
    stages: Vec<Reads>,
    footprint: &Footprint,
    pass: &Pass<'_>,
    recycler: Recycler,
) -> Later<Vec<Values>> {
    let (sites, width) = (
        pass.scope.copied_sites(&footprint.sites).len(),
        footprint.config.width,
    );
    let (count, size) = (pass.reads.len(), chunk_rows(footprint, pass));
    let directions = pass.scope.directions.len();
    Box::new(move || {
        let stages = stages.into_iter().filter(|stage| !stage.parts.is_empty());
        let arrived = stages.map(|stage| Ok((stage.parts, last_first(stage.chunks)?)));
        let arrived: Vec<_> = arrived.collect::<Result<_>>()?;
        let values = |row: usize| {
            // Each layer or direction, with its rows.
            let parts = arrived.iter().flat_map(|(parts, chunks)| {
                let bytes = chunks[row / size].as_bytes();
                parts
                    .iter()
                    .zip(bytes.chunks_exact(bytes.len() / parts.len()))
            });
            let dtype = arrived.first().map_or(DType::F32, |it| it.1[0].dtype);
            if directions > 0 {
                let mut dots = vec![&[][..]; directions];
                parts.for_each(|(&number, all)| dots[number] = &all[row % size * 4..][..4]);
                return Recycler::default().values(dtype, dots.into_iter());
            }
            let bytes = width * dtype.size();
            let of_site = |site: usize| {
                let start = (row % size * sites + site) * bytes;
                parts.clone().map(move |(_, all)| &all[start..][..bytes])
            };
            recycler.values(dtype, (0..sites).flat_map(of_site))
        };
        Ok((0..count).into_par_iter().map(values).collect())
    })
}
