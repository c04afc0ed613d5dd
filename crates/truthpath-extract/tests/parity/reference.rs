//! Values from transformers, stored by `scripts/make_activation_fixtures.py`.

use std::collections::HashMap;
use std::path::Path;

use safetensors::SafeTensors;
use truthpath_extract::{
    Activations, Engine, Intervention, Knockout, Options, Outcome, Plan, Reading, Request, Site,
};
use truthpath_model::{Checkpoint, Hub};

pub struct Case(HashMap<String, Vec<[u8; 4]>>);

impl Case {
    pub fn floats(&self, name: &str) -> Vec<f32> {
        self.0[name]
            .iter()
            .copied()
            .map(f32::from_le_bytes)
            .collect()
    }

    pub fn tokens(&self, name: &str) -> Vec<u32> {
        self.0[name]
            .iter()
            .copied()
            .map(u32::from_le_bytes)
            .collect()
    }

    pub fn positions(&self, name: &str) -> Vec<usize> {
        self.tokens(name)
            .into_iter()
            .map(|value| value as usize)
            .collect()
    }

    pub fn generate(&self) -> Request {
        Request::generate(self.tokens("prompt"), self.tokens("reply").len())
    }

    /// The stored positions, under both knockouts.
    pub fn reading(&self) -> Reading {
        let knockout = |mode| Intervention::knockout(self.positions("keys"), mode);
        Reading::new(
            self.positions("positions"),
            vec![knockout(Knockout::Zero), knockout(Knockout::Mask)],
        )
    }

    /// The worst error of the outcome of `reading`, over all vectors of `width` values.
    pub fn activation_error(&self, outcome: &Outcome, width: usize) -> f32 {
        let [zero, mask] = &outcome.intervened[..] else {
            panic!("two knockouts were asked for")
        };
        [("clean", &outcome.clean), ("zero", zero), ("mask", mask)]
            .map(|(name, found)| worst_error(&flatten(found), &self.floats(name), width))
            .into_iter()
            .fold(0.0, f32::max)
    }
}

/// Asked at run time, so that these tests can be carried to a machine with a card.
pub fn crate_folder() -> String {
    std::env::var("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into())
}

pub fn cases(name: &str) -> Vec<Case> {
    let path = Path::new(&crate_folder()).join(format!("tests/fixtures/{name}.safetensors"));
    let bytes = std::fs::read(path).unwrap();
    let mut cases: Vec<Case> = Vec::new();
    for (name, tensor) in SafeTensors::deserialize(&bytes).unwrap().iter() {
        let (index, what) = name.split_once('.').unwrap();
        let index: usize = index.parse().unwrap();
        cases.resize_with(cases.len().max(index + 1), || Case(HashMap::new()));
        cases[index]
            .0
            .insert(what.into(), tensor.data().as_chunks().0.to_vec());
    }
    assert!(!cases.is_empty());
    cases
}

/// Every site, on `TRUTHPATH_DEVICE` or else the CPU.
pub fn options() -> Options {
    let mut options = Options::default();
    options.devices = std::env::var("TRUTHPATH_DEVICE")
        .unwrap_or("cpu".into())
        .parse()
        .unwrap();
    options.precision = Some(truthpath_extract::Precision::F32);
    options.token_budget = Some(512);
    options.sites = Site::ALL.to_vec();
    options
}

/// Loads a model with those options. Gives its width too.
pub fn load(source: &str, change: impl FnOnce(&mut Options)) -> (Engine, usize) {
    let checkpoint = Checkpoint::open(source, &Hub::from_env()).unwrap();
    let mut options = options();
    change(&mut options);
    let plan = Plan::new(checkpoint.config(), &options).unwrap();
    let engine = Engine::load(&checkpoint.weights().unwrap(), &plan).unwrap();
    (engine, checkpoint.config().width)
}

/// `[positions, sites, layers, width]`.
pub fn flatten(activations: &Activations) -> Vec<f32> {
    let position = |index| {
        Site::ALL
            .iter()
            .map(|&site| activations.get(site, index))
            .collect()
    };
    (0..)
        .map_while::<Vec<_>, _>(position)
        .flatten()
        .flatten()
        .copied()
        .collect()
}

/// The largest relative error, in Euclidean norm, of any run of `width` values.
pub fn worst_error(found: &[f32], expected: &[f32], width: usize) -> f32 {
    assert_eq!(found.len(), expected.len());
    assert!(!found.is_empty() && found.iter().all(|value| value.is_finite()));
    let error = |(found, expected): (&[f32], &[f32])| {
        let gap: f32 = found
            .iter()
            .zip(expected)
            .map(|(a, b)| (a - b).powi(2))
            .sum();
        (gap / expected
            .iter()
            .map(|value| value * value)
            .sum::<f32>()
            .max(1e-20))
        .sqrt()
    };
    found
        .chunks(width)
        .zip(expected.chunks(width))
        .map(error)
        .fold(0.0, f32::max)
}

#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    let error = worst_error(found, expected, expected.len());
    assert!(error < tolerance, "relative error {error}");
}

/// Replies, scores, logits and activations, clean and knocked out, of all cases in one batch.
pub fn assert_matches_transformers(name: &str, (mut engine, width): (Engine, usize)) {
    let cases = cases(name);
    let requests: Vec<_> = cases.iter().map(Case::generate).collect();
    let mut readings: Vec<_> = cases.iter().map(Case::reading).collect();
    for (case, outcome) in cases
        .iter()
        .zip(engine.run(&requests, &mut readings).unwrap())
    {
        assert_eq!(outcome.reply, case.tokens("reply"), "{name}");
        let error = case.activation_error(&outcome, width);
        assert!(error < 1e-4, "{name}: relative error {error}");
        assert_scores(case, &outcome);
        assert_close(
            &engine.logits(&case.tokens("prompt")).unwrap(),
            &case.floats("logits"),
            1e-4,
        );
    }
}

pub fn assert_scores(case: &Case, outcome: &Outcome) {
    let (logits, log_probs): (Vec<_>, Vec<_>) =
        outcome.scores.iter().map(|s| (s.logit, s.log_prob)).unzip();
    assert_close(&logits, &case.floats("reply_logits"), 1e-4);
    assert_close(&log_probs, &case.floats("reply_log_probs"), 1e-4);
}
