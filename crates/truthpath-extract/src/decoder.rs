//! The decoder: embeddings, layers spread over devices, and the output head.

use burn_tensor::backend::Backend;
use burn_tensor::{Tensor, TensorData};
use truthpath_model::{Config, Weights};

use crate::backend::guarded;
use crate::kernels::{Kernels, Matrix, Projection, Rotation, download, required};
use crate::layer::{Batch, Cache, Layer};
use crate::pass::{Forward, Output, Pass, Slot};
use crate::{Error, Plan, Result, Site};

/// Bounds the memory that logits take.
const LOGIT_ROWS: usize = 256;

pub(crate) struct Decoder<K: Kernels> {
    config: Config,
    sites: Vec<Site>,
    frequencies: Vec<f32>,
    /// Stays mapped on the host: a pass needs only a few of its rows.
    embeddings: truthpath_model::Tensor,
    /// On the last stage's device, and dropped before it. Absent when only the first layers are loaded.
    head: Option<Head<K>>,
    stages: Vec<Stage<K>>,
    /// The cache has one row more than this, into which padding is written. It is 0 after a
    /// failure, which may have left the cache with parts missing.
    slots: usize,
}

/// The consecutive layers on one device.
struct Stage<K: Kernels> {
    kernels: K,
    layers: Vec<Layer<K>>,
    caches: Vec<Cache<K>>,
}

/// A GPU's pools keep what tensors free, and the next model is planned from the card's free memory.
impl<K: Kernels> Drop for Stage<K> {
    fn drop(&mut self) {
        self.layers.clear();
        self.caches.clear();
        let device = self.kernels.device();
        let _ = guarded(|| {
            K::Backend::sync(device).map_err(Error::device)?;
            K::Backend::memory_cleanup(device);
            K::Backend::sync(device).map_err(Error::device)
        });
    }
}

struct Head<K: Kernels> {
    norm: Tensor<K::Backend, 1>,
    unembedding: K::Linear,
}

impl<K: Kernels> Decoder<K> {
    /// `kernels` has an entry for each of the plan's shares.
    pub fn load(weights: &Weights, plan: &Plan, kernels: Vec<K>) -> Result<Self> {
        let config = weights.config().clone();
        let mut stages = Vec::new();
        for (kernels, share) in kernels.into_iter().zip(plan.shares()) {
            let layers = share
                .layers
                .clone()
                .map(|index| Layer::load(&kernels, weights, index));
            let layers = layers.collect::<Result<_>>()?;
            stages.push(Stage {
                kernels,
                layers,
                caches: Vec::new(),
            });
        }
        let head = match stages.last() {
            Some(Stage { kernels, .. }) if plan.footprint.has_head() => {
                let name = if config.tied_embeddings {
                    "model.embed_tokens"
                } else {
                    "lm_head"
                };
                Some(Head {
                    norm: kernels.vector(&required(weights, "model.norm.weight")?),
                    unembedding: kernels.load_linear(&[Projection::named(weights, name)?])?,
                })
            }
            _ => None,
        };
        Ok(Self {
            sites: plan.footprint.sites.clone(),
            frequencies: config.rope_frequencies(),
            embeddings: required(weights, "model.embed_tokens.weight")?,
            config,
            stages,
            head,
            slots: 0,
        })
    }

    fn allocate_cache(&mut self, rows: usize) {
        let key_width = self.config.kv_heads * self.config.head_dim;
        for Stage {
            kernels,
            layers,
            caches,
        } in &mut self.stages
        {
            caches.clear();
            let table = |width| kernels.table(rows, width);
            caches.extend(layers.iter().map(|_| {
                Cache {
                    keys: table(key_width),
                    values: table(key_width),
                    captured: self
                        .sites
                        .iter()
                        .map(|_| table(self.config.width))
                        .collect(),
                }
            }));
        }
    }

    fn run(&mut self, pass: &Pass<'_>) -> Result<Output> {
        let depth: usize = self.stages.iter().map(|stage| stage.layers.len()).sum();
        let mut hidden = self.embed(&pass.tokens);
        let (mut returned, mut layouts, mut objective) = (Vec::new(), Vec::new(), Vec::new());
        let mut index = 0;

        for Stage {
            kernels,
            layers,
            caches,
        } in &mut self.stages
        {
            let slots_of = |rows: &mut dyn Iterator<Item = usize>| {
                let slots = rows.map(|row| pass.slots[row] as usize);
                pass.writes_cache()
                    .then(|| kernels.index(slots, self.slots))
            };
            let kept_slots = slots_of(&mut pass.kept.iter().copied());
            let batch = Batch {
                pass,
                rotation: Rotation::new(kernels, pass, &self.frequencies),
                layout: kernels.layout(pass, depth),
                slots: slots_of(&mut (0..pass.tokens.len())),
                kept: kernels.index(pass.kept.iter().copied(), 0),
            };
            if index > 0 {
                hidden = hand_over(hidden, kernels.device(), !pass.readouts.is_empty())?;
            }

            let mut captured = Vec::new();
            for (layer, cache) in layers.iter().zip(caches) {
                let is_last = index + 1 == depth;
                let sites = layer.forward(kernels, &self.config, &batch, cache, hidden, is_last);
                for (&site, table) in self.sites.iter().zip(&mut cache.captured) {
                    let all = sites.get(site);
                    let kept = if is_last {
                        all
                    } else {
                        all.select(0, batch.kept.clone())
                    };
                    objective.extend(readout_sum(pass, (index, site), &kept));
                    match &kept_slots {
                        Some(slots) => kernels.store(table, slots, kept),
                        None => captured.push(kept.detach()),
                    }
                }
                hidden = sites.resid_post;
                index += 1;
            }
            returned.push(captured);
            layouts.push(batch.layout);
        }

        let mut output = Output::default();
        self.score(pass, &hidden, &mut output)?;
        if !pass.writes_cache() {
            output.activations = self.collect(returned, pass.kept.len())?;
        }
        let total = objective
            .into_iter()
            .reduce(|a, b| a.to_device(&b.device()) + b);
        if let Some(total) = total {
            let gradients = self.stages[0]
                .kernels
                .edge_gradients(total, &layouts, depth)?;
            output.gradients = gradients.ok_or_else(|| {
                Error::Setting("these kernels cannot differentiate; set Options::gradients".into())
            })?;
        }
        Ok(output)
    }

