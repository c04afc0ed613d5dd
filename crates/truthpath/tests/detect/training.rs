use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::labelled::{METHODS, TRAIN, assert_near, auroc, desk, lines, numbers, rows};
use crate::support::{Desk, assert_has};

const RUN: &str = "run --model llama --data labelled.jsonl --experiments probe_auroc --out run";

fn held_out(desk: &Desk, detector: &str) -> Vec<Value> {
    lines(&desk.read(&format!("{detector}/held_out.jsonl")))
}

#[test]
fn every_method_learns_and_detect_repeats_its_held_out_scores() {
    let desk = desk();
    desk.ok(&format!(
        "{RUN} --sites mlp_out,resid_post --positions answer_last,reply_last"
    ));
    for method in METHODS {
        let said = desk.ok(&format!(
            "train --run run --method {method} --keep-texts --out {method}"
        ));
        let (card, reported) = (
            desk.json(&format!("{method}/detector.json")),
            held_out(&desk, method),
        );
        let found = lines(
            &desk
                .ok(&format!(
                    "detect --detector {method} --input {method}/held_out.jsonl"
                ))
                .out,
        );
        let scores = numbers(&found, "p_correct");
        assert_near(&scores, &numbers(&reported, "p_correct"), 1e-4);

        let stated = card["held_out"]["auroc"]["value"].as_f64().unwrap();
        assert_near(&[auroc(&scores, &reported)], &[stated], 0.005);
        assert!(stated > 0.7, "{method}: {stated}");
        assert_has(&said.out, &format!("{stated:.3}"));
        assert_eq!(
            (reported.len(), &card["training"]["questions"]),
            (50, &json!(200))
        );
        for (line, p) in found.iter().zip(scores) {
            assert_eq!(line["flagged"], p < 0.5);
            assert_eq!(line["gate"].is_f64(), ["mop", "pr"].contains(&method));
        }
    }
}

#[test]
fn generated_replies_get_their_reported_scores_without_gold_answers() {
    let desk = Desk::new();
    for method in ["ensemble_knockout", "pr"] {
        desk.ok(&format!(
            "train --model llama --data quiz.jsonl --method {method} --keep-texts --out d"
        ));
        let reported = held_out(&desk, "d");
        let questions: Vec<_> = reported
            .iter()
            .map(|row| json!({"question": row["question"]}))
            .collect();
        desk.write_lines("questions.jsonl", &questions);
        let found = lines(&desk.ok("detect --detector d --input questions.jsonl").out);
        assert_near(
            &numbers(&found, "p_correct"),
            &numbers(&reported, "p_correct"),
            1e-4,
        );
        assert!(
            found
                .iter()
                .zip(&reported)
                .all(|(a, b)| a["reply"] == b["reply"])
        );
    }
    assert_eq!(
        std::fs::read_dir(desk.path("d")).unwrap().count(),
        3,
        "no work is left behind"
    );
}

#[test]
fn reweighting_by_zero_is_the_plain_probe_and_training_moves_alpha() {
    let desk = desk();
    desk.ok(RUN);
    let scores = |flags: &str| {
        desk.ok(&format!("train --run run --out d {flags}"));
        numbers(&held_out(&desk, "d"), "p_correct")
    };
    let plain = scores("--method probe");
    assert_near(&scores("--method pr --pr-steps 0"), &plain, 1e-3);

    let learned = scores("--method pr --pr-steps 6");
    assert!(
        learned
            .iter()
            .zip(&plain)
            .any(|(a, b)| (a - b).abs() > 1e-3)
    );
    let alpha = &desk.json("d/detector.json")["scorer"]["alpha"];
    let values = ["q", "a"]
        .iter()
        .flat_map(|side| alpha[side].as_array().unwrap());
    let values: Vec<_> = values.map(|value| value.as_f64().unwrap()).collect();
    assert!(values.iter().all(|&value| value >= 0.0) && values.iter().any(|&value| value > 0.0));
}

#[test]
fn held_out_replies_have_no_say_in_the_detector() {
    let desk = desk();
    desk.ok(RUN);
    desk.ok("train --run run --method probe --out first");
    let tested = held_out(&desk, "first");
    let mut other = rows(250, 0.1, 1);
    for row in other
        .iter_mut()
        .filter(|row| tested.iter().any(|t| t["id"] == row["id"]))
    {
        row["reply"] = json!("Shakespeare");
    }
    desk.write_lines("other.jsonl", &other);
    for method in METHODS {
        let [before, after] = ["--run run", "--model llama --data other.jsonl"].map(|source| {
            desk.ok(&format!(
                "train {source} --method {method} --target-precision 0.8 --keep-texts --out d"
            ));
            desk.json("d/detector.json")
        });
        for part in ["weights_sha256", "scorer", "calibration", "threshold"] {
            assert_eq!(before[part], after[part], "{method}: {part}");
        }
        assert_ne!(before["held_out"], after["held_out"]);
    }
}

