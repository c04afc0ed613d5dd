//! Made-up replies of several sentences, some of which are marked.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::Desk;

pub const RIGHT: [&str; 4] = [
    "The river is long.",
    "It was named in Zürich.",
    "A poet lived there!",
    "The tower is old.",
];
pub const WRONG: [&str; 2] = ["Cats bake 99 cakes.", "Just 77 bees fly."];
pub const TRAIN: &str = "train --model llama --data marked.jsonl --method spans --prompt chat --context-field context --keep-texts";

/// Four replies of three sentences to each passage. With `planted`, the marks lie on the sentences
/// of [`WRONG`], which any model's activations tell from the others. Without, they lie anywhere.
pub fn rows(count: usize, planted: bool) -> Vec<Value> {
    let mut random = ChaCha8Rng::seed_from_u64(5);
    let row = |i: usize| {
        let (mut reply, mut spans) = (String::new(), Vec::new());
        for _ in 0..3 {
            let (is_odd, by_chance) = (random.random_bool(0.2), random.random_bool(0.2));
            let pool = if is_odd { &WRONG[..] } else { &RIGHT[..] };
            let start = reply.chars().count();
            reply += pool[random.random_range(0..pool.len())];
            if if planted { is_odd } else { by_chance } {
                spans.push(json!({"start": start, "end": reply.chars().count()}));
            }
            reply += " ";
        }
        json!({
            "id": format!("r{i}"),
            "question": format!("What is said of place {}?", i % 4),
            "context": format!("Page {}.", i / 4),
            "reply": reply.trim_end(),
            "spans": spans,
        })
    };
    (0..count).map(row).collect()
}

/// With 160 rows in `marked.jsonl`, and their span detector in `d`.
pub fn trained() -> (Desk, String) {
    let desk = Desk::empty();
    desk.add_model("llama", "llama");
    desk.write_lines("marked.jsonl", &rows(160, true));
    let said = desk.ok(&format!("{TRAIN} --out d"));
    (desk, said.err + &said.out)
}
