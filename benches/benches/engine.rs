//! The decoder's kernels and phases, on random weights.

use std::cell::LazyCell;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use truthpath_benches::{engine, group};
use truthpath_extract::{Engine, Intervention, Knockout, Phase, Reading, Request, Site, Work};
use truthpath_model::{Config, Weights};

const ROWS: usize = 32;
const PROMPT: usize = 24;
const REPLY: usize = 4;

fn weights(layers: usize, width: usize, ffn_width: usize, vocabulary: usize) -> Weights {
    let json = format!(
        r#"{{"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": {width},
        "intermediate_size": {ffn_width}, "num_hidden_layers": {layers}, "vocab_size": {vocabulary},
        "num_attention_heads": {}, "num_key_value_heads": {}, "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5, "rope_theta": 1e5, "torch_dtype": "bfloat16"}}"#,
        width / 64,
        width / 192,
    );
    Weights::random(&Config::from_json(&json).expect("a sound config"), 0)
}

/// Eight of SmolLM2-360M's 32 layers, and a quarter of its vocabulary.
fn quarter_model() -> Weights {
    weights(8, 960, 2560, 12_288)
}

/// Prompts that share no token, so that every one is computed.
fn requests(rows: usize, tokens: usize, reply: usize) -> Vec<Request> {
    let prompt = |row| (0..tokens).map(|at| ((row + at) % 512) as u32).collect();
    (0..rows)
        .map(|row| Request::generate(prompt(row), reply))
        .collect()
}

fn readings(position: usize, interventions: &[Intervention]) -> Vec<Reading> {
    vec![Reading::new(vec![position], interventions.to_vec()); ROWS]
}

/// The kernels are private, so each gets a model in which it takes nearly all of the time.
fn kernels(criterion: &mut Criterion) {
    let mut group = group(criterion, "kernels");
    let cases = [
        ("product/1_row", (1, 960, 16_384, 512), 1, 1),
        ("product/16_rows", (1, 960, 16_384, 512), 16, 1),
        ("product/384_rows", (1, 960, 16_384, 512), 384, 1),
        ("attention/2048_tokens", (4, 192, 64, 512), 1, 2048),
        ("logits/64_rows", (1, 192, 64, 128_256), 64, 1),
    ];
    for (name, (layers, width, ffn_width, vocabulary), rows, tokens) in cases {
        let load = || engine(&weights(layers, width, ffn_width, vocabulary), &[]);
        let (mut engine, requests) = (LazyCell::new(load), requests(rows, tokens, 1));
        group.throughput(Throughput::Elements((rows * tokens) as u64));
        group.bench_function(name, |bencher| {
            let engine: &mut Engine = &mut engine;
            bencher.iter(|| engine.run(&requests, &mut Vec::new()).expect("it runs"));
        });
    }
}

/// Each phase's own time within a whole extraction, in tokens a second.
fn phases(criterion: &mut Criterion) {
    let mut group = group(criterion, "phase");
    let mut engine = LazyCell::new(|| engine(&quarter_model(), &[Site::MlpOut]));
    let requests = requests(ROWS, PROMPT, REPLY);
    let knockout = [Intervention::knockout(vec![3, 5, 8], Knockout::Zero)];
    let mut readings = readings(PROMPT + REPLY - 1, &knockout);
    let mut measure = |name: &str, tokens: usize, phase: fn(Work) -> Phase| {
        group.throughput(Throughput::Elements((ROWS * tokens) as u64));
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|iterations| {
                let before = phase(engine.work()).seconds;
                for _ in 0..iterations {
                    engine.run(&requests, &mut readings).expect("it runs");
                }
                Duration::from_secs_f64(phase(engine.work()).seconds - before)
            });
        });
    };
    measure("prefill", PROMPT, |work| work.prefill);
    measure("decode", REPLY, |work| work.decode);
    measure("knockout", PROMPT + REPLY - 4, |work| work.intervention);
}

fn capture(criterion: &mut Criterion) {
    let mut group = group(criterion, "capture");
    group.throughput(Throughput::Elements(ROWS as u64));
    let requests = requests(ROWS, PROMPT, REPLY + 1);
    let cases = [
        ("generating_alone", &[][..], Vec::new()),
        ("every_site", Site::ALL, readings(PROMPT + REPLY - 1, &[])),
    ];
    for (name, sites, mut readings) in cases {
        let mut engine = LazyCell::new(|| engine(&quarter_model(), sites));
        group.bench_function(name, |bencher| {
            let engine: &mut Engine = &mut engine;
            bencher.iter(|| engine.run(&requests, &mut readings).expect("it runs"));
        });
    }
}

fn main() {
    truthpath_benches::run(&[kernels, phases, capture]);
}
