//! The decoder: embeddings, layers spread over devices, and the output head.

mod angles;
mod stage;
mod transfer;

use std::ops::Range;

use burn::tensor::backend::Backend;
use burn::tensor::{Tensor, TensorData};
use rayon::prelude::*;
use truthpath_model::{Dtype, Weights};

use crate::error::guarded;
use crate::footprint::Footprint;
use crate::kernels::{Kernels, Matrix, Projection, Vector, download, gain, required};
use crate::pass::{Choice, Forward, Later, Output, Pass};
use crate::values::Recycler;
use crate::{Error, Precision, Result, Sampling, Site};
use stage::Stage;

pub(crate) struct Decoder<K: Kernels> {
    footprint: Footprint,
    /// Stays mapped on the host: a pass needs only a few of its rows.
    embeddings: truthpath_model::Tensor,
    /// These two are on a stage's device, and are dropped before it.
    device_embeddings: DeviceEmbeddings<K>,
    /// Absent when only the first layers are loaded.
    head: Option<Head<K>>,
    stages: Vec<Stage<K>>,
    /// The slots and spare slots of the cache. They are 0 after a failure, which may have left the
    /// cache with parts missing.
    cache_size: (usize, usize),
    recycler: Recycler,
}

enum DeviceEmbeddings<K: Kernels> {
    None,
    Own(K::Linear),
    InHead,
}

struct Head<K: Kernels> {
    norm: Vector<K>,
    unembedding: K::Linear,
}

impl<K: Kernels> Decoder<K> {
    /// Each of `shares` is a device's kernels and its layers.
    pub fn load(
        weights: &Weights,
        footprint: &Footprint,
        shares: Vec<(K, Range<usize>)>,
    ) -> Result<Self> {
        let head_embeds = footprint.head_embeds(&shares[0].1);
        let stages = shares.into_iter();
        let stages = stages.map(|(kernels, layers)| Stage::load(kernels, weights, layers));
        let stages = stages.collect::<Result<Vec<_>>>()?;
        let load = |stage: &Stage<K>, name| {
            (stage.kernels).load_linear(&[Projection::named(weights, name)?])
        };
        let head = match stages.last() {
            Some(last) if footprint.has_head() => Some(Head {
                norm: last.kernels.vector(gain(weights, "model.norm")?),
                unembedding: match footprint.config.tied_embeddings {
                    true => load(last, "model.embed_tokens")?,
                    false => load(last, "lm_head")?,
                },
            }),
            _ => None,
        };
        let embeddings = required(weights, "model.embed_tokens.weight")?;
        // Where the embeddings lie depends on free memory, so it must not change their values.
        let exact = footprint.precision == Precision::F32 || embeddings.dtype() == Dtype::Bf16;
        let device_embeddings = match footprint.device_embeddings && exact {
            false => DeviceEmbeddings::None,
            true if head_embeds => DeviceEmbeddings::InHead,
            true => DeviceEmbeddings::Own(load(&stages[0], "model.embed_tokens")?),
        };
        Ok(Self {
            footprint: footprint.clone(),
            embeddings,
            device_embeddings,
            head,
            stages,
            cache_size: (0, 0),
            recycler: footprint
                .uses_cube()
                .then(Recycler::keeping)
                .unwrap_or_default(),
        })
    }

    fn start(&mut self, pass: &Pass<'_>) -> Result<Later<Output>> {
        let mut output = Output::default();
        let mut choices = Vec::new();
        if !pass.tokens.is_empty() {
            let hidden = self.run_layers(pass, &mut output)?;
            choices = self.score(pass, &hidden, &mut output)?;
        }
        let before = self.launches();
        let (stages, footprint) = (&self.stages, &self.footprint);
        let activations = match pass.directions {
            [] => transfer::read(stages, footprint, pass, self.recycler.clone())?,
            _ => transfer::read_dots(stages, footprint, pass)?,
        };
        output.launches += self.launches() - before;
        Ok(Box::new(move || {
            guarded(|| {
                for choices in choices {
                    output.choices.extend(choices()?);
                }
                output.activations = activations()?;
                Ok(output)
            })
        }))
    }

    fn launches(&self) -> u64 {
        let stages = self.stages.iter();
        stages.map(|stage| stage.kernels.launches()).sum()
    }

