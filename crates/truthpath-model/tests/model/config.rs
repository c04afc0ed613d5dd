use serde::Deserialize;
use serde_json::{Value, json};
use truthpath_model::{Checkpoint, Config, Dtype, Result};

use crate::support::{self, Scratch, assert_close, expected, fixture, merged, refused};

fn raw(name: &str) -> Value {
    support::json(&fixture(name).join("config.json"))
}

fn changed(name: &str, changes: Value) -> Result<Config> {
    Config::from_json(&merged(raw(name), changes).to_string())
}

fn without(name: &str, field: &str) -> Result<Config> {
    let mut config = raw(name);
    config.as_object_mut().unwrap().remove(field).unwrap();
    Config::from_json(&config.to_string())
}

#[test]
fn sizes_are_read() {
    let c = changed("llama", json!({})).unwrap();
    assert_eq!((c.layers, c.width, c.ffn_width), (3, 40, 104));
    assert_eq!((c.heads, c.kv_heads, c.head_dim), (4, 2, 12));
    assert_eq!((c.vocab_size, c.max_positions), (445, 2048));
    assert_eq!(
        (c.norm_eps, c.tied_embeddings, c.dtype),
        (1e-5, true, Dtype::F32)
    );
    assert_eq!(without("llama", "head_dim").unwrap().head_dim, 10);
    assert_eq!(without("llama", "num_key_value_heads").unwrap().kv_heads, 4);
    assert_eq!(without("qwen3", "head_dim").unwrap().head_dim, 128);
}

#[test]
fn rope_scaling_matches_transformers() {
    #[derive(Deserialize)]
    struct Case {
        name: String,
        settings: Value,
        frequencies: Vec<f32>,
    }
    for case in expected::<Case>("rope") {
        let config = changed("llama", case.settings).unwrap();
        assert_close(&config.rope_frequencies(), &case.frequencies);
        let shapes: &[_] = match case.name.as_str() {
            "llama-3" => &["llama-3-8b", "llama-3-70b"],
            "llama-3.2" => &["llama-3.2-1b"],
            _ => &[],
        };
        for shape in shapes {
            let config = Config::shape(shape).unwrap();
            assert_close(&config.rope_frequencies(), &case.frequencies);
        }
    }
}

#[test]
fn both_spellings_give_one_config() {
    let older = merged(raw("llama"), json!({"torch_dtype": "bfloat16"}));
    let mut newer = older.clone();
    let fields = newer.as_object_mut().unwrap();
    let theta = json!({"rope_theta": fields.remove("rope_theta")});
    let rope = merged(fields.remove("rope_scaling").unwrap(), theta);
    let dtype = fields.remove("torch_dtype");
    let newer = merged(newer, json!({"rope_parameters": rope, "dtype": dtype}));
    let [older, newer] = [older, newer].map(|raw| Config::from_json(&raw.to_string()).unwrap());
    assert_eq!(older, newer);
    assert_eq!(newer.dtype, Dtype::Bf16);
}

#[test]
fn a_missing_theta_is_the_familys_default_with_a_notice() {
    for (name, theta) in [("llama-sharded", 10_000), ("smollm3", 2_000_000)] {
        let copy = Scratch::of(name);
        assert!(copy.open().unwrap().weights().unwrap().notices().is_empty());
        copy.set("config.json", json!({"rope_parameters": null}));
        let weights = copy.open().unwrap().weights().unwrap();
        let stated = changed(name, json!({"rope_parameters": {"rope_theta": theta}}));
        assert_eq!(weights.config(), &stated.unwrap());
        let [notice] = weights.notices() else {
            panic!("{:?}", weights.notices())
        };
        assert!(
            notice.contains(&format!("`rope_theta`; using {theta},")),
            "{notice}"
        );
    }
}

#[test]
fn a_scaled_rope_extends_the_context() {
    let positions = |scaling| {
        changed("llama", json!({"rope_scaling": scaling}))
            .unwrap()
            .max_positions
    };
    assert_eq!(positions(json!({"type": "dynamic", "factor": 2})), 4096);
    assert_eq!(positions(json!({"type": "yarn", "factor": 4})), 8192);
    let original = json!({"type": "yarn", "factor": 4, "original_max_position_embeddings": 256});
    assert_eq!(positions(original), 2048);
}

