//! From `config.json` to a [`Config`]. A default is used only where it is transformers' own.

use super::{Config, MAX_LAYERS, Rope};
use crate::Dtype;
use crate::fields::{Checked, Fields};

const MAX_WIDTH: usize = 1 << 16;
const MAX_FFN_WIDTH: usize = 1 << 19;
const MAX_HEADS: usize = 1024;
const MAX_HEAD_DIM: usize = 1024;
const MAX_VOCABULARY: usize = 1 << 21;
const MAX_POSITIONS: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Llama,
    Mistral,
    Qwen2,
    Qwen3,
}

pub(super) fn config(text: &str) -> Checked<Config> {
    let fields = Fields::parse(text)?;
    let family = family(&fields)?;
    refuse_variations(&fields)?;

    let layers = fields.size("num_hidden_layers", None, MAX_LAYERS)?;
    let width = fields.size("hidden_size", None, MAX_WIDTH)?;
    let heads = fields.size("num_attention_heads", None, MAX_HEADS)?;
    let kv_default = (family == Family::Llama).then_some(heads);
    let kv_heads = fields.size("num_key_value_heads", kv_default, MAX_HEADS)?;
    if heads % kv_heads != 0 {
        return Err(format!(
            "`num_key_value_heads` ({kv_heads}) must divide `num_attention_heads` ({heads})"
        ));
    }
    let usual_head_dim = match family {
        Family::Qwen3 => 128,
        _ => width / heads,
    };
    let head_dim = fields.size("head_dim", Some(usual_head_dim), MAX_HEAD_DIM)?;
    if head_dim % 2 != 0 {
        return Err(format!(
            "`head_dim` is {head_dim}; the rotary embedding needs an even number"
        ));
    }

    Ok(Config {
        layers,
        width,
        ffn_width: fields.size("intermediate_size", None, MAX_FFN_WIDTH)?,
        heads,
        kv_heads,
        head_dim,
        vocab_size: fields.size("vocab_size", None, MAX_VOCABULARY)?,
        max_positions: fields.size("max_position_embeddings", None, MAX_POSITIONS)?,
        norm_eps: fields.positive("rms_norm_eps")?,
        tied_embeddings: fields.flag("tie_word_embeddings")?,
        dtype: dtype(&fields)?,
        rope: Rope::read(&fields)?,
        windows: windows(&fields, family, layers)?,
        qkv_bias: family == Family::Qwen2,
        qk_norm: family == Family::Qwen3,
    })
}

fn family(fields: &Fields) -> Checked<Family> {
    let (family, class) = match fields.required("model_type")? {
        "llama" => (Family::Llama, "LlamaForCausalLM"),
        "mistral" => (Family::Mistral, "MistralForCausalLM"),
        "qwen2" => (Family::Qwen2, "Qwen2ForCausalLM"),
        "qwen3" => (Family::Qwen3, "Qwen3ForCausalLM"),
        other => {
            return Err(format!(
                "the model type `{other}` is not supported: use a llama, mistral, qwen2 or qwen3 model"
            ));
        }
    };
    let classes: Vec<&str> = fields.optional("architectures")?.unwrap_or_default();
    match classes.first() {
        Some(other) if !classes.contains(&class) => Err(format!(
            "the architecture `{other}` is not supported: use a `{class}` checkpoint"
        )),
        _ => Ok(family),
    }
}

/// Settings that would change the numbers if they were passed over.
fn refuse_variations(fields: &Fields) -> Checked<()> {
    for name in ["quantization_config", "quantization"] {
        if let Some(settings) = fields.optional::<Fields>(name)? {
            let method = settings.optional("quant_method")?.unwrap_or(name);
            return Err(format!(
                "quantised checkpoints (`{method}`) are not supported: use the f32, f16 or bf16 original"
            ));
        }
    }
    let activation = fields.optional("hidden_act")?.unwrap_or("silu");
    if !matches!(activation, "silu" | "swish") {
        return Err(format!(
            "the activation `{activation}` is not supported: use a model with `silu`"
        ));
    }
    for name in ["attention_bias", "mlp_bias", "rope_interleaved"] {
        if fields.flag(name)? {
            return Err(format!("`{name}` is not supported: use a model without it"));
        }
    }
    Ok(())
}

fn dtype(fields: &Fields) -> Checked<Dtype> {
    match fields
        .optional("dtype")?
        .or(fields.optional("torch_dtype")?)
    {
        None | Some("float32") => Ok(Dtype::F32),
        Some("float16") => Ok(Dtype::F16),
        Some("bfloat16") => Ok(Dtype::Bf16),
        Some(other) => Err(format!(
            "the dtype `{other}` is not supported: use float32, float16 or bfloat16 weights"
        )),
    }
}

fn windows(fields: &Fields, family: Family, layers: usize) -> Checked<Vec<Option<usize>>> {
    let in_use = match family {
        Family::Llama => false,
        Family::Mistral => true,
        Family::Qwen2 | Family::Qwen3 => fields.flag("use_sliding_window")?,
    };
    // `null` switches the window off, while leaving the field out means 4,096.
    let switched_off =
        fields.has("sliding_window") && fields.optional::<i64>("sliding_window")?.is_none();
    if !in_use || switched_off {
        return Ok(vec![None; layers]);
    }
    let window = fields.size("sliding_window", Some(4096), MAX_POSITIONS)?;

    if let Some(kinds) = fields.optional::<Vec<&str>>("layer_types")? {
        if kinds.len() != layers {
            return Err(format!(
                "`layer_types` has {} entries for {layers} layers",
                kinds.len()
            ));
        }
        let window_of = |kind| match kind {
            "full_attention" => Ok(None),
            "sliding_attention" => Ok(Some(window)),
            other => Err(format!("the layer type `{other}` is not supported")),
        };
        return kinds.into_iter().map(window_of).collect();
    }
    let first = match family {
        Family::Mistral => 0,
        _ => fields.optional("max_window_layers")?.unwrap_or(28),
    };
    Ok((0..layers)
        .map(|layer| (layer >= first).then_some(window))
        .collect())
}