    /// Gives the last layer's output, `[kept, width]`.
    fn run_layers(&mut self, pass: &Pass<'_>, output: &mut Output) -> Result<Matrix<K>> {
        let mut hidden = self.embed(&pass.tokens);
        let Footprint { config, sites, .. } = &self.footprint;
        if config.architecture.scales_embeddings {
            hidden = (self.stages[0].kernels).scale(hidden, (config.width as f32).sqrt());
        }
        let depth = pass.depth.unwrap_or(self.footprint.layers);
        let (mut layouts, mut objective) = (Vec::new(), Vec::new());
        let mut index = 0;

        for stage in &mut self.stages {
            if index == depth {
                break;
            }
            let batch = stage.batch(pass, config, depth);
            let Stage {
                kernels,
                layers,
                caches,
                unused_slot,
                ..
            } = stage;
            let captures = pass.captures.iter().map(|&slot| slot as usize);
            let captures = kernels.index(captures, *unused_slot);
            let every_row = kernels.index(0..pass.kept.len(), 0);
            if index > 0 {
                hidden = transfer::hand_over(hidden, kernels, !pass.readouts.is_empty())?;
            }

            let before = kernels.launches();
            for (layer, cache) in layers.iter().zip(caches).take(depth - index) {
                let is_last = index + 1 == depth;
                let found = layer.forward(kernels, config, &batch, cache, hidden, is_last)?;
                let kept = if is_last { &every_row } else { &batch.kept };
                for &site in sites {
                    let activations = || kernels.select(found.get(site), kept);
                    objective.extend(readout_sum(pass, (index, site), activations));
                }
                if let Some(table) = &mut cache.captured {
                    let wanted = sites.iter().map(|&site| found.get(site)).collect();
                    kernels.capture(wanted, kept, &captures, table);
                }
                hidden = found.resid_post;
                index += 1;
            }
            output.launches += kernels.launches() - before;
            layouts.push(batch.layout);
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
        Ok(hidden)
    }

    /// # Shapes
    ///
    /// - output: `[rows, width]`, with the first stage's padding
    fn embed(&self, tokens: &[u32]) -> Matrix<K> {
        let kernels = &self.stages[0].kernels;
        let table = match &self.device_embeddings {
            DeviceEmbeddings::None => None,
            DeviceEmbeddings::Own(table) => Some(table),
            DeviceEmbeddings::InHead => self.head.as_ref().map(|head| &head.unembedding),
        };
        if let Some(hidden) = table.and_then(|table| kernels.embed(table, tokens)) {
            return hidden;
        }
        let shape = [kernels.padded(tokens.len()), self.footprint.config.width];
        let mut values = Vec::with_capacity(shape[0] * shape[1]);
        for &token in tokens {
            values.extend(self.embeddings.to_f32(token as usize..token as usize + 1));
        }
        values.resize(shape[0] * shape[1], 0.0);
        self.embeddings.release();
        kernels.upload(TensorData::new(values, shape))
    }

    /// Scores the pass's rows from the last layer's output, `[kept, width]`.
    fn score(
        &self,
        pass: &Pass<'_>,
        hidden: &Matrix<K>,
        output: &mut Output,
    ) -> Result<Vec<Later<Vec<Choice>>>> {
        let (Some(head), Some(Stage { kernels, .. })) = (&self.head, self.stages.last()) else {
            return Ok(Vec::new());
        };
        let config = &self.footprint.config;
        let mut choices = Vec::new();
        let size = self.footprint.logit_rows();
        for (number, scored) in pass.scored.chunks(size).enumerate() {
            let rows = kernels.index(scored.iter().map(|&(row, _)| row), 0);
            let rows = kernels.select(hidden.clone(), &rows);
            let normed = kernels.rms_norm(rows, &head.norm, config.norm_eps);
            let mut logits = kernels.linear(normed, &head.unembedding)?;
            if let Some(cap) = config.architecture.logit_cap {
                logits = kernels.soft_cap(logits, cap);
            }
            if pass.returns_logits {
                let real = logits.clone().narrow(0, 0, scored.len());
                output.logits.extend(download(real)?);
            }
            let mut targets: Vec<_> = scored.iter().map(|&(_, target)| target).collect();
            let drawn = Vec::from_iter(pass.drawn.iter().filter(|one| one.0 / size == number));
            if !drawn.is_empty() {
                let all = download(logits.clone())?;
                let vocabulary = logits.dims()[1];
                let draw = |&(index, sampling, position): &(usize, Sampling, usize)| {
                    let row = &all[index % size * vocabulary..][..config.vocab_size];
                    (index % size, sampling.draw(row, position))
                };
                for (row, token) in drawn.into_par_iter().map(draw).collect::<Vec<_>>() {
                    targets[row] = Some(token);
                }
            }
            choices.push(kernels.choose(logits, &targets)?);
        }
        Ok(choices)
    }
}

/// The sum of the pass's readouts at one layer and site, whose activations are `[kept, width]`.
fn readout_sum<B: Backend>(
    pass: &Pass<'_>,
    (layer, site): (usize, Site),
    activations: impl FnOnce() -> Tensor<B, 2>,
) -> Option<Tensor<B, 1>> {
    let here = pass
        .readouts
        .iter()
        .filter(|(_, r)| r.layer == layer && r.site == site);
    here.clone().next()?;
    let activations = activations();
    let [rows, width] = activations.dims();
    let mut directions = vec![0.0f32; rows * width];
    for (row, readout) in here {
        directions[row * width..][..width].copy_from_slice(&readout.direction);
    }
    let directions = TensorData::new(directions, [rows, width]);
    Some((activations.clone() * Tensor::from_data(directions, &activations.device())).sum())
}

impl<K: Kernels> Forward for Decoder<K> {
    fn resize_cache(&mut self, slots: usize, spare: usize) -> Result<()> {
        if slots == self.cache_size.0 && spare <= self.cache_size.1 {
            return Ok(());
        }
        self.cache_size = (0, 0);
        let (footprint, stages) = (&self.footprint, &mut self.stages);
        let allocate = |stage: &mut Stage<K>| stage.allocate_cache(footprint, slots, spare);
        guarded(|| K::host(|| stages.iter_mut().try_for_each(allocate)))?;
        self.cache_size = (slots, spare);
        Ok(())
    }

    fn submit(&mut self, pass: &Pass<'_>) -> Result<Later<Output>> {
        guarded(|| K::host(|| self.start(pass))).inspect_err(|_| self.cache_size = (0, 0))
    }
}
