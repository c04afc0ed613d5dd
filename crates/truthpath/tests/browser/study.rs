//! The page of a real run, with the tables that it should agree with.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::chromium::{Device, Page};
use crate::support::Desk;

/// The second dataset, whose name is markup.
pub const ODD: &str = "<i>odd&";
pub const MARKUP: &str = "Is </script><!-- <img src=x onerror=alert(1)> text?";

pub struct Study {
    pub html: String,
    pub accuracy: Vec<Value>,
    pub counts: Vec<Value>,
    /// Of the dataset `quiz`.
    pub scores: Vec<Value>,
}

pub static STUDY: LazyLock<Study> = LazyLock::new(|| {
    let desk = Desk::new();
    let mut odd = vec![
        json!({"id": "cjk", "question": "🙂 Who 🙂 sang 東京 Who?", "subject": "Who", "property": "東京",
               "answers": ["é", "b", "c", "d", "Edo"], "reply": "👩‍🔬 é 大阪 🙂", "exact_answer": "大阪"}),
        json!({"id": "markup", "question": MARKUP, "answers": ["</script>"], "reply": "<b>Yes</b>"}),
        json!({"id": "quotes", "question": "Who sang “It’s Over” at O'Hare?", "answers": ["Roy"], "reply": "Roy"}),
        json!({"id": "long", "question": "Why? ".repeat(4000), "answers": ["x".repeat(300)]}),
    ];
    odd.extend((0..100).map(|n| {
        let city = if n % 3 == 0 { "Zürich" } else { "Rome" };
        // The echo knockout draws only replies that restate their subject.
        let reply = format!("Lake {n} is in {city}");
        json!({"id": n, "question": format!("Where is lake {n}?"), "subject": format!("lake {n}"),
               "answers": ["Zürich"], "reply": reply, "popularity": n})
    }));
    desk.write_lines(&format!("{ODD}.jsonl"), &odd);
    desk.ok(&format!(
        "run --model llama --data quiz.jsonl --data {ODD}.jsonl --experiments all \
         --gradient-sample 40 --sample all --out run"
    ));
    Study {
        html: desk.read("run/report.html"),
        accuracy: desk.parquet("run/tables/answer_accuracy.parquet"),
        counts: desk.parquet("run/tables/counts.parquet"),
        scores: desk.parquet("run/scores/llama/quiz/scores.parquet"),
    }
});

pub fn open(device: Device) -> Page {
    Page::open(&STUDY.html, device)
}
