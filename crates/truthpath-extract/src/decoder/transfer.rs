//! Moving activations off a device: to the host, or to the next device.

use burn::tensor::{DType, TensorData};
use rayon::prelude::*;

use super::stage::Stage;
use crate::footprint::Footprint;
use crate::kernels::{Kernels, Matrix, download};
use crate::pass::{Later, Pass};
use crate::values::{Recycler, Values};
use crate::{Direction, Error, Result};

/// CubeCL serves a much larger buffer from a page of a quarter of the card.
const TRANSFER_BYTES: usize = 128 << 20;

/// Moves the residual stream to the next device. Between CUDA cards burn needs NCCL, which the
/// toolkit lacks, so it goes through the host unless a gradient has to follow it back.
pub(super) fn hand_over<K: Kernels>(
    hidden: Matrix<K>,
    next: &K,
    differentiated: bool,
) -> Result<Matrix<K>> {
    if differentiated {
        return Ok(hidden.to_device(next.device()));
    }
    Ok(next.upload(hidden.try_into_data().map_err(Error::device)?))
}

/// Starts copying the activations that the pass reads, to give `[sites, layers, width]` for each.
pub(super) fn read<K: Kernels>(
    stages: &[Stage<K>],
    footprint: &Footprint,
    pass: &Pass<'_>,
    recycler: Recycler,
) -> Result<Later<Vec<Values>>> {
    let (slots, depth) = (&pass.reads, pass.depth.unwrap_or(footprint.layers));
    let (sites, width, count) = (footprint.sites.len(), footprint.config.width, slots.len());
    if sites == 0 {
        return Ok(Box::new(move || {
            Ok((0..count).map(|_| recycler.values(0, |_| {})).collect())
        }));
    }
    let length = depth * sites * width;
    let mut transfers = Vec::new();
    let row_bytes = length * footprint.precision.bytes() as usize;
    for slots in slots.chunks((TRANSFER_BYTES / row_bytes).clamp(1, 2 * footprint.read_rows())) {
        let (mut by_stage, mut left) = (Vec::new(), depth);
        for stage in stages {
            let layers = stage.layers.len().min(left);
            if layers == 0 {
                break;
            }
            left -= layers;
            let rows = slots.iter().map(|&slot| slot as usize);
            let rows = stage.kernels.index(rows, stage.unused_slot);
            let tables = stage.caches[..layers]
                .iter()
                .flat_map(|cache| &cache.captured);
            let data = stage.kernels.read(&tables.collect::<Vec<_>>(), &rows)?;
            by_stage.push((layers, data));
        }
        transfers.push((slots.len(), by_stage));
    }
    Ok(Box::new(move || {
        let mut all = Vec::with_capacity(count);
        for (rows, by_stage) in transfers {
            let arrived = by_stage
                .into_iter()
                .map(|(layers, data)| Ok((layers, data()?)));
            let arrived = arrived.collect::<Result<Vec<_>>>()?;
            let one = |row| {
                recycler.values(length, |values| {
                    rearrange(&arrived, row, [sites, width], values)
                })
            };
            all.par_extend((0..rows).into_par_iter().map(one));
        }
        Ok(all)
    }))
}

/// For each slot that the pass reads, its dot products with the pass's directions.
pub(super) fn read_dots<K: Kernels>(
    stages: &[Stage<K>],
    footprint: &Footprint,
    pass: &Pass<'_>,
) -> Result<Later<Vec<Values>>> {
    let (width, count) = (footprint.config.width, pass.directions.len());
    let layers = stages.iter().flat_map(|stage| {
        let tables = stage.caches.iter().flat_map(|cache| &cache.captured);
        tables.map(move |table| (stage, table))
    });
    let (layers, mut all) = (Vec::from_iter(layers), Vec::new());
    for slots in pass.reads.chunks(footprint.pass_rows()) {
        // A sum for each row, unlike a matrix product, does not depend on the other rows.
        let dots = |direction: &Direction| {
            let (stage, table) = layers[direction.layer];
            let rows = slots.iter().map(|&slot| slot as usize);
            let rows = stage.kernels.index(rows, stage.unused_slot);
            let site = footprint.sites.partition_point(|&one| one < direction.site);
            let values = stage.kernels.select(table.clone(), &rows);
            let values = values.narrow(1, site * width, width).cast(DType::F32);
            let weights = TensorData::new(direction.values.clone(), [1, width]);
            (values * stage.kernels.upload(weights)).sum_dim(1)
        };
        let columns = Vec::from_iter(pass.directions.iter().map(dots));
        let columns = (columns.into_iter().map(download)).collect::<Result<Vec<_>>>()?;
        all.extend((0..slots.len()).map(|row| {
            let dots = columns.iter().map(|column| column[row]);
            Recycler::default().values(count, |values| values.extend(dots))
        }));
    }
    Ok(Box::new(|| Ok(all)))
}

/// Appends one row in f32, from each stage's number of layers and its `[layers × rows, sites × width]`.
fn rearrange(
    stages: &[(usize, TensorData)],
    row: usize,
    [sites, width]: [usize; 2],
    values: &mut Vec<f32>,
) {
    for site in 0..sites {
        for (layers, data) in stages {
            let (size, bytes) = (width * data.dtype.size(), data.as_bytes());
            for layer in bytes.chunks_exact(bytes.len() / layers) {
                let bytes = &layer[(row * sites + site) * size..][..size];
                if data.dtype == DType::BF16 {
                    let widen =
                        |&[low, high]: &[u8; 2]| u32::from(u16::from_le_bytes([low, high])) << 16;
                    values.extend(bytes.as_chunks().0.iter().map(widen).map(f32::from_bits));
                } else {
                    values.extend(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes));
                }
            }
        }
    }
}
