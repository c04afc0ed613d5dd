//! How one family's decoder differs from Llama's. It is public for `truthpath-extract` alone, and is
//! not API.

pub use super::rope::Rope;

/// The default is Llama's, without its layers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Architecture {
    pub activation: Activation,
    pub norms: Norms,
    pub query_key_norm: Option<QueryKeyNorm>,
    /// What is added to a norm's stored gain.
    pub gain_offset: f32,
    /// Whether embeddings are multiplied by the root of the width.
    pub scales_embeddings: bool,
    /// Attention scores are divided by the root of this, or else of `head_dim`.
    pub score_divisor: Option<f32>,
    /// Bounds attention scores, as `cap × tanh(score / cap)`.
    pub score_cap: Option<f32>,
    /// Bounds logits in the same way.
    pub logit_cap: Option<f32>,
    /// Whether the checkpoint has `qkv_proj` and `gate_up_proj` in place of their parts.
    pub fused: bool,
    pub query_key_value_bias: bool,
    pub attention_out_bias: bool,
    pub mlp_bias: bool,
    /// How many weights an adapter changes. They are f32, whatever the base model's are.
    pub merged_weights: u64,
    /// Only the first may depend on the sequence's length.
    pub ropes: Vec<Rope>,
    pub layers: Vec<LayerKind>,
}

/// What gates the MLP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Activation {
    #[default]
    Silu,
    /// GELU in its approximation by tanh.
    Gelu,
}

/// Where attention and the MLP each have a norm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Norms {
    #[default]
    Before,
    After,
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueryKeyNorm {
    EachHead,
    AllHeads,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LayerKind {
    pub window: Option<usize>,
    /// An index into the ropes.
    pub rope: usize,
}

impl Norms {
    /// The names of the norms before and after attention, and then before and after the MLP.
    pub fn names(self) -> [Option<&'static str>; 4] {
        let first = Some("input_layernorm");
        let second = Some("post_attention_layernorm");
        let third = Some("pre_feedforward_layernorm");
        let fourth = Some("post_feedforward_layernorm");
        match self {
            Self::Before => [first, None, second, None],
            Self::After => [None, second, None, fourth],
            Self::Both => [first, second, third, fourth],
        }
    }
}
