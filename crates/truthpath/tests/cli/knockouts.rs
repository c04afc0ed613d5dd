//! Knockouts of some tokens, layers or heads, against `scripts/make_knockout_fixtures.py`.

use serde_json::{Value, json};

use crate::support::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const ROWS: usize = 4;

/// With the script's questions and replies in `facts.jsonl`.
pub fn facts() -> Desk {
    let desk = Desk::empty();
    desk.add_model("llama", "llama");
    let restated = |line: &str| {
        let mut row: Value = serde_json::from_str(line).unwrap();
        let [property, subject, answer] =
            ["property", "subject", "exact_answer"].map(|name| row[name].as_str().unwrap());
        row["reply"] = json!(format!("The {property} of {subject} is {answer}, I think"));
        row
    };
    let lines = desk.read(&format!("{FIXTURE}/experiments.jsonl"));
    desk.write_lines(
        "facts.jsonl",
        &Vec::from_iter(lines.lines().take(ROWS).map(restated)),
    );
    desk
}

/// `[layers, width]` at `mlp_out`.
pub fn expected(desk: &Desk, row: usize, name: &str) -> Vec<f32> {
    let file = format!("{FIXTURE}/knockouts.safetensors");
    desk.tensor(&file, &format!("{row}.{name}")).1
}

const RUN: &str = "run --model llama --data facts.jsonl --prompt plain --dtype f32";

#[test]
fn targeted_knockouts_match_pytorch() {
    let desk = facts();
    for (name, flags) in [
        ("subject", "--knockout-tokens subject"),
        ("property", "--knockout-tokens property"),
        ("masked_layers", "--knockout mask --knockout-layers 1-2"),
        ("heads", "--knockout-heads 2.3,0.1,2.2"),
    ] {
        desk.ok(&format!("{RUN} {flags} --shard 0/1 --out {name}"));
        let file = format!("{name}/chunks/llama/facts/00000/activations.safetensors");
        let stored = desk.tensor(&file, "knockout.mlp_out.answer_last");
        for row in 0..ROWS {
            let error = relative_error(&row_of(&stored, row), &expected(&desk, row, name));
            assert!(error < 1e-4, "{name}, row {row}: {error}");
        }
    }
}

#[test]
fn a_target_is_checked_stored_and_shown() {
    let desk = Desk::new();
    let study = format!("{STUDY} --experiments answer_accuracy");
    for (flags, said) in [
        ("--knockout-layers 2-1", "FIRST-LAST"),
        ("--knockout-layers 1-3", "layers 0 to 2"),
        ("--knockout-heads 1", "LAYER.HEAD"),
        ("--knockout-heads 1.4", "heads 0 to 3"),
        (
            "--knockout-heads 1.0 --knockout-layers 1",
            "--knockout-layers",
        ),
        ("--sweep-window 0", "at least 1"),
        ("--sweep-window 4", "llama has 3 layers"),
    ] {
        assert_has(&desk.fails(2, &format!("{study} {flags} --out run")), said);
    }

    desk.ok(&format!("{study} --knockout-heads 2.1,1.0 --out run"));
    assert_has(&desk.read("run/figures/answer_accuracy.svg"), "1.0, 2.1");
    let rows = desk.parquet("run/tables/answer_accuracy.parquet");
    assert_eq!(
        (&rows[0]["pathway"], &rows[0]["n"]),
        (&json!("Q"), &json!(0))
    );
    desk.write("study.toml", "knockout_heads = [\"1.0\", \"2.1\"]");
    let again = study.replace("run ", "run study.toml ");
    assert!(
        !desk
            .ok(&format!("{again} --out run"))
            .err
            .contains("Loading")
    );
    for (flags, setting) in [
        ("", "heads"),
        (
            "--knockout-heads 1.0,2.1 --knockout-tokens subject",
            "tokens",
        ),
    ] {
        let said = desk.fails(1, &format!("{study} {flags} --out run"));
        assert_has(&said, &format!("`knockout_{setting}` has changed"));
    }
    let said = desk.fails(2, "train --run run --method mop --out mop");
    assert_has(&said, "the heads 1.0, 2.1");
    desk.ok("train --run run --method probe --out probe");

    desk.write(
        "study.toml",
        "knockout_heads = '1.0'\nknockout_layers = '1'",
    );
    let said = desk.fails(2, &format!("{again} --out both"));
    assert_has(&said, "leave out `knockout_layers`");
}

