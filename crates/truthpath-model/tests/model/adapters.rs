//! Finding and refusing adapters. The engine's parity tests compare their numbers with peft's.

use std::fs;

use safetensors::Dtype as Stored;
use serde_json::json;
use truthpath_model::{Checkpoint, PromptStyle, Result, Weights};

use crate::server::{COMMIT, Server};
use crate::support::{Scratch, fixture, open, refused};
use crate::weights::{rewrite, values};

const SETTINGS: &str = "adapter_config.json";
const TENSORS: &str = "adapter_model.safetensors";
const UP: &str = "model.layers.0.mlp.up_proj.weight";
const UP_A: &str = "base_model.model.model.layers.0.mlp.up_proj.lora_A.weight";

fn alone() -> Scratch {
    let copy = Scratch::of("lora");
    copy.set(
        SETTINGS,
        json!({"base_model_name_or_path": fixture("llama-sharded")}),
    );
    copy
}

fn load(copy: &Scratch) -> Result<Weights> {
    copy.open()?.weights()
}

fn up(checkpoint: &Checkpoint) -> Vec<f32> {
    values(&checkpoint.weights().unwrap().tensor(UP).unwrap())
}

#[test]
fn an_adapter_is_applied_alone_beside_its_base_and_from_the_hub() {
    let beside = Scratch::of("llama-sharded");
    for file in [SETTINGS, TENSORS] {
        fs::copy(fixture("lora").join(file), beside.path(file)).unwrap();
    }
    let merged = up(&beside.open().unwrap());
    assert_ne!(merged, up(&open(&fixture("llama-sharded")).unwrap()));
    assert!(load(&beside).unwrap().notices()[0].contains(TENSORS));

    // Some trainers leave the base model's config beside the adapter.
    let alone = alone();
    assert_eq!(up(&alone.open().unwrap()), merged);
    fs::copy(beside.path("config.json"), alone.path("config.json")).unwrap();
    assert_eq!(up(&alone.open().unwrap()), merged);
    alone.prompter(&PromptStyle::Plain).unwrap();

    let server = Server::start();
    let fetched = Checkpoint::open("tiny/lora", &server.hub()).unwrap();
    assert!(fetched.pending_download().unwrap() > 0);
    assert_eq!(up(&fetched), merged);
    let offline = server.hub_with(&[("HF_HUB_OFFLINE", "1")]);
    assert_eq!(
        up(&Checkpoint::open("tiny/lora", &offline).unwrap()),
        merged
    );
}

#[test]
fn a_revision_on_the_hub_names_the_adapter_and_its_base() {
    let server = Server::start();
    let revision = format!("{COMMIT}+{COMMIT}");
    let first = Checkpoint::open("tiny/lora", &server.hub()).unwrap();
    assert_eq!(first.revision(), revision);
    server.state().requests.clear();
    let pinned = Checkpoint::open(format!("tiny/lora@{revision}"), &server.hub()).unwrap();
    assert_eq!(pinned.revision(), revision);
    let asked = server.requests("HEAD", "/config.json");
    let base = format!("/tiny/llama-sharded/resolve/{COMMIT}/config.json");
    assert!(asked.iter().any(|request| request.path == base));
    assert!(asked.iter().all(|request| !request.path.contains("/main/")));
}

#[test]
fn the_revision_follows_the_adapter_and_its_base_but_not_their_paths() {
    let (copy, base) = (alone(), Scratch::of("llama-sharded"));
    let revision = || copy.open().unwrap().revision().to_owned();
    let mut seen = vec![base.open().unwrap().revision().to_owned(), revision()];
    copy.set(SETTINGS, json!({"base_model_name_or_path": base.path("")}));
    assert_eq!(revision(), seen[1]);

    copy.set(SETTINGS, json!({"lora_alpha": 4}));
    seen.push(revision());
    rewrite(&copy, TENSORS, |tensors| {
        tensors.get_mut(UP_A).unwrap().2[0] ^= 1
    });
    seen.push(revision());
    base.set("config.json", json!({"rms_norm_eps": 0.1}));
    seen.push(revision());
    seen.sort();
    seen.dedup();
    assert_eq!(seen.len(), 5);
}

