//! What each `model_type` implies beyond the sizes. A default is used only where it is transformers' own.

use serde_json::{Value, json};

use super::MAX_POSITIONS;
use super::architecture::{Activation, Architecture, LayerKind, Norms, QueryKeyNorm};
use super::rope::Rope;
use crate::fields::{Checked, Fields};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Llama,
    Mistral,
    Qwen2,
    Qwen3,
    SmolLm3,
    Gemma2,
    Gemma3,
    Phi3,
    Olmo2,
}

/// Each `model_type`, with the start of the names of its classes in transformers.
const FAMILIES: [(&str, Family, &str); 10] = [
    ("llama", Family::Llama, "Llama"),
    ("mistral", Family::Mistral, "Mistral"),
    ("qwen2", Family::Qwen2, "Qwen2"),
    ("qwen3", Family::Qwen3, "Qwen3"),
    ("smollm3", Family::SmolLm3, "SmolLM3"),
    ("gemma2", Family::Gemma2, "Gemma2"),
    ("gemma3", Family::Gemma3, "Gemma3"),
    ("gemma3_text", Family::Gemma3, "Gemma3"),
    ("phi3", Family::Phi3, "Phi3"),
    ("olmo2", Family::Olmo2, "Olmo2"),
];

/// The classes that hold a decoder, and no head that takes the place of the output layer.
const CLASSES: [&str; 4] = [
    "ForCausalLM",
    "ForConditionalGeneration",
    "Model",
    "TextModel",
];

impl Family {
    pub fn of(fields: &Fields) -> Checked<Self> {
        let kind: &str = fields.required("model_type")?;
        let Some(&(_, family, stem)) = FAMILIES.iter().find(|known| known.0 == kind) else {
            return Err(format!(
                "the model type `{kind}` is not supported: use one of {}",
                FAMILIES.map(|known| known.0).join(", ")
            ));
        };
        let classes: Vec<&str> = fields.optional("architectures")?.unwrap_or_default();
        let is_decoder = |class: &&str| {
            let rest = class.strip_prefix(stem);
            rest.is_some_and(|rest| CLASSES.contains(&rest))
        };
        match classes.first() {
            Some(other) if !classes.iter().any(is_decoder) => Err(format!(
                "the architecture `{other}` is not supported: use a `{stem}ForCausalLM` checkpoint"
            )),
            _ => Ok(family),
        }
    }

    /// The values of fields that a config leaves out. A field that is `null` does not take them.
    pub fn defaults(self) -> Value {
        match self {
            Self::Llama | Self::Olmo2 => json!({}),
            Self::Mistral | Self::Qwen2 => json!({"sliding_window": 4096}),
            Self::Qwen3 => json!({"sliding_window": 4096, "head_dim": 128}),
            Self::SmolLm3 => json!({"tie_word_embeddings": true}),
            Self::Phi3 => json!({"original_max_position_embeddings": 4096}),
            Self::Gemma2 => json!({
                "tie_word_embeddings": true, "head_dim": 256, "query_pre_attn_scalar": 256,
                "sliding_window": 4096, "attn_logit_softcapping": 50, "final_logit_softcapping": 30,
            }),
            // Its multimodal checkpoints state only what differs from these.
            Self::Gemma3 => json!({
                "tie_word_embeddings": true, "head_dim": 256, "query_pre_attn_scalar": 256,
                "sliding_window": 4096, "vocab_size": 262_208, "hidden_size": 2304,
                "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
                "num_key_value_heads": 4, "max_position_embeddings": 131_072, "rms_norm_eps": 1e-6,
            }),
        }
    }

    /// Whether a config without `num_key_value_heads` has as many as it has query heads.
    pub fn may_omit_kv_heads(self) -> bool {
        matches!(self, Self::Llama | Self::Phi3 | Self::Olmo2)
    }

    pub fn default_theta(self) -> f32 {
        match self {
            Self::SmolLm3 => 2e6,
            Self::Gemma3 => 1e6,
            _ => 1e4,
        }
    }

    fn is_gemma(self) -> bool {
        matches!(self, Self::Gemma2 | Self::Gemma3)
    }

