//! What a study's model is shown: passages, options, conversations and a system prompt.

use serde_json::{Value, json};
use truthpath_model::{Checkpoint, Hub};

use crate::support::{Desk, assert_has};

const RUN: &str = "run --model llama --data rows.jsonl --out run";

/// The text of each row's prompt in a stored file.
fn prompts(desk: &Desk, file: &str) -> Vec<String> {
    let model = Checkpoint::open(desk.path("llama").to_str().unwrap(), &Hub::from_env()).unwrap();
    let tokenizer = model.tokenizer().unwrap();
    let text = |row: &Value| {
        let tokens: Vec<u32> = serde_json::from_value(row["prompt_tokens"].clone()).unwrap();
        tokenizer.decode(&tokens).unwrap()
    };
    desk.parquet(&format!("run/{file}"))
        .iter()
        .map(text)
        .collect()
}

/// One question over and over, which only its passage and its options tell apart.
fn desk() -> Desk {
    let row = |i: usize| {
        let right = !i.is_multiple_of(3);
        json!({
            "context": format!("Mira moved in {}.", 1900 + i),
            "question": format!("Where did {} move?", ["she", "Mira"][i % 2]),
            "choices": ["Ghent", "Turin", format!("town {i}")],
            "answer": 1,
            "reply": if right { ["(B)", "To Turin."][i % 2] } else { ["A", "Ghent or Turin"][i % 2] },
        })
    };
    let desk = Desk::new();
    desk.write_lines("rows.jsonl", &Vec::from_iter((0..30).chain([0]).map(row)));
    desk
}

#[test]
fn every_pass_shows_the_system_prompt_the_passage_and_the_options() {
    let desk = desk();
    let run = format!(
        "{RUN} --prompt plain --context-field context --sample all --experiments patching,abstention,random_knockout,answer_only,detection --gradient-sample 1"
    );
    let said = desk.ok(&format!("{run} --system Hush."));
    assert_has(&said.err, "1 of 31 rows are duplicates");
    assert_eq!(
        prompts(&desk, "chunks/llama/rows/00000/answers.parquet")[0],
        "Hush.\n\nContext: Mira moved in 1900.\nQ: Where did she move?\n(A) Ghent\n(B) Turin\n(C) town 0\nA:"
    );
    let trials = |pass: &str| {
        prompts(
            &desk,
            &format!("passes/llama/rows/{pass}/00000/trials.parquet"),
        )
    };
    for pass in ["patching-0", "abstention", "random_knockout-0", "p_true"] {
        let trials = trials(pass);
        assert!(!trials.is_empty());
        for prompt in trials {
            for part in ["Hush.", "Context: Mira moved in 19", "(B) Turin"] {
                assert_has(&prompt, part);
            }
        }
    }
    assert_eq!(trials("answer_only")[0], "Hush.\n\nQ: \nA:");

    let questions = desk.parquet("run/tables/questions.parquet");
    let grades: Vec<_> = questions.iter().map(|row| row["correct"] == true).collect();
    assert_eq!(grades, Vec::from_iter((0..30).map(|i| i % 3 != 0)));
    assert!(questions.iter().all(|row| row["fold"].is_u64()));

    assert_has(&desk.fails(1, &run), "`system`");
    let closed_book = run.replace("--context-field context", "--system Hush.");
    assert_has(&desk.fails(1, &closed_book), "`context_field`");
}

#[test]
fn a_template_and_the_data_must_agree_on_the_passage() {
    let desk = desk();
    desk.write("open.txt", "{context}\n{question}");
    desk.write("closed.txt", "{question}");
    assert_has(
        &desk.fails(2, &format!("{RUN} --prompt open.txt")),
        "pass --context-field",
    );
    let closed = format!("{RUN} --prompt closed.txt --context-field context");
    assert_has(&desk.fails(2, &closed), "add `{context}`");
    desk.ok(&format!("{} --dry-run", closed.replace("closed", "open")));
}

#[test]
fn a_conversation_that_the_template_refuses_is_named_before_the_model_loads() {
    let desk = Desk::new();
    let turn = |role| json!({"role": role, "content": "Why?"});
    desk.write_lines(
        "rows.jsonl",
        &[json!({"id": "c9", "messages": [turn("tool"), turn("user")], "answer": "x"})],
    );
    desk.write("llama/chat_template.jinja", "{{ messages[-1].content }}");
    let refusal = desk.fails(1, &format!("{RUN} --prompt chat"));
    assert_has(&refusal, "question `c9` cannot be asked");
    assert!(!refusal.contains("Loading"));
}

#[test]
fn data_prints_all_that_a_record_holds() {
    let desk = desk();
    let said = desk.ok("data rows.jsonl --context-field context");
    let first: Value = serde_json::from_str(said.out.lines().next().unwrap()).unwrap();
    let expected = json!({
        "id": "1", "question": "Where did she move?", "context": "Mira moved in 1900.",
        "choices": ["Ghent", "Turin", "town 0"], "answers": ["Turin"], "reply": "A",
    });
    assert_eq!(first, expected);
    assert_has(&said.err, "1 of 31 rows are duplicates");
}
