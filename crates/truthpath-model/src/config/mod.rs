//! The checked description of a decoder.

mod parse;
mod rope;
mod shapes;

use std::path::Path;

use crate::{Dtype, Error, Result};
use rope::Rope;

const MAX_LAYERS: usize = 1024;

/// The sizes and variations of a decoder, checked against each other and against limits.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// Decoder blocks.
    pub layers: usize,
    /// Width of the residual stream.
    pub width: usize,
    /// Width inside the MLP.
    pub ffn_width: usize,
    /// Query heads.
    pub heads: usize,
    /// Key and value heads; divides `heads`.
    pub kv_heads: usize,
    /// Width of one head; even, and not always `width / heads`.
    pub head_dim: usize,
    /// Rows of the embedding, which may exceed the tokenizer's tokens.
    pub vocab_size: usize,
    /// The longest sequence that the model was made for.
    pub max_positions: usize,
    /// The epsilon of every RMS norm.
    pub norm_eps: f32,
    /// Whether the embedding is also the output layer.
    pub tied_embeddings: bool,
    /// The declared type of the weights. Each [`Tensor`](crate::Tensor) states its own.
    pub dtype: Dtype,
    rope: Rope,
    /// One entry a layer.
    windows: Vec<Option<usize>>,
    qkv_bias: bool,
    qk_norm: bool,
}

impl Config {
    /// Reads the text of a `config.json`, as transformers 4 or 5 writes it.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::parse(text, Path::new("config.json"))
    }

    pub(crate) fn parse(text: &str, file: &Path) -> Result<Self> {
        parse::config(text).map_err(|problem| Error::file(file, problem))
    }

    /// The config of `llama-3.2-1b`, `llama-3.2-3b`, `llama-3-8b` or `llama-3-70b`, with no download.
    pub fn shape(name: &str) -> Result<Self> {
        shapes::named(name)
    }

    /// The same decoder with another number of layers. Added layers are like the last.
    pub fn with_layers(mut self, layers: usize) -> Result<Self> {
        if !(1..=MAX_LAYERS).contains(&layers) {
            return Err(Error::Input(format!(
                "a model has 1 to {MAX_LAYERS} layers, not {layers}"
            )));
        }
        let last = self.windows.last().copied().flatten();
        self.windows.resize(layers, last);
        self.layers = layers;
        Ok(self)
    }

    /// The `head_dim / 2` inverse frequencies of the rotary embedding, with scaling applied.
    pub fn rope_frequencies(&self) -> Vec<f32> {
        self.rope.frequencies(self.head_dim)
    }

    /// How many positions a token sees in this layer, its own included; `None` for all.
    pub fn sliding_window(&self, layer: usize) -> Option<usize> {
        self.windows.get(layer).copied().flatten()
    }

    /// The number of weights; a tied embedding counts once.
    pub fn parameters(&self) -> u64 {
        let count = |shape: &[usize]| shape.iter().map(|&size| size as u64).product::<u64>();
        self.tensors().iter().map(|(_, shape)| count(shape)).sum()
    }

    /// The name and shape of every tensor that a checkpoint must hold.
    pub(crate) fn tensors(&self) -> Vec<(String, Vec<usize>)> {
        let (width, ffn) = (self.width, self.ffn_width);
        let queries = self.heads * self.head_dim;
        let keys = self.kv_heads * self.head_dim;
        let mut block = vec![
            ("input_layernorm.weight", vec![width]),
            ("self_attn.q_proj.weight", vec![queries, width]),
            ("self_attn.k_proj.weight", vec![keys, width]),
            ("self_attn.v_proj.weight", vec![keys, width]),
            ("self_attn.o_proj.weight", vec![width, queries]),
            ("post_attention_layernorm.weight", vec![width]),
            ("mlp.gate_proj.weight", vec![ffn, width]),
            ("mlp.up_proj.weight", vec![ffn, width]),
            ("mlp.down_proj.weight", vec![width, ffn]),
        ];
        if self.qkv_bias {
            block.push(("self_attn.q_proj.bias", vec![queries]));
            block.push(("self_attn.k_proj.bias", vec![keys]));
            block.push(("self_attn.v_proj.bias", vec![keys]));
        }
        if self.qk_norm {
            block.push(("self_attn.q_norm.weight", vec![self.head_dim]));
            block.push(("self_attn.k_norm.weight", vec![self.head_dim]));
        }

        let mut all = vec![(EMBEDDING.to_owned(), vec![self.vocab_size, width])];
        for layer in 0..self.layers {
            for (name, shape) in &block {
                all.push((format!("model.layers.{layer}.{name}"), shape.clone()));
            }
        }
        all.push(("model.norm.weight".to_owned(), vec![width]));
        if !self.tied_embeddings {
            all.push((OUTPUT_LAYER.to_owned(), vec![self.vocab_size, width]));
        }
        all
    }
}

pub(crate) const EMBEDDING: &str = "model.embed_tokens.weight";
pub(crate) const OUTPUT_LAYER: &str = "lm_head.weight";
