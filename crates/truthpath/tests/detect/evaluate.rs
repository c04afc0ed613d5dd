//! A log in: `evaluate`, and the lines of `detect` as new training data.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::labelled::lines;
use crate::marked::{TRAIN, WRONG, rows, trained};
use crate::support::assert_has;

/// Rows that training has not seen, of two teams.
fn log(with_marks: bool) -> Vec<Value> {
    let mut log = rows(240, true).split_off(160);
    for (number, row) in log.iter_mut().enumerate() {
        row["meta"] = json!({"team": if number < 60 { "<b>red" } else { "blue" }});
        if !with_marks {
            row.as_object_mut().unwrap().remove("spans");
        }
    }
    log
}

fn is_wrong(row: &Value) -> bool {
    WRONG
        .iter()
        .any(|sentence| row["reply"].as_str().unwrap().contains(sentence))
}

#[test]
fn a_log_without_labels_gives_its_shares_and_its_worst_replies() {
    let ((desk, _), mut log) = (trained(), log(false));
    let wrong = |rows: &[Value]| rows.iter().filter(|row| is_wrong(row)).count();
    let expected = [&log[..], &log[..60], &log[60..]].map(|rows| [rows.len(), wrong(rows)]);
    log.push(json!({"id": "bare", "question": "Why?", "context": "Page 1."}));
    log.push(json!({"id": "blank", "question": "Why?", "context": "Page 1.", "reply": " "}));
    desk.write_lines("log.jsonl", &log);
    let said = desk
        .ok("evaluate --detector d --input log.jsonl --by meta.team")
        .out;
    assert_has(
        &said,
        &format!("{} of 80 replies are flagged", expected[0][1]),
    );
    assert_has(&said, "2 of 82 rows were not scored");

    let card = desk.json("evaluation/evaluation.json");
    for (share, [n, flagged]) in card["shares"].as_array().unwrap().iter().zip(expected) {
        assert_eq!([&share["n"], &share["flagged"]], [n, flagged]);
        // Wilson's interval.
        let (p, z) = (flagged as f64 / n as f64, 1.96f64.powi(2) / n as f64);
        let half = (z * p * (1.0 - p) + z * z / 4.0).sqrt();
        assert!(share["ci_low"].as_f64().unwrap() < (p + z / 2.0 - half) / (1.0 + z) + 1e-3);
        assert!(share["ci_high"].as_f64().unwrap() > (p + z / 2.0 + half) / (1.0 + z) - 1e-3);
    }
    assert!(card["measures"].is_null() && card["shares"][1]["value"] == "<b>red");
    let page = desk.read("evaluation/report.html");
    assert!(page.contains("<mark>Cats bake 99 cakes</mark>") && !page.contains("<b>red"));
    assert!(!page.contains("<mark>The"));
    assert_eq!(lines(&desk.read("evaluation/scores.jsonl")).len(), 82);
    assert_has(
        &desk.fails(1, "evaluate --detector d --input log.jsonl --by team"),
        "no row has the field `team`",
    );
}

#[test]
fn an_interrupted_evaluation_keeps_only_sound_scores_of_the_same_detector() {
    let (desk, _) = trained();
    let many = Vec::from_iter(log(false).into_iter().cycle().take(20_000));
    desk.write_lines("many.jsonl", &many);
    desk.write_lines("start.jsonl", &many[..256]);
    let evaluate = |flags: &str| format!("evaluate --detector d --input {flags}");
    let interrupt = || {
        let mut process = desk.spawn(&evaluate("many.jsonl"));
        let kept = loop {
            assert!(process.try_wait().unwrap().is_none());
            let folders = std::fs::read_dir(desk.path("evaluation/.work"));
            let paths = folders.into_iter().flatten().map(|one| one.unwrap().path());
            let is_whole =
                |path: &PathBuf| !path.file_name().unwrap().to_str().unwrap().starts_with('.');
            let kept = Vec::from_iter(paths.filter(is_whole));
            if !kept.is_empty() {
                break kept;
            }
        };
        process.kill().unwrap();
        process.wait().unwrap();
        kept
    };
    let finish = |flags: &str| {
        let said = desk.ok(&evaluate(&format!("start.jsonl {flags}"))).err;
        assert!(!desk.path("evaluation/.work").exists());
        (said, desk.read("evaluation/scores.jsonl"))
    };
    let (said, calm) = finish("");
    assert_has(&said, "Loading");

    interrupt();
    let (said, scores) = finish("");
    assert!(!said.contains("Loading") && scores == calm, "{said}");

    for folder in interrupt() {
        desk.write(folder.join("verdicts.json"), "[]");
    }
    let (said, scores) = finish("");
    assert!(said.contains("is damaged") && scores == calm, "{said}");

    interrupt();
    let (_, scores) = finish("--threshold 1");
    assert!(lines(&scores).iter().all(|line| line["flagged"] == true));
}

