use std::collections::HashMap;
use std::fs;

use proptest::prelude::*;
use safetensors::tensor::TensorView;
use safetensors::{Dtype as Stored, SafeTensors};
use serde::Deserialize;
use serde_json::json;
use truthpath_model::{Config, Dtype, Result, Tensor, Weights};

use crate::support::{Scratch, assert_close, expected, fixture, open, refused, seeded};

const SINGLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const EMBEDDING: &str = "model.embed_tokens.weight";
const NORM: &str = "model.norm.weight";
const UP: &str = "model.layers.0.mlp.up_proj.weight";

type Tensors = HashMap<String, (Stored, Vec<usize>, Vec<u8>)>;

pub fn rewrite(copy: &Scratch, file: &str, change: impl FnOnce(&mut Tensors)) {
    let bytes = fs::read(copy.path(file)).unwrap();
    let mut tensors = Tensors::new();
    for (name, view) in SafeTensors::deserialize(&bytes).unwrap().tensors() {
        tensors.insert(
            name,
            (view.dtype(), view.shape().into(), view.data().into()),
        );
    }
    change(&mut tensors);
    let views = tensors.iter().map(|(name, (dtype, shape, data))| {
        (name, TensorView::new(*dtype, shape.clone(), data).unwrap())
    });
    copy.write(file, safetensors::serialize(views, None).unwrap());
}

fn llama_with(change: impl FnOnce(&mut Tensors)) -> Result<Weights> {
    let copy = Scratch::of("llama");
    rewrite(&copy, SINGLE, change);
    copy.open()?.weights()
}

pub fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.to_f32(0..tensor.rows())
}

#[test]
fn every_tensor_matches_transformers() {
    #[derive(Deserialize)]
    struct Summary {
        last: f32,
        sum: f64,
    }
    #[derive(Deserialize)]
    struct Case {
        model: String,
        parameters: u64,
        frequencies: Vec<f32>,
        tensors: HashMap<String, Summary>,
    }
    for case in expected::<Case>("weights") {
        let checkpoint = open(&fixture(&case.model)).unwrap();
        assert_eq!(checkpoint.config().parameters(), case.parameters);
        assert_close(&checkpoint.config().rope_frequencies(), &case.frequencies);
        assert_eq!(checkpoint.pending_download().unwrap(), 0);

        let weights = checkpoint.weights().unwrap();
        for (name, summary) in &case.tensors {
            let tensor = weights.tensor(name).unwrap();
            assert_eq!(tensor.dtype(), checkpoint.config().dtype);
            let sum: f64 = values(&tensor).into_iter().map(f64::from).sum();
            assert!((sum - summary.sum).abs() < 1e-9, "{name}");
            tensor.release();
            let last_row = tensor.to_f32(tensor.rows() - 1..tensor.rows());
            assert_eq!(last_row.len(), tensor.columns());
            assert_eq!(last_row.last(), Some(&summary.last), "{name}");
        }
        for name in [
            "lm_head.weight",
            "model.layers.0.self_attn.k_proj.bias",
            "model.layers.0.self_attn.q_norm.weight",
        ] {
            assert_eq!(
                weights.tensor(name).is_some(),
                case.tensors.contains_key(name)
            );
        }
    }
}

#[test]
fn only_indexed_shards_are_read() {
    let copy = Scratch::of("llama-sharded");
    let revision = copy.open().unwrap().revision().to_owned();
    fs::copy(fixture("llama").join(SINGLE), copy.path(SINGLE)).unwrap();
    copy.write("consolidated.safetensors", "not even safetensors");
    let checkpoint = copy.open().unwrap();
    assert_eq!(
        checkpoint
            .weights()
            .unwrap()
            .tensor(NORM)
            .unwrap()
            .columns(),
        64
    );
    assert_eq!(checkpoint.revision(), revision);
    assert!(checkpoint.weights().unwrap().notices()[0].contains("transformers would"));
}

#[test]
fn an_index_cannot_leave_its_folder() {
    let copy = Scratch::of("llama-sharded");
    let elsewhere = fixture("llama").join(SINGLE);
    for name in [
        "../x.safetensors",
        "a/../../x",
        r"..\x",
        "C:x",
        "",
        elsewhere.to_str().unwrap(),
    ] {
        copy.set(INDEX, json!({"weight_map": {NORM: name}}));
        refused(
            copy.open().unwrap().weights(),
            &[INDEX, "inside the model's folder"],
        );
    }
    copy.set(INDEX, json!({"weight_map": {}}));
    refused(copy.open().unwrap().weights(), &[INDEX, "0 shards"]);
}