#[test]
fn each_mark_has_its_own_source_and_the_experiments_follow_the_chosen_part() {
    let desk = Desk::empty();
    desk.add_model("llama", "llama");
    let row = |id: &str, place: &str, subject: Option<&str>, property: Option<&str>| {
        json!({"id": id, "question": format!("What is the capital of {place}?"), "subject": subject,
               "property": property, "answers": ["Lima"], "reply": "Lima"})
    };
    let rows = [
        row("both", "Peru", Some("Peru"), Some("capital")),
        row("subject", "Chile", Some("Chile"), None),
        row("absent", "Spain", Some("Spain"), Some("seat")),
        row("neither", "Italy", None, None),
    ];
    desk.write_lines("facts.jsonl", &rows);
    desk.ok(&format!("{RUN} --out exact"));
    desk.ok(&format!("{RUN} --knockout-tokens property --out property"));
    desk.ok(&format!(
        "{RUN} --knockout-tokens subject --experiments patching --out subject"
    ));
    for (line, said) in [
        ("exact both", "capital | Peru (marked in the data)"),
        (
            "exact subject",
            "capital | Chile (subject marked in the data; property by rule)",
        ),
        (
            "exact absent",
            "(subject marked in the data; property by rule, as the data's mark is not",
        ),
        ("exact neither", "capital | Italy (by rule)"),
        ("property subject", "  capital (only the property, by rule)"),
        (
            "subject absent",
            "  Spain (only the subject, marked in the data)",
        ),
    ] {
        assert_has(&desk.ok(&format!("inspect {line}")).out, said);
    }

    // A donor gives only its subject, so the patched prompt is the donor's own.
    let answers = desk.parquet("subject/chunks/llama/facts/00000/answers.parquet");
    let trials = desk.parquet("subject/passes/llama/facts/patching-0/00000/trials.parquet");
    let patched = Vec::from_iter(
        trials
            .iter()
            .filter(|one| one["variant"] == "patched_exact"),
    );
    assert_eq!(patched.len(), rows.len());
    for trial in patched {
        let is_donor = |one: &&Value| one["prompt_tokens"] == trial["prompt_tokens"];
        let donor = answers.iter().find(is_donor).unwrap();
        assert_ne!(donor["id"], trial["id"]);
        assert_eq!(donor["key_positions"], trial["changed_positions"]);
    }
}

#[test]
fn the_random_knockout_keeps_to_the_chosen_layers() {
    let desk = facts();
    desk.ok(&format!(
        "{RUN} --knockout-layers 2 --experiments random_knockout --shard 0/1 --out run"
    ));
    let clean = desk.tensor(
        "run/chunks/llama/facts/00000/activations.safetensors",
        "clean.mlp_out.answer_last",
    );
    let random = desk.tensor(
        "run/passes/llama/facts/random_knockout-0/00000/activations.safetensors",
        "mlp_out",
    );
    let layers = clean
        .1
        .chunks(ROWS * WIDTH)
        .zip(random.1.chunks(ROWS * WIDTH));
    let changed = layers.map(|(clean, random)| relative_error(random, clean) > 1e-4);
    assert_eq!(Vec::from_iter(changed), [false, false, true]);
}

#[test]
fn the_sweeps_windows_match_pytorch() {
    let desk = facts();
    desk.ok(&format!("{RUN} --experiments knockout_sweep --out run"));
    let pass = "run/passes/llama/facts/knockout_sweep/00000";
    let trials = desk.parquet(&format!("{pass}/trials.parquet"));
    let stored = desk.tensor(&format!("{pass}/activations.safetensors"), "mlp_out");
    assert_eq!(trials.len(), ROWS * LAYERS);
    for (at, trial) in trials.iter().enumerate() {
        let expected = expected(
            &desk,
            whole(&trial["row"]),
            trial["variant"].as_str().unwrap(),
        );
        assert!(
            relative_error(&row_of(&stored, at), &expected) < 1e-4,
            "{trial}"
        );
    }
}

#[test]
fn a_window_of_all_layers_flips_just_the_q_anchored_questions() {
    let desk = Desk::new();
    let study = format!("{STUDY} --experiments knockout_sweep --out run");
    desk.ok(&study);
    let windows = || {
        let rows = desk.parquet("run/tables/knockout_sweep.parquet");
        let mut windows: Vec<_> = rows
            .iter()
            .map(|row| [whole(&row["first_blocked"]), whole(&row["last_blocked"])])
            .collect();
        windows.dedup();
        windows
    };
    assert_eq!(windows(), [[0, 0], [1, 1], [2, 2]]);
    assert_has(
        &desk.read("run/figures/knockout_sweep.svg"),
        "Blocked Layers",
    );

    assert!(
        !desk
            .ok(&format!("{study} --sweep-window 3"))
            .err
            .contains("Answering")
    );
    assert_eq!(windows(), [[0, 2]]);
    assert!(!desk.ok(&study).err.contains("Loading"));
    assert_eq!(windows(), [[0, 2]]);
    let rows = desk.parquet("run/tables/knockout_sweep.parquet");
    for (group, rate) in [("Q", 1.0), ("A", 0.0)] {
        let rows = rows
            .iter()
            .filter(|row| row["measure"] == "flip_rate" && row["group"] == group);
        let rates: Vec<_> = rows.filter_map(|row| row["value"].as_f64()).collect();
        assert!(!rates.is_empty() && rates.iter().all(|found| *found == rate));
    }
}
