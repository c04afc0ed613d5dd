//! The sizes of the paper's models, for benchmarks and estimates that need no download.

use super::Config;
use super::architecture::{Architecture, LayerKind};
use super::rope::{Rope, Scaling};
use crate::{Dtype, Error, Result};

pub(super) fn named(name: &str) -> Result<Config> {
    let (layers, width, ffn_width, heads, is_3_2) = match name.to_ascii_lowercase().as_str() {
        "llama-3.2-1b" => (16, 2048, 8192, 32, true),
        "llama-3.2-3b" => (28, 3072, 8192, 24, true),
        "llama-3-8b" => (32, 4096, 14336, 32, false),
        "llama-3-70b" => (80, 8192, 28672, 64, false),
        _ => {
            return Err(Error::Input(format!(
                "unknown shape `{name}`: choose llama-3.2-1b, llama-3.2-3b, llama-3-8b or llama-3-70b"
            )));
        }
    };
    let long_context = Scaling::Llama3 {
        factor: 32.0,
        low: 1.0,
        high: 4.0,
        context: 8192.0,
    };
    Ok(Config {
        layers,
        width,
        ffn_width,
        heads,
        kv_heads: 8,
        head_dim: width / heads,
        vocab_size: 128_256,
        max_positions: if is_3_2 { 131_072 } else { 8192 },
        norm_eps: 1e-5,
        tied_embeddings: is_3_2,
        dtype: Dtype::Bf16,
        architecture: Architecture {
            ropes: vec![Rope {
                scaling: if is_3_2 { long_context } else { Scaling::None },
                ..Rope::plain(500_000.0)
            }],
            layers: vec![LayerKind::default(); layers],
            ..Architecture::default()
        },
    })
}