    /// # Shapes
    ///
    /// - output: `[rows, width]`, with the first stage's padding
    fn embed(&self, tokens: &[u32]) -> Matrix<K> {
        let kernels = &self.stages[0].kernels;
        let shape = [kernels.padded(tokens.len()), self.config.width];
        let mut values = Vec::with_capacity(shape[0] * shape[1]);
        for &token in tokens {
            values.extend(self.embeddings.to_f32(token as usize..token as usize + 1));
        }
        values.resize(shape[0] * shape[1], 0.0);
        self.embeddings.release();
        Tensor::from_data(TensorData::new(values, shape), kernels.device())
    }

    /// Scores the pass's rows from the last layer's output, `[kept, width]`.
    fn score(&self, pass: &Pass<'_>, hidden: &Matrix<K>, output: &mut Output) -> Result<()> {
        let (Some(head), Some(Stage { kernels, .. })) = (&self.head, self.stages.last()) else {
            return Ok(());
        };
        for scored in pass.scored.chunks(LOGIT_ROWS) {
            let rows = kernels.index(scored.iter().map(|&(row, _)| row), 0);
            let rows = hidden.clone().select(0, rows);
            let normed = kernels.rms_norm(rows, &head.norm, self.config.norm_eps);
            let logits = kernels.linear(normed, &head.unembedding);
            if pass.returns_logits {
                output
                    .logits
                    .extend(download(logits.clone().narrow(0, 0, scored.len()))?);
            }
            let targets: Vec<_> = scored.iter().map(|&(_, target)| target).collect();
            output.choices.extend(kernels.choose(logits, &targets)?);
        }
        Ok(())
    }

    /// Brings activations to the host in one transfer for each device.
    ///
    /// # Shapes
    ///
    /// - `captured`: for each stage, for each of its layers and then each site, `[rows + padding, width]`
    /// - output: for each row, `[sites, layers, width]`
    fn collect(&self, captured: Vec<Vec<Matrix<K>>>, rows: usize) -> Result<Vec<Vec<f32>>> {
        let (width, sites) = (self.config.width, self.sites.len());
        let layers: usize = self.stages.iter().map(|stage| stage.layers.len()).sum();
        let mut result = vec![vec![0.0; sites * layers * width]; rows];
        let mut table = 0;
        for tables in captured.into_iter().filter(|tables| !tables.is_empty()) {
            let padded = tables[0].dims()[0];
            for values in download(Tensor::cat(tables, 0))?.chunks_exact(padded * width) {
                let offset = (table % sites * layers + table / sites) * width;
                for (row, values) in result.iter_mut().zip(values.chunks_exact(width)) {
                    row[offset..][..width].copy_from_slice(values);
                }
                table += 1;
            }
        }
        Ok(result)
    }
}

/// Moves the residual stream to the next device. Between CUDA cards burn needs NCCL, which the
/// toolkit lacks, so it goes through the host unless a gradient has to follow it back.
fn hand_over<B: Backend>(
    hidden: Tensor<B, 2>,
    device: &B::Device,
    differentiated: bool,
) -> Result<Tensor<B, 2>> {
    if differentiated {
        return Ok(hidden.to_device(device));
    }
    let data = hidden.try_into_data().map_err(Error::device)?;
    Ok(Tensor::from_data(data, device))
}

/// The sum of the pass's readouts at one layer and site, whose activations are `[kept, width]`.
fn readout_sum<B: Backend>(
    pass: &Pass<'_>,
    (layer, site): (usize, Site),
    activations: &Tensor<B, 2>,
) -> Option<Tensor<B, 1>> {
    let here = pass
        .readouts
        .iter()
        .filter(|(_, r)| r.layer == layer && r.site == site);
    here.clone().next()?;
    let [rows, width] = activations.dims();
    let mut directions = vec![0.0f32; rows * width];
    for (row, readout) in here {
        directions[row * width..][..width].copy_from_slice(&readout.direction);
    }
    let directions = TensorData::new(directions, [rows, width]);
    Some((activations.clone() * Tensor::from_data(directions, &activations.device())).sum())
}

impl<K: Kernels> Forward for Decoder<K> {
    fn resize_cache(&mut self, slots: usize) -> Result<()> {
        if slots == self.slots {
            return Ok(());
        }
        self.slots = 0;
        guarded(|| {
            self.allocate_cache(slots + 1);
            Ok(())
        })?;
        self.slots = slots;
        Ok(())
    }

    fn forward(&mut self, pass: &Pass<'_>) -> Result<Output> {
        guarded(|| K::host(|| self.run(pass))).inspect_err(|_| self.slots = 0)
    }

    fn read(&self, slots: &[Slot]) -> Result<Vec<Vec<f32>>> {
        let of_stage = |stage: &Stage<K>| {
            let rows = stage
                .kernels
                .index(slots.iter().map(|&slot| slot as usize), self.slots);
            let tables = stage.caches.iter().flat_map(|cache| &cache.captured);
            tables
                .map(|table| table.clone().select(0, rows.clone()))
                .collect()
        };
        guarded(|| self.collect(self.stages.iter().map(of_stage).collect(), slots.len()))
    }
}
