//! Which rules a run grades and marks by.

use serde_json::{Value, json};

use crate::support::{Desk, assert_has, sha256};

const RUN: &str = "run --model llama --data rows.jsonl --experiments probe_auroc";

fn desk() -> Desk {
    let desk = Desk::empty();
    desk.add_model("llama", "llama");
    let rows = [
        json!({"question": "Who wrote the old novel Emma?", "answer": "Jane Austen", "reply": "Austen"}),
        json!({"question": "Is Rome in Italy?", "answer": true, "reply": "Yes"}),
    ];
    desk.write_lines("rows.jsonl", &rows);
    desk
}

fn column(desk: &Desk, flags: &str, out: &str, name: &str) -> Value {
    desk.ok(&format!("{RUN} {flags} --out {out}"));
    let rows = desk.parquet(&format!("{out}/tables/questions.parquet"));
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn overlap_is_the_default_of_a_new_chat_run_only() {
    let desk = desk();
    desk.write("words.toml", "grading = \"words\"");
    desk.write("chat.toml", "prompt = \"chat\"");
    for (flags, out, is_overlap) in [
        ("--prompt chat", "a", true),
        ("", "b", false),
        ("--prompt chat --grading words", "c", false),
        ("--prompt chat", "c", false),
        ("--prompt chat --grading overlap", "c", true),
        ("words.toml --prompt chat", "d", false),
        ("chat.toml", "e", true),
        ("chat.toml --prompt plain", "f", false),
    ] {
        assert_eq!(
            column(&desk, flags, out, "correct"),
            json!([is_overlap, true]),
            "{flags}"
        );
    }
}

#[test]
fn a_study_grades_alike_from_flags_from_a_file_and_from_rust() {
    let desk = desk();
    let path = |name| desk.path(name).display().to_string();
    desk.write("chat.toml", "prompt = 'chat'");
    desk.ok(&format!("{RUN} --prompt chat --out flags"));
    desk.ok(&format!("{RUN} chat.toml --out file"));
    let mut study = truthpath::Study::default();
    (study.models, study.data) = (vec![path("llama")], vec![path("rows.jsonl")]);
    (study.prompt, study.out) = ("chat".into(), Some(desk.path("rust")));
    study.experiments = vec![truthpath::Experiment::ProbeAuroc];
    truthpath::run(&study, &Default::default(), |_| {}).unwrap();
    let [flags, file, rust] = ["flags", "file", "rust"]
        .map(|run| desk.json(&format!("{run}/manifest.json"))["settings"].take());
    assert_eq!(flags["probing"]["grading"], "overlap");
    assert_eq!((&file, &rust), (&flags, &flags));
}

#[test]
fn grades_of_the_withdrawn_rule_are_reported_as_stored_and_never_added_to() {
    let desk = Desk::empty();
    desk.add_model("llama", "llama");
    let row = |reply| json!({"question": "What is the capital of Canada?", "answer": "Ottawa", "reply": reply});
    desk.write_lines("rows.jsonl", &["Toronto, not Ottawa", "Ottawa"].map(row));
    desk.write_lines("more.jsonl", &["Not Ottawa"].map(row));
    // `substring` gives the grades that version 1 of `words` gave.
    desk.ok(&format!("{RUN} --grading substring --sample all --out run"));
    let mut manifest = desk.json("run/manifest.json");
    let probing = json!({"grading": "words", "balanced": false, "folds": 5});
    let (model, data) = (&manifest["models"][0], &manifest["datasets"][0]);
    let key = json!([
        model["revision"],
        data["sha256"],
        manifest["settings"]["extraction"],
        [0, probing, 2]
    ]);
    desk.edit_json("run/scores/llama/rows/seal.json", |seal| {
        seal["key"] = sha256(key.to_string().as_bytes()).into()
    });
    manifest["settings"]["probing"] = probing;
    desk.write("run/manifest.json", manifest.to_string());
    let grades = || -> Value {
        let rows = desk.parquet("run/tables/questions.parquet");
        rows.iter().map(|row| row["correct"].clone()).collect()
    };

    desk.ok("report run");
    assert_eq!(grades(), json!([true, true]));

    std::fs::rename(desk.path("run/chunks"), desk.path("chunks")).unwrap();
    let more = RUN.replace("rows.jsonl", "more.jsonl");
    assert_has(
        &desk.fails(1, &format!("{more} --out run")),
        "another --out",
    );
    std::fs::rename(desk.path("chunks"), desk.path("run/chunks")).unwrap();

    let said = desk.ok(&format!("{RUN} --grading words --out run")).err;
    assert_eq!(grades(), json!([false, true]));
    assert_has(&said, "graded again");
}
