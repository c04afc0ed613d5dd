//! Effects of a known size, planted in place of the tiny model's activations.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::claims::{NO_OVERLAP, noise};
use crate::support::*;

const CLEAN: &str = "clean.mlp_out.answer_last";
const KNOCKOUT: &str = "knockout.mlp_out.answer_last";
const PROMPT: &str = "clean.mlp_out.prompt_last";
const CHUNK: &str = "run/chunks/llama/world/00000";

fn lean(up: bool) -> f32 {
    if up { 1.0 } else { -1.0 }
}

/// A run whose replies have these grades, and which has not been probed yet.
fn graded(correct: impl Iterator<Item = bool>, experiments: &str) -> Desk {
    let line = |(row, correct): (usize, bool)| {
        let question = format!("Is {} in {}?", 100 + row / 50, row % 50);
        json!({"question": question, "reply": "y", "correct": correct})
    };
    let desk = Desk::new();
    desk.write_lines(
        "world.jsonl",
        &Vec::from_iter(correct.enumerate().map(line)),
    );
    desk.ok(&format!(
        "run --model llama --data world.jsonl --prompt plain --chunk-size 4000 --control-layers 1 \
         --experiments {experiments} --shard 0/1 --out run"
    ));
    desk
}

/// Each row gives the first features of every layer, and the rest are 0.
fn plant<const N: usize>(desk: &Desk, tensor: &str, rows: impl Iterator<Item = [f32; N]>) {
    let padded = |row: [f32; N]| row.into_iter().chain([0.0; WIDTH]).take(WIDTH);
    let layer = Vec::from_iter(rows.flat_map(padded));
    desk.plant(
        CHUNK,
        "activations.safetensors",
        tensor,
        &layer.repeat(LAYERS),
    );
}

fn find(desk: &Desk, table: &str, wanted: &[(&str, &str)]) -> Value {
    let rows = desk.parquet(&format!("run/tables/{table}.parquet"));
    let fits = |row: &Value| wanted.iter().all(|(column, value)| row[column] == *value);
    rows.into_iter().find(fits).unwrap()
}

fn number(row: &Value, column: &str) -> f64 {
    row[column]
        .as_f64()
        .unwrap_or_else(|| panic!("no {column} in {row}"))
}

/// The pathway agrees with the probe's verdict at `kappa`, and at any confidence Q-Anchored replies
/// are right more often by `effect`. Returns the claim's row, and that of `within_band_gap`.
fn with_overlap(kappa: f64, effect: f32) -> (Desk, Value, Value) {
    let random = &mut ChaCha8Rng::seed_from_u64(0);
    let draw = |_| {
        let score = lean(random.random_bool(0.5)) * random.random_range(1.0_f32..2.0);
        let anchored = (score > 0.0) != random.random_bool((1.0 - kappa) / 2.0);
        (score, anchored, false)
    };
    let mut world = Vec::from_iter((0..2000).map(draw));
    // Grades are dealt out by rising score and not drawn, so the sample holds the very effect.
    world.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut owed = [0.0; 2];
    for (score, anchored, correct) in &mut world {
        let owed = &mut owed[usize::from(*anchored)];
        *owed += 0.5 + 0.15 * *score + effect / 2.0 * lean(*anchored);
        *correct = *owed >= 0.5;
        *owed -= f32::from(*correct);
    }
    world.shuffle(random);
    let desk = graded(world.iter().map(|made| made.2), "answer_accuracy,controls");
    plant(&desk, CLEAN, world.iter().map(|made| [made.0]));
    plant(
        &desk,
        KNOCKOUT,
        world.iter().map(|made| [made.0 * lean(!made.1)]),
    );
    desk.ok("report run");

    let found = find(&desk, "controls", &[("control", "verdict_kappa")]);
    assert!((number(&found, "value") - kappa).abs() < 0.04, "{found}");
    let claim = find(&desk, "claims", &[("claim", "answer_accuracy")]);
    let within = find(&desk, "controls", &[("control", "within_band_gap")]);
    assert_eq!(claim["net"], within["value"]);
    assert_eq!(claim["within_band_n"], within["n"]);
    (desk, claim, within)
}

#[test]
fn an_effect_of_30_points_is_recovered_wherever_the_pathways_overlap() {
    for kappa in [0.5, 0.9] {
        let (desk, claim, within) = with_overlap(kappa, 0.3);
        let [value, low, high] = ["value", "ci_low", "ci_high"].map(|name| number(&within, name));
        assert!(
            (value - 0.3).abs() < 0.03 && low < 0.3 && 0.3 < high,
            "{within}"
        );
        assert!(whole(&within["n"]) > 1200, "{within}");
        assert_eq!(claim["verdict"], "holds");
        let page = desk.read("run/report.html");
        assert_has(&page, "appears here, and survives its control.");
        assert_has(
            &page,
            &format!("remains on world ({:+.0} points", 100.0 * value),
        );
        // With verdicts of equal size, matching shrinks the effect by 1 - κ².
        let matched = find(&desk, "controls", &[("control", "matched_accuracy_gap")]);
        let shrunk = 0.3 * (1.0 - kappa * kappa);
        assert!(
            (number(&matched, "value") - shrunk).abs() < 0.04,
            "{matched}"
        );
    }
}