    /// `ropes` are the usual one, and for Gemma 3 also that of the layers with a window.
    pub fn architecture(
        self,
        fields: &Fields,
        layers: usize,
        mut ropes: Vec<Rope>,
    ) -> Checked<Architecture> {
        let has_biases = !matches!(self, Self::Mistral | Self::Qwen2 | Self::Phi3);
        let attention_bias = has_biases && fields.flag("attention_bias")?;
        let read_if = |applies: bool, name| match applies {
            true => fields.optional_positive(name),
            false => Ok(None),
        };

        let rotated = self.rotated_layers(fields, layers)?;
        if rotated.contains(&false) {
            ropes.push(Rope::NONE);
        }
        let sliding = self.sliding_layers(fields, &rotated)?;
        let window = match fields.optional::<Value>("sliding_window")? {
            Some(_) if sliding.contains(&true) => {
                Some(fields.size("sliding_window", None, MAX_POSITIONS)?)
            }
            _ => None,
        };
        let kind = |(&rotated, sliding): (&bool, bool)| LayerKind {
            window: window.filter(|_| sliding),
            rope: usize::from(!rotated || (self == Self::Gemma3 && sliding)),
        };

        Ok(Architecture {
            activation: self.activation(fields)?,
            norms: match self {
                Self::Gemma2 | Self::Gemma3 => Norms::Both,
                Self::Olmo2 => Norms::After,
                _ => Norms::Before,
            },
            query_key_norm: match self {
                Self::Qwen3 | Self::Gemma3 => Some(QueryKeyNorm::EachHead),
                Self::Olmo2 => Some(QueryKeyNorm::AllHeads),
                _ => None,
            },
            gain_offset: if self.is_gemma() { 1.0 } else { 0.0 },
            scales_embeddings: self.is_gemma(),
            score_divisor: read_if(self.is_gemma(), "query_pre_attn_scalar")?,
            score_cap: read_if(self == Self::Gemma2, "attn_logit_softcapping")?,
            logit_cap: read_if(self.is_gemma(), "final_logit_softcapping")?,
            fused: self == Self::Phi3,
            query_key_value_bias: attention_bias || self == Self::Qwen2,
            attention_out_bias: attention_bias,
            mlp_bias: matches!(self, Self::Llama | Self::SmolLm3) && fields.flag("mlp_bias")?,
            merged_weights: 0,
            ropes,
            layers: rotated.iter().zip(sliding).map(kind).collect(),
        })
    }

    fn activation(self, fields: &Fields) -> Checked<Activation> {
        let (field, usual) = match self.is_gemma() {
            true => ("hidden_activation", "gelu_pytorch_tanh"),
            false => ("hidden_act", "silu"),
        };
        match fields.optional(field)?.unwrap_or(usual) {
            "silu" | "swish" => Ok(Activation::Silu),
            "gelu_pytorch_tanh" | "gelu_new" => Ok(Activation::Gelu),
            other => Err(format!(
                "the activation `{other}` is not supported: use a model with `silu` or `gelu_pytorch_tanh`"
            )),
        }
    }

    fn rotated_layers(self, fields: &Fields, layers: usize) -> Checked<Vec<bool>> {
        if self != Self::SmolLm3 {
            return Ok(vec![true; layers]);
        }
        // Despite the name, 1 marks a layer that has rope.
        if let Some(marks) = fields.optional::<Vec<u8>>("no_rope_layers")? {
            // Cutting a model's layers short leaves this list as it was.
            one_a_layer("no_rope_layers", marks.len().min(layers), layers)?;
            return Ok(marks[..layers].iter().map(|&mark| mark != 0).collect());
        }
        let interval = fields.size("no_rope_layer_interval", Some(4), usize::MAX)?;
        Ok((1..=layers).map(|number| number % interval != 0).collect())
    }

    fn sliding_layers(self, fields: &Fields, rotated: &[bool]) -> Checked<Vec<bool>> {
        let layers = rotated.len();
        let switched_on = fields.flag("use_sliding_window")?;
        match self {
            Self::Llama | Self::Olmo2 => return Ok(vec![false; layers]),
            Self::Qwen2 | Self::Qwen3 if !switched_on => return Ok(vec![false; layers]),
            Self::Phi3 => return Ok(vec![true; layers]),
            _ => {}
        }
        if let Some(kinds) = fields.optional::<Vec<&str>>("layer_types")? {
            one_a_layer("layer_types", kinds.len(), layers)?;
            let slides = |kind| match kind {
                "full_attention" => Ok(false),
                "sliding_attention" => Ok(true),
                other => Err(format!("the layer type `{other}` is not supported")),
            };
            return kinds.into_iter().map(slides).collect();
        }
        let slides = |layer: usize| {
            Ok(match self {
                Self::Qwen2 | Self::Qwen3 => {
                    layer >= fields.optional("max_window_layers")?.unwrap_or(28)
                }
                Self::SmolLm3 => switched_on && !rotated[layer],
                Self::Gemma2 => layer.is_multiple_of(2),
                Self::Gemma3 => {
                    let period = fields.size("sliding_window_pattern", Some(6), usize::MAX)?;
                    !(layer + 1).is_multiple_of(period)
                }
                _ => true,
            })
        };
        (0..layers).map(slides).collect()
    }
}

fn one_a_layer(name: &str, entries: usize, layers: usize) -> Checked<()> {
    match entries == layers {
        true => Ok(()),
        false => Err(format!(
            "`{name}` has {entries} entries for {layers} layers"
        )),
    }
}
