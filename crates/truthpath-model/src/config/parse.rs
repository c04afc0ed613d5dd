//! From `config.json` to a [`Config`].

use serde_json::Value;

use super::family::Family;
use super::{Config, MAX_LAYERS, MAX_POSITIONS, MAX_VOCABULARY, rope};
use crate::Dtype;
use crate::fields::{Checked, Fields};

const MAX_WIDTH: usize = 1 << 16;
const MAX_FFN_WIDTH: usize = 1 << 19;
const MAX_HEADS: usize = 1024;
const MAX_HEAD_DIM: usize = 1024;

/// The config, and a notice if its `rope_theta` had to be assumed.
pub(super) fn config(text: &str) -> Checked<(Config, Option<String>)> {
    let mut fields = Fields::parse(text)?;
    let family = Family::of(&fields)?;
    let is_multimodal = fields.required::<&str>("model_type")? == "gemma3";
    if is_multimodal {
        fields = text_model(&fields)?;
    }
    fields.fill_from(Fields::from(family.defaults()));
    refuse_variations(&fields)?;

    let layers = fields.size("num_hidden_layers", None, MAX_LAYERS)?;
    let width = fields.size("hidden_size", None, MAX_WIDTH)?;
    let heads = fields.size("num_attention_heads", None, MAX_HEADS)?;
    let kv_default = family.may_omit_kv_heads().then_some(heads);
    let kv_heads = fields.size("num_key_value_heads", kv_default, MAX_HEADS)?;
    if heads % kv_heads != 0 {
        return Err(format!(
            "`num_key_value_heads` ({kv_heads}) must divide `num_attention_heads` ({heads})"
        ));
    }
    let head_dim = fields.size("head_dim", Some(width / heads), MAX_HEAD_DIM)?;
    if head_dim % 2 != 0 {
        return Err(format!(
            "`head_dim` is {head_dim}; the rotary embedding needs an even number"
        ));
    }

    let max_positions = fields.size("max_position_embeddings", None, MAX_POSITIONS)?;
    let mut reader = rope::Reader {
        config: &fields,
        family,
        head_dim,
        max_positions,
        assumed: None,
    };
    let ropes = reader.ropes()?;
    // A multimodal checkpoint leaves out every value that is the default.
    let notice = reader.assumed.filter(|_| !is_multimodal).map(|theta| {
        format!("config.json has no `rope_theta`; using {theta}, which is transformers' default for this family")
    });
    let config = Config {
        layers,
        width,
        ffn_width: fields.size("intermediate_size", None, MAX_FFN_WIDTH)?,
        heads,
        kv_heads,
        head_dim,
        vocab_size: fields.size("vocab_size", None, MAX_VOCABULARY)?,
        max_positions: (ropes[0].reach().unwrap_or(0)).clamp(max_positions, MAX_POSITIONS),
        norm_eps: fields.positive("rms_norm_eps")?,
        tied_embeddings: fields.flag("tie_word_embeddings")?,
        dtype: dtype(&fields)?,
        architecture: family.architecture(&fields, layers, ropes)?,
    };
    Ok((config, notice))
}

/// The text model's fields, under those that a multimodal config sets for the whole.
fn text_model(whole: &Fields) -> Checked<Fields> {
    let mut shared = serde_json::Map::new();
    for name in [
        "dtype",
        "torch_dtype",
        "quantization_config",
        "quantization",
    ] {
        shared.extend(whole.optional(name)?.map(|value| (name.to_owned(), value)));
    }
    let tied = whole.optional("tie_word_embeddings")?.unwrap_or(true);
    shared.insert("tie_word_embeddings".into(), tied.into());
    // transformers caps the logits only of the class that reads text alone.
    shared.insert("final_logit_softcapping".into(), Value::Null);
    let mut fields = Fields::from(Value::Object(shared));
    fields.fill_from(whole.required("text_config")?);
    Ok(fields)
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
    for name in ["rope_interleaved", "use_bidirectional_attention"] {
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
