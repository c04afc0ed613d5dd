//! The checked description of a decoder.

#[allow(missing_docs)]
pub mod architecture;
mod family;
mod parse;
mod rope;
mod shapes;

use std::path::Path;

use crate::{Dtype, Error, Result};
use architecture::{Architecture, QueryKeyNorm};

const MAX_LAYERS: usize = 1024;
const MAX_POSITIONS: usize = 1 << 24;
pub(crate) const MAX_VOCABULARY: usize = 1 << 21;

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
    #[doc(hidden)]
    pub architecture: Architecture,
}

impl Config {
    /// Reads the text of a `config.json`, as transformers 4 or 5 writes it.
    pub fn from_json(text: &str) -> Result<Self> {
        Ok(Self::parse(text, Path::new("config.json"))?.0)
    }

    /// Also gives a notice, if something had to be assumed.
    pub(crate) fn parse(text: &str, file: &Path) -> Result<(Self, Option<String>)> {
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
        let kinds = &mut self.architecture.layers;
        kinds.resize(layers, kinds.last().copied().unwrap_or_default());
        self.layers = layers;
        Ok(self)
    }

    /// The inverse frequencies of the rotary embedding in a short sequence, with scaling applied:
    /// `head_dim / 2` of them, unless only a part of each head is rotated. For Gemma 3 they are
    /// those of the layers without a window.
    pub fn rope_frequencies(&self) -> Vec<f32> {
        self.architecture.ropes[0].frequencies(self.head_dim, 0)
    }

    /// How many positions a token sees in this layer, its own included; `None` for all.
    pub fn sliding_window(&self, layer: usize) -> Option<usize> {
        self.architecture.layers.get(layer)?.window
    }

    /// The number of weights; a tied embedding counts once.
    pub fn parameters(&self) -> u64 {
        let count = |shape: &[usize]| shape.iter().map(|&size| size as u64).product::<u64>();
        self.tensors().iter().map(|(_, shape)| count(shape)).sum()
    }

    /// The name and shape of every tensor that a checkpoint must hold.
    pub(crate) fn tensors(&self) -> Vec<(String, Vec<usize>)> {
        let (width, block) = (self.width, self.block_tensors());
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

    fn block_tensors(&self) -> Vec<(String, Vec<usize>)> {
        let (width, ffn, a) = (self.width, self.ffn_width, &self.architecture);
        let queries = self.heads * self.head_dim;
        let keys = self.kv_heads * self.head_dim;
        let mut linears = match a.fused {
            true => vec![
                ("self_attn.qkv_proj", queries + 2 * keys, width, false),
                ("mlp.gate_up_proj", 2 * ffn, width, false),
            ],
            false => vec![
                ("self_attn.q_proj", queries, width, a.query_key_value_bias),
                ("self_attn.k_proj", keys, width, a.query_key_value_bias),
                ("self_attn.v_proj", keys, width, a.query_key_value_bias),
                ("mlp.gate_proj", ffn, width, a.mlp_bias),
                ("mlp.up_proj", ffn, width, a.mlp_bias),
            ],
        };
        linears.push(("self_attn.o_proj", width, queries, a.attention_out_bias));
        linears.push(("mlp.down_proj", width, ffn, a.mlp_bias));

        let names = a.norms.names().into_iter().flatten();
        let mut norms: Vec<_> = names.map(|name| (name, width)).collect();
        if let Some(span) = a.query_key_norm {
            let sizes = match span {
                QueryKeyNorm::EachHead => [self.head_dim; 2],
                QueryKeyNorm::AllHeads => [queries, keys],
            };
            norms.extend(
                ["self_attn.q_norm", "self_attn.k_norm"]
                    .into_iter()
                    .zip(sizes),
            );
        }

        let mut block = Vec::new();
        for (name, size) in norms {
            block.push((format!("{name}.weight"), vec![size]));
        }
        for (name, outputs, inputs, has_bias) in linears {
            block.push((format!("{name}.weight"), vec![outputs, inputs]));
            block.extend(has_bias.then(|| (format!("{name}.bias"), vec![outputs])));
        }
        block
    }
}

pub(crate) const EMBEDDING: &str = "model.embed_tokens.weight";
pub(crate) const OUTPUT_LAYER: &str = "lm_head.weight";
