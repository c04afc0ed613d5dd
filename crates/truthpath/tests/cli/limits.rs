//! Input that is too large or damaged, as the command reports it.

use serde_json::json;

use crate::support::{Desk, assert_has, whole};

#[test]
fn a_library_that_panics_on_a_damaged_file_leaves_one_line() {
    let desk = Desk::new();
    let fixture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../truthpath-data/tests/fixtures/lists.parquet"
    );
    let mut bytes = std::fs::read(fixture).unwrap();
    // The sign of a column's size, which the Parquet library asserts on.
    bytes[666] ^= 1;
    desk.write("quiz.parquet", bytes);
    assert_eq!(
        desk.fails(1, "data quiz.parquet"),
        "error: quiz.parquet: the file is damaged; fetch or save it again\n"
    );
}

#[test]
fn a_question_or_reply_over_a_mebibyte_is_left_out_and_counted() {
    let desk = Desk::new();
    let large = "why ".repeat(1 << 18) + "so?";
    let mut rows = vec![
        json!({"question": large, "answers": ["x"]}),
        json!({"question": "Which reply?", "answers": ["x"], "reply": large}),
    ];
    rows.extend_from_slice(&desk.quiz()[..4]);
    desk.write_lines("large.jsonl", &rows);

    let study = "run --model llama --data large.jsonl --out run";
    desk.ok(&format!("{study} --dry-run"));
    desk.ok(&format!("{study} --experiments all"));
    let counts = &desk.parquet("run/tables/counts.parquet")[0];
    let found = ["questions", "too_long"].map(|name| whole(&counts[name]));
    assert_eq!(found, [6, 2]);
    let questions = desk.parquet("run/tables/questions.parquet");
    assert!(
        questions[..2]
            .iter()
            .all(|row| row["left_out"] == "too_long")
    );
    assert!(questions[0]["question"] == large.as_str());
}

#[test]
fn a_chat_template_past_a_limit_is_named() {
    let desk = Desk::new();
    desk.write(
        "llama/chat_template.jinja",
        "{% set ns = namespace() %}\n{% set ns.all = ns %}{{ ns ~ messages[0].content }}",
    );
    let said = desk.fails(
        1,
        "run --model llama --data quiz.jsonl --prompt chat --out run",
    );
    for part in ["chat_template.jinja", "line 2", "may not hold a namespace"] {
        assert_has(&said, part);
    }
}
