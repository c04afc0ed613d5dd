//! The part of the decoder that lies on one device: consecutive layers and their cache.

use std::ops::Range;

use burn::tensor::backend::Backend;
use truthpath_model::{Config, Weights};

use super::angles::Angles;
use crate::footprint::Footprint;
use crate::kernels::{Index, Kernels, Matrix};
use crate::layer::{Batch, Cache, Layer};
use crate::pass::{Pass, Slot};
use crate::{Error, Result, Site};

pub(super) struct Stage<K: Kernels> {
    pub kernels: K,
    pub first_layer: usize,
    pub layers: Vec<Layer<K>>,
    pub caches: Vec<Cache<K>>,
    /// The row of the captured activations into which padding is written.
    pub unused_slot: usize,
    angles: Angles<K>,
}

impl<K: Kernels> Stage<K> {
    pub fn load(kernels: K, weights: &Weights, layers: Range<usize>) -> Result<Self> {
        // Built first, so that a failure gives the device's memory back.
        let mut stage = Self {
            kernels,
            first_layer: layers.start,
            layers: Vec::new(),
            caches: Vec::new(),
            unused_slot: 0,
            angles: Angles::new(),
        };
        for index in layers {
            let layer = Layer::load(&stage.kernels, weights, index)?;
            stage.layers.push(layer);
        }
        Ok(stage)
    }

    /// Each table gets one row more than is asked for, which takes what no one will read.
    pub fn allocate_cache(
        &mut self,
        footprint: &Footprint,
        slots: usize,
        spare: usize,
    ) -> Result<()> {
        let Footprint { config, sites, .. } = footprint;
        let (key_width, site_width) = (
            config.kv_heads * config.head_dim,
            sites.len() * config.width,
        );
        // The GPU kernels count a table's values in 32 bits.
        let most = u32::MAX as usize / key_width.max(site_width);
        if footprint.uses_cube() && slots + spare >= most {
            return Err(Error::DoesNotFit(format!(
                "a GPU's cache holds at most {} tokens of this model; lower the token budget",
                most.saturating_sub(spare + 1)
            )));
        }
        self.caches.clear();
        self.release_memory()?;
        self.unused_slot = slots + spare;
        let cache = |_| {
            let captured =
                (site_width > 0).then(|| self.kernels.table(slots + spare + 1, site_width));
            Ok(Cache {
                keys: self.kernels.table(slots + 1, key_width)?,
                values: self.kernels.table(slots + 1, key_width)?,
                captured: captured.transpose()?,
            })
        };
        self.caches = self.layers.iter().map(cache).collect::<Result<_>>()?;
        Ok(())
    }

    pub fn batch<'a>(&mut self, pass: &'a Pass<'a>, config: &Config, depth: usize) -> Batch<'a, K> {
        let kernels = &self.kernels;
        let unread = self.caches[0].keys.dims()[0] - 1;
        let slot = |row| pass.slots.get(row).map_or(unread, |&slot| slot as usize);
        Batch {
            pass,
            rotations: self.angles.of_rows(kernels, config, pass),
            layout: kernels.layout(pass, config.heads / config.kv_heads, depth),
            slots: kernels.index((0..pass.tokens.len()).map(slot), unread),
            kept: kernels.index(pass.kept.iter().copied(), 0),
        }
    }

    /// A layer's captured activations, with a row for each slot and site.
    pub fn captured(&self, layer: usize, width: usize) -> Matrix<K> {
        let table = self.caches[layer - self.first_layer].captured.clone();
        let table = table.expect("only captured sites are read");
        let [slots, all] = table.dims();
        table.reshape([slots * all / width, width])
    }

    /// The rows of [`captured`](Self::captured) that hold the `wanted` sites of each slot.
    pub fn rows(&self, planned: &[Site], slots: &[Slot], wanted: &[Site]) -> Index<K> {
        let of_slot = |&slot: &Slot| {
            let place = |site| planned.partition_point(|one| one < site);
            (wanted.iter()).map(move |site| slot as usize * planned.len() + place(site))
        };
        (self.kernels).index(
            slots.iter().flat_map(of_slot),
            self.unused_slot * planned.len(),
        )
    }

    /// A GPU's pools keep what tensors free, and the next model is planned from the card's free memory.
    fn release_memory(&self) -> Result<()> {
        let device = self.kernels.device();
        K::Backend::sync(device).map_err(Error::device)?;
        K::Backend::memory_cleanup(device);
        K::Backend::sync(device).map_err(Error::device)
    }
}

impl<K: Kernels> Drop for Stage<K> {
    fn drop(&mut self) {
        self.layers.clear();
        self.caches.clear();
        self.angles = Angles::new();
        let _ = self.kernels.host().run(move || self.release_memory());
    }
}