/// The fields are those that the published 4B checkpoint states.
#[test]
fn a_multimodal_config_leaves_most_to_the_defaults() {
    let text = json!({
        "hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34, "sliding_window": 1024,
        "rope_scaling": {"factor": 8.0, "rope_type": "linear"}, "model_type": "gemma3_text",
    });
    let whole = json!({"model_type": "gemma3", "text_config": text, "torch_dtype": "bfloat16"});
    let c = Config::from_json(&whole.to_string()).unwrap();
    assert_eq!((c.heads, c.kv_heads, c.head_dim), (8, 4, 256));
    assert_eq!(
        (c.vocab_size, c.tied_embeddings, c.dtype),
        (262_208, true, Dtype::Bf16)
    );
    assert_eq!(
        [4, 5, 6].map(|layer| c.sliding_window(layer)),
        [Some(1024), None, Some(1024)]
    );
    assert_eq!(c.rope_frequencies()[0], 0.125);
}

#[test]
fn phi_needs_whole_pairs_and_a_divisor_for_each() {
    for (change, name) in [
        (json!({"partial_rotary_factor": 0.7}), "even number"),
        (json!({"partial_rotary_factor": 1.5}), "even number"),
        (json!({"long_factor": [1, 2]}), "`long_factor` must hold 6"),
        (json!({"short_factor": [1, 1, 1, 0, 1, 1]}), "short_factor"),
    ] {
        let rope = merged(raw("phi3")["rope_parameters"].take(), change);
        refused(changed("phi3", json!({"rope_parameters": rope})), &[name]);
    }
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    for (change, name) in [
        (json!({"rope_scaling": {"type": "mrope"}}), "mrope"),
        (json!({"rope_scaling": {"factor": 4}}), "rope_type"),
        (json!({"model_type": "mixtral"}), "mixtral"),
        (json!({"model_type": "a\u{1b}[2J\nb"}), r"a\u{1b}[2J\nb"),
        (
            json!({"architectures": ["LlamaForSequenceClassification"]}),
            "ForSequence",
        ),
        (
            json!({"quantization_config": {"quant_method": "gptq"}}),
            "gptq",
        ),
        (json!({"quantization": {"bits": 4}}), "quantised"),
        (json!({"hidden_act": "gelu"}), "gelu"),
        (json!({"torch_dtype": "float8_e4m3fn"}), "float8_e4m3fn"),
        (
            json!({"partial_rotary_factor": 0.5}),
            "partial_rotary_factor",
        ),
        (
            json!({"use_bidirectional_attention": true}),
            "bidirectional",
        ),
    ] {
        refused(changed("llama", change), &["config.json", name]);
    }
}

#[test]
fn impossible_sizes_name_their_field() {
    for field in [
        "num_hidden_layers",
        "hidden_size",
        "intermediate_size",
        "num_attention_heads",
        "num_key_value_heads",
        "head_dim",
        "vocab_size",
        "max_position_embeddings",
    ] {
        for value in [
            json!(0),
            json!(-1),
            json!(1_u64 << 40),
            json!(2.5),
            json!("8"),
        ] {
            refused(changed("llama", json!({field: value})), &[field]);
        }
    }
    for (field, value) in [
        ("num_key_value_heads", json!(3)),
        ("head_dim", json!(11)),
        ("rms_norm_eps", json!(-1e-5)),
        ("rope_theta", json!(1e300)),
    ] {
        refused(changed("llama", json!({field: value})), &[field]);
    }
    for text in ["", "[]", "{\"model_type\": ", &"[".repeat(100_000)] {
        refused(Config::from_json(text), &["not a JSON object"]);
    }
}

