//! One question on the terminal.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn a_question_is_shown_from_its_prompt_to_its_scores() {
    let desk = Desk::new();
    let mut rows = desk.quiz().to_vec();
    rows[0] = json!({"id": "x", "question": "Who built \x1b[2JRome?", "answers": ["Remus"],
                     "subject": "Rome", "reply": "It was Remus", "exact_answer": "Romulus"});
    rows[1] = json!({"id": "shown", "question": "Who wrote Hamlet?", "answers": ["Shakespeare"]});
    desk.write_lines("quiz.jsonl", &rows);
    desk.ok(&format!("{STUDY} --experiments answer_only --out run"));

    let shown = desk.ok("inspect run x").out;
    let words = shown.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(!shown.contains('\x1b'));
    let reason = &desk.parquet("run/tables/questions.parquet")[0]["grade_reason"];
    let scores = &desk.parquet("run/scores/llama/quiz/scores.parquet")[0];
    let alone = &desk.parquet("run/results/llama/quiz/answer_only-0/rescored.parquet")[0];
    let [clean, knockout, alone] =
        [&scores["p_clean"], &scores["p_knockout"], &alone["p"]].map(|p| p[2].as_f64().unwrap());
    let pathway = if (clean >= 0.5) == (knockout >= 0.5) {
        "A"
    } else {
        "Q"
    };
    for part in [
        r"A: 1945 Q: Who built \u{1b}[2JRome? A:",
        "Reply It was Remus",
        "the data's mark is not in the text",
        &format!("Grade correct: {}", reason.as_str().unwrap()),
        "\" prompt question",
        "\" reply answer",
        &format!("2 {pathway} {clean:.3} {knockout:.3} {alone:.3}"),
    ] {
        assert_has(&words, part);
    }
    assert_has(&desk.ok("inspect run shown").out, "Left out        example");
    for line in ["inspect run nobody", "inspect run x --data other"] {
        assert_has(&desk.fails(1, line), "lists the ids of llama on quiz");
    }
    assert_has(&desk.fails(1, "inspect llama x"), "not a truthpath run");

    for (folder, notice) in [
        ("llama", "by number only"),
        ("run/chunks", "their chunk is missing"),
    ] {
        fs::remove_dir_all(desk.path(folder)).unwrap();
        let said = desk.ok("inspect run x");
        assert_has(&said.err, notice);
        assert_has(&said.out, &format!("{clean:.3}"));
    }
}
