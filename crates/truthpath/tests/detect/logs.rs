//! Logs as products write them, through the commands.

use serde_json::{Value, json};

use crate::labelled::{lines, numbers};
use crate::marked::{TRAIN, rows, trained};
use crate::support::{Desk, assert_has};

#[test]
fn every_command_reads_the_same_roles_and_says_what_it_took_for_wrong() {
    let (desk, _) = trained();
    let row = |answer, review| json!({"question": "Why?", "context": "So.", "answer": answer, "review": review});
    let log = [("So.", "fine"), ("No.", "made up"), ("No.", "fine")];
    desk.write_lines(
        "log.jsonl",
        &log.map(|(answer, review)| row(answer, review)),
    );
    let flags = "--label-field review --wrong-label fine";
    let data = desk.ok(&format!("data log.jsonl {flags}"));
    let detect = desk.ok(&format!("detect --detector d --input log.jsonl {flags}"));
    assert_has(&data.err, "1 are tied and left out");
    for said in [data, detect] {
        assert_has(&said.err, "wrong: `fine` in 2; for correct: `made up` in 1");
        let row = &lines(&said.out)[1];
        assert_eq!(json!([row["reply"], row["correct"]]), json!(["No.", true]));
    }
    let shown = lines(&desk.ok("data marked.jsonl").out);
    let spans = shown
        .iter()
        .flat_map(|row| row["spans"].as_array().unwrap());
    assert!(spans.clone().count() > 0);
    assert!(
        spans
            .into_iter()
            .all(|span| crate::marked::WRONG.contains(&span["text"].as_str().unwrap()))
    );
}

#[test]
fn the_model_reads_a_tool_s_result() {
    let (desk, _) = trained();
    let row = |result: &str| {
        json!({"context": "Page 1.", "messages": [
            {"role": "user", "content": "How long is it?"},
            {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "map", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "c", "content": result},
            {"role": "assistant", "content": "The river is long."},
        ]})
    };
    desk.write_lines(
        "log.jsonl",
        &["It is long.", "Bees fly.", "It is long."].map(row),
    );
    let scored = lines(&desk.ok("detect --detector d --input log.jsonl").out);
    let scores = numbers(&scored, "p_correct");
    assert!(scores[0] != scores[1] && scores[0] == scores[2]);
}

#[test]
fn replies_that_are_all_marked_still_train_the_scores_of_sentences() {
    let desk = Desk::empty();
    desk.add_model("llama", "llama");
    let (clean, marked): (Vec<_>, Vec<_>) =
        (rows(240, true).into_iter()).partition(|row| row["spans"] == json!([]));
    desk.write_lines("marked.jsonl", &marked);
    assert_has(&desk.ok(&format!("{TRAIN} --out d")).err, "worst sentence");
    let flagged = |rows: &[Value]| {
        desk.write_lines("rows.jsonl", &rows[..20]);
        let scored = lines(&desk.ok("detect --detector d --input rows.jsonl").out);
        scored.iter().filter(|line| line["flagged"] == true).count()
    };
    assert!(flagged(&clean) <= 2 && flagged(&marked) >= 18);
}