#[test]
fn labels_and_marks_give_measures_that_match_a_count() {
    let ((desk, _), mut log) = (trained(), log(true));
    // The detector finds these ten too, and they now count against it.
    let mut unmarked = log.iter_mut().filter(|row| is_wrong(row));
    unmarked
        .by_ref()
        .take(10)
        .for_each(|row| row["spans"] = json!([]));
    let wrong = unmarked.count() as f64;
    desk.write_lines("log.jsonl", &log);
    assert_has(
        &desk.ok("evaluate --detector d --input log.jsonl").out,
        "by their length alone",
    );
    let measures = desk.json("evaluation/evaluation.json")["measures"].take();
    let value = |name: &str| {
        let mut further = measures["cross_validated"].as_array().unwrap().iter();
        further.find(|one| one[0] == name).unwrap()[1]["value"]
            .as_f64()
            .unwrap()
    };
    assert_eq!(measures["precision"]["value"], wrong / (wrong + 10.0));
    assert_eq!(value("reply_f1"), 2.0 * wrong / (2.0 * wrong + 10.0));
    assert_eq!(value("reply_f1_all"), 2.0 * wrong / (wrong + 80.0));
    assert!(value("word_f1") > value("span_f1_all") + 0.3);
}

#[test]
fn the_lines_of_detect_keep_fields_and_with_labels_are_training_data() {
    let (desk, _) = trained();
    desk.write_lines("log.jsonl", &log(false));
    let said = desk.ok("detect --detector d --input log.jsonl --keep meta,id,nothing");
    assert_has(&said.err, "No row has the field `nothing`");
    let mut found = lines(&said.out);
    assert_eq!(found[70]["meta"], json!({"team": "blue"}));
    for line in &mut found {
        line["correct"] = (!is_wrong(line)).into();
    }
    desk.write_lines("marked.jsonl", &found);
    let said = desk
        .ok(&format!(
            "{} --out again",
            TRAIN.replace(" --keep-texts", "")
        ))
        .err;
    let wrong = found.iter().filter(|line| is_wrong(line)).count();
    assert_has(
        &said,
        &format!("to 20 passages or conversations; {wrong} replies are wrong"),
    );
    let folder =
        String::from_utf8_lossy(&Vec::from_iter(desk.files("again").into_values()).concat())
            .into_owned();
    assert!(
        folder.contains("\"p_correct\"") && !folder.contains("river") && !folder.contains("Page")
    );

    desk.write_lines(
        "bad.jsonl",
        &[json!({"question": "Why?", "context": "Page 1.", "reply": "<think>Hm"})],
    );
    assert_has(
        &desk.fails(1, "detect --detector d --input bad.jsonl"),
        "no row could be scored",
    );
}

#[test]
fn a_dry_run_refuses_too_few_passages_as_training_does() {
    let (desk, mut log) = (trained().0, log(true));
    for (number, row) in log.iter_mut().enumerate() {
        row["context"] = format!("Page {}.", number % 3).into();
    }
    desk.write_lines("marked.jsonl", &log);
    for flag in ["", " --dry-run"] {
        assert_has(
            &desk.fails(1, &format!("{TRAIN} --out few{flag}")),
            "only 3 group",
        );
    }
}
