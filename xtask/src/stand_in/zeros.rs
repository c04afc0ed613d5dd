//! Checkpoints of a real model's shape, whose weights are a hole in the file and take no room.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::rehearsal::MODEL;

pub(super) fn llama_3_8b() -> Value {
    json!({
        "model_type": "llama", "architectures": ["LlamaForCausalLM"], "num_hidden_layers": 32,
        "hidden_size": 4096, "intermediate_size": 14_336, "num_attention_heads": 32, "head_dim": 128,
        "num_key_value_heads": 8, "vocab_size": 128_256, "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5, "rope_theta": 5e5, "eos_token_id": 0, "torch_dtype": "bfloat16",
    })
}

pub(super) fn gemma_3_1b() -> Value {
    json!({
        "model_type": "gemma3_text", "architectures": ["Gemma3ForCausalLM"], "num_hidden_layers": 26,
        "hidden_size": 1152, "intermediate_size": 6912, "num_attention_heads": 4, "head_dim": 256,
        "num_key_value_heads": 1, "vocab_size": 262_144, "max_position_embeddings": 32_768,
        "rms_norm_eps": 1e-6, "rope_theta": 1e6, "eos_token_id": 0, "torch_dtype": "bfloat16",
        "sliding_window": 512, "query_pre_attn_scalar": 256,
    })
}

/// By default the tokenizer is a tiny one.
pub(super) fn write(folder: &Path, config: &Value, tokenizer: Option<&Path>) -> Result<()> {
    fs::create_dir(folder)?;
    fs::write(folder.join("config.json"), config.to_string())?;
    let tiny = Path::new(MODEL).join("tokenizer.json");
    fs::copy(tokenizer.unwrap_or(&tiny), folder.join("tokenizer.json"))?;

    let size = |name: &str| config[name].as_u64().unwrap_or(0);
    let [width, ffn_width, head] = ["hidden_size", "intermediate_size", "head_dim"].map(size);
    let [queries, keys] = ["num_attention_heads", "num_key_value_heads"].map(|it| size(it) * head);
    let is_gemma = config["model_type"] != "llama";
    let (mut header, mut end) = (Map::new(), 0);
    let mut add = |name: &str, shape: &[u64]| {
        let start = end;
        end += 2 * shape.iter().product::<u64>();
        let entry = json!({"dtype": "BF16", "shape": shape, "data_offsets": [start, end]});
        header.insert(format!("{name}.weight"), entry);
    };
    add("model.embed_tokens", &[size("vocab_size"), width]);
    add("model.norm", &[width]);
    if !is_gemma {
        add("lm_head", &[size("vocab_size"), width]);
    }
    for layer in 0..size("num_hidden_layers") {
        let mut add =
            |part: &str, shape: &[u64]| add(&format!("model.layers.{layer}.{part}"), shape);
        add("input_layernorm", &[width]);
        add("self_attn.q_proj", &[queries, width]);
        add("self_attn.k_proj", &[keys, width]);
        add("self_attn.v_proj", &[keys, width]);
        add("self_attn.o_proj", &[width, queries]);
        add("post_attention_layernorm", &[width]);
        add("mlp.gate_proj", &[ffn_width, width]);
        add("mlp.up_proj", &[ffn_width, width]);
        add("mlp.down_proj", &[width, ffn_width]);
        if is_gemma {
            add("self_attn.q_norm", &[head]);
            add("self_attn.k_norm", &[head]);
            add("pre_feedforward_layernorm", &[width]);
            add("post_feedforward_layernorm", &[width]);
        }
    }
    let header = Value::Object(header).to_string();
    let mut file = File::create(folder.join("model.safetensors"))?;
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(header.as_bytes())?;
    Ok(file.set_len(8 + header.len() as u64 + end)?)
}
