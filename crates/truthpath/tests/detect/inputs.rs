//! What a detector's model is shown: conversations, passages, options and a system prompt.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use truthpath::detect::Detector;
use truthpath::{Error, Record};

use crate::labelled::{TRAIN, assert_near, desk, lines, numbers, rows};
use crate::support::{Desk, Said, assert_has, ended};

fn piped(desk: &Desk, line: &str, input: impl AsRef<[u8]>) -> Said {
    piped_to_code(0, desk, line, input)
}

fn piped_to_code(code: i32, desk: &Desk, line: &str, input: impl AsRef<[u8]>) -> Said {
    let mut command = desk.command(line);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut process = command.spawn().unwrap();
    process
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_ref())
        .unwrap();
    ended(code, process.wait_with_output().unwrap())
}

fn scores(desk: &Desk, rows: &[Value]) -> Vec<f64> {
    desk.write_lines("rows.jsonl", rows);
    numbers(
        &lines(&desk.ok("detect --detector d --input rows.jsonl").out),
        "p_correct",
    )
}

#[test]
fn a_detector_remembers_its_system_prompt_and_its_passage_field() {
    let desk = Desk::new();
    let mut rows = rows(120, 0.1, 1);
    for (i, row) in rows.iter_mut().enumerate() {
        row["doc"] = json!({"body": format!("You have {i} days.")});
        let (question, reply) = (row["question"].take(), row["reply"].take());
        row["messages"] = json!([
            {"role": "user", "content": "Hello"}, {"role": "assistant", "content": format!("Hello {}", i % 3)},
            {"role": "user", "content": question}, {"role": "assistant", "content": reply},
        ]);
        row.as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
    }
    desk.write_lines("labelled.jsonl", &rows);
    desk.write("system.txt", "\u{feff}Be brief.\r\n");
    let flags = "--out d --prompt chat --system @system.txt --context-field doc.body";
    let said = desk.ok(&format!("{TRAIN} {flags}"));
    assert_has(&said.err, "passage from `doc.body`");
    assert_has(&said.err, "Scoring the supplied replies");
    std::fs::remove_file(desk.path("system.txt")).unwrap();
    assert_eq!(desk.json("d/detector.json")["system"], "Be brief.");

    // Equal scores show that training and scoring wrote the same prompts.
    let held_out = lines(&desk.read("d/held_out.jsonl"));
    assert_near(
        &scores(&desk, &held_out),
        &numbers(&held_out, "p_correct"),
        1e-4,
    );

    let mut changed = [0; 3].map(|_| rows[0].clone());
    changed[1]["doc"]["body"] = json!("You have 7 days.");
    changed[2]["messages"][1]["content"] = json!("Go away");
    let found = scores(&desk, &changed);
    assert!(found[0] != found[1] && found[0] != found[2], "{found:?}");

    let closed_book = piped_to_code(
        1,
        &desk,
        "detect --detector d",
        "{\"id\": \"x\", \"question\": \"Why?\"}\n",
    );
    let line = &lines(&closed_book.out)[0];
    assert_eq!(line["id"], "x");
    assert_has(
        line["error"].as_str().unwrap(),
        "--context-field `doc.body`",
    );
    let elsewhere = piped(
        &desk,
        "detect --detector d --context-field p",
        "{\"question\": \"Why?\", \"p\": \"So.\"}\n",
    );
    assert_eq!(numbers(&lines(&elsewhere.out), "p_correct").len(), 1);
    let verdicts =
        Detector::load(desk.path("d"))
            .unwrap()
            .score(&[Record::new("1", "Why?", Vec::new())]);
    assert!(matches!(verdicts.unwrap()[0], Err(Error::Unscorable(_))));

    desk.edit_json("d/detector.json", |card| {
        card["system"] = json!("Be wordy.")
    });
    assert_ne!(scores(&desk, &changed[..1])[0], found[0]);
}

