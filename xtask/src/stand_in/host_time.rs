//! The host's share of a run at Llama-3-8B's shape: tokenising, scheduling, launching, copying and
//! hashing. If a card is to stay busy, this must take less time a question than the card does.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::{StandIn, take_log};
use crate::cargo::{self, Backend};
use crate::process;
use crate::rehearsal::{MODEL, Rehearsal};

const LAYERS: usize = 32;
const WIDTH: u64 = 4096;
const KEY_WIDTH: u64 = 1024;
const FFN_WIDTH: u64 = 14_336;
const VOCABULARY: u64 = 128_256;

pub(super) fn run(stand_in: &StandIn, flags: &[String], tokenizer: Option<&Path>) -> Result<()> {
    let truthpath = cargo::truthpath("release", Backend::Cuda)?;
    let rehearsal = Rehearsal::new("host-time", 0)?;
    let (model, out) = (rehearsal.dir.join("llama-3-8b"), rehearsal.dir.join("run"));
    fs::create_dir(&model)?;
    write_zero_weights(&model)?;
    let tiny = Path::new(MODEL).join("tokenizer.json");
    fs::copy(tokenizer.unwrap_or(&tiny), model.join("tokenizer.json"))?;

    let starter = ["--data".to_owned(), "starter".to_owned()];
    process::run(
        stand_in
            .command(&truthpath, &rehearsal.dir)?
            .current_dir(std::env::current_dir()?)
            .env("LD_PRELOAD", stand_in.dir.join("libcuda.so"))
            .env("STAND_IN_INSTANT", "1")
            .args([
                "run", "--device", "cuda", "--prompt", "plain", "--shard", "0/1",
            ])
            .args(if flags.is_empty() { &starter } else { flags })
            .arg("--model")
            .args([&model, Path::new("--out"), &out]),
    )?;
    let manifest: Value = serde_json::from_slice(&fs::read(out.join("manifest.json"))?)?;
    let datasets = manifest["datasets"].as_array().into_iter().flatten();
    let questions: f64 = datasets.filter_map(|one| one["questions"].as_f64()).sum();
    let line = take_log(&rehearsal.dir, "seconds")?
        .pop()
        .context("the stand-in timed nothing")?;
    let seconds: Vec<f64> = line.split(' ').map(str::parse).collect::<Result<_, _>>()?;
    println!(
        "{questions} questions in chunks of {}: {:.2} ms of CPU time a question, and {:.2} ms more in reading and writing files",
        manifest["settings"]["extraction"]["chunk_size"],
        1e3 * seconds[0] / questions,
        1e3 * seconds[1] / questions
    );
    rehearsal.remove()
}

/// The weights are a hole in the file, and take no room on the disk.
fn write_zero_weights(folder: &Path) -> Result<()> {
    let config = json!({
        "model_type": "llama", "architectures": ["LlamaForCausalLM"], "num_hidden_layers": LAYERS,
        "hidden_size": WIDTH, "intermediate_size": FFN_WIDTH, "num_attention_heads": 32,
        "num_key_value_heads": 8, "vocab_size": VOCABULARY, "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5, "rope_theta": 5e5, "eos_token_id": 0, "torch_dtype": "bfloat16",
    });
    fs::write(folder.join("config.json"), config.to_string())?;

    let (mut header, mut end) = (Map::new(), 0);
    let mut add = |name: &str, shape: &[u64]| {
        let start = end;
        end += 2 * shape.iter().product::<u64>();
        let entry = json!({"dtype": "BF16", "shape": shape, "data_offsets": [start, end]});
        header.insert(format!("{name}.weight"), entry);
    };
    add("model.embed_tokens", &[VOCABULARY, WIDTH]);
    add("lm_head", &[VOCABULARY, WIDTH]);
    add("model.norm", &[WIDTH]);
    for layer in 0..LAYERS {
        let mut add =
            |part: &str, shape: &[u64]| add(&format!("model.layers.{layer}.{part}"), shape);
        add("input_layernorm", &[WIDTH]);
        add("self_attn.q_proj", &[WIDTH, WIDTH]);
        add("self_attn.k_proj", &[KEY_WIDTH, WIDTH]);
        add("self_attn.v_proj", &[KEY_WIDTH, WIDTH]);
        add("self_attn.o_proj", &[WIDTH, WIDTH]);
        add("post_attention_layernorm", &[WIDTH]);
        add("mlp.gate_proj", &[FFN_WIDTH, WIDTH]);
        add("mlp.up_proj", &[FFN_WIDTH, WIDTH]);
        add("mlp.down_proj", &[WIDTH, FFN_WIDTH]);
    }
    let header = Value::Object(header).to_string();
    let mut file = File::create(folder.join("model.safetensors"))?;
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(header.as_bytes())?;
    Ok(file.set_len(8 + header.len() as u64 + end)?)
}
