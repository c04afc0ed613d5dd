//! Verdicts on constructed activations, which take the place of the tiny model's.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::*;

const ROWS: usize = 600;
const RUN: &str =
    "run --model llama --data world.jsonl --prompt plain --chunk-size 600 --sample all --out run";

/// A question of the constructed world.
struct Made {
    /// Whether its signal comes through the question.
    anchored: bool,
    correct: bool,
    /// Feature 0 leans with the label, feature 1 with the pathway, and the rest is noise.
    clean: Vec<f32>,
}

pub fn noise(random: &mut ChaCha8Rng) -> f32 {
    (0..12).map(|_| random.random::<f32>()).sum::<f32>() - 6.0
}

/// Runs `report` on a world in which `exact` and `other` give feature 0 after a change to the exact
/// tokens and to other tokens.
fn study(exact: fn(&Made) -> f32, other: fn(&Made) -> f32, famous: fn(&Made) -> bool) -> Desk {
    let random = &mut ChaCha8Rng::seed_from_u64(0);
    let lean = |up: bool| if up { 1.0 } else { -1.0 };
    let mut world = Vec::new();
    let mut lines = Vec::new();
    for row in 0..ROWS {
        let anchored = random.random_bool(0.5);
        let correct = random.random_bool(if anchored { 0.8 } else { 0.3 });
        let mut clean: Vec<_> = (0..WIDTH).map(|_| noise(random)).collect();
        clean[0] += 0.8 * lean(correct);
        clean[1] += 0.8 * lean(anchored);
        let made = Made {
            anchored,
            correct,
            clean,
        };
        lines.push(json!({
            "question": format!("What is the name of {} in {}?", 100 + row / 20, row % 20), "answers": ["x"], "reply": "y", "correct": correct,
            "popularity": 10_f32.powf(3.0 + f32::from(famous(&made)) + noise(random) / 2.0),
        }));
        world.push(made);
    }
    let desk = Desk::new();
    desk.write_lines("world.jsonl", &lines);
    desk.ok(&format!("{RUN} --experiments all --shard 0/1"));

    let changed = |row: usize, feature: fn(&Made) -> f32| {
        [&[feature(&world[row])], &world[row].clean[1..]].concat()
    };
    let plant = |folder: &str, name: &str, layer: Vec<f32>| {
        desk.plant(
            folder,
            "activations.safetensors",
            name,
            &layer.repeat(LAYERS),
        )
    };
    let all = |feature| (0..ROWS).flat_map(|row| changed(row, feature)).collect();
    let chunk = "run/chunks/llama/world/00000";
    plant(
        chunk,
        "clean.mlp_out.answer_last",
        all(|made| made.clean[0]),
    );
    plant(chunk, "knockout.mlp_out.answer_last", all(exact));
    plant(
        chunk,
        "clean.mlp_out.prompt_last",
        (0..ROWS * WIDTH).map(|_| noise(random)).collect(),
    );
    for pass in ["random_knockout-0", "patching-0", "answer_only"] {
        let folder = format!("run/passes/llama/world/{pass}/00000");
        let trial = |trial: &Value| {
            let is_control = trial["variant"].as_str().unwrap().contains("random");
            changed(whole(&trial["row"]), if is_control { other } else { exact })
        };
        let trials = desk.parquet(&format!("{folder}/trials.parquet"));
        plant(&folder, "mlp_out", trials.iter().flat_map(trial).collect());
    }
    assert!(!desk.ok("report run").err.contains("Loading"));
    desk
}

#[track_caller]
fn assert_verdicts(desk: &Desk, verdict: &str, claims: &[&str]) {
    let rows = desk.parquet("run/tables/claims.parquet");
    for claim in claims {
        let row = rows.iter().find(|row| row["claim"] == *claim).unwrap();
        assert_eq!(row["verdict"], verdict, "{row}");
    }
}

fn control(desk: &Desk, name: &str) -> Vec<f64> {
    let rows = desk.parquet("run/tables/controls.parquet");
    let values = rows.iter().filter(|row| row["control"] == name);
    let values: Vec<_> = values.map(|row| row["value"].as_f64().unwrap()).collect();
    assert!(!values.is_empty(), "no {name}");
    values
}

const OF_PATHWAYS: [&str; 7] = [
    "answer_accuracy",
    "random_knockout",
    "patching",
    "patching_exact",
    "answer_only",
    "popularity",
    "self_awareness",
];

/// Those of them that are a gap between the pathways.
const GAPS: [&str; 4] = ["answer_accuracy", "patching", "answer_only", "popularity"];
pub const NO_OVERLAP: &str = "cannot be told from the probe's verdict";