#[test]
fn detect_says_whose_replies_it_scores_from_a_file_or_a_pipe() {
    let desk = desk();
    desk.ok(&format!("{TRAIN} --out d --method probe"));
    let chat = json!({"messages": [{"role": "user", "content": "Who wrote Emma?"}, {"role": "assistant", "content": "Dickens"}], "correct": false});
    let said = piped(&desk, "detect --detector d", chat.to_string());
    let line = &lines(&said.out)[0];
    assert_eq!(
        (&line["reply"], &line["correct"]),
        (&json!("Dickens"), &json!(false))
    );
    assert_has(&said.err, "reply from `messages`");
    assert_has(&said.err, "Scoring the supplied replies");

    let table = "id,question,said\nx7,Who wrote Emma?,Dickens\n";
    let said = piped(&desk, "detect --detector d", table);
    assert_has(&said.err, "unused: `said`");
    assert_has(&said.err, "--reply-field");
    let found = lines(&piped(&desk, "detect --detector d --reply-field said", table).out);
    assert_eq!((found.len(), &found[0]["id"]), (1, &json!("x7")));
    assert_near(
        &numbers(&found, "p_correct"),
        &[line["p_correct"].as_f64().unwrap()],
        1e-6,
    );
}

#[test]
fn a_detector_reads_past_a_pleasantry_and_training_shows_where() {
    let desk = Desk::new();
    let row = |i: usize| {
        let reply = format!("Sure, happy to help! It is {}.", ["Paris", "Lyon"][i % 2]);
        json!({"question": format!("Which city is number {i}?"), "reply": reply, "correct": i.is_multiple_of(2)})
    };
    desk.write_lines("labelled.jsonl", &Vec::from_iter((0..40).map(row)));
    let said = desk.ok(&format!("{TRAIN} --out d --method probe"));
    assert_has(
        &said.err,
        r#""Lyon" in the wrong reply "Sure, happy to help! It is Lyon.""#,
    );
    let exact_answer = || {
        let said = piped(&desk, "detect --detector d", row(0).to_string());
        lines(&said.out)[0]["exact_answer"].clone()
    };
    assert_eq!(exact_answer(), "Paris");
    // An earlier detector reads where it was trained.
    desk.edit_json("d/detector.json", |card| {
        card["span_rule"] = json!("first_clause")
    });
    assert_eq!(exact_answer(), "happy to help");
}

#[test]
fn a_dry_run_of_training_writes_nothing() {
    let desk = desk();
    let said = desk.ok(&format!("{TRAIN} --out d --dry-run"));
    assert_has(&said.out, "250");
    assert_has(&said.err, "reply from `reply`");
    assert!(!desk.path("d").exists());
    assert_has(
        &desk.fails(
            2,
            &format!("{TRAIN} --out d --dry-run --target-precision 7"),
        ),
        "precision",
    );

    desk.ok("run --model llama --data labelled.jsonl --out run --experiments probe_auroc");
    assert_has(
        &desk.ok("train --run run --out d --dry-run").out,
        "250 replies",
    );
    assert!(!desk.path("d").exists());
}

#[test]
fn a_subject_that_is_a_topic_does_not_decide_the_folds() {
    let desk = Desk::new();
    let mut rows = rows(90, 0.1, 1);
    for (i, row) in rows.iter_mut().enumerate() {
        row["subject"] = json!(["History", "Geography", "Science"][i % 3]);
    }
    desk.write_lines("labelled.jsonl", &rows);
    let notice = "`subject` has only 3 values";
    assert_has(
        &desk.ok(&format!("{TRAIN} --out d --method probe")).err,
        notice,
    );
    let run = "run --model llama --data labelled.jsonl --out run --experiments probe_auroc";
    assert_has(&desk.ok(run).err, notice);
    let probes = desk.parquet("run/tables/probe_auroc.parquet");
    assert!(probes.iter().all(|probe| probe["auroc"].is_f64()));
}
