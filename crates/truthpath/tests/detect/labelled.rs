//! Made-up replies with made-up labels, and helpers around them.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::Desk;

pub const METHODS: [&str; 6] = [
    "ensemble",
    "ensemble_knockout",
    "probe",
    "literature_probe",
    "mop",
    "pr",
];
pub const TRAIN: &str = "train --model llama --data labelled.jsonl --keep-texts";

/// The first four replies count as correct, except in a share `noise` of the rows. Any model's
/// activations tell the replies apart, so without noise there is something to learn.
pub fn rows(count: usize, noise: f64, seed: u64) -> Vec<Value> {
    let replies = [
        "Paris",
        "the Volga",
        "It is Lima.",
        "1945",
        "Hamlet",
        "A painter",
        "iron",
        "Zürich",
    ];
    let things = [
        "river", "painter", "tower", "island", "song", "bridge", "poet",
    ];
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let row = |i: usize| {
        let reply = random.random_range(0..replies.len());
        json!({
            "id": format!("r{i}"),
            "question": format!("Which {} was named in {}?", things[i % 7], 1000 * seed as usize + i),
            "reply": replies[reply],
            "correct": (reply < 4) != random.random_bool(noise),
        })
    };
    (0..count).map(row).collect()
}

/// With 250 rows in `labelled.jsonl`.
pub fn desk() -> Desk {
    let desk = Desk::new();
    desk.write_lines("labelled.jsonl", &rows(250, 0.1, 1));
    desk
}

pub fn lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn numbers(rows: &[Value], field: &str) -> Vec<f64> {
    rows.iter()
        .map(|row| row[field].as_f64().unwrap())
        .collect()
}

#[track_caller]
pub fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    assert!(found.len() == expected.len() && !found.is_empty());
    for (found, expected) in found.iter().zip(expected) {
        assert!(
            (found - expected).abs() <= tolerance,
            "{found} is not {expected}"
        );
    }
}

/// By counting pairs.
pub fn auroc(scores: &[f64], rows: &[Value]) -> f64 {
    let of =
        |class: bool| (scores.iter().zip(rows)).filter(move |(_, row)| row["correct"] == class);
    let wins = of(true).flat_map(|(right, _)| {
        of(false).map(move |(wrong, _)| f64::from(right > wrong) + f64::from(right == wrong) / 2.0)
    });
    wins.sum::<f64>() / (of(true).count() * of(false).count()) as f64
}
