//! Replies that restate their question: which do, what is blocked or rewritten, and the verdicts.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::knockouts::{expected, facts};
use crate::support::*;

const PASS: &str = "run/passes/llama/facts/echo_knockout/00000";

#[test]
fn the_knockouts_and_rewrites_match_pytorch() {
    let desk = facts();
    desk.ok(
        "run --model llama --data facts.jsonl --prompt plain --dtype f32 --experiments echo_knockout --out run",
    );
    let trials = desk.parquet(&format!("{PASS}/trials.parquet"));
    let stored = desk.tensor(&format!("{PASS}/activations.safetensors"), "mlp_out");
    let subjects = ["Peru", "Ivanhoe", "South Korea", "The Magic Flute"];
    assert_eq!(trials.len(), 9 * subjects.len());
    for (at, trial) in trials.iter().enumerate() {
        let [variant, reply] = ["variant", "reply"].map(|name| trial[name].as_str().unwrap());
        let name = match subjects.iter().position(|subject| reply.contains(subject)) {
            // Its tokens are drawn at random.
            _ if variant == "question_examples" => continue,
            Some(donor) if variant.ends_with("swapped") => format!("{variant}.{donor}"),
            _ => variant.into(),
        };
        let expected = expected(&desk, whole(&trial["row"]), &name);
        assert!(
            relative_error(&row_of(&stored, at), &expected) < 1e-4,
            "{trial}"
        );
    }
    assert_has(
        &desk.read("run/report.html"),
        "few tokens before the question",
    );
}

#[test]
fn the_control_blocks_as_many_tokens_of_the_examples_as_the_echo_has() {
    let desk = facts();
    desk.ok("run --model llama --data facts.jsonl --prompt sentence --dtype f32 --experiments echo_knockout --out run");
    let trials = desk.parquet(&format!("{PASS}/trials.parquet"));
    let prompts: Vec<_> = trials
        .iter()
        .map(|one| numbers(&one["prompt_tokens"]))
        .collect();
    let shared = (0..).take_while(|&at| prompts.iter().all(|one| one[at] == prompts[0][at]));
    let shared = shared.count() as f32;
    let of = |variant: &'static str| trials.iter().filter(move |one| one["variant"] == variant);
    assert_eq!(of("question_examples").count(), 4);
    for (examples, echo) in of("question_examples").zip(of("echo")) {
        let [examples, echo] = [examples, echo].map(|one| numbers(&one["changed_positions"]));
        assert_eq!(examples.len(), echo.len());
        assert!(examples.iter().all(|at| (1.0..shared).contains(at)));
    }
    assert!(!desk.read("run/report.html").contains("few tokens"));
}

#[test]
fn a_reply_restates_the_subject_only_before_its_answer_ends() {
    let desk = Desk::empty();
    desk.add_model("llama", "llama");
    let replies = [
        ("The capital of PERÚ is Lima.", json!(true)),
        ("Lima", json!(false)),
        ("The capital is Lima.", json!(false)),
        ("Lima is the capital of Peru.", json!(false)),
        ("Peru", json!(false)),
    ];
    let row = |(number, (reply, _)): (usize, &(&str, Value))| {
        json!({"question": format!("{number}. What is the capital of Peru?"), "subject": "Peru",
               "answers": ["Lima"], "reply": reply})
    };
    let mut rows: Vec<_> = replies.iter().enumerate().map(row).collect();
    // The rewrite needs another subject.
    rows.push(json!({"question": "Who founded Rome?", "answers": ["x"], "reply": "Remus"}));
    desk.write_lines("facts.jsonl", &rows);
    desk.ok(
        "run --model llama --data facts.jsonl --dtype f32 --experiments echo_knockout --out run",
    );
    let questions = desk.parquet("run/tables/questions.parquet");
    assert_eq!(questions.len(), rows.len());
    for (question, (reply, restates)) in questions.iter().zip(&replies) {
        assert_eq!(question["restates_subject"], *restates, "{reply}");
    }
    let trials = desk.parquet(&format!("{PASS}/trials.parquet"));
    assert!(trials.len() == 9 && trials.iter().all(|trial| trial["row"] == 0));
}

const ROWS: usize = 400;

fn is_bare(row: usize) -> bool {
    row.is_multiple_of(4)
}

