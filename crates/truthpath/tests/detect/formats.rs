//! What each format stored must open whole in every later version. Never rewrite those fixtures.

use std::collections::BTreeMap;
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

type Row = BTreeMap<String, String>;

fn rows(path: &Path) -> Vec<Row> {
    let mut reader = csv::Reader::from_path(path).unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

/// Puts right what the release that stored the row had got wrong.
fn correct(row: &mut Row) {
    let is = |column: &str, any: &[&str]| row.get(column).is_some_and(|is| any.contains(&&**is));
    // Layers 0 and 1 have 2 and 7 Q-Anchored questions, which is too few for a κ.
    let cells: &[_] = if is("layer", &["0", "1"]) && row.contains_key("kappa") {
        &[("kappa", ""), ("mirror_kappa", ""), ("reason", "too few")]
    } else if is("layer", &["0", "1"]) && is("control", &["verdict_kappa", "mirror_kappa"]) {
        &[("value", ""), ("reason", "too few")]
    } else if is("claim", &["patching_exact", "saliency"]) {
        // Their intervals run from no effect to a sizeable one.
        &[("verdict", "inconclusive")]
    } else if is("claim", &["probe"]) {
        // Its control is better, with the whole interval of their difference.
        &[("verdict", "does not hold")]
    } else if is("method", &["probe"]) && row.contains_key("vs_probe") {
        // A probe's lead over itself has no interval.
        &[("vs_probe_low", ""), ("vs_probe_high", "")]
    } else if is("method", &["literature_probe"]) && row.contains_key("vs_probe") {
        &[("vs_literature_low", ""), ("vs_literature_high", "")]
    } else {
        &[]
    };
    row.extend(
        cells
            .iter()
            .map(|&(column, cell)| (column.into(), cell.into())),
    );
}

fn holds(now: &Row, was: &Row) -> bool {
    let is_resampled = !was.contains_key("accuracy") || was.contains_key("restates_subject");
    was.iter().all(|(column, was)| {
        let now = &now[column];
        match (was.parse::<f64>(), now.parse::<f64>()) {
            // Resampled intervals have since been widened by what resampling cannot see.
            (Ok(was), Ok(now)) if is_resampled && column.ends_with("_low") => now <= was + 1e-6,
            (Ok(was), Ok(now)) if is_resampled && column.ends_with("_high") => now >= was - 1e-6,
            (Ok(was), Ok(now)) => (was - now).abs() <= 1e-6 * was.abs().max(1.0),
            _ if column.ends_with("reason") || column == "note" => was.is_empty() == now.is_empty(),
            _ => was == now,
        }
    })
}

/// A table may gain rows and columns, and its reasons may be worded anew. With `nested`, the claim
/// `probe` has been measured again with a nested choice of layers.
fn assert_same_tables(desk: &Desk, format: u64, nested: bool) {
    let stored = stored(format);
    let names = desk.files(format!("{stored}/run/tables")).into_keys();
    let names: Vec<_> = names.collect();
    assert!(names.len() > 10);
    for name in names {
        let [old, new] = [Path::new(&stored), &desk.path("")]
            .map(|root| rows(&root.join("run/tables").join(&name)));
        let mut new = new.iter();
        for mut was in old {
            if format < 3 {
                correct(&mut was);
            }
            if format < 3 && was.get("claim").is_some_and(|claim| claim == "probe") {
                if nested {
                    was.retain(|column, _| ["claim", "n", "control"].contains(&&**column));
                }
                was.insert("note".into(), if nested { "" } else { "favours" }.into());
            }
            let is_kept = new.any(|now| holds(now, &was));
            assert!(is_kept, "{} has lost {was:?}", name.display());
        }
    }
}

#[test]
fn a_stored_run_gives_its_tables_without_its_model_or_questions() {
    [1, 2, 3].into_iter().for_each(gives_its_tables);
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
    assert_same_tables(&desk, format, false);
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
    let mut now = desk.seals("run");
    // The steps and the pass that the stored runs predate.
    for added in [
        "results/llama/quiz/layer_choice-0",
        "results/llama/quiz/steering",
        "results/llama/quiz/detection-mlp",
        "results/llama/quiz/detection-semantic_entropy",
        "passes/llama/quiz/samples/00000",
        "passes/llama/quiz/samples/00001",
    ] {
        assert!(
            now.remove(&Path::new(added).join("seal.json")).is_some(),
            "{added}"
        );
    }
    now.retain(|path, _| !path.to_str().unwrap().contains("echo_"));
    assert!(seals == now, "something was computed");
    assert_same_tables(&desk, format, true);

    let question = &lines(&desk.read("quiz.jsonl"))[3]["question"];
    assert_has(&desk.ok("inspect run q3").out, question.as_str().unwrap());

    // A second seed must not use the withdrawn sampler, nor stand beside a first that did.
    let drawn = "run/passes/llama/quiz/random_knockout-0";
    let before = desk.seals(drawn);
    assert_has(&desk.read("run/report.html"), "also drawn from the prompt");
    assert_has(&desk.ok("run study.toml --seeds 2").err, "drawn again");
    assert!(desk.seals(drawn) != before);
    assert!(
        !desk
            .read("run/report.html")
            .contains("also drawn from the prompt")
    );
    let mut others = seals;
    others.retain(|path, _| !path.to_str().unwrap().contains("random_knockout"));
    assert_kept(&others, &desk.seals("run"));
    assert!(desk.path("run/passes/llama/quiz/patching-1").is_dir());
    assert_has(
        &desk.read("run/manifest.json"),
        &format!("\"format_version\": {format},"),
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

#[test]
fn a_stored_span_detector_gives_the_scores_that_its_training_reported() {
    [2, 3].into_iter().for_each(gives_its_scores);
}

fn gives_its_scores(format: u64) {
    let desk = desk(format);
    let reported = lines(&desk.read("spans/held_out.jsonl"));
    let found = lines(
        &desk
            .ok("detect --detector spans --input spans/held_out.jsonl")
            .out,
    );
    assert_near(
        &numbers(&found, "p_correct"),
        &numbers(&reported, "p_correct"),
        1e-4,
    );
    assert!(
        found
            .iter()
            .all(|line| line["spans"][0]["p_correct"].is_f64())
    );
}

#[test]
fn new_answers_are_refused_where_the_stored_ones_have_the_withdrawn_exact_tokens() {
    let desk = desk(2);
    let before = desk.files("run");
    desk.write_lines("more.jsonl", &lines(&desk.read("quiz.jsonl"))[..9]);
    let said = desk.fails(1, "run study.toml --data more.jsonl");
    assert_has(&said, "every content word");
    assert_has(&said, "another --out");
    let said = desk.fails(1, "slurm study.toml --data more.jsonl --shards 2");
    assert_has(&said, "another --out");
    assert!(desk.files("run") == before);
    let said = desk.ok("train --run run --out new --dry-run");
    assert_has(&said.err, "every content word");
    assert_has(&said.out, "and training takes 0 kB of disk.");
}

#[test]
fn a_report_grades_anew_where_no_stored_grade_is_left() {
    let desk = desk(1);
    desk.write("run/scores/llama/quiz/scores.parquet", "damaged");
    let was = rows(&desk.path("run/tables/counts.csv"));
    std::fs::remove_dir_all(desk.path("run/tables")).unwrap();
    assert_has(&desk.ok("report run").err, "graded again");
    assert!(holds(
        &rows(&desk.path("run/tables/counts.csv"))[0],
        &was[0]
    ));
}

#[test]
fn a_run_in_bf16_resumes_and_is_probed_again_from_its_halved_activations() {
    let desk = desk(3);
    let seals = desk.seals("run");
    desk.ok("run study.toml");
    assert!(seals == desk.seals("run"), "something was computed");
    let stored = &desk.files("run/chunks/llama/quiz/00000")[Path::new("activations.safetensors")];
    let tensors = safetensors::SafeTensors::deserialize(stored).unwrap();
    assert!(
        tensors
            .iter()
            .all(|(_, tensor)| tensor.dtype() == safetensors::Dtype::BF16)
    );

    std::fs::remove_dir_all(desk.path("run/scores")).unwrap();
    desk.ok("report run");
    let tables = Path::new(&self::stored(3)).join("run/tables");
    let [was, now] =
        [&tables, &desk.path("run/tables")].map(|root| rows(&root.join("probe_auroc.csv")));
    assert!(was.len() == 3 && was.iter().zip(&now).all(|(was, now)| holds(now, was)));
}
