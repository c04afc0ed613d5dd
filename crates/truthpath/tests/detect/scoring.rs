use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};
use truthpath::detect::Detector;
use truthpath::{Error, Record};

use crate::labelled::{TRAIN, assert_near, desk, lines, numbers};
use crate::support::{Desk, LAYERS, assert_has};

/// With a detector in `d`.
fn trained(flags: &str) -> Desk {
    let desk = desk();
    desk.ok(&format!("{TRAIN} --out d {flags}"));
    desk
}

#[test]
fn every_row_gets_a_line_in_order_whatever_is_wrong_with_it() {
    let desk = trained("");
    let rows = [
        b"{\"question\": ".to_vec(),
        json!({"id": "a", "question": "Which city?", "reply": " Zürich. I think"})
            .to_string()
            .into(),
        b"\"caf\xe9\"".into(),
        b"What is the capital of France?\r".into(),
        Vec::new(),
        json!({"question": "why ".repeat(3000)}).to_string().into(),
        json!({"question": "x".repeat(2 << 20)}).to_string().into(),
        vec![b'x'; 17 << 20],
        json!({"question": "Who\u{9b}?", "reply": " "})
            .to_string()
            .into(),
        json!({"id": "z", "question": "Is it?", "reply": "It is Lima.", "exact_answer": "is"})
            .to_string()
            .into(),
    ];
    desk.write("rows.jsonl", rows.join(&b'\n'));
    let said = desk.ok("detect --detector d --input rows.jsonl");
    assert!(!said.out.contains('\u{9b}'));
    assert_has(&said.err, "5 of 9 rows were not scored");
    let found = lines(&said.out);
    let ids: Vec<_> = found
        .iter()
        .map(|line| line["id"].as_str().unwrap())
        .collect();
    assert_eq!(ids, ["1", "a", "3", "4", "6", "7", "8", "9", "z"]);
    for (index, fault) in [
        (0, "line 1"),
        (2, "UTF-8"),
        (4, "2048 tokens"),
        (5, "shorten"),
        (6, "16 MiB"),
    ] {
        assert_has(found[index]["error"].as_str().unwrap(), fault);
    }
    assert_eq!(found[1]["reply"], " Zürich. I think");
    assert_eq!(
        (&found[1]["exact_answer"], &found[1]["answer_span"]),
        (&json!("Zürich"), &json!([1, 7]))
    );
    // A study would leave the prompt's own example out.
    assert!(numbers(&found[3..4], "p_correct")[0] > 0.0);
    assert_eq!(
        (&found[7]["p_correct"], &found[7]["flagged"]),
        (&json!(0.0), &json!(true))
    );
    assert_eq!(found[8]["answer_span"], json!([3, 5]));
}

#[test]
fn the_tail_of_an_object_is_not_taken_for_a_question() {
    let desk = trained("--method probe");
    desk.write(
        "rows.jsonl",
        "ion\": \"Where?\", \"reply\": \"b\"}\nWhat is {1, 2}\n",
    );
    let found = lines(&desk.ok("detect --detector d --input rows.jsonl").out);
    assert_has(found[0]["error"].as_str().unwrap(), "line 1: its JSON");
    assert_eq!(found[1]["question"], "What is {1, 2}");
}

#[test]
fn a_table_s_bad_rows_keep_their_place() {
    let desk = trained("--method probe");
    desk.write(
        "rows.csv",
        "question,reply\nWhich river?,Paris\na,b,c\nWhich song?,iron\n,x\n",
    );
    let found = lines(&desk.ok("detect --detector d --input rows.csv").out);
    let replies: Vec<_> = found.iter().map(|line| line["reply"].as_str()).collect();
    assert_eq!(replies, [Some("Paris"), None, Some("iron"), None]);
    assert_has(found[1]["error"].as_str().unwrap(), "rows.csv, line 3");
    assert_has(
        &desk.fails(1, "detect --detector d --input gone.jsonl"),
        "gone.jsonl",
    );
}

