//! The tiny checkpoints' heads are too small for tensor cores. These have the sizes of real ones.

use truthpath_extract::{
    Engine, Intervention, Knockout, Options, Plan, Precision, Reading, Request, Site,
};
use truthpath_model::{Config, Weights};

use crate::in_bf16;
use crate::reference::{options, worst_error};

const WIDTH: usize = 128;
/// A few roundings to bf16, each of at most 0.4%.
const BOUND: f32 = 0.02;

/// The attention's output at every position of some replies: clean, and under each intervention.
fn attended(config: &Config, change: impl FnOnce(&mut Options)) -> Vec<Vec<f32>> {
    let mut options = options();
    options.sites = vec![Site::AttnOut];
    change(&mut options);
    let plan = Plan::new(config, &options).unwrap();
    let mut engine = Engine::load(&Weights::random(config, 0), &plan).unwrap();

    let (mut requests, mut readings) = (Vec::new(), Vec::new());
    for (prompt, reply) in [(6, 1), (16, 17), (37, 6), (70, 3)] {
        let token = |at: usize| (at * at + if at < 3 { 0 } else { prompt }) as u32 % 97;
        let tokens = |from, count| (from..from + count).map(token).collect();
        requests.push(Request::given(tokens(0, prompt), tokens(prompt, reply)));
        let keys = || (1..prompt - 1).step_by(2).collect();
        let interventions = vec![
            Intervention::knockout(keys(), Knockout::Zero),
            Intervention::knockout(keys(), Knockout::Mask),
            Intervention::scale(keys(), vec![3.0]).queries(prompt..prompt + 4),
            Intervention::knockout(keys(), Knockout::Zero).heads(vec![(0, 1)]),
        ];
        let positions = (prompt - 1..prompt + reply).collect();
        readings.push(Reading::new(positions, interventions));
    }
    let mut found = vec![Vec::new(); 5];
    for outcome in engine.run(&requests, &mut readings).unwrap() {
        let all = [&outcome.clean].into_iter().chain(&outcome.intervened);
        for (found, one) in found.iter_mut().zip(all) {
            let vectors = (0..).map_while(|reading| one.get(Site::AttnOut, reading));
            found.extend(vectors.flatten());
        }
    }
    found
}

#[test]
fn heads_of_real_sizes_in_bf16_follow_the_cpu_in_f32() {
    for (head_dim, heads, kv_heads, window) in [
        (64, 3, 1, 512),
        (96, 2, 2, 21),
        (128, 8, 2, 512),
        (128, 7, 1, 40),
        (256, 2, 1, 512),
    ] {
        let config = Config::from_json(&format!(
            r#"{{"model_type": "mistral", "architectures": ["MistralForCausalLM"],
            "hidden_size": {WIDTH}, "intermediate_size": 16, "num_hidden_layers": 1,
            "head_dim": {head_dim}, "num_attention_heads": {heads}, "num_key_value_heads": {kv_heads},
            "sliding_window": {window}, "vocab_size": 97, "max_position_embeddings": 512,
            "rms_norm_eps": 1e-5, "rope_theta": 1e4, "torch_dtype": "bfloat16"}}"#
        ));
        let config = config.unwrap();
        let expected = attended(&config, |options| {
            options.devices = "cpu".parse().unwrap();
            options.precision = Some(Precision::F32);
        });
        for (nth, found) in attended(&config, in_bf16).iter().enumerate() {
            let error = worst_error(found, &expected[nth], WIDTH);
            assert!(error < BOUND, "{heads} heads of {head_dim}: {error}");
            let to_next = worst_error(found, &expected[(nth + 1) % 5], WIDTH);
            assert!(to_next > 10.0 * BOUND, "two interventions look alike");
        }
    }
}
