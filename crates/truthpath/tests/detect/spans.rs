//! Span detectors.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::labelled::{assert_near, lines, numbers};
use crate::marked::{TRAIN, WRONG, rows, trained};
use crate::support::{Desk, assert_has, whole};

fn measure(desk: &Desk, name: &str) -> Option<f64> {
    let card = desk.json("d/detector.json");
    let mut all = card["held_out"]["cross_validated"]
        .as_array()
        .unwrap()
        .iter();
    all.find(|one| one[0] == name)
        .map(|one| one[1]["value"].as_f64().unwrap())
}

fn detect(desk: &Desk, rows: &[Value], flags: &str) -> Vec<Value> {
    desk.write_lines("rows.jsonl", rows);
    lines(
        &desk
            .ok(&format!("detect --detector d --input rows.jsonl {flags}"))
            .out,
    )
}

/// The texts of a line's sentences or tokens, cut out of its reply by their offsets.
fn parts(line: &Value, name: &str) -> Vec<String> {
    let reply = Vec::from_iter(line["reply"].as_str().unwrap().chars());
    let cut = |part: &Value| {
        let text = String::from_iter(&reply[whole(&part["start"])..whole(&part["end"])]);
        assert_eq!(part["text"], text);
        text
    };
    line[name].as_array().unwrap().iter().map(cut).collect()
}

#[test]
fn planted_marks_are_found_and_detect_repeats_the_scores_of_training() {
    let (desk, said) = trained();
    assert_has(&said, "marked stretches");
    assert_has(&said, "by their length alone");
    for name in ["token_auroc", "sentence_auroc", "reply_auroc", "span_f1"] {
        assert!(measure(&desk, name).unwrap() > 0.95, "{name}: {said}");
    }
    assert!(measure(&desk, "token_auroc_position").unwrap() < 0.6);
    assert!(!desk.path("d/.work").exists());

    let held_out = lines(&desk.read("d/held_out.jsonl"));
    let passages: HashSet<_> = held_out.iter().map(|row| &row["context"]).collect();
    assert_eq!(
        4 * passages.len(),
        held_out.len(),
        "a passage is split over folds"
    );
    let found = detect(&desk, &held_out, "");
    assert_near(
        &numbers(&found, "p_correct"),
        &numbers(&held_out, "p_correct"),
        1e-4,
    );
    for line in &found {
        let sentences = parts(line, "spans");
        assert_eq!(line["reply"], sentences.join(" "));
        for (text, span) in sentences.iter().zip(line["spans"].as_array().unwrap()) {
            assert_eq!(span["flagged"], WRONG.contains(&text.as_str()), "{line}");
        }
        assert!(line.get("tokens").is_none());
    }
    for (threshold, flagged) in [(0, false), (1, true)] {
        let line = &detect(&desk, &held_out[..1], &format!("--threshold {threshold}"))[0];
        assert!(line["flagged"] == flagged && line["spans"][0]["flagged"] == flagged);
    }
    assert_has(
        &desk.fails(2, "detect --detector d --threshold 50"),
        "from 0 to 1",
    );
}

#[test]
fn any_reply_gets_its_sentences_and_tokens_or_a_reason() {
    let (desk, _) = trained();
    let row =
        |reply: Value| json!({"question": "What is said?", "context": "Page 1.", "reply": reply});
    let replies = [
        json!(" 它是首都。人口很多！🙂 Ja.\n"),
        json!("<think>Hm. So.</think> The river is long."),
        json!(" "),
        json!("<think>Hm."),
        json!("why ".repeat(3000)),
        Value::Null,
    ];
    let found = detect(&desk, &replies.map(row), "--tokens");
    assert_eq!(
        parts(&found[0], "spans"),
        ["它是首都。", "人口很多！", "🙂 Ja."]
    );
    assert_eq!(parts(&found[1], "spans"), ["The river is long."]);
    assert_eq!(parts(&found[1], "tokens").concat(), "The river is long.");
    assert!(parts(&found[0], "tokens").len() > 10);
    assert_eq!(
        (&found[2]["p_correct"], &found[2]["spans"]),
        (&json!(0.0), &json!([]))
    );
    assert_has(found[3]["error"].as_str().unwrap(), "never closes");
    assert_has(found[4]["error"].as_str().unwrap(), "2048 tokens");
    let again = detect(&desk, &[row(found[5]["reply"].clone())], "--tokens");
    assert!(!parts(&found[5], "spans").is_empty() && again[0]["spans"] == found[5]["spans"]);

    // Only the layers that are read are loaded.
    desk.edit_json("d/detector.json", |card| {
        card["scorer"]["layers"] = json!([0, 1, 1])
    });
    assert_has(
        &desk.ok("detect --detector d --input rows.jsonl").err,
        "Loading 2 layers",
    );
    for (place, fault) in [
        ("/scorer/layers", "lacks a layer"),
        ("/scorer/reply/weights", "lacks a layer"),
    ] {
        desk.edit_json("d/detector.json", |card| {
            *card.pointer_mut(place).unwrap() = json!([])
        });
        assert_has(
            &desk.fails(1, "detect --detector d --input rows.jsonl"),
            fault,
        );
    }
}

