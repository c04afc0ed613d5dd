//! The decoder: embeddings, layers spread over devices, and the output head.

mod angles;
mod stage;
mod transfer;

use std::ops::Range;

use burn::tensor::backend::Backend;
use burn::tensor::{Tensor, TensorData};
use truthpath_model::{Config, Dtype, Weights};

use crate::error::guarded;
use crate::footprint::Footprint;
use crate::kernels::{Kernels, Matrix, Projection, Vector, gain, required};
use crate::pass::{Choice, Forward, Later, Output, Pass, Traffic};
use crate::values::Recycler;
use crate::{Error, Precision, Result, Site};
use stage::Stage;
use transfer::Reads;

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

impl<K: Kernels> Head<K> {
    /// `[rows, width]` to `[rows, vocabulary]`.
    fn logits(&self, kernels: &K, config: &Config, rows: Matrix<K>) -> Result<Matrix<K>> {
        let normed = kernels.rms_norm(rows, &self.norm, config.norm_eps);
        let logits = kernels.linear(normed, &self.unembedding)?;
        Ok(match config.architecture.logit_cap {
            Some(cap) => kernels.soft_cap(logits, cap),
            None => logits,
        })
    }
}

/// A pass on its way through the stages.
struct Underway<K: Kernels> {
    /// The last stage's output, on its device or on the way to the host.
    hidden: Option<Hidden<K>>,
    layouts: Vec<K::Layout>,
    objective: Vec<Tensor<K::Backend, 1>>,
    choices: Vec<Later<Vec<Choice>>>,
    logits: Vec<Later<TensorData>>,
    reads: Vec<Reads>,
    output: Output,
}

/// Between CUDA cards burn needs NCCL, which the toolkit lacks. So the residual stream goes through
/// the host, unless a gradient has to follow it back.
enum Hidden<K: Kernels> {
    OnDevice(Matrix<K>),
    Fetched(Later<TensorData>),
}

