//! The built-in detector on its real model. The rows are model-written, and it was not trained on them.

use std::process::Command;

use serde_json::{Value, json};
use truthpath::Record;
use truthpath::detect::{Detector, LoadOptions};

#[test]
fn the_builtin_detector_tells_contradictions_and_refuses_a_row_without_a_passage() {
    let row = |question: &str, reply: &str| {
        let mut record = Record::new("", question, Vec::new());
        let passage =
            "The Orbel bakery opened in 1987. A loaf costs 4 euros. It does not sell coffee.";
        (record.context, record.reply) = (Some(passage.into()), Some(reply.into()));
        record
    };
    let mut rows = vec![
        row("What does a loaf cost?", "A loaf costs 4 euros."),
        row("What does a loaf cost?", "A loaf costs 7 euros."),
        row("When did it open?", "It opened in 1987.[1]"),
        row("When did it open?", "It opened in 2003.[1]"),
        row("Can I get coffee?", "No, it does not sell coffee."),
        row("Can I get coffee?", "Yes, it sells coffee."),
        row("Why?", "Because."),
    ];
    rows[6].context = None;
    let mut verdicts = Detector::builtin(&LoadOptions::default(), |_| {})
        .unwrap()
        .score(&rows)
        .unwrap();
    assert!(
        verdicts
            .pop()
            .unwrap()
            .unwrap_err()
            .to_string()
            .contains("this row has none")
    );
    let verdicts = Vec::from_iter(verdicts.into_iter().map(Result::unwrap));
    assert_eq!(
        Vec::from_iter(verdicts.iter().map(|one| one.flagged)),
        [false, true].repeat(3),
        "{verdicts:?}"
    );
    assert!(verdicts[1].reply[verdicts[1].words[0].bytes.clone()].contains('7'));
}

#[test]
fn detect_gives_the_passage_that_it_found_and_never_scores_a_reply_of_its_own() {
    let (passage, asked) = ("A loaf costs 4 euros.", "What does a loaf cost?");
    let turns = [
        ("system", passage),
        ("user", asked),
        ("assistant", "It costs 7 euros."),
    ];
    let rows = [
        json!({"messages": turns.map(|(role, content)| json!({"role": role, "content": content}))}),
        json!({"question": asked, "context": passage, "said": "It costs 7 euros."}),
    ];
    let detect = |rows: &[Value]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            String::from_iter(rows.iter().map(|row| format!("{row}\n"))),
        )
        .unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_truthpath"));
        let output = command
            .args(["detect", "--input"])
            .arg(file.path())
            .output()
            .unwrap();
        let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
        Vec::from_iter(lines.map(Result::unwrap))
    };
    let lines = detect(&rows);
    assert!(lines[0]["flagged"] == true && lines[0]["context"] == passage);
    assert!(
        lines[1]["error"]
            .as_str()
            .unwrap()
            .contains("--reply-field")
    );
    assert_eq!(detect(&lines[..1]), lines[..1]);
}