#[test]
fn marks_that_lie_anywhere_give_chance() {
    let desk = Desk::new();
    desk.write_lines("marked.jsonl", &rows(800, false));
    desk.ok(&format!("{TRAIN} --out d"));
    // One standard deviation is 0.02 for replies, and less for the others.
    let found =
        ["token_auroc", "sentence_auroc", "reply_auroc"].map(|name| measure(&desk, name).unwrap());
    assert_near(&found, &[0.5; 3], 0.06);
}

#[test]
fn one_label_a_reply_or_gold_answers_are_enough() {
    let desk = Desk::new();
    let mut labelled = rows(240, true);
    for row in &mut labelled {
        let marks = row.as_object_mut().unwrap().remove("spans").unwrap();
        row["correct"] = (marks == json!([])).into();
    }
    desk.write_lines("marked.jsonl", &labelled);
    assert_has(
        &desk.ok(&format!("{TRAIN} --out d")).err,
        "There are no marks",
    );
    assert!(measure(&desk, "reply_auroc").unwrap() > 0.9);
    assert_eq!(measure(&desk, "token_auroc"), None);

    desk.ok("train --model llama --data quiz.jsonl --method spans --keep-texts --out d");
    let from_questions = desk.read("d/held_out.jsonl");
    desk.ok("run --model llama --data quiz.jsonl --experiments probe_auroc --out run");
    desk.ok("train --run run --method spans --keep-texts --out d");
    assert_eq!(desk.read("d/held_out.jsonl"), from_questions);
    assert!(!desk.path("d/.work").exists());
    let held_out = lines(&from_questions);
    assert_near(
        &numbers(&detect(&desk, &held_out, ""), "p_correct"),
        &numbers(&held_out, "p_correct"),
        1e-4,
    );
}

#[test]
fn a_refusal_names_its_cause_and_keeps_what_the_model_has_read() {
    let desk = Desk::new();
    let mut marked = rows(160, false);
    desk.write_lines("marked.jsonl", &marked);
    assert_has(
        &desk.fails(2, &format!("{TRAIN} --out d --sites attn_out")),
        "every token",
    );
    assert_has(
        &desk.fails(1, &format!("{TRAIN} --out d --target-precision 1")),
        "cannot be had",
    );
    assert!(!desk.ok(&format!("{TRAIN} --out d")).err.contains("Loading"));

    desk.ok("train --model llama --data quiz.jsonl --method probe --out one");
    assert_has(
        &desk.fails(2, "detect --detector one --tokens"),
        "--method spans",
    );
    marked[2]["spans"] = json!([[0, 900]]);
    desk.write_lines("marked.jsonl", &marked);
    assert_has(
        &desk.fails(1, &format!("{TRAIN} --out d")),
        "line 3: span 1 runs from 0 to 900",
    );
}

#[test]
fn files_with_equal_ids_keep_their_own_marks_beside_a_row_without_a_reply() {
    let (desk, mut marked) = (Desk::new(), rows(160, true));
    for row in &mut marked {
        row.as_object_mut().unwrap().remove("id");
    }
    let unanswered = json!({"question": "Who?", "context": "None.", "answer": "Ann"});
    desk.write_lines("marked.jsonl", &marked[..80]);
    desk.write_lines("more.jsonl", &[&marked[80..], &[unanswered]].concat());
    let train = TRAIN.replace("marked.jsonl", "marked.jsonl more.jsonl");
    assert_has(&desk.ok(&format!("{train} --out d")).err, "to 41 passages");
    assert!(measure(&desk, "token_auroc").unwrap() > 0.95);
}

