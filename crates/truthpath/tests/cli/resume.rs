//! What may change between two commands on one folder.

use std::fs;

use crate::support::*;

#[test]
fn changed_settings_are_refused_by_name() {
    let desk = Desk::new();
    desk.write("t.txt", "Ask: {question}\nSay:");
    let study = "run --model llama --data quiz.jsonl --out run";
    desk.ok(study);
    let before = desk.files("run");
    for (flag, name) in [
        ("--seed 1", "seed"),
        ("--limit 50", "limit"),
        ("--prompt plain", "prompt"),
        ("--prompt t.txt", "prompt"),
        ("--max-new-tokens 3", "max_new_tokens"),
        ("--knockout mask", "knockout"),
        ("--sites attn_out", "sites"),
        ("--positions reply_last", "positions"),
        ("--chunk-size 9", "chunk_size"),
        ("--dtype bf16", "dtype"),
        ("--token-budget 777", "token_budget"),
        ("--question-field id", "question_field"),
    ] {
        assert_has(
            &desk.fails(1, &format!("{study} {flag}")),
            &format!("`{name}` has changed"),
        );
    }
    desk.write_lines("quiz.jsonl", &desk.quiz()[1..]);
    assert_has(&desk.fails(1, study), "`data` has changed");
    desk.write_lines("quiz.jsonl", desk.quiz());
    desk.edit_json("llama/config.json", |config| {
        config["rope_theta"] = 600.into()
    });
    assert_has(&desk.fails(1, study), "`model` has changed");
    assert!(desk.files("run") == before);
}

#[test]
fn settings_of_later_stages_run_only_those_again() {
    let desk = Desk::new();
    desk.ok(&format!("{STUDY} --out run"));
    let (chunks, scores) = (desk.seals("run/chunks"), desk.seals("run/scores"));
    desk.ok(&format!("{STUDY} --out run"));
    assert_kept(&scores, &desk.seals("run/scores"));

    for flag in ["--folds 3", "--balanced", "--grading substring"] {
        let said = desk.ok(&format!("{STUDY} {flag} --out run"));
        assert!(
            said.err.contains("Probing") && !said.err.contains("Loading"),
            "{}",
            said.err
        );
        let fresh = flag.replace(' ', "").replace("--", "");
        desk.ok(&format!("{STUDY} {flag} --out {fresh}"));
        assert!(
            desk.files("run/tables") == desk.files(format!("{fresh}/tables")),
            "{flag}"
        );
    }
    assert!(desk.files("folds3/tables") != *TABLES);
    assert_kept(&chunks, &desk.seals("run/chunks"));
}

#[test]
fn growing_a_study_computes_only_what_is_new() {
    let desk = Desk::new();
    desk.add_model("qwen2", "qwen");
    desk.write_lines("more/quiz.jsonl", &desk.quiz()[..40]);
    desk.ok(&format!("{STUDY} --experiments probe_auroc --out run"));
    assert!(!desk.path("run/tables/answer_accuracy.csv").exists());
    let first = desk.seals("run");

    let said = desk.ok(&format!(
        "{STUDY} --experiments answer_accuracy,controls --out run"
    ));
    assert!(
        !said.err.contains("Answering") && !said.err.contains("Probing"),
        "{}",
        said.err
    );
    desk.assert_usual_tables("run");

    desk.ok("run --model qwen --data quiz.jsonl --chunk-size 8 --out run");
    assert_eq!(desk.parquet("run/tables/counts.parquet").len(), 2);
    let all = "run --model llama qwen --data quiz.jsonl more/quiz.jsonl --chunk-size 8";
    assert_has(
        &desk.ok(&format!("{all} --out run")).err,
        "Answering with llama: 40 questions",
    );
    assert_kept(&first, &desk.seals("run"));
    assert_eq!(
        desk.parquet("run/tables/counts.parquet")[1]["dataset"],
        "quiz-2"
    );
    desk.ok(&format!("{all} --out fresh"));
    assert!(desk.files("run/tables") == desk.files("fresh/tables"));
}

#[test]
fn a_run_goes_on_after_it_and_its_inputs_have_moved() {
    let desk = Desk::new();
    desk.ok(&format!("{STUDY} --shard 0/2 --out run"));
    let other = Desk::new();
    fs::rename(desk.path("run"), other.path("moved")).unwrap();
    assert_has(
        &other.ok(&format!("{STUDY} --out moved")).err,
        "8 of 15 chunks are already done",
    );
    other.assert_usual_tables("moved");
}

#[test]
fn a_start_that_finished_nothing_binds_nothing() {
    let desk = Desk::new();
    desk.edit_json("llama/config.json", |config| {
        config["intermediate_size"] = 96.into()
    });
    desk.fails(1, &format!("{STUDY} --seed 5 --out run"));
    assert!(desk.path("run/manifest.json").exists());
    desk.add_model("llama", "llama");
    desk.ok(&format!("{STUDY} --out run"));
    desk.assert_usual_tables("run");
}

#[test]
fn a_stored_chunk_size_is_kept_unless_another_is_asked_for() {
    let desk = Desk::new();
    desk.ok(&format!("{STUDY} --out run"));
    let (seals, open) = (
        desk.seals("run"),
        "run --model llama --data quiz.jsonl --out run",
    );
    desk.ok(open);
    assert!(seals == desk.seals("run"), "something was computed");
    assert_has(
        &desk.fails(1, &format!("{open} --chunk-size 256")),
        "`chunk_size` has changed",
    );
}

#[test]
fn a_newer_format_is_refused() {
    let desk = Desk::new();
    desk.write("run/manifest.json", r#"{"format_version": 4}"#);
    for line in [&format!("{STUDY} --out run"), "report run"] {
        assert_has(
            &desk.fails(1, line),
            "has format version 4, and this truthpath reads up to version 3",
        );
    }
}
