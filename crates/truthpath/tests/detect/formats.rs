//! What each format stored must open whole in every later version. Never rewrite those fixtures.

use std::path::Path;

use crate::labelled::{assert_near, lines, numbers};
use crate::support::{Desk, assert_has, assert_kept};

fn stored(format: u64) -> String {
    format!(
        "{}/tests/fixtures/format-{format}",
        env!("CARGO_MANIFEST_DIR")
    )
}

/// Format 1's model, questions and detectors, with this format's run.
fn desk(format: u64) -> Desk {
    let desk = Desk::empty();
    let shared = desk
        .files(stored(1))
        .into_iter()
        .filter(|(path, _)| !path.starts_with("run"));
    for (path, bytes) in shared.chain(desk.files(stored(format))) {
        desk.write(path, bytes);
    }
    desk
}

/// Each row as pairs of column and cell.
fn rows(path: &Path) -> Vec<Vec<(String, String)>> {
    let mut reader = csv::Reader::from_path(path).unwrap();
    let columns = reader.headers().unwrap().clone();
    let named = |row: csv::StringRecord| {
        let cells = columns.iter().zip(&row);
        cells
            .map(|(name, cell)| (name.into(), cell.into()))
            .collect()
    };
    reader.records().map(|row| named(row.unwrap())).collect()
}

/// A table may gain columns, and its reasons may be worded anew.
fn assert_same_tables(desk: &Desk, format: u64) {
    let stored = stored(format);
    let names = desk.files(format!("{stored}/run/tables")).into_keys();
    let names: Vec<_> = names.collect();
    assert!(names.len() > 10);
    for name in names {
        let [old, new] = [Path::new(&stored), &desk.path("")]
            .map(|root| rows(&root.join("run/tables").join(&name)));
        assert_eq!(old.len(), new.len(), "{}", name.display());
        for (old, new) in old.iter().zip(&new) {
            for (column, was) in old {
                let (_, now) = new.iter().find(|(name, _)| name == column).unwrap();
                let is_same = match (was.parse::<f64>(), now.parse::<f64>()) {
                    (Ok(was), Ok(now)) => (was - now).abs() <= 1e-6 * was.abs().max(1.0),
                    _ if column.ends_with("reason") || column == "note" => {
                        was.is_empty() == now.is_empty()
                    }
                    _ => was == now,
                };
                assert!(is_same, "{}, {column}: {was} is now {now}", name.display());
            }
        }
    }
}

#[test]
fn a_stored_run_gives_its_tables_without_its_model_or_questions() {
    [1, 2].into_iter().for_each(gives_its_tables);
}

fn gives_its_tables(format: u64) {
    let desk = desk(format);
    for folder in ["llama", "run/tables", "run/chunks", "run/passes"] {
        std::fs::remove_dir_all(desk.path(folder)).unwrap();
    }
    std::fs::remove_file(desk.path("quiz.jsonl")).unwrap();
    let seals = desk.seals("run");
    desk.ok("report run");
    assert_kept(&seals, &desk.seals("run"));
    assert_same_tables(&desk, format);
    assert_has(&desk.read("run/figures/answer_accuracy.svg"), "Q-Anchored");
    assert_has(&desk.read("run/report.html"), "quiz");
}

#[test]
fn a_stored_run_resumes_grows_and_trains_without_redoing_anything() {
    [1, 2].into_iter().for_each(resumes_grows_and_trains);
}

fn resumes_grows_and_trains(format: u64) {
    let desk = desk(format);
    let seals = desk.seals("run");
    std::fs::remove_dir_all(desk.path("run/tables")).unwrap();
    desk.ok("run study.toml");
    assert!(seals == desk.seals("run"), "something was computed");
    assert_same_tables(&desk, format);

    let question = &lines(&desk.read("quiz.jsonl"))[3]["question"];
    assert_has(&desk.ok("inspect run q3").out, question.as_str().unwrap());

    desk.ok("run study.toml --seeds 2");
    assert_kept(&seals, &desk.seals("run"));
    assert!(desk.path("run/passes/llama/quiz/patching-1").is_dir());
    // So the release that wrote the folder can still open it.
    assert_has(
        &desk.read("run/manifest.json"),
        &format!("\"format_version\": {format},"),
    );

    let drawn = "run/passes/llama/quiz/random_knockout-0";
    let before = desk.seals(drawn);
    assert_has(&desk.read("run/report.html"), "also drawn from the prompt");
    desk.ok("run study.toml --experiments random_knockout,echo_knockout");
    assert!(desk.seals(drawn) != before && desk.path("run/tables/echo_knockout.csv").exists());
    assert!(
        !desk
            .read("run/report.html")
            .contains("also drawn from the prompt")
    );

    desk.ok("train --run run --method probe --out again");
    let [was, now] =
        ["probe", "again"].map(|name| lines(&desk.read(&format!("{name}/held_out.jsonl"))));
    assert_near(
        &numbers(&now, "p_correct"),
        &numbers(&was, "p_correct"),
        1e-3,
    );
}

#[test]
fn stored_detectors_give_the_scores_that_their_training_reported() {
    let desk = desk(1);
    for name in ["probe", "ensemble", "ensemble_knockout", "mop", "pr"] {
        let reported = lines(&desk.read(&format!("{name}/held_out.jsonl")));
        let questions = reported
            .iter()
            .map(|row| serde_json::json!({"question": row["question"]}));
        desk.write_lines("questions.jsonl", &questions.collect::<Vec<_>>());
        let found = lines(
            &desk
                .ok(&format!("detect --detector {name} --input questions.jsonl"))
                .out,
        );
        assert_near(
            &numbers(&found, "p_correct"),
            &numbers(&reported, "p_correct"),
            1e-4,
        );
    }
}