#[test]
fn an_adapters_chat_template_and_added_tokens_are_used() {
    let copy = alone();
    let template = "<{{ messages[0].content }}>";
    copy.write(
        "tokenizer_config.json",
        json!({"chat_template": template}).to_string(),
    );
    let prompt = copy
        .prompter(&PromptStyle::Chat)
        .unwrap()
        .prompt("Who?")
        .unwrap();
    assert_eq!(prompt.text(), "<Who?>");

    let grow = |name: &str| {
        let grown = (Stored::F32, vec![450, 64], vec![0; 450 * 64 * 4]);
        rewrite(&copy, TENSORS, |tensors| {
            drop(tensors.insert(format!("base_model.model.{name}.weight"), grown))
        });
    };
    grow("model.embed_tokens");
    refused(
        load(&copy),
        &[TENSORS, "lm_head.weight", "[445, 64], not [450, 64]"],
    );
    grow("lm_head");
    assert_eq!(copy.open().unwrap().config().vocab_size, 450);
    assert_eq!(load(&copy).unwrap().config(), copy.open().unwrap().config());
}

#[test]
fn an_adapter_that_cannot_be_applied_is_refused_by_name() {
    for (change, words) in [
        (json!({"peft_type": "IA3"}), [SETTINGS, "IA3"]),
        (
            json!({"peft_type": "PREFIX_TUNING"}),
            [SETTINGS, "PREFIX_TUNING"],
        ),
        (json!({"init_lora_weights": "pissa"}), [SETTINGS, "pissa"]),
        (
            json!({"layer_replication": [[0, 2]]}),
            [SETTINGS, "layer_replication"],
        ),
        (
            json!({"alpha_pattern": {"(": 1}}),
            [SETTINGS, "alpha_pattern"],
        ),
        (json!({"use_dora": true}), [TENSORS, "missing"]),
        (
            json!({"base_model_name_or_path": null}),
            [SETTINGS, "names no base"],
        ),
        (
            json!({"base_model_name_or_path": "/no/where"}),
            ["/no/where", "base_model_name_or_path"],
        ),
        (
            json!({"base_model_name_or_path": fixture("lora")}),
            [SETTINGS, "an adapter too"],
        ),
        (
            json!({"base_model_name_or_path": fixture("llama")}),
            [TENSORS, "trained on this base"],
        ),
        (
            json!({"base_model_name_or_path": fixture("phi3")}),
            [TENSORS, "has no `model.layers.0"],
        ),
    ] {
        let copy = alone();
        copy.set(SETTINGS, change);
        refused(load(&copy), &words);
    }

    let copy = alone();
    rewrite(&copy, TENSORS, |tensors| drop(tensors.remove(UP_A)));
    refused(load(&copy), &[TENSORS, UP, "missing"]);
    rewrite(&copy, TENSORS, |tensors| tensors.clear());
    refused(load(&copy), &[TENSORS, "changes no weight"]);
    copy.remove(TENSORS);
    refused(load(&copy), &[TENSORS, "only safetensors"]);

    let stray = Scratch::of("llama-sharded");
    fs::copy(fixture("lora").join(TENSORS), stray.path(TENSORS)).unwrap();
    refused(load(&stray), &[TENSORS, SETTINGS]);
}

#[test]
fn a_file_that_changes_after_opening_is_not_read_under_the_old_revision() {
    for file in ["adapter_model.safetensors", "chat_template.jinja"] {
        let copy = alone();
        let checkpoint = copy.open().unwrap();
        checkpoint.weights().unwrap();
        copy.write("other", "{}");
        fs::rename(copy.path("other"), copy.path(file)).unwrap();
        refused(checkpoint.weights(), &[file, "since the model was opened"]);
        refused(checkpoint.tokenizer(), &[file]);
    }
}
