//! Knockouts of some tokens, layers or heads, against `scripts/make_knockout_fixtures.py`.

use serde_json::{Value, json};

use crate::support::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const ROWS: usize = 4;

/// With the script's questions and replies in `facts.jsonl`.
pub fn facts() -> Desk {
    let desk = Desk::empty();
    desk.add_model("llama", "llama");
    let restated = |line: &str| {
        let mut row: Value = serde_json::from_str(line).unwrap();
        let [property, subject, answer] =
            ["property", "subject", "exact_answer"].map(|name| row[name].as_str().unwrap());
        row["reply"] = json!(format!("The {property} of {subject} is {answer}, I think"));
        row
    };
    let lines = desk.read(&format!("{FIXTURE}/experiments.jsonl"));
    desk.write_lines(
        "facts.jsonl",
        &Vec::from_iter(lines.lines().take(ROWS).map(restated)),
    );
    desk
}

/// `[layers, width]` at `mlp_out`.
pub fn expected(desk: &Desk, row: usize, name: &str) -> Vec<f32> {
    let file = format!("{FIXTURE}/knockouts.safetensors");
    desk.tensor(&file, &format!("{row}.{name}")).1
}