/// Leaves what the model has read under `d/.work`, and gives those files, the largest first.
fn interrupted(desk: &Desk) -> Vec<(PathBuf, Vec<u8>)> {
    desk.fails(1, &format!("{TRAIN} --out d --target-precision 1"));
    let files = desk.files("d/.work").into_iter();
    let mut files =
        Vec::from_iter(files.map(|(path, bytes)| (Path::new("d/.work").join(path), bytes)));
    files.sort_by_key(|(_, bytes)| Reverse(bytes.len()));
    files
}

#[test]
fn damaged_work_is_noticed_and_computed_again() {
    let desk = Desk::new();
    desk.write_lines("marked.jsonl", &rows(160, false));
    let files = interrupted(&desk);
    desk.ok(&format!("{TRAIN} --out d"));
    let sound = desk.read("d/held_out.jsonl");

    let mut zeroed = files[0].1.clone();
    zeroed[files[0].1.len() / 2..].fill(0);
    for (file, bytes) in [(0, &zeroed[..]), (0, &files[0].1[..999]), (1, b"[0.5]")] {
        files
            .iter()
            .for_each(|(path, bytes)| desk.write(path, bytes));
        desk.write(&files[file].0, bytes);
        assert_has(&desk.ok(&format!("{TRAIN} --out d")).err, "is damaged");
        assert_eq!(desk.read("d/held_out.jsonl"), sound);
    }
}

#[test]
fn a_dry_run_gives_the_disk_that_training_takes() {
    let desk = Desk::new();
    desk.write_lines("marked.jsonl", &rows(160, false));
    let said = desk.ok(&format!("{TRAIN} --out d --dry-run")).out;
    let (estimate, _) = said
        .rsplit_once("Disk: ")
        .unwrap()
        .1
        .split_once(" MB")
        .unwrap();
    let written: usize = interrupted(&desk)
        .iter()
        .map(|(_, bytes)| bytes.len())
        .sum();
    assert_near(&[estimate.parse().unwrap()], &[written as f64 / 1e6], 0.06);
}

#[test]
fn citations_and_bold_marks_change_no_score() {
    let (desk, _) = trained();
    let row = |reply| json!({"question": "What is said?", "context": "Page 1.", "reply": reply});
    let replies = [
        "The tower is old. Cats bake 99 cakes.",
        "**The tower is old.**[1] Cats bake **99** cakes [2, 3].",
    ];
    let found = detect(&desk, &replies.map(row), "");
    assert_eq!(found[0]["p_correct"], found[1]["p_correct"]);
    assert_eq!(
        parts(&found[1], "spans"),
        ["**The tower is old.**[1]", "Cats bake **99** cakes [2, 3]."]
    );
    assert_eq!(parts(&found[0], "words"), ["Cats bake 99 cakes"]);
}

#[test]
fn made_contradictions_are_counted_and_stay_out_of_the_test() {
    let desk = Desk::empty();
    desk.add_model("llama", "llama");
    let mut given = rows(80, true);
    for (number, row) in given.iter_mut().enumerate() {
        let stated = format!("It has {} steps.", 11 + number / 4 * 10);
        row["reply"] = format!("{} {stated}", row["reply"].as_str().unwrap()).into();
        row["context"] = stated.into();
    }
    desk.write_lines("marked.jsonl", &given);
    let held_out = |flags: &str| {
        let said = desk.ok(&format!("{TRAIN} --out d {flags}"));
        let rows = lines(&desk.read("d/held_out.jsonl")).into_iter();
        (
            said.err + &said.out,
            Vec::from_iter(rows.map(|row| row["reply"].clone())),
        )
    };
    let (said, with) = held_out("");
    assert_has(&said, "contradictions were made");
    assert_has(&said, "Made contradictions caught: a number");
    assert!(
        measure(&desk, "caught_number").is_some() && measure(&desk, "reply_auroc").unwrap() > 0.95
    );
    let (said, without) = held_out("--no-contradictions");
    assert!(!said.contains("contradictions") && with == without);
}