#[test]
fn faults_in_a_shard_name_that_shard() {
    let copy = Scratch::of("llama-sharded");
    let index: serde_json::Value = crate::support::json(&copy.path(INDEX));
    let [shard, other] = [NORM, EMBEDDING].map(|name| index["weight_map"][name].as_str().unwrap());
    let mut norm = None;
    rewrite(&copy, shard, |tensors| norm = tensors.remove(NORM));
    refused(copy.open().unwrap().weights(), &[shard, NORM, "missing"]);

    for file in [shard, other] {
        rewrite(&copy, file, |tensors| {
            drop(tensors.insert(NORM.into(), norm.clone().unwrap()))
        });
    }
    refused(copy.open().unwrap().weights(), &[NORM, "another shard"]);

    copy.remove(shard);
    refused(copy.open().unwrap().weights(), &[shard, INDEX]);
    refused(copy.open().unwrap().pending_download(), &[shard, INDEX]);
}

#[test]
fn a_wrong_tensor_is_named_with_its_file() {
    let missing = llama_with(|tensors| drop(tensors.remove(UP)));
    refused(missing, &[SINGLE, UP, "missing"]);
    let extra =
        llama_with(|tensors| drop(tensors.insert("score.weight".into(), tensors[UP].clone())));
    refused(extra, &[SINGLE, "score.weight", "unexpected"]);
    let turned = llama_with(|tensors| tensors.get_mut(UP).unwrap().1.reverse());
    refused(turned, &[SINGLE, UP, "[40, 104], not [104, 40]"]);
    let integers = llama_with(|tensors| tensors.get_mut(UP).unwrap().0 = Stored::I32);
    refused(integers, &[SINGLE, UP, "I32"]);
}

#[test]
fn redundant_tensors_are_passed_over_if_they_agree() {
    let weights = llama_with(|tensors| {
        tensors.insert("lm_head.weight".into(), tensors[EMBEDDING].clone());
        let frequencies = "model.layers.0.self_attn.rotary_emb.inv_freq";
        tensors.insert(frequencies.into(), tensors[NORM].clone());
    });
    assert!(weights.unwrap().tensor("lm_head.weight").is_none());

    let untied = llama_with(|tensors| {
        let mut head = tensors[EMBEDDING].clone();
        head.2[5000] ^= 1;
        tensors.insert("lm_head.weight".into(), head);
    });
    refused(untied, &["lm_head.weight", "tie_word_embeddings"]);
}

#[test]
fn other_ways_to_save_the_same_model_load() {
    let whole = open(&fixture("llama")).unwrap().weights().unwrap();
    let assert_same = |weights: &Weights| {
        for name in [EMBEDDING, NORM, UP] {
            let [found, expected] = [weights, &whole].map(|each| each.tensor(name).unwrap());
            assert_eq!(values(&found), values(&expected), "{name}");
        }
    };
    let only_head = llama_with(|tensors| {
        let embedding = tensors.remove(EMBEDDING).unwrap();
        tensors.insert("lm_head.weight".into(), embedding);
    });
    assert_same(&only_head.unwrap());

    let with_value_head = llama_with(|tensors| {
        tensors.insert("v_head.summary.weight".into(), tensors[NORM].clone());
    })
    .unwrap();
    assert_same(&with_value_head);
    assert!(with_value_head.notices()[0].contains("v_head.summary.weight"));

    // As `AutoModel` saves it.
    let bare = Scratch::of("llama");
    bare.set("config.json", json!({"architectures": ["LlamaModel"]}));
    rewrite(&bare, SINGLE, |tensors| {
        let renamed = |(name, tensor): (String, _)| (name["model.".len()..].to_owned(), tensor);
        *tensors = tensors.drain().map(renamed).collect();
    });
    assert_same(&bare.open().unwrap().weights().unwrap());
    bare.set("config.json", json!({"tie_word_embeddings": false}));
    refused(
        bare.open().unwrap().weights(),
        &["lm_head.weight", "AutoModelForCausalLM"],
    );

    let stale = Scratch::of("llama");
    fs::copy(fixture("llama-sharded").join(INDEX), stale.path(INDEX)).unwrap();
    let weights = stale.open().unwrap().weights().unwrap();
    assert_same(&weights);
    assert!(weights.notices()[0].contains(INDEX));
}

