//! The further passes and the gradients against PyTorch, from `scripts/make_experiment_fixtures.py`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::*;

const EXPECTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/experiments");
const ROWS: usize = 12;
const FOLDS: usize = 5;

/// A run whose probes are the fixture's.
struct Run {
    desk: Desk,
    folds: Vec<usize>,
}

impl Run {
    fn new(experiments: &str, seed: u64) -> Self {
        let desk = Desk::new();
        desk.write(
            "facts.jsonl",
            std::fs::read(format!("{EXPECTED}.jsonl")).unwrap(),
        );
        let study = format!(
            "run --model llama --data facts.jsonl --prompt plain --dtype f32 --seed {seed} --out run"
        );
        desk.ok(&format!("{study} --experiments probe_auroc"));
        let questions = desk.parquet("run/tables/questions.parquet");
        let folds = questions.iter().map(|row| whole(&row["fold"])).collect();
        let run = Self { desk, folds };
        let (scores, probes) = ("run/scores/llama/facts", run.expected("probes"));
        run.desk.plant(
            scores,
            "weights.safetensors",
            "mlp_out.answer_last",
            &probes,
        );
        run.desk.ok(&format!("{study} --experiments {experiments}"));
        run
    }

    fn expected(&self, name: &str) -> Vec<f32> {
        self.desk.tensor(&format!("{EXPECTED}.safetensors"), name).1
    }

    /// Compares each trial for which `name` gives the fixture's name, and returns how many.
    fn compare(&self, pass: &str, step: &str, name: impl Fn(&Value) -> Option<String>) -> usize {
        let chunk = format!("run/passes/llama/facts/{pass}/00000");
        let trials = self.desk.parquet(&format!("{chunk}/trials.parquet"));
        let stored = self
            .desk
            .tensor(&format!("{chunk}/activations.safetensors"), "mlp_out");
        let scores = self
            .desk
            .parquet(&format!("run/results/llama/facts/{step}/rescored.parquet"));
        let named = trials
            .iter()
            .enumerate()
            .filter_map(|(at, trial)| Some((at, trial, name(trial)?)));
        let check = |(at, trial, name): (usize, &Value, String)| {
            assert_eq!(
                numbers(&trial["prompt_tokens"]),
                self.expected(&format!("{name}.prompt"))
            );
            let activations = self.expected(&format!("{name}.activations"));
            assert!(
                relative_error(&row_of(&stored, at), &activations) < 1e-4,
                "{name}"
            );
            let p = self.expected(&format!("{name}.p")).into_iter();
            let p: Vec<_> = p
                .skip(self.folds[whole(&trial["row"])])
                .step_by(FOLDS)
                .collect();
            assert!(
                relative_error(&numbers(&scores[at]["p"]), &p) < 1e-4,
                "{name}"
            );
        };
        named.map(check).count()
    }
}

#[test]
fn answer_only_and_patching_match() {
    let run = Run::new("answer_only,patching", 0);
    let alone = |trial: &Value| Some(format!("{}.answer_only", trial["row"]));
    assert_eq!(run.compare("answer_only", "answer_only-0", alone), ROWS);

    let patched = |trial: &Value| {
        let row = whole(&trial["row"]);
        let donors = (0..ROWS).filter(|&donor| donor != row);
        let mut names = donors.map(|donor| format!("{row}.patched.{donor}"));
        let is_it = |name: &String| {
            run.expected(&format!("{name}.prompt")) == numbers(&trial["prompt_tokens"])
        };
        (trial["variant"] == "patched_exact").then(|| names.find(is_it).unwrap())
    };
    assert_eq!(run.compare("patching-0", "patching-0", patched), ROWS / 2);
}

#[test]
fn saliency_of_the_loss_and_of_the_logit_matches() {
    let mut layers = BTreeSet::new();
    for seed in 0..3 {
        let run = Run::new("saliency", seed);
        let rows = run
            .desk
            .parquet("run/results/llama/facts/saliency-00000/saliency.parquet");
        assert_eq!(rows.len(), ROWS);
        for found in rows {
            let (row, layer) = (whole(&found["row"]), whole(&found["layer"]));
            let expected = run.expected(&format!("{row}.saliency"));
            let expected = &expected[(layer * FOLDS + run.folds[row]) * 4..];
            let columns = [
                "loss_to_answer",
                "loss_to_all",
                "logit_to_answer",
                "logit_to_all",
            ];
            for (column, &expected) in columns.into_iter().zip(expected) {
                let value = found[column].as_f64().unwrap() as f32;
                assert!(
                    relative_error(&[value], &[expected]) < 1e-3,
                    "row {row}, {column}"
                );
            }
            layers.insert(layer);
        }
    }
    assert!(
        layers.last() > Some(&0),
        "no gradient went through a second layer"
    );
}
