//! A model's files that change under a command.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use crate::support::*;

const WEIGHTS: &str = "llama/model.safetensors";

/// The same tensors with other numbers.
fn other_weights(desk: &Desk) -> Vec<u8> {
    let mut bytes = fs::read(desk.path(WEIGHTS)).unwrap();
    let half = bytes.len() / 2;
    bytes[half..].fill(0);
    bytes
}

fn replace(desk: &Desk) {
    desk.write("other", other_weights(desk));
    fs::rename(desk.path("other"), desk.path(WEIGHTS)).unwrap();
}

fn overwrite(desk: &Desk) {
    desk.write(WEIGHTS, other_weights(desk));
}

fn cut(desk: &Desk) {
    desk.write(WEIGHTS, "");
}

/// `detect`, once it has checked its model and waits for rows.
fn detect(desk: &Desk) -> Child {
    desk.add_model("llama", "llama");
    let mut command = desk.command("detect --detector d");
    let command = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut process = command.spawn().unwrap();
    // An unreadable row is answered without the weights.
    assert_has(&ask(&mut process, "{\"id\": 1}"), "error");
    process
}

fn ask(process: &mut Child, row: &str) -> String {
    writeln!(process.stdin.as_ref().unwrap(), "{row}").unwrap();
    let mut line = String::new();
    BufReader::new(process.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    line
}

#[track_caller]
fn assert_stops(process: Child, cause: &str) {
    let said = ended(1, process.wait_with_output().unwrap());
    assert_has(said.err.lines().next_back().unwrap(), cause);
}

#[test]
fn detect_scores_only_with_the_weights_that_it_checked() {
    let desk = Desk::new();
    desk.ok("train --model llama --data quiz.jsonl --limit 40 --method probe --out d");
    let row = r#"{"id": 2, "question": "Who built it?"}"#;
    for (change, is_loaded, cause) in [
        (replace as fn(&Desk), false, "has changed"),
        (overwrite, true, "has changed"),
        (cut, true, "was cut short"),
    ] {
        let mut process = detect(&desk);
        if is_loaded {
            assert_has(&ask(&mut process, row), "p_correct");
        }
        change(&desk);
        assert_eq!(ask(&mut process, row), "");
        assert_stops(process, &format!("model.safetensors: it {cause}"));
    }

    // The map keeps a file that another has taken the place of.
    let mut process = detect(&desk);
    let before = ask(&mut process, row);
    replace(&desk);
    assert_eq!(ask(&mut process, row), before);

    // The signal that a cut in the middle of a pass raises.
    if cfg!(unix) {
        let kill = format!("kill -BUS {}", process.id());
        ended(0, desk.program("sh").args(["-c", &kill]).output().unwrap());
        assert_stops(process, "weights was cut short");
    } else {
        ended(0, process.wait_with_output().unwrap());
    }
}

#[test]
fn a_run_stores_nothing_from_other_weights() {
    let desk = Desk::new();
    let study = format!("{STUDY} --out run");
    desk.ok(&format!("{study} --shard 0/15"));
    let claim = desk.block_chunk("run", 2);
    let mut process = desk.spawn(&study);
    desk.await_path("run/chunks/llama/quiz/00001", &mut process);
    overwrite(&desk);
    drop(claim);
    assert_stops(process, "model.safetensors: it has changed");

    desk.add_model("llama", "llama");
    desk.ok(&study);
    desk.assert_usual_tables("run");
}