#[test]
fn damaged_files_are_named() {
    let copy = Scratch::of("llama");
    let whole = fs::read(copy.path(SINGLE)).unwrap();
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n";
    let longer = [&whole[..], b"x"].concat();
    let vast_header = [&(17_u64 << 20).to_le_bytes()[..], &vec![b' '; 17 << 20]].concat();
    for (content, words) in [
        (&whole[..whole.len() - 1], NORM),
        (&vast_header, "limit of 16 MiB"),
        (&whole[..10_000], EMBEDDING),
        (&whole[..100], "cut short"),
        (b"", "cut short"),
        (b"<!DOCTYPE html><html>", "another format"),
        (&longer, "after the last tensor"),
        (pointer.as_bytes(), "git lfs pull"),
    ] {
        copy.write(SINGLE, content);
        refused(copy.open().unwrap().weights(), &[SINGLE, words]);
    }
    copy.remove(SINGLE);
    refused(
        copy.open().unwrap().weights(),
        &[SINGLE, "only safetensors"],
    );

    let dense = ",".repeat(5 << 20);
    for (content, words) in [
        (pointer, "git lfs pull"),
        ("{}", "not a usable tokenizer"),
        (&dense, "4194304 JSON values"),
    ] {
        copy.write("tokenizer.json", content);
        refused(copy.open().unwrap().tokenizer(), &["tokenizer.json", words]);
    }
    copy.remove("tokenizer.json");
    refused(
        copy.open().unwrap().tokenizer(),
        &["tokenizer.json", "missing"],
    );
}

#[test]
fn a_changed_header_is_refused_or_harmless() {
    let copy = Scratch::of("qwen3");
    let whole = fs::read(copy.path(SINGLE)).unwrap();
    let checkpoint = copy.open().unwrap();
    let embedding = values(&checkpoint.weights().unwrap().tensor(EMBEDDING).unwrap());
    let header = 8 + usize::from(u16::from_le_bytes([whole[0], whole[1]]));
    let bytes = prop_oneof![b'0'..=b'9', any::<u8>()];
    let outcome = seeded().run(&(0..header, bytes), |(at, byte)| {
        let mut changed = whole.clone();
        changed[at] = byte;
        copy.write(SINGLE, changed);
        match checkpoint.weights() {
            Ok(weights) => prop_assert!(values(&weights.tensor(EMBEDDING).unwrap()) == embedding),
            Err(error) => prop_assert!(error.to_string().contains(SINGLE)),
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_folders_revision_follows_its_content() {
    let copy = Scratch::of("llama");
    let revision = || copy.open().unwrap().revision().to_owned();
    assert_eq!(revision(), open(&fixture("llama")).unwrap().revision());

    let mut seen = vec![revision()];
    let mut require_new = || {
        assert!(!seen.contains(&revision()));
        seen.push(revision());
    };
    rewrite(&copy, SINGLE, |tensors| {
        tensors.get_mut(UP).unwrap().2[7777] ^= 1
    });
    require_new();
    copy.set("tokenizer_config.json", json!({"chat_template": "other"}));
    require_new();
    // A large tensor, before and after a change to one bit.
    for bit in [0, 1] {
        let mut large = (Stored::F32, vec![1000, 40], vec![1; 160_000]);
        large.2[20_000] ^= bit;
        rewrite(&copy, SINGLE, |tensors| {
            drop(tensors.insert(EMBEDDING.into(), large))
        });
        require_new();
    }
}

#[test]
fn random_weights_are_seeded_and_scaled() {
    let mut config = Config::shape("llama-3-70b").unwrap();
    for dtype in [Dtype::F32, Dtype::F16, Dtype::Bf16] {
        config.dtype = dtype;
        let rows = |seed, name| {
            Weights::random(&config, seed)
                .tensor(name)
                .unwrap()
                .to_f32(0..1)
        };
        let down = "model.layers.79.mlp.down_proj.weight";
        assert_eq!(rows(1, down), rows(1, down));
        assert_ne!(rows(1, down), rows(2, down));
        assert_ne!(rows(1, UP), rows(1, "model.layers.1.mlp.up_proj.weight"));
        for name in [UP, down, "lm_head.weight"] {
            let row = rows(1, name);
            let length = row.iter().map(|x| x * x).sum::<f32>().sqrt();
            assert!((0.65..1.5).contains(&length), "{length}");
            assert!(row.iter().sum::<f32>().abs() < 6.0);
        }
        assert!(rows(1, NORM).iter().all(|x| (1.0..1.25).contains(x)));
    }
}

#[test]
fn random_rows_do_not_depend_on_how_they_are_asked_for() {
    let mut config = open(&fixture("qwen2")).unwrap().config().clone();
    config.width = 7;
    let weights = Weights::random(&config, 3);
    let tensor = weights.tensor(UP).unwrap();
    assert_eq!((tensor.rows(), tensor.columns()), (136, 7));
    let one_by_one = Vec::from_iter((0..136).flat_map(|row| tensor.to_f32(row..row + 1)));
    assert_eq!(one_by_one, values(&tensor));
    assert!(tensor.bytes(1..1).is_empty());
    let bias = weights
        .tensor("model.layers.1.self_attn.v_proj.bias")
        .unwrap();
    assert_eq!((bias.rows(), bias.columns()), (1, 24));
    assert!(
        weights
            .tensor("model.layers.2.input_layernorm.weight")
            .is_none()
    );
}