#[test]
fn sliding_windows_follow_the_family() {
    let windows = |config: Result<Config>| {
        let config = config.unwrap();
        Vec::from_iter((0..config.layers).map(|layer| config.sliding_window(layer)))
    };
    assert_eq!(windows(changed("mistral", json!({}))), [Some(8); 3]);
    assert_eq!(
        windows(changed("mistral", json!({"sliding_window": null}))),
        [None; 3]
    );
    assert_eq!(
        windows(without("mistral", "sliding_window")),
        [Some(4096); 3]
    );
    assert_eq!(
        windows(changed("llama", json!({"sliding_window": 8}))),
        [None; 3]
    );

    // Qwen2.5 states a window and leaves it switched off.
    let stated = json!({"sliding_window": 5, "max_window_layers": 1});
    assert_eq!(windows(changed("qwen2", stated.clone())), [None; 2]);
    let used = merged(stated, json!({"use_sliding_window": true}));
    assert_eq!(windows(changed("qwen2", used.clone())), [None, Some(5)]);
    let kinds = json!({"layer_types": ["sliding_attention", "full_attention"]});
    let listed = merged(used, kinds);
    assert_eq!(windows(changed("qwen2", listed.clone())), [Some(5), None]);
    refused(changed("qwen3", listed), &["layer_types"]);

    let deeper = changed("mistral", json!({})).unwrap().with_layers(5);
    assert_eq!(windows(deeper), [Some(8); 5]);
}

#[test]
fn named_shapes_have_their_parameter_counts() {
    // Embeddings, then blocks of attention, MLP and two norms, then the last norm.
    let count = |embeddings: u64, layers: u64, width: u64, keys: u64, ffn: u64| {
        let block = 2 * width * (width + keys) + 3 * width * ffn + 2 * width;
        embeddings * 128_256 * width + layers * block + width
    };
    for (name, parameters) in [
        ("llama-3.2-1b", count(1, 16, 2048, 512, 8192)),
        ("llama-3.2-3b", count(1, 28, 3072, 1024, 8192)),
        ("llama-3-8b", count(2, 32, 4096, 1024, 14336)),
        ("llama-3-70b", count(2, 80, 8192, 1024, 28672)),
    ] {
        assert_eq!(Config::shape(name).unwrap().parameters(), parameters);
    }
    let large = || Config::shape("llama-3-70b").unwrap();
    assert_eq!(
        large().with_layers(2).unwrap().parameters(),
        count(2, 2, 8192, 1024, 28672)
    );
    refused(large().with_layers(0), &["1 to 1024"]);
    refused(Config::shape("llama-9"), &["llama-9", "llama-3-8b"]);
}

#[test]
fn every_end_of_sequence_id_stops() {
    let copy = Scratch::of("llama");
    assert_eq!(copy.open().unwrap().stop_tokens(), [441, 444]);
    copy.set("config.json", json!({"eos_token_id": [7, 441]}));
    copy.set("generation_config.json", json!({"eos_token_id": 9}));
    assert_eq!(copy.open().unwrap().stop_tokens(), [7, 9, 441]);
    copy.set("generation_config.json", json!({"eos_token_id": "</s>"}));
    refused(copy.open(), &["generation_config.json", "eos_token_id"]);
    copy.remove("generation_config.json");
    assert_eq!(copy.open().unwrap().stop_tokens(), [7, 441]);
}

#[test]
fn a_wrong_source_says_what_to_give() {
    let hub = support::offline_hub();
    for source in [
        "",
        "llama",
        "./nowhere",
        "../nowhere",
        "/no/where",
        "a/b/c",
        "a/b@",
        "a/b@../c",
    ] {
        refused(Checkpoint::open(source, &hub), &["folder", "owner/name"]);
    }
    refused(
        support::open(&fixture("llama/config.json")),
        &["name the folder"],
    );
    refused(support::open(&fixture("")), &["no config.json"]);
}

#[test]
fn settings_may_have_a_byte_order_mark_but_not_any_size() {
    let copy = Scratch::of("llama");
    copy.write("config.json", format!("\u{feff}{}", raw("llama")));
    assert_eq!(copy.open().unwrap().config().width, 40);
    copy.write("config.json", b"\xff\xfe{\0");
    refused(copy.open(), &["config.json", "UTF-8"]);
    let file = std::fs::File::create(copy.path("config.json")).unwrap();
    file.set_len(17 << 20).unwrap();
    refused(copy.open(), &["config.json", "16 MiB"]);
    copy.write("config.json", format!("[{}0]", "0,".repeat(1 << 20)));
    refused(copy.open(), &["config.json", "1048576 JSON values"]);
}
