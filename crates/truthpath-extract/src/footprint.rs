//! The memory and arithmetic that a model needs, from its config alone.

use std::ops::Range;

use truthpath_model::{Config, Dtype};

use crate::kernels::int16_row_words;
use crate::pages::{Buffers, pooled};
use crate::pass::Pass;
use crate::{Device, Precision, Site};

/// CubeCL serves a much larger buffer from a larger page, up to a quarter of the card.
const TRANSFER_BYTES: u64 = 128 << 20;
const LOGIT_BYTES: u64 = 200_000_000;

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
    /// The whole memory of the largest CUDA card.
    pub card_bytes: u64,
    /// The most tokens that are differentiated at once. They cannot be split over passes.
    pub gradient_rows: usize,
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

    /// The most rows that have logits at one time.
    pub fn logit_rows(&self) -> usize {
        let fitting = match self.kind {
            Device::Cuda(_) => {
                LOGIT_BYTES.min(self.card_bytes / 32) as usize / (4 * self.config.vocab_size)
            }
            _ => usize::MAX,
        };
        self.busy_rows().max(256).min(fitting).max(1)
    }

    /// One position's activations in `layers` layers.
    fn read_bytes(&self, layers: usize) -> u64 {
        (layers * self.sites.len() * self.config.width) as u64 * self.precision.bytes()
    }

    /// The most positions that are copied to the host at one time.
    pub fn transfer_rows(&self) -> usize {
        let fitting = TRANSFER_BYTES / self.read_bytes(self.layers).max(1);
        (fitting as usize).clamp(1, 2 * self.read_rows())
    }

    /// What two passes are copying out of `layers` layers.
    fn transfers(&self, layers: usize) -> Buffers {
        let count = 2 * (2 * self.read_rows()).div_ceil(self.transfer_rows());
        (
            self.transfer_rows() as u64 * self.read_bytes(layers),
            count as u64,
        )
    }

    /// The main memory that is pinned for a CUDA card with `layers` layers.
    pub fn pinned_bytes(&self, layers: usize) -> u64 {
        let hidden = (4 * self.pass_rows() * self.config.width) as u64;
        match self.kind {
            Device::Cuda(_) => pooled(self.card_bytes, &[self.transfers(layers), (hidden, 2)]),
            _ => 0,
        }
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
        let keys: u64 = (pass.first_layer..self.layers).flat_map(keys_seen).sum();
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
    fn temporaries(&self, layers: usize) -> [Buffers; 5] {
        let Config {
            width,
            ffn_width,
            heads,
            head_dim,
            kv_heads,
            ..
        } = self.config;
        // The portable kernels keep more intermediates, and autodiff keeps those of every layer.
        let is_lean = self.uses_simd() || self.uses_cube();
        let alive = if self.gradients { layers as u64 } else { 1 };
        let copies = alive * if is_lean { 1 } else { 3 };
        let rows = self.pass_rows().max(self.gradient_rows);
        let of_rows = |width: usize| (4 * rows * width) as u64;
        let narrowing = if self.uses_cube() {
            4 / self.precision.bytes()
        } else {
            1
        };
        // Each query of a long job sees about as many keys as the job has rows.
        let scores = if self.gradients {
            of_rows(heads * rows)
        } else {
            0
        };
        [
            (of_rows(2 * ffn_width) / narrowing, copies),
            (
                of_rows(ffn_width) / narrowing,
                copies * u64::from(self.uses_cube()),
            ),
            (of_rows(width.max(heads * head_dim)), 6 * copies),
            (
                of_rows((heads + 2 * kv_heads) * head_dim),
                u64::from(self.uses_cube()),
            ),
            (scores, copies),
        ]
    }

    /// The memory that they take, with the logits.
    fn scratch_bytes(&self, layers: usize) -> u64 {
        let (pass, row) = (self.temporaries(layers), 4 * self.config.vocab_size as u64);
        let copies = if self.uses_simd() || self.uses_cube() {
            2
        } else {
            6
        };
        if !matches!(self.kind, Device::Cuda(_)) {
            let pass: u64 = pass.iter().map(|(size, count)| size * count).sum();
            return pass.max(64 * copies * row);
        }
        let others = [
            (self.logit_rows() as u64 * row, copies),
            self.transfers(layers),
        ];
        let spare_slots = self.read_rows() as u64 * self.read_bytes(layers);
        // Compiled kernels, and cuBLAS's workspace.
        let runtime = 512 << 20;
        pooled(self.card_bytes, &[&pass[..], &others].concat()) + spare_slots + runtime
    }

    /// All that a device holding `layers` needs, with `tokens` in the cache.
    pub fn bytes(&self, layers: &Range<usize>, tokens: usize) -> u64 {
        let cache = self.token_bytes(layers.len()).saturating_mul(tokens as u64);
        cache.saturating_add(self.weight_bytes(layers) + self.scratch_bytes(layers.len()))
    }
}