/// A run in which feature 0 leans with the label. `gain` gives its factor under each variant. The
/// knockout changes nothing in a reply that restates, and makes the probe call a bare one wrong.
fn planted(gain: fn(&str) -> f32) -> Desk {
    let random = &mut ChaCha8Rng::seed_from_u64(0);
    let correct: Vec<_> = (0..ROWS).map(|_| random.random_bool(0.5)).collect();
    let line = |row: usize| {
        let subject = format!("Room {}", 100 + row);
        let opening = if is_bare(row) {
            String::new()
        } else {
            format!("The name of {subject} is ")
        };
        json!({"question": format!("What is the name of {subject}?"), "subject": subject, "property": "name",
               "answers": ["x"], "reply": opening + "y", "correct": correct[row]})
    };
    let desk = Desk::empty();
    desk.add_model("llama", "llama");
    desk.write_lines("facts.jsonl", &Vec::from_iter((0..ROWS).map(line)));
    desk.ok("run --model llama --data facts.jsonl --prompt plain --chunk-size 400 --sample all --experiments verdict_split,echo_knockout --shard 0/1 --out run");

    let mut activation = |row: usize, gain: f32, shift: f32| {
        let mut values: Vec<_> = (0..WIDTH).map(|_| random.random::<f32>() - 0.5).collect();
        values[0] += shift + gain * if correct[row] { 1.0 } else { -1.0 };
        values
    };
    let plant = |folder: &str, name: &str, layer: Vec<f32>| {
        desk.plant(
            folder,
            "activations.safetensors",
            name,
            &layer.repeat(LAYERS),
        )
    };
    let chunk = "run/chunks/llama/facts/00000";
    let clean = (0..ROWS).flat_map(|row| activation(row, 1.0, 0.0));
    plant(chunk, "clean.mlp_out.answer_last", clean.collect());
    let knockout =
        (0..ROWS).flat_map(|row| activation(row, 1.0, if is_bare(row) { -9.0 } else { 0.0 }));
    plant(chunk, "knockout.mlp_out.answer_last", knockout.collect());
    let trials = desk.parquet(&format!("{PASS}/trials.parquet"));
    let of_trial = |trial: &Value| {
        activation(
            whole(&trial["row"]),
            gain(trial["variant"].as_str().unwrap()),
            0.0,
        )
    };
    plant(PASS, "mlp_out", trials.iter().flat_map(of_trial).collect());
    desk.ok("report run");
    desk
}

fn holds(desk: &Desk, claim: &str) -> bool {
    let rows = desk.parquet("run/tables/claims.parquet");
    let row = rows.iter().find(|row| row["claim"] == claim).unwrap();
    assert_eq!(row["n"], ROWS * 3 / 4, "{row}");
    row["verdict"] == "holds"
}

fn value(desk: &Desk, measure: &str, group: &str) -> f64 {
    let rows = desk.parquet("run/tables/echo_knockout.parquet");
    let row = rows
        .iter()
        .rfind(|row| row["measure"] == measure && row["group"] == group);
    row.unwrap()["value"].as_f64().unwrap()
}

#[test]
fn a_signal_that_needs_the_restated_subject_is_put_down_to_the_echo() {
    let desk =
        planted(|variant| f32::from(!variant.contains("neutral") && !variant.contains("swapped")));
    assert!(holds(&desk, "echo_knockout"));
    assert!(!holds(&desk, "answer_alone"));
    assert_eq!(
        value(&desk, "flip_rate_question_examples", "A/said_correct"),
        0.0
    );
    assert!((value(&desk, "flip_rate_question_neutral", "A") - 0.5).abs() < 0.1);
    assert!((value(&desk, "refit_auroc_question_neutral", "all") - 0.5).abs() < 0.1);

    // Among bare replies the knockout repeats the verdict. Among the others it flips nothing.
    for row in desk.parquet("run/tables/restatement.parquet") {
        if row["restates_subject"] == true {
            assert_eq!(
                row["n"],
                if row["pathway"] == "Q" {
                    0
                } else {
                    ROWS * 3 / 4
                }
            );
            assert!(row["kappa"].is_null() && row["reason"].is_string(), "{row}");
        } else {
            assert_eq!(row["kappa"], 1.0);
            assert_eq!(row["accuracy"], f64::from(row["pathway"] == "Q"));
        }
    }
}

#[test]
fn a_rewrite_that_only_moves_the_signal_flips_the_probe_but_leaves_it_to_the_answer() {
    let desk = planted(|variant| match variant {
        "question_neutral_before" => 0.0,
        "question_neutral" | "question_swapped" => -1.0,
        _ => 1.0,
    });
    assert_eq!(
        value(&desk, "flip_rate_question_swapped", "A/said_correct"),
        1.0
    );
    assert!(!holds(&desk, "echo_knockout"));
    assert!(holds(&desk, "answer_alone"));
}
