//! Moving activations off a device: to the host, or to the next device.

use burn::tensor::{DType, TensorData};
use rayon::prelude::*;

use super::stage::Stage;
use crate::footprint::Footprint;
use crate::kernels::{Kernels, Matrix};
use crate::pass::{Later, Slot};
use crate::values::{Recycler, Values};
use crate::{Error, Result};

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

/// Starts copying the activations in these slots, to give `[sites, layers, width]` for each.
pub(super) fn read<K: Kernels>(
    stages: &[Stage<K>],
    footprint: &Footprint,
    slots: &[Slot],
    recycler: Recycler,
) -> Result<Later<Vec<Values>>> {
    let (sites, width, count) = (footprint.sites.len(), footprint.config.width, slots.len());
    if sites == 0 {
        return Ok(Box::new(move || {
            Ok((0..count).map(|_| recycler.values(0, |_| {})).collect())
        }));
    }
    let length = footprint.layers * sites * width;
    let mut transfers = Vec::new();
    let row_bytes = length * footprint.precision.bytes() as usize;
    for slots in slots.chunks((TRANSFER_BYTES / row_bytes).clamp(1, 2 * footprint.read_rows())) {
        let mut by_stage = Vec::new();
        for stage in stages {
            let rows = slots.iter().map(|&slot| slot as usize);
            let rows = stage.kernels.index(rows, stage.unused_slot);
            let tables = stage.caches.iter().flat_map(|cache| &cache.captured);
            let data = stage.kernels.read(&tables.collect::<Vec<_>>(), &rows)?;
            by_stage.push((stage.layers.len(), data));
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
