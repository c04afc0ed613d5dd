//! The memory and arithmetic that a model needs, from its config alone.

use std::ops::Range;

use truthpath_model::{Config, Dtype};

use crate::kernels::int16_row_words;
use crate::pass::Pass;
use crate::{Device, Precision, Site};

/// A model as it is to be loaded.
#[derive(Clone, Debug)]
pub(crate) struct Footprint {
    pub config: Config,
    /// How many of the first layers are loaded.
    pub layers: usize,
    pub sites: Vec<Site>,
    pub precision: Precision,
    pub gradients: bool,
    /// One of the devices; they are all of one kind.
    pub kind: Device,
    /// Whether the first device holds the embeddings. Otherwise they stay mapped on the host.
    pub device_embeddings: bool,
}

impl Footprint {
    pub fn has_head(&self) -> bool {
        self.layers == self.config.layers
    }

    pub fn uses_simd(&self) -> bool {
        self.kind == Device::Cpu && self.precision != Precision::Bf16 && !self.gradients
    }

    /// Whether our own GPU kernels run the model. They compute while the host goes on.
    pub fn uses_cube(&self) -> bool {
        self.kind != Device::Cpu && !self.gradients
    }

    /// The rows of a pass: enough to keep the device busy, few enough to stay in its caches.
    pub fn pass_rows(&self) -> usize {
        match self.kind {
            Device::Cuda(_) if !self.gradients && self.config.width > 4096 => 2048,
            Device::Cuda(_) if !self.gradients => 4096,
            _ => 384,
        }
    }

    /// With fewer rows than this a pass waits for the weights to be read, so more rows are free.
    pub fn busy_rows(&self) -> usize {
        match self.kind {
            Device::Cuda(_) => self.pass_rows().min(384),
            _ => 32,
        }
    }

    /// The most positions that one pass reads of clean sequences, and again of interventions.
    pub fn read_rows(&self) -> usize {
        self.pass_rows() / 8
    }

    /// The most rows that have logits at one time. With more, a small card would need one of CubeCL's
    /// largest pages for them.
    pub fn logit_rows(&self) -> usize {
        self.busy_rows().max(256)
    }

    /// Whether the output head on the same device can serve as the embeddings of `layers`.
    pub fn head_embeds(&self, layers: &Range<usize>) -> bool {
        self.config.tied_embeddings && *layers == (0..self.config.layers)
    }

    fn query_key_value_weights(&self) -> u64 {
        let Config {
            width,
            heads,
            kv_heads,
            head_dim,
            ..
        } = self.config;
        (width * (heads + 2 * kv_heads) * head_dim) as u64
    }

    fn layer_weights(&self) -> u64 {
        let Config {
            width,
            heads,
            head_dim,
            ffn_width,
            ..
        } = self.config;
        self.query_key_value_weights() + (width * (heads * head_dim + 3 * ffn_width)) as u64
    }

    fn head_weights(&self) -> u64 {
        (self.config.width * self.config.vocab_size) as u64
    }

    /// The useful FLOPs of a pass of `rows`, of which `kept` finish the last layer and `scored` get
    /// logits.
    pub fn flops(&self, rows: usize, kept: usize, scored: usize) -> f64 {
        let cut = self.layer_weights() - self.query_key_value_weights();
        let body = self.layers as u64 * self.layer_weights() - cut;
        2.0 * (rows as u64 * body + kept as u64 * cut + scored as u64 * self.head_weights()) as f64
    }

    pub fn attention_flops(&self, pass: &Pass<'_>) -> f64 {
        let keys_seen = |layer| {
            let window = self.config.sliding_window(layer).unwrap_or(usize::MAX);
            pass.positions().map(move |at| window.min(at + 1) as u64)
        };
        let keys: u64 = (0..self.layers).flat_map(keys_seen).sum();
        4.0 * (self.config.heads * self.config.head_dim) as f64 * keys as f64
    }

    /// The weights of `layers`, with the head if they end the model.
    pub fn weight_bytes(&self, layers: &Range<usize>) -> u64 {
        let stays_bf16 = self.uses_simd() && self.config.dtype == Dtype::Bf16;
        let head = layers.end == self.config.layers;
        let embeddings = self.device_embeddings && layers.start == 0 && !self.head_embeds(layers);
        let tables = u64::from(head) + u64::from(embeddings);
        let weights = layers.len() as u64 * self.layer_weights() + tables * self.head_weights();
        if self.precision == Precision::Int16 {
            let width = self.config.width;
            return weights / width as u64 * 4 * int16_row_words(width) as u64;
        }
        if !stays_bf16 {
            return weights * self.precision.bytes();
        }
        let merged = self.config.architecture.merged_weights / self.config.layers as u64;
        2 * (weights + weights.min(merged * layers.len() as u64))
    }

    /// One token's keys, values and captured activations in `layers` layers.
    pub fn token_bytes(&self, layers: usize) -> u64 {
        let Config {
            width,
            kv_heads,
            head_dim,
            ..
        } = self.config;
        (layers * (2 * kv_heads * head_dim + self.sites.len() * width)) as u64
            * self.precision.bytes()
    }

    /// The temporary tensors of one pass through `layers` layers.
    pub fn scratch_bytes(&self, layers: usize) -> u64 {
        let Config {
            width,
            ffn_width,
            vocab_size,
            ..
        } = self.config;
        // The portable kernels keep more intermediates, and autodiff keeps those of every layer.
        let copies = if self.uses_simd() || self.uses_cube() {
            2
        } else {
            6
        };
        let alive = if self.gradients { layers } else { 1 };
        let pass = self.pass_rows() * copies * (ffn_width + 3 * width) * alive;
        let logits = 64 * copies * vocab_size;
        if !matches!(self.kind, Device::Cuda(_)) {
            return 4 * pass.max(logits) as u64;
        }
        // A card's pools keep each size of tensor apart, so these add up.
        let logits = logits.max(self.logit_rows() * vocab_size);
        // The spare slots, and the activations that two passes are copying out.
        let reads = 5 * self.read_rows() * layers * self.sites.len() * width;
        // Compiled kernels, and cuBLAS's workspace.
        let runtime = 512 << 20;
        4 * (pass + logits) as u64 + reads as u64 * self.precision.bytes() + runtime
    }

    /// All that a device holding `layers` needs, with `tokens` in the cache.
    pub fn bytes(&self, layers: &Range<usize>, tokens: usize) -> u64 {
        let cache = self.token_bytes(layers.len()).saturating_mul(tokens as u64);
        cache.saturating_add(self.weight_bytes(layers) + self.scratch_bytes(layers.len()))
    }
}
