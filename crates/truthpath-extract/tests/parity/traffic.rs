//! What passes between the host and a GPU, and long sequences whose keys a GPU splits.

use truthpath_extract::model::{Config, Weights};
use truthpath_extract::{Device, Engine, Options, Outcome, Plan, Reading, Request, Sampling, Site};

use crate::in_bf16;

const VOCABULARY: usize = 2000;

/// Also says whether it is on a GPU.
fn engine(layers: usize, change: impl FnOnce(&mut Options)) -> (Engine, bool) {
    let config = Config::from_json(&format!(
        r#"{{"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 64,
        "intermediate_size": 64, "num_hidden_layers": {layers}, "num_attention_heads": 2, "num_key_value_heads": 1,
        "vocab_size": {VOCABULARY}, "max_position_embeddings": 1024, "rms_norm_eps": 1e-5, "rope_theta": 1e4}}"#
    ))
    .unwrap();
    let mut options = Options::default();
    options.devices = std::env::var("TRUTHPATH_DEVICE")
        .unwrap_or("cpu".into())
        .parse()
        .unwrap();
    options.precision = Some(truthpath_extract::Precision::F32);
    options.sites = vec![Site::AttnOut];
    change(&mut options);
    let plan = Plan::new(&config, &options).unwrap();
    let engine = Engine::load(&Weights::random(&config, 0), &plan).unwrap();
    (engine, plan.shares()[0].device != Device::Cpu)
}

fn on_cpu(options: &mut Options) {
    options.devices = "cpu".parse().unwrap();
}

#[test]
fn a_pass_waits_four_times_at_most_and_sampling_copies_no_logits() {
    let request = |seed: u64| {
        let mut sampling = Sampling::new(seed);
        sampling.top_p = [1.0, 0.8][seed as usize % 2];
        Request::generate(vec![1, 2, seed as u32], 4).sampled(sampling)
    };
    let requests = Vec::from_iter((0..6).map(request));
    for layers in [1, 6] {
        let replies = |engine: &mut Engine| {
            let mut readings = vec![Reading::new(vec![2], Vec::new()); 6];
            let outcomes = engine.run(&requests, &mut readings).unwrap();
            Vec::from_iter(outcomes.into_iter().map(|outcome| outcome.reply))
        };
        let (mut tested, is_gpu) = engine(layers, |_| {});
        assert_eq!(replies(&mut tested), replies(&mut engine(layers, on_cpu).0));
        let work = tested.work();
        assert!(work.waits <= 4 * work.passes, "{work:?}");
        // Four numbers for each token, drafts included, and one position's activations.
        let most = 6 * (3 * 4 * 16 + layers as u64 * 64 * 4);
        assert!(
            work.copied_bytes <= most && (work.waits > 0) == is_gpu,
            "{work:?}"
        );
    }
}

/// The worst relative error of the last token's attention, which runs by itself after 700 others.
fn error_of_a_long_sequence(change: impl FnOnce(&mut Options)) -> f32 {
    let tokens = Vec::from_iter((0..700).map(|at| at * at % 1999));
    let last = |(mut engine, _): (Engine, bool)| -> Outcome {
        let requests =
            [0, 1].map(|last| Request::given([&tokens[..], &[last]].concat(), Vec::new()));
        let mut readings = vec![Reading::new(vec![700], Vec::new()); 2];
        engine.run(&requests, &mut readings).unwrap().remove(1)
    };
    let outcomes = [last(engine(1, change)), last(engine(1, on_cpu))];
    let [found, expected] = outcomes
        .each_ref()
        .map(|it| it.clean.get(Site::AttnOut, 0).unwrap());
    let apart: f32 = found
        .iter()
        .zip(expected)
        .map(|(a, b)| (a - b).powi(2))
        .sum();
    (apart / expected.iter().map(|it| it * it).sum::<f32>()).sqrt()
}

#[test]
fn a_long_sequence_decodes_as_on_the_cpu() {
    assert!(error_of_a_long_sequence(|_| {}) < 1e-4);
}

#[test]
fn a_long_sequence_decodes_in_bf16_as_on_the_cpu() {
    assert!(error_of_a_long_sequence(in_bf16) < 2e-2);
}