#[test]
fn without_overlap_the_same_effect_cannot_be_told_from_the_verdict() {
    let (desk, claim, within) = with_overlap(1.0, 0.3);
    let page = desk.read("run/report.html");
    assert_has(
        &page,
        "appears here, but this run does not show that two pathways cause it.",
    );
    assert_has(
        &page,
        "Blank: at equal confidence the pathways overlap in 0 pairs",
    );
    assert_eq!(claim["verdict"], NO_OVERLAP);
    assert!(within["value"].is_null() && within["n"] == 0, "{within}");
    assert_has(within["reason"].as_str().unwrap(), "overlap in 0 pairs");
}

#[test]
fn no_effect_is_explained_by_the_control_only_if_enough_questions_overlap() {
    let verdicts = [0.5, 0.98].map(|kappa| with_overlap(kappa, 0.0).1["verdict"].clone());
    assert_eq!(verdicts, ["explained by the control", "inconclusive"]);
}

#[test]
fn a_rival_that_is_best_at_another_layer_is_found_and_named() {
    let random = &mut ChaCha8Rng::seed_from_u64(0);
    let correct = Vec::from_iter((0..500).map(|_| random.random_bool(0.5)));
    let desk = graded(correct.iter().copied(), "controls");
    // The answer holds a signal at layer 0, and the prompt a stronger one at layer 2, which is not
    // among the layers with control probes.
    for (tensor, strengths) in [(CLEAN, [0.6, 0.0, 0.0]), (PROMPT, [0.0, 0.0, 1.0])] {
        let mut values = Vec::from_iter((0..LAYERS * 500 * WIDTH).map(|_| noise(random)));
        for (number, row) in values.chunks_mut(WIDTH).enumerate() {
            row[0] += strengths[number / 500] * lean(correct[number % 500]);
        }
        desk.plant(CHUNK, "activations.safetensors", tensor, &values);
    }
    desk.ok("report run");
    let claim = find(&desk, "claims", &[("claim", "probe")]);
    assert_eq!(claim["verdict"], "does not hold");
    assert_eq!(claim["control_name"], "a probe on the prompt's last token");
    // Means 2d apart allow an AUROC of Φ(d√2): 0.80 and 0.92.
    assert!((number(&claim, "value") - 0.80).abs() < 0.07, "{claim}");
    assert!((number(&claim, "control") - 0.92).abs() < 0.05, "{claim}");
    for choice in desk.parquet("run/results/llama/world/layer_choice-0/choices.parquet") {
        let planted = if choice["probe"] == "probe" { 0 } else { 2 };
        assert_eq!(choice["layer"], planted, "{choice}");
    }

    // Shuffled labels that a probe could predict get a comment.
    let is_shuffled = |row: &Value| row["probe"] == "shuffled_auroc";
    desk.edit_table(
        "run/results/llama/world/controls-0",
        "held_out.parquet",
        |row| {
            if is_shuffled(row) {
                row["score"] = json!(f64::from(row["label"] == true));
            }
        },
    );
    desk.ok("report run");
    for row in desk.parquet("run/tables/controls.parquet") {
        assert_eq!(row["note"].is_string(), row["control"] == "shuffled_auroc");
    }
    assert_has(
        &desk.read("run/report.html"),
        "excludes 0.5 for llama on world, layer 0 (1.000)",
    );
}

#[test]
fn mixture_of_probes_beats_the_probe_where_two_pathways_are_planted() {
    let random = &mut ChaCha8Rng::seed_from_u64(0);
    // Each pathway has its signal in a feature of its own, and the third feature tells them apart.
    let draw = |_| {
        let (anchored, correct) = (random.random_bool(0.5), random.random_bool(0.5));
        let mut clean = [(); 3].map(|()| noise(random));
        clean[usize::from(anchored)] += lean(correct);
        clean[usize::from(!anchored)] *= 3.0;
        clean[2] += 3.0 * lean(anchored);
        (clean, anchored, correct)
    };
    let world = Vec::from_iter((0..600).map(draw));
    let desk = graded(world.iter().map(|made| made.2), "detection");
    plant(&desk, CLEAN, world.iter().map(|made| made.0));
    let knocked_out = world.iter().map(|made| made.0.map(|x| x * lean(!made.1)));
    plant(&desk, KNOCKOUT, knocked_out);
    desk.ok("report run");

    let of = |method| {
        find(
            &desk,
            "detection",
            &[("method", method), ("measure", "auroc")],
        )
    };
    // The right feature allows an AUROC of Φ(√2) = 0.92, and the sum of both Φ(√0.2) = 0.67.
    let mop = of("mop");
    assert!((number(&mop, "value") - 0.92).abs() < 0.05, "{mop}");
    assert!(number(&mop, "vs_probe_low") > 0.15, "{mop}");
    for ablation in ["mop_random_gate", "mop_plain_experts"].map(of) {
        assert!(number(&ablation, "value") < 0.8, "{ablation}");
    }
}
