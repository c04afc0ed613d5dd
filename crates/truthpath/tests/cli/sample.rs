//! Balanced samples.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

const RUN: &str = "run --model llama --data skewed.jsonl --prompt plain --chunk-size 32";

/// 150 labelled replies, of which `right` are right.
fn desk(right: usize) -> Desk {
    let line = |row: usize| {
        let question = format!("Where is lake {row}?");
        json!({"question": question, "reply": format!("In {}", row % 7), "correct": row * 7 % 150 < right})
    };
    let desk = Desk::new();
    desk.write_lines("skewed.jsonl", &Vec::from_iter((0..150).map(line)));
    desk
}

fn probed(desk: &Desk, run: &str) -> Vec<Value> {
    let mut rows = desk.parquet(&format!("{run}/tables/questions.parquet"));
    rows.retain(|row| row["left_out"].is_null());
    rows
}

fn rows_of(rows: &[Value]) -> BTreeSet<usize> {
    rows.iter().map(|row| whole(&row["row"])).collect()
}

fn rows_of_pass(desk: &Desk, pass: &str) -> BTreeSet<usize> {
    let file = |chunk| format!("run/passes/llama/skewed/{pass}/{chunk:05}/trials.parquet");
    rows_of(&Vec::from_iter(
        (0..5).flat_map(|chunk| desk.parquet(&file(chunk))),
    ))
}

#[test]
fn the_rarer_grade_is_kept_whole_and_the_real_accuracy_is_reported() {
    for (right, shown) in [(30, "20"), (120, "80")] {
        let desk = desk(right);
        let said = desk.ok(&format!("{RUN} --out run")).out;
        let kept = probed(&desk, "run");
        let kept_right = kept.iter().filter(|row| row["correct"] == true).count();
        assert_eq!((kept.len(), kept_right), (60, 30));

        let all = desk.parquet("run/tables/questions.parquet");
        let surplus = all.iter().filter(|row| row["left_out"] == "surplus");
        let grades = Vec::from_iter(surplus.map(|row| row["correct"].as_bool().unwrap()));
        assert_eq!(grades, [right > 75; 90]);
        let counts = &desk.parquet("run/tables/counts.parquet")[0];
        let found = ["probed", "surplus", "correct"].map(|column| whole(&counts[column]));
        assert_eq!(found, [60, 90, right]);
        for layer in desk.parquet("run/tables/answer_accuracy.parquet").chunks(2) {
            assert_eq!(whole(&layer[0]["n"]) + whole(&layer[1]["n"]), 60);
        }

        assert_has(
            &said,
            &format!("half are right; of all replies, {shown}% are"),
        );
        let page = desk.read("run/report.html");
        assert_has(&page, "until half of each sample is right");
        assert_has(&page, &format!("skewed\u{a0}{shown}% (60\u{a0}kept)"));
    }
}

#[test]
fn the_seed_draws_the_sample_and_chunks_do_not() {
    let desk = desk(30);
    let sample = |run: &str, out: &str| {
        desk.ok(&format!("{run} --experiments probe_auroc --out {out}"));
        rows_of(&probed(&desk, out))
    };
    let usual = sample(RUN, "a");
    assert_eq!(sample(&RUN.replace("32", "150"), "b"), usual);
    assert_ne!(sample(&format!("{RUN} --seed 1"), "c"), usual);
    // The first 30 wrong replies would all lie in the first 40 rows.
    assert!(usual.range(75..).count() > 20, "{usual:?}");
}

#[test]
fn only_detectors_get_the_surplus_replies() {
    let desk = desk(30);
    desk.ok(&format!(
        "{RUN} --experiments answer_only,detection --out run"
    ));
    assert_eq!(
        rows_of_pass(&desk, "answer_only"),
        rows_of(&probed(&desk, "run"))
    );
    assert_eq!(rows_of_pass(&desk, "p_true").len(), 150);

    desk.ok(&format!(
        "{RUN} --experiments detection --sample all --out all"
    ));
    let [balanced, all] =
        ["run", "all"].map(|run| desk.read(&format!("{run}/tables/detection.csv")));
    assert_eq!(balanced, all);
    let said = desk.ok("train --run run --dry-run --out detector").out;
    assert_has(&said, "150 replies");
}

#[test]
fn a_folder_keeps_its_sample_until_another_is_named() {
    let desk = desk(30);
    let study = format!("{RUN} --experiments answer_only --out run");
    desk.ok(&format!("{study} --sample all"));
    let chunks = desk.seals("run/chunks");
    desk.ok(&study);
    assert_eq!(probed(&desk, "run").len(), 150);
    assert!(!desk.read("run/report.html").contains("half"));

    desk.ok(&format!("{study} --sample balanced"));
    assert_eq!(rows_of_pass(&desk, "answer_only").len(), 60);
    assert_eq!(desk.seals("run/chunks"), chunks);
}

#[test]
fn a_shard_leaves_the_passes_until_the_sample_is_known() {
    let desk = desk(30);
    let study = format!("{RUN} --experiments answer_only");
    let shard = |shard| desk.ok(&format!("{study} --shard {shard}/2 --out run")).err;
    assert_has(&shard(0), "run the shards again");
    assert!(desk.seals("run/passes").is_empty());
    shard(1);
    shard(0);
    let passes = desk.seals("run/passes");
    assert_eq!(passes.len(), 5);

    desk.ok(&format!("{study} --out run"));
    desk.ok(&format!("{study} --out whole"));
    assert_eq!(desk.seals("run/passes"), passes);
    assert!(desk.files("run/tables") == desk.files("whole/tables"));
}

#[test]
fn replies_of_one_grade_are_not_called_balanced() {
    let desk = desk(0);
    let said = desk.ok(&format!("{RUN} --out run")).out;
    assert_eq!(probed(&desk, "run").len(), 150);
    assert!(
        said.contains("No probe for") && !said.contains("half"),
        "{said}"
    );
}
