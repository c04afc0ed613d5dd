//! Which rules a run grades and marks by.

use serde_json::{Value, json};

use crate::support::Desk;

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
fn a_folder_keeps_the_rules_that_it_began_with() {
    let desk = desk();
    assert_eq!(
        column(&desk, "", "run", "exact_question")[0],
        json!(["wrote", "Emma"])
    );
    // Without these keys the manifest is as the first releases wrote it.
    desk.edit_json("run/manifest.json", |manifest| {
        for (group, key) in [("extraction", "span_rule"), ("probing", "grading_version")] {
            let settings = manifest["settings"][group].as_object_mut().unwrap();
            settings.remove(key).unwrap();
        }
    });
    assert_eq!(
        column(&desk, "", "run", "exact_question")[0],
        json!(["wrote", "old novel Emma"])
    );
    assert_eq!(
        column(&desk, "--grading words", "run", "correct"),
        json!([false, false])
    );
    assert_eq!(
        column(&desk, "--grading overlap", "run", "correct"),
        json!([true, true])
    );
}
