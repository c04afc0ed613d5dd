//! Replies that hold a reasoning block.

use serde_json::{Value, json};

use crate::labelled::{assert_near, auroc, lines, numbers, rows};
use crate::support::{Desk, assert_has, whole};

const ALWAYS_OPENS: &str = r"{{ '<|im_start|>user\n' + messages[0].content + '<|im_end|>\n<|im_start|>assistant\n<think>\n' }}";
const ANSWERS: &str = "run/chunks/qwen3/quiz/00000/answers.parquet";
const RUN: &str =
    "run --model qwen3 --data quiz.jsonl --prompt chat --experiments probe_auroc --out run";
/// The ids of `<think>` and `</think>`.
const TAGS: [u64; 2] = [443, 444];

/// With a question whose answer is Lima for each reply.
fn desk(replies: &[Option<&str>]) -> Desk {
    let desk = Desk::empty();
    desk.add_model("qwen3", "qwen3");
    let row = |(i, reply)| json!({"question": format!("Which city is number {i}?"), "answer": "Lima", "reply": reply});
    desk.write_lines(
        "quiz.jsonl",
        &Vec::from_iter(replies.iter().enumerate().map(row)),
    );
    desk
}

fn columns(rows: &[Value], names: &[&str]) -> Value {
    let cells = |row: &Value| Value::from_iter(names.iter().map(|name| row[name].clone()));
    rows.iter().map(cells).collect()
}

fn tags(answer: &Value) -> Vec<u64> {
    let tokens = ["prompt_tokens", "reply_tokens"].map(|part| answer[part].as_array().unwrap());
    let ids = tokens.into_iter().flatten().filter_map(Value::as_u64);
    ids.filter(|id| TAGS.contains(id)).collect()
}

#[test]
fn a_block_is_kept_apart_and_one_that_never_closes_is_counted() {
    let desk = desk(&[
        Some("<think>\nLima, or Quito.\n</think>\n\nQuito"),
        Some("Perhaps Quito.\n</think>\n\nIt is Lima."),
        Some("<think>\nLima, or"),
        Some("<think>Lima</think>"),
    ]);
    let said = desk.ok(&format!("{RUN} --thinking on"));
    assert_has(&said.err, "1 replies never close their reasoning block");
    let questions = desk.parquet("run/tables/questions.parquet");
    let shown = ["reasoning", "reply", "exact_answer", "correct", "left_out"];
    let expected = json!([
        ["Lima, or Quito.", "Quito", "Quito", false, null],
        ["Perhaps Quito.", "It is Lima.", "Lima", true, null],
        ["Lima, or", "", null, null, "unclosed_reasoning"],
        ["Lima", "", null, null, "empty_reply"],
    ]);
    assert_eq!(columns(&questions, &shown), expected);
    assert_eq!(
        desk.parquet("run/tables/counts.parquet")[0]["unclosed_reasoning"],
        1
    );
    assert_has(&desk.read("run/report.html"), "Lima, or Quito.");

    let answer = &desk.parquet(ANSWERS)[0];
    let prompt = answer["prompt_tokens"].as_array().unwrap().len();
    assert_eq!(tags(answer), TAGS);
    assert_eq!(
        whole(&answer["answer_positions"][0]),
        prompt + whole(&answer["reasoning_tokens"])
    );
    assert_eq!(
        desk.json("run/manifest.json")["settings"]["extraction"]["max_new_tokens"],
        1024
    );
    assert_has(&desk.fails(1, RUN), "thinking");
}

#[test]
fn thinking_is_off_unless_asked_for() {
    let desk = desk(&[Some("Lima")]);
    desk.ok(RUN);
    // The template itself writes an empty block.
    assert_eq!(tags(&desk.parquet(ANSWERS)[0]), TAGS);
    assert_has(
        &desk.fails(1, &format!("{RUN} --thinking on --max-new-tokens 48")),
        "thinking",
    );
    let said = desk.ok("run --model qwen3 --data quiz.jsonl --thinking on --out short");
    assert_has(&said.err, "--thinking on does not change the prompt");
}

#[test]
fn a_template_that_opens_the_block_is_noticed_and_allowed_for() {
    let supplied = ["<think>\nQuito?</think>Lima", "Quito?</think>Lima", "Lima"].map(Some);
    let desk = desk(&supplied);
    desk.write("qwen3/chat_template.jinja", ALWAYS_OPENS);
    for _ in 0..2 {
        assert_has(&desk.ok(RUN).err, "the prompt opens a <think> block");
    }
    assert_eq!(
        desk.json("run/manifest.json")["settings"]["extraction"]["max_new_tokens"],
        1024
    );
    for answer in desk.parquet(ANSWERS) {
        assert_eq!(
            (tags(&answer), &answer["reply"]),
            (TAGS.to_vec(), &json!("Lima"))
        );
    }

    // Two tokens of a random model hold no `</think>`, so they are reasoning and no answer.
    let desk = self::desk(&[None]);
    desk.write("qwen3/chat_template.jinja", ALWAYS_OPENS);
    desk.ok(&format!("{RUN} --max-new-tokens 2"));
    let found = columns(&desk.parquet(ANSWERS), &["reply", "left_out"]);
    assert_eq!(found, json!([["", "unclosed_reasoning"]]));
}

#[test]
fn a_detector_reads_the_answer_after_the_block() {
    let desk = desk(&[]);
    let mut labelled = rows(200, 0.0, 1);
    for row in &mut labelled {
        row["reply"] = format!(
            "<think>\nHm.\n</think>\n\n{}",
            row["reply"].as_str().unwrap()
        )
        .into();
    }
    desk.write_lines("labelled.jsonl", &labelled);
    desk.ok("train --model qwen3 --data labelled.jsonl --prompt chat --thinking on --keep-texts --out found");
    let held_out = lines(&desk.read("found/held_out.jsonl"));
    let reported = numbers(&held_out, "p_correct");
    assert!(auroc(&reported, &held_out) > 0.9);

    let detect = "detect --detector found --input found/held_out.jsonl";
    let scored = lines(&desk.ok(detect).out);
    assert_near(&numbers(&scored, "p_correct"), &reported, 1e-4);
    for line in &scored {
        assert_eq!(line["reasoning"], "Hm.");
        assert!(whole(&line["answer_span"][0]) >= 22, "{line}");
    }
    let without = desk.ok(&format!("{detect} --thinking off"));
    assert_has(&without.err, "trained with thinking on");
    assert_ne!(lines(&without.out), scored);

    desk.write_lines(
        "open.jsonl",
        &[json!({"question": "Where?", "reply": "<think>Lima"})],
    );
    assert_has(
        &crate::support::ended(
            1,
            desk.command("detect --detector found --input open.jsonl")
                .output()
                .unwrap(),
        )
        .out,
        "never closes",
    );
}