#[test]
fn a_precision_sets_the_threshold_or_is_refused_without_losing_the_answers() {
    let desk = desk();
    desk.write_lines("labelled.jsonl", &rows(250, 0.5, 1));
    assert_has(
        &desk.fails(1, &format!("{TRAIN} --target-precision 1 --out d")),
        "cannot be had",
    );
    assert!(!desk.path("d/detector.json").exists());
    let said = desk.ok(&format!("{TRAIN} --target-precision 0.3 --out d"));
    assert_has(&said.err, "1 of 1 chunks are already done");
    assert_has(&said.err, "do not show that this detector beats chance");
    // Half of all replies are wrong, so flagging every one is precise enough.
    let found = lines(&desk.ok("detect --detector d --input d/held_out.jsonl").out);
    assert!(found.iter().all(|line| line["flagged"] == true));
    assert_eq!(
        desk.json("d/detector.json")["held_out"]["recall"]["value"],
        1.0
    );
}

#[test]
fn training_knocks_out_only_for_a_method_that_learns_from_it() {
    let desk = desk();
    // A refusal leaves the activations behind.
    desk.write_lines("labelled.jsonl", &rows(6, 0.1, 1));
    for (method, knocks_out) in [("ensemble", false), ("probe", false), ("mop", true)] {
        desk.fails(1, &format!("{TRAIN} --method {method} --out {method}"));
        let work = desk.files(format!("{method}/.work"));
        let mut stored = work
            .iter()
            .filter(|(path, _)| path.ends_with("activations.safetensors"));
        let tensors = SafeTensors::deserialize(stored.next().unwrap().1).unwrap();
        let has = |name| tensors.tensor(name).is_ok();
        assert!(has("clean.mlp_out.answer_last"));
        assert_eq!(has("knockout.mlp_out.answer_last"), knocks_out, "{method}");
    }
}

#[test]
fn a_run_s_models_and_datasets_are_chosen_by_name() {
    let desk = desk();
    desk.add_model("qwen2", "qwen");
    desk.write_lines("more.jsonl", &rows(100, 0.1, 2));
    desk.ok("run --model llama qwen --data labelled.jsonl more.jsonl --experiments probe_auroc --out run");
    let train = "train --run run --method probe --out d";
    assert_has(&desk.fails(2, train), "llama, qwen");
    assert_has(
        &desk.fails(2, &format!("{train} --model qwen --data nq")),
        "labelled, more",
    );
    assert_has(
        &desk.fails(2, &format!("{train} --model qwen --prompt plain")),
        "cannot be used with",
    );

    desk.ok(&format!("{train} --model qwen --data more"));
    assert_eq!(
        desk.json("d/detector.json")["training"]["datasets"],
        json!(["more"])
    );
    // Stored activations are enough, and several datasets are pooled.
    std::fs::remove_dir_all(desk.path("llama")).unwrap();
    desk.ok(&format!("{train} --model llama"));
    assert_eq!(desk.json("d/detector.json")["training"]["questions"], 280);
    std::fs::remove_dir_all(desk.path("run/chunks/qwen")).unwrap();
    assert_has(
        &desk.fails(1, &format!("{train} --model qwen")),
        "is unfinished",
    );
}

#[test]
fn what_cannot_be_trained_is_refused_with_a_reason() {
    let desk = desk();
    desk.write("notes/keep.txt", "mine");
    assert_has(
        &desk.fails(1, &format!("{TRAIN} --out notes")),
        "choose a new or empty folder",
    );
    assert_has(
        &desk.fails(1, &format!("{TRAIN} --out notes/keep.txt")),
        "choose a new or empty folder",
    );
    assert_eq!(desk.files("notes").len(), 1);
    assert_has(
        &desk.fails(2, &format!("{TRAIN} --out d --target-precision 90")),
        "such as 0.9",
    );
    assert_has(
        &desk.fails(1, "train --run notes --out d"),
        "not a truthpath run folder",
    );
    let misplaced = format!("{TRAIN} --out d --method pr --positions before_answer");
    assert_has(
        &desk.fails(1, &misplaced),
        "make answer_last the first position",
    );
    assert_has(
        &desk.fails(1, "train --model llama --data starter --limit 5 --out d"),
        "0 of 20 replies are correct",
    );
}

#[test]
fn more_questions_in_the_same_file_get_past_a_refusal() {
    let desk = desk();
    let train = format!("{TRAIN} --method probe --out d");
    desk.write_lines("labelled.jsonl", &rows(6, 0.1, 1));
    assert_has(&desk.fails(1, &train), "give more questions");
    desk.write_lines("labelled.jsonl", &rows(100, 0.1, 1));
    assert_has(&desk.ok(&train).out, "On 20 held-out replies");
}

#[test]
fn the_help_names_every_method_with_its_title() {
    let help = crate::support::Desk::empty().ok("train --help").out;
    let help = Vec::from_iter(help.split_whitespace()).join(" ");
    for method in truthpath::detect::Method::ALL {
        assert_has(&help, &format!(" {method} ("));
    }
    assert_has(&help, "probe (Tuned probe)");
}