#[test]
fn every_claim_holds_where_it_is_planted() {
    // Without the question, the signal of the anchored questions turns round; the others' stays.
    let exact = |made: &Made| made.clean[0] * if made.anchored { -4.0 } else { 1.0 };
    let desk = study(exact, |made| made.clean[0], |made| made.anchored);
    assert_verdicts(&desk, "holds", &OF_PATHWAYS);
    assert_verdicts(&desk, "holds", &["probe"]);
    // The tiny model never says that it does not know.
    assert_verdicts(&desk, "does not hold", &["abstention"]);
    assert!(
        control(&desk, "verdict_kappa")
            .iter()
            .all(|kappa| *kappa < 0.5)
    );
    for blind in [
        "shuffled_auroc",
        "prompt_last_auroc",
        "question_words_auroc",
    ] {
        assert!(
            control(&desk, blind)
                .iter()
                .all(|auroc| (auroc - 0.5).abs() < 0.08),
            "{blind}"
        );
    }
    let gap = &desk.parquet("run/tables/claims.parquet")[0];
    let [q, a, value] = ["q", "a", "value"].map(|name| gap[name].as_f64().unwrap());
    assert!(
        (q - 0.8).abs() < 0.1 && (q - a - value).abs() < 1e-12,
        "{gap}"
    );
    let page = desk.read("run/report.html");
    assert!(page.find("<h2>") == page.find("<h2>The paper's claims"));
    assert_has(&page, "<strong>holds</strong>");

    // Now obscure subjects, which are mostly A-Anchored, get "I don't know", and saliency has two peaks.
    let questions = desk.parquet("run/tables/questions.parquet");
    let is_famous = |row: usize| questions[row]["popularity"].as_f64().unwrap().log10() > 3.5;
    desk.ok(&format!("{RUN} --experiments saliency"));
    let results = "run/results/llama/world";
    desk.edit_table(&format!("{results}/abstention"), "replies.parquet", |row| {
        row["abstained"] = json!(!is_famous(whole(&row["row"])));
    });
    for part in 0..4 {
        let folder = format!("{results}/saliency-{part:05}");
        desk.edit_table(&folder, "saliency.parquet", |row| {
            let saliency = json!(whole(&row["row"]) as f64 % 2.0);
            (row["loss_to_answer"], row["logit_to_answer"]) = (saliency.clone(), saliency);
        });
    }
    desk.ok("report run");
    assert_verdicts(&desk, "holds", &["abstention", "saliency"]);
}

#[test]
fn a_knockout_that_pushes_all_to_one_class_cannot_be_told_from_the_verdict() {
    let desk = study(|_| -30.0, |_| -30.0, |made| made.correct);
    assert_verdicts(&desk, NO_OVERLAP, &GAPS);
    let others = ["random_knockout", "patching_exact"];
    assert_verdicts(&desk, "explained by the control", &others);
    // The first probe's own score predicts the pathway clearly better than a second probe does.
    assert_verdicts(&desk, "does not hold", &["self_awareness"]);
    assert_eq!(control(&desk, "verdict_kappa"), [1.0; LAYERS]);
    assert_eq!(control(&desk, "matched_accuracy_gap"), [0.0; LAYERS]);
    assert_eq!(
        control(&desk, "count").iter().sum::<f64>(),
        (LAYERS * ROWS) as f64
    );
    assert!(
        control(&desk, "knockout_refit_lead")
            .iter()
            .all(|lead| *lead > 0.15)
    );
}

#[test]
fn a_knockout_that_only_shifts_the_probe_gives_no_pathways_either() {
    let desk = study(
        |made| made.clean[0] - 3.0,
        |made| made.clean[0],
        |made| made.correct,
    );
    assert!(
        control(&desk, "verdict_kappa")
            .iter()
            .all(|kappa| *kappa < 0.99)
    );
    assert_verdicts(&desk, NO_OVERLAP, &GAPS);
    assert_verdicts(&desk, "does not hold", &["self_awareness"]);
}

#[test]
fn a_knockout_that_flips_nothing_leaves_too_few_questions() {
    let desk = study(
        |made| made.clean[0],
        |made| made.clean[0],
        |made| made.correct,
    );
    assert_verdicts(
        &desk,
        "too few questions",
        &["answer_accuracy", "patching", "self_awareness"],
    );
    assert_verdicts(
        &desk,
        "does not hold",
        &["random_knockout", "patching_exact"],
    );
}