#[test]
fn standard_input_is_answered_line_by_line_on_no_more_layers_than_needed() {
    let desk = trained("--method probe --prompt chat");
    desk.edit_json("d/detector.json", |card| {
        card["scorer"]["probe"]["activations"][0]["layers"] = json!([0])
    });
    let mut command = desk.command("detect --detector d");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut process = command.spawn().unwrap();
    let (mut input, mut output) = (
        process.stdin.take().unwrap(),
        BufReader::new(process.stdout.take().unwrap()).lines(),
    );
    let given = r#"{"question": "Which river?", "reply": "the Volga"}"#;
    let found = [given, "Which tower?", given].map(|line| {
        writeln!(input, "{line}").unwrap();
        serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()
    });
    drop(input);
    let ended = process.wait_with_output().unwrap();
    assert!(ended.status.success());
    let scores = numbers(&found, "p_correct");
    assert_near(&scores[..1], &scores[2..], 1e-6);
    let notices = String::from_utf8(ended.stderr).unwrap();
    let loads: Vec<_> = notices
        .lines()
        .filter_map(|line| line.split_once(" layers"))
        .map(|parts| parts.0)
        .collect();
    assert_eq!(loads, [1, LAYERS].map(|depth| format!("Loading {depth}")));
}

#[test]
fn the_model_may_move_but_not_change() {
    let desk = trained("--method probe");
    let detect = "detect --detector d --input d/held_out.jsonl";
    let before = desk.ok(detect).out;
    std::fs::rename(desk.path("llama"), desk.path("moved")).unwrap();
    assert_has(&desk.fails(1, detect), "pass --model");
    assert_eq!(desk.ok(&format!("{detect} --model moved")).out, before);

    // The same shapes, and one other weight.
    desk.add_model("llama", "llama");
    let mut weights = std::fs::read(desk.path("llama/model.safetensors")).unwrap();
    let last_value = weights.len() - 4;
    weights[last_value] ^= 1;
    desk.write("llama/model.safetensors", weights);
    assert_has(&desk.fails(1, detect), "is another model");
    desk.add_model("qwen3", "qwen");
    assert_has(
        &desk.fails(1, &format!("{detect} --model qwen")),
        "is another model",
    );
}

#[test]
fn a_damaged_or_newer_detector_is_refused() {
    let desk = trained("--method pr --pr-steps 0");
    let (detect, sound) = (
        "detect --detector d --input d/held_out.jsonl",
        desk.read("d/detector.json"),
    );
    for (place, value, fault) in [
        ("/format_version", json!(4), "install a newer truthpath"),
        ("/threshold", json!(7), "`threshold`"),
        ("/span_rule", json!("other"), "unknown variant"),
        ("/weights_sha256", json!("0"), "checksum"),
        ("/model/width", json!(41), "of shape [1, 41]"),
        ("/scorer/alpha/q", json!([]), "`alpha`"),
        ("/scorer/probe/activations", json!([]), "`alpha`"),
        (
            "/scorer/probe/activations/0/layers",
            json!([LAYERS]),
            "does not have",
        ),
        (
            "/scorer/probe/activations/0/name",
            json!("clean.ear"),
            "unknown activation",
        ),
    ] {
        desk.write("d/detector.json", &sound);
        desk.edit_json("d/detector.json", |card| {
            *card.pointer_mut(place).unwrap() = value
        });
        assert_has(&desk.fails(1, detect), fault);
    }
    assert_has(
        &desk.fails(1, "detect --detector llama"),
        "has no detector.json",
    );
}

#[test]
fn the_library_scores_as_the_command_does_with_a_template_that_is_gone() {
    let desk = desk();
    desk.write("prompt.txt", "Tell me: {question}\nWell,");
    desk.ok(&format!("{TRAIN} --out d --method mop --prompt prompt.txt"));
    std::fs::remove_file(desk.path("prompt.txt")).unwrap();
    let reported = lines(&desk.read("d/held_out.jsonl"));
    let mut records: Vec<Record> = reported
        .iter()
        .map(|row| serde_json::from_value(row.clone()).unwrap())
        .collect();
    records.push(Record::new("long", "why ".repeat(3000), Vec::new()));

    let mut detector = Detector::load(desk.path("d")).unwrap();
    assert_eq!(detector.held_out().questions, reported.len());
    assert!(detector.score(&[]).unwrap().is_empty());
    let mut verdicts = detector.score(&records).unwrap();
    assert!(matches!(verdicts.pop(), Some(Err(Error::Unscorable(_)))));
    let scores: Vec<_> = verdicts
        .into_iter()
        .map(|verdict| verdict.unwrap().p_correct)
        .collect();
    assert_near(&scores, &numbers(&reported, "p_correct"), 1e-4);
}
