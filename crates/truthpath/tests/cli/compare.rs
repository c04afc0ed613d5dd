//! Several runs side by side.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use serde_json::Value;

use crate::support::*;

/// One model under two prompts, and another model. Only `plain` has the experiment `answer_only`.
static RUNS: LazyLock<Files> = LazyLock::new(|| {
    let desk = Desk::new();
    desk.add_model("qwen2", "qwen2");
    let run = "run --data quiz.jsonl --experiments answer_accuracy,probe_auroc";
    desk.ok(&format!("{run} --model llama --out runs/short"));
    desk.ok(&format!(
        "{run},answer_only,detection --gradient-sample 8 --model llama --prompt plain --limit 100 --out runs/plain"
    ));
    desk.ok(&format!("{run} --model qwen2 --out runs/other"));
    desk.files("runs")
});

fn desk() -> Desk {
    let desk = Desk::new();
    for (path, bytes) in &*RUNS {
        desk.write(Path::new("runs").join(path), bytes);
    }
    desk
}

/// When each file and folder was last written, hidden ones too.
fn stamps(path: PathBuf) -> Vec<(PathBuf, SystemTime)> {
    let inside = fs::read_dir(&path).into_iter().flatten().flatten();
    let mut all: Vec<_> = inside.flat_map(|entry| stamps(entry.path())).collect();
    all.push((path.clone(), path.metadata().unwrap().modified().unwrap()));
    all.sort();
    all
}

#[test]
fn each_run_keeps_its_numbers_and_its_files() {
    let desk = desk();
    desk.write("runs/short/.lock", "");
    let before = stamps(desk.path("runs"));
    let said = desk.ok("report runs/short runs/plain/ runs/other");
    assert_has(&said.out, "Report: short-vs-plain-vs-other/report.html");
    assert_eq!(stamps(desk.path("runs")), before);

    let models = [
        ("short", "llama (short)"),
        ("plain", "llama (plain)"),
        ("other", "qwen2"),
    ];
    for table in ["answer_accuracy", "probe_auroc", "counts", "questions"] {
        let renamed = |(run, model): (&str, &str)| {
            let mut rows = desk.parquet(&format!("runs/{run}/tables/{table}.parquet"));
            rows.iter_mut().for_each(|row| row["model"] = model.into());
            rows
        };
        let expected: Vec<Value> = models.into_iter().flat_map(renamed).collect();
        let found = desk.parquet(&format!("short-vs-plain-vs-other/tables/{table}.parquet"));
        assert!(!found.is_empty() && found == expected, "{table}");
    }
    let figure = desk.read("short-vs-plain-vs-other/figures/answer_accuracy.svg");
    for (_, model) in models {
        assert_has(&figure, &format!(">{model}</text>"));
    }
    assert_has(&figure, "quiz (120 or 100)");

    let page = desk.read("short-vs-plain-vs-other/report.html");
    assert_has(
        &page,
        "differ in: Sample of quiz, Prompt, Reply, Sample for gradients.",
    );
    assert_has(
        &page,
        "<td>Prompt</td><td>short</td><td>plain</td><td>short</td>",
    );
    assert_has(&page, "<dt>Knockout</dt>");
    assert!(page.contains("llama (plain): AUROC by") && !page.contains("qwen2: AUROC by"));
    for text in [page, said.err] {
        assert_has(
            &text,
            "The run short lacks some or all results of: answer_only, detection.",
        );
        assert!(!text.contains("The run plain lacks"));
    }
}

#[test]
fn comparing_again_replaces_only_the_comparisons_own_files() {
    let desk = desk();
    desk.ok("report runs/short runs/plain --out both");
    assert!(desk.path("both/figures/answer_only.png").exists());
    desk.write("both/figures/mine.png", "mine");
    desk.ok("report runs/short runs/other --out both");
    let names: Vec<_> = desk.files("both").into_keys().collect();
    assert!(!format!("{names:?}").contains("answer_only"), "{names:?}");
    assert_eq!(desk.read("both/figures/mine.png"), "mine");
    assert!(!desk.read("both/report.html").contains("differ in: "));

    desk.ok("report runs/short --out alone");
    assert!(desk.read("alone/report.html") == desk.read("runs/short/report.html"));
}

#[test]
fn runs_in_folders_of_one_name_are_told_apart() {
    let desk = desk();
    for (run, parent) in [("short", "a"), ("plain", "b")] {
        fs::create_dir(desk.path(parent)).unwrap();
        fs::rename(desk.path("runs").join(run), desk.path(parent).join("run")).unwrap();
    }
    let said = desk.ok("report a/run b/run");
    assert_has(&said.out, "llama (a/run)");
    assert_has(&said.out, "llama (b/run)");
}

#[test]
fn what_cannot_be_compared_is_refused_before_anything_is_written() {
    let desk = desk();
    desk.write("thesis/report.html", "mine");
    desk.write("shop/comparison.json", r#"{"runs": {}}"#);
    desk.write("later/comparison.json", r#"{"format_version": 2}"#);
    desk.write("bare/manifest.json", desk.read("runs/short/manifest.json"));
    desk.write("runs/other/.lock", "");
    let writer = File::open(desk.path("runs/other/.lock")).unwrap();
    writer.lock().unwrap();
    let before = stamps(desk.path(""));
    for (code, arguments, message) in [
        (
            1,
            "runs/plain --out thesis",
            "neither empty nor an earlier comparison",
        ),
        (
            1,
            "runs/plain --out shop",
            "neither empty nor an earlier comparison",
        ),
        (
            1,
            "runs/plain --out quiz.jsonl",
            "neither empty nor an earlier comparison",
        ),
        (
            1,
            "runs/plain --out runs/other",
            "neither empty nor an earlier comparison",
        ),
        (
            2,
            "runs/plain --out runs/plain",
            "would change the run runs/plain",
        ),
        (
            2,
            "runs/plain --out new/../runs/short/both",
            "would change the run runs/short",
        ),
        (2, "./runs/../runs/short", "named twice"),
        (1, "runs/plain --out later", "install a newer truthpath"),
        (1, "thesis", "thesis is not a truthpath run folder"),
        (1, "bare", "bare holds no finished results"),
        (1, "runs/other", "runs/other is in use"),
    ] {
        assert_has(
            &desk.fails(code, &format!("report runs/short {arguments}")),
            message,
        );
    }
    assert_eq!(stamps(desk.path("")), before);
}