impl<K: Kernels> Decoder<K> {
    /// Each of `shares` is a device's kernels and its layers.
    pub fn load(
        weights: &Weights,
        footprint: &Footprint,
        shares: Vec<(K, Range<usize>)>,
    ) -> Result<Self> {
        let head_embeds = footprint.head_embeds(&shares[0].1);
        let load = |(kernels, layers): (K, _)| {
            (kernels.host()).run(|| Stage::load(kernels, weights, layers))
        };
        let mut stages = Result::<Vec<_>>::from_iter(shares.into_iter().map(load))?;
        let load = |stage: &mut Stage<K>, name| {
            let kernels = &mut stage.kernels;
            (kernels.host()).run(move || kernels.load_linear(&[Projection::named(weights, name)?]))
        };
        let head = match stages.last_mut() {
            Some(last) if footprint.has_head() => Some(Head {
                unembedding: match footprint.config.tied_embeddings {
                    true => load(last, "model.embed_tokens")?,
                    false => load(last, "lm_head")?,
                },
                norm: (last.kernels.host())
                    .run(move || Ok(last.kernels.vector(gain(weights, "model.norm")?)))?,
            }),
            _ => None,
        };
        let embeddings = required(weights, "model.embed_tokens.weight")?;
        // Where the embeddings lie depends on free memory, so it must not change their values.
        let exact = footprint.precision == Precision::F32 || embeddings.dtype() == Dtype::Bf16;
        let device_embeddings = match footprint.device_embeddings && exact {
            false => DeviceEmbeddings::None,
            true if head_embeds => DeviceEmbeddings::InHead,
            true => DeviceEmbeddings::Own(load(&mut stages[0], "model.embed_tokens")?),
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

    /// Hands the pass to each device once.
    fn start(&mut self, pass: &Pass<'_>) -> Result<Later<Output>> {
        let mut underway = Underway {
            hidden: None,
            layouts: Vec::new(),
            objective: Vec::new(),
            choices: Vec::new(),
            logits: Vec::new(),
            reads: Vec::new(),
            output: Output::default(),
        };
        let depth = pass.scope.layers.unwrap_or(self.footprint.layers);
        for number in 0..self
            .stages
            .partition_point(|stage| stage.first_layer < depth)
        {
            self.stages[number].kernels.host().run(|| {
                let stage = &self.stages[number];
                if !pass.tokens.is_empty()
                    && stage.first_layer + stage.layers.len() >= pass.first_layer
                {
                    self.compute(number, pass, depth, &mut underway)?;
                }
                let (stage, footprint) = (&self.stages[number], &self.footprint);
                let before = stage.kernels.launches();
                (underway.reads).push(transfer::start(stage, footprint, pass, depth));
                underway.output.launches += stage.kernels.launches() - before;
                Ok(())
            })?;
        }
        let Underway {
            choices,
            logits,
            reads,
            mut output,
            ..
        } = underway;
        let activations = transfer::finish(reads, &self.footprint, pass, self.recycler.clone());
        Ok(Box::new(move || {
            guarded(|| {
                // The last copy first: once it has arrived, so have the others.
                output.activations = activations()?;
                output.choices = transfer::last_first(choices)?.concat();
                for logits in transfer::last_first(logits)? {
                    output.logits.extend(logits.iter::<f32>());
                }
                Ok(output)
            })
        }))
    }

    /// Runs one stage's layers, and after the last of `depth` whatever follows them.
    fn compute(
        &mut self,
        number: usize,
        pass: &Pass<'_>,
        depth: usize,
        underway: &mut Underway<K>,
    ) -> Result<()> {
        let Footprint { config, sites, .. } = &self.footprint;
        let kernels = &self.stages[number].kernels;
        let mut hidden = match underway.hidden.take() {
            Some(Hidden::OnDevice(hidden)) => hidden.to_device(kernels.device()),
            Some(Hidden::Fetched(hidden)) => kernels.upload(hidden()?),
            None if pass.first_layer > 0 => {
                let rows = self.stages[number].rows(sites, &pass.resumed, &[Site::ResidPost]);
                let table = self.stages[number].captured(pass.first_layer - 1, config.width);
                kernels.recall(table, &rows)
            }
            None if config.architecture.scales_embeddings => {
                kernels.scale(self.embed(&pass.tokens), (config.width as f32).sqrt())
            }
            None => self.embed(&pass.tokens),
        };
        let stage = &mut self.stages[number];
        let (batch, kernels) = (stage.batch(pass, config, depth), &stage.kernels);
        let captures = pass.captures.iter().map(|&slot| slot as usize);
        let captures = kernels.index(captures, stage.unused_slot);
        let every_row = kernels.index(0..pass.kept.len(), 0);

        let before = kernels.launches();
        let layers = (stage.first_layer..depth).zip(stage.layers.iter().zip(&mut stage.caches));
        for (index, (layer, cache)) in layers.filter(|(index, _)| *index >= pass.first_layer) {
            let is_last = index + 1 == depth;
            let found = layer.forward(kernels, config, &batch, cache, hidden, is_last)?;
            let kept = if is_last { &every_row } else { &batch.kept };
            for &site in sites {
                let activations = || kernels.select(found.get(site), kept);
                (underway.objective).extend(readout_sum(pass, (index, site), activations));
            }
            if let Some(table) = &mut cache.captured {
                let wanted = sites.iter().map(|&site| found.get(site)).collect();
                kernels.capture(wanted, kept, &captures, table);
            }
            hidden = found.resid_post;
        }
        underway.output.launches += kernels.launches() - before;
        underway.layouts.push(batch.layout);
        if stage.first_layer + stage.layers.len() < depth {
            underway.hidden = Some(match pass.readouts[..] {
                [] => Hidden::Fetched(kernels.fetch(hidden)),
                _ => Hidden::OnDevice(hidden),
            });
            return Ok(());
        }

        let terms = underway.objective.drain(..);
        if let Some(total) = terms.reduce(|a, b| a.to_device(&b.device()) + b) {
            let gradients = kernels.edge_gradients(total, &underway.layouts, depth)?;
            underway.output.gradients = gradients.ok_or_else(|| {
                Error::Setting("these kernels cannot differentiate; set Options::gradients".into())
            })?;
        }
        self.score(pass, &hidden, underway)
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
    fn score(&self, pass: &Pass<'_>, hidden: &Matrix<K>, underway: &mut Underway<K>) -> Result<()> {
        let (Some(head), Some(Stage { kernels, .. })) = (&self.head, self.stages.last()) else {
            return Ok(());
        };
        let config = &self.footprint.config;
        let size = self.footprint.logit_rows();
        for (number, scored) in pass.scored.chunks(size).enumerate() {
            let rows = kernels.index(scored.iter().map(|&(row, _)| row), 0);
            let rows = kernels.select(hidden.clone(), &rows);
            let logits = head.logits(kernels, config, rows)?;
            if pass.returns_logits {
                let real = logits.clone().narrow(0, 0, scored.len());
                underway.logits.push(kernels.fetch(real));
            }
            let targets = Vec::from_iter(scored.iter().map(|&(_, target)| target));
            let draws = pass.drawn.iter().filter(|one| one.0 / size == number);
            let draws = Vec::from_iter(draws.map(|&(row, how, at)| (row % size, how, at)));
            underway.choices.push(match draws[..] {
                [] => kernels.choose(logits, &targets)?,
                _ => kernels.draw(logits, &targets, &draws)?,
            });
        }
        Ok(())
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
        for stage in &mut self.stages {
            let footprint = &self.footprint;
            (stage.kernels.host()).run(|| stage.allocate_cache(footprint, slots, spare))?;
        }
        self.cache_size = (slots, spare);
        Ok(())
    }

    fn submit(&mut self, pass: &Pass<'_>) -> Result<Later<Output>> {
        (self.start(pass)).inspect_err(|_| self.cache_size = (0, 0))
    }

    fn unembed(&mut self, rows: &[f32]) -> Result<Vec<f32>> {
        let (Some(head), Some(Stage { kernels, .. })) = (&mut self.head, self.stages.last_mut())
        else {
            return Err(Error::Setting(
                "logits need every layer; leave Options::layers unset".into(),
            ));
        };
        let config = &self.footprint.config;
        let mut all = Vec::with_capacity(rows.len() / config.width * config.vocab_size);
        for rows in rows.chunks(self.footprint.logit_rows() * config.width) {
            let (count, mut rows) = (rows.len() / config.width, rows.to_vec());
            let shape = [kernels.padded(count), config.width];
            rows.resize(shape[0] * shape[1], 0.0);
            let (head, kernels) = (&mut *head, &mut *kernels);
            let logits = kernels.host().run(move || {
                let logits = head.logits(
                    kernels,
                    config,
                    kernels.upload(TensorData::new(rows, shape)),
                )?;
                Ok(kernels.fetch(logits.narrow(0, 0, count)))
            })?;
            all.extend_from_slice(bytemuck::cast_slice(guarded(logits)?.as_bytes()));
        }
        Ok(all)
    }

    fn traffic(&self) -> Traffic {
        let each = self.stages.iter().map(|stage| stage.kernels.traffic());
        each.fold(Traffic::default(), |sum, one| Traffic {
            waits: sum.waits + one.waits,
            bytes: sum.bytes + one.bytes,
        })
    }
}
