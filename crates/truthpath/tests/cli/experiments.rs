//! How the further experiments are chosen, stored, resumed and shared out.

use std::fs;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::*;

const SMALL: &str = "run --model llama --data quiz.jsonl --chunk-size 40 --gradient-sample 40";
const NAMES: &str = "answer_accuracy verdict_split probe_auroc controls delta_p random_knockout \
                     patching answer_only saliency steering abstention popularity self_awareness detection";

/// Every experiment under two seeds, in one go.
static WHOLE: LazyLock<(Said, Files)> = LazyLock::new(|| {
    let desk = Desk::new();
    let said = desk.ok(&format!("{SMALL} --experiments all --seeds 2 --out run"));
    (said, desk.files("run"))
});

/// A desk with a copy of [`WHOLE`] in `whole`.
fn desk() -> Desk {
    let desk = Desk::new();
    for (path, bytes) in &WHOLE.1 {
        desk.write(format!("whole/{}", path.display()), bytes);
    }
    desk
}

#[track_caller]
fn assert_whole_tables(desk: &Desk) {
    let (found, whole) = (desk.files("run/tables"), desk.files("whole/tables"));
    assert!(found.keys().eq(whole.keys()));
    assert_kept(&whole, &found);
}

#[test]
fn every_experiment_gives_a_table_and_a_figure_from_few_loadings() {
    let desk = desk();
    for name in NAMES.split_whitespace() {
        assert!(
            desk.path(format!("whole/figures/{name}.png")).exists(),
            "{name}"
        );
        let rows = desk.parquet(&format!("whole/tables/{name}.parquet"));
        assert_eq!(rows.is_empty(), name == "popularity", "{name}");
        for row in rows.iter().filter(|row| row.get("value").is_some()) {
            assert_ne!(row["value"].is_null(), row["reason"].is_null(), "{row}");
        }
    }
    assert_has(
        &desk.read("whole/report.html"),
        "no reply restates its subject",
    );
    // For all passes, for saliency and for steering. So small a sample for gradients cannot finish PR.
    assert!(!desk.read("whole/tables/detection.csv").contains(",pr,"));
    assert_has(
        &desk.read("whole/report.html"),
        "a --gradient-sample of about 8000",
    );
    assert_eq!(WHOLE.0.err.matches("Loading").count(), 3, "{}", WHOLE.0.err);
    assert_has(&WHOLE.0.out, "The paper's claims: ");
    assert_eq!(desk.parquet("whole/tables/claims.parquet").len(), 11);
}

#[test]
fn adding_experiments_or_seeds_computes_only_what_is_new() {
    let desk = desk();
    desk.ok(&format!("{SMALL} --out run"));
    for (more, work) in [
        (
            "--experiments delta_p,self_awareness",
            ["Predicting pathways"].as_slice(),
        ),
        ("--experiments all", &["Further passes", "Gradients"]),
        (
            "--experiments all --seeds 2",
            &["Further passes", "Probing", "Predicting pathways"],
        ),
        ("--experiments all --seeds 2", &[]),
    ] {
        let before = desk.seals("run");
        let said = desk.ok(&format!("{SMALL} {more} --out run")).err;
        for task in [
            "Answering",
            "Further passes",
            "Probing",
            "Gradients",
            "Predicting pathways",
        ] {
            assert_eq!(
                said.contains(task),
                work.contains(&task),
                "{more}, {task}: {said}"
            );
        }
        assert_kept(&before, &desk.seals("run"));
    }
    assert_whole_tables(&desk);

    let said = desk.ok(&format!(
        "{SMALL} --experiments all --seeds 2 --folds 4 --out run"
    ));
    assert!(!said.err.contains("Further passes"), "{}", said.err);
}

#[test]
fn shards_share_the_passes_and_then_the_gradients() {
    let desk = desk();
    let study = format!("{SMALL} --experiments all --seeds 2 --out run");
    let shards = || {
        let started =
            ["0/2", "1/2", "0/3"].map(|shard| desk.spawn(&format!("{study} --shard {shard}")));
        started.map(|process| ended(0, process.wait_with_output().unwrap()))
    };
    shards();
    let said = desk.ok("report run").err;
    assert!(!said.contains("Loading"));
    assert_has(
        &said,
        "`saliency` is not in the results of llama on quiz: it needs the model",
    );
    assert_has(
        &desk.read("run/report.html"),
        "`saliency` is not in the results",
    );
    shards();
    assert!(!desk.ok(&study).err.contains("Loading"));
    assert_whole_tables(&desk);
}

#[test]
fn damaged_passes_and_results_are_made_again_and_a_report_needs_only_results() {
    let desk = desk();
    for (path, bytes) in desk.files("whole") {
        desk.write(format!("run/{}", path.display()), bytes);
    }
    desk.write("run/passes/llama/quiz/patching-1/00002/trials.parquet", "x");
    desk.write("run/results/llama/quiz/patching-1/rescored.parquet", "x");
    assert_has(
        &desk.ok("report run").err,
        "2 of its 3 further chunks are done",
    );
    assert!(desk.parquet("run/tables/patching.parquet").is_empty());
    let said = desk.ok(&format!(
        "{SMALL} --experiments patching --seeds 2 --out run"
    ));
    assert_has(&said.err, "Further passes with llama: 40 questions");
    assert_whole_tables(&desk);

    for folder in ["llama", "run/chunks", "run/passes", "run/tables"] {
        fs::remove_dir_all(desk.path(folder)).unwrap();
    }
    desk.ok("report run");
    assert_whole_tables(&desk);
}

#[test]
fn seeds_draw_afresh_and_are_pooled() {
    let desk = desk();
    let column = |file: &str, name: &str| -> Vec<Value> {
        let rows = desk.parquet(&format!("{file}.parquet"));
        rows.iter().map(|row| row[name].clone()).collect()
    };
    let scores = ["scores/llama/quiz", "results/llama/quiz/scores-1"];
    let [first, second] = scores.map(|folder| column(&format!("whole/{folder}/questions"), "fold"));
    assert_ne!(first, second);
    // These questions have more exact tokens than others, which leaves nothing to draw.
    desk.ok(&format!(
        "{SMALL} --knockout-tokens property --experiments random_knockout --seeds 2 --limit 20 --out fewer"
    ));
    for (run, pass, name) in [
        ("whole", "patching", "prompt_tokens"),
        ("fewer", "random_knockout", "changed_positions"),
    ] {
        let drawn = |seed| {
            column(
                &format!("{run}/passes/llama/quiz/{pass}-{seed}/00000/trials"),
                name,
            )
        };
        assert_ne!(drawn(0), drawn(1));
    }

    let cases = scores
        .map(|folder| desk.parquet(&format!("whole/{folder}/scores.parquet")))
        .concat();
    let table = desk.parquet("whole/tables/delta_p.parquet");
    let drawn = table
        .iter()
        .filter(|row| row["group"] == "Q" && !row["value"].is_null());
    let check = |row: &Value| {
        let p = |case: &Value, pass: &str| case[pass][whole(&row["layer"])].as_f64().unwrap();
        let both = cases
            .iter()
            .map(|case| (p(case, "p_clean"), p(case, "p_knockout")));
        // A flip always lowers the class that was first predicted.
        let falls: Vec<_> = both
            .filter(|(a, b)| (*a >= 0.5) != (*b >= 0.5))
            .map(|(a, b)| (a - b).abs())
            .collect();
        let mean_size = (falls.len() as f64 / 2.0).round_ties_even();
        assert_eq!(whole(&row["n"]), mean_size as usize);
        let mean = falls.iter().sum::<f64>() / falls.len() as f64;
        assert!((row["value"].as_f64().unwrap() + mean).abs() < 1e-12);
    };
    assert!(drawn.map(check).count() > 0);
}

#[test]
fn random_tokens_are_other_tokens_of_the_question_and_are_read_like_the_exact_ones() {
    for position in ["before_answer", "reply_last"] {
        let desk = Desk::new();
        let rows = [("What", "Lima, I think."), ("How", "It is Lima \n")].map(|(word, reply)| {
            let question = format!("{word} is it that it is to be in the capital of Peru?");
            json!({"question": question, "answers": ["Lima"], "reply": reply, "exact_answer": "Lima"})
        });
        desk.write_lines("two.jsonl", &rows);
        desk.ok(&format!(
            "run --model llama --data two.jsonl --positions {position} --dtype f32 --experiments random_knockout --shard 0/1 --out run"
        ));
        let chunk = "run/chunks/llama/two/00000";
        let answers = desk.parquet(&format!("{chunk}/answers.parquet"));
        let prompts = answers
            .iter()
            .map(|answer| numbers(&answer["prompt_tokens"]))
            .collect::<Vec<_>>();
        let shared = prompts[0]
            .iter()
            .zip(&prompts[1])
            .take_while(|(a, b)| a == b)
            .count();

        let pass = "run/passes/llama/two/random_knockout-0/00000";
        let mut lines = Vec::new();
        for (trial, answer) in desk
            .parquet(&format!("{pass}/trials.parquet"))
            .iter()
            .zip(&answers)
        {
            let (blocked, keys) = (
                numbers(&trial["changed_positions"]),
                numbers(&answer["key_positions"]),
            );
            // The prompt ends in the tokens `?\n`, `A` and `:`.
            let allowed = shared as f32 - 1.0..numbers(&answer["prompt_tokens"]).len() as f32 - 3.0;
            assert_eq!(blocked.len(), keys.len());
            assert!(
                blocked
                    .iter()
                    .all(|at| allowed.contains(at) && !keys.contains(at))
            );
            let tokens = ["prompt_tokens", "reply_tokens"]
                .map(|part| trial[part].as_array().unwrap().clone());
            lines.push(json!({"tokens": tokens.concat()}));
            lines.push(json!({"tokens": tokens.concat(), "knockout": trial["changed_positions"]}));
        }
        desk.write_lines("lines.jsonl", &lines);
        desk.ok("extract --model llama --input lines.jsonl --out x.safetensors");
        let alone = desk.tensor("x.safetensors", "mlp_out").1;
        let clean = desk.tensor(
            &format!("{chunk}/activations.safetensors"),
            &format!("clean.mlp_out.{position}"),
        );
        let blocked = desk.tensor(&format!("{pass}/activations.safetensors"), "mlp_out");
        assert_eq!(lines.len(), 4);
        for (line, alone) in alone.chunks(LAYERS * WIDTH).enumerate() {
            let stored = row_of([&clean, &blocked][line % 2], line / 2);
            assert!(
                relative_error(&stored, alone) < 1e-4,
                "{position}, line {line}"
            );
        }
    }
}

#[test]
fn random_patches_replace_only_other_tokens_of_correct_answers() {
    let desk = desk();
    let answers = desk.parquet("whole/chunks/llama/quiz/00000/answers.parquet");
    let questions = desk.parquet("whole/tables/questions.parquet");
    let trials = desk.parquet("whole/passes/llama/quiz/patching-0/00000/trials.parquet");
    let check = |trial: &Value| {
        let (row, changed) = (whole(&trial["row"]), numbers(&trial["changed_positions"]));
        assert_eq!(questions[row]["correct"], true);
        let keys = numbers(&answers[row]["key_positions"]);
        assert!(changed.iter().all(|at| !keys.contains(at)));
        let [now, was] = [trial, &answers[row]].map(|one| numbers(&one["prompt_tokens"]));
        assert!(now != was && now.len() == was.len());
        // The question's mark and the template's line end, which are one token as in Llama 3.
        assert_eq!(
            [&now, &was].map(|all| all.iter().rposition(|&id| id == 262.0)),
            [Some(was.len() - 3); 2]
        );
        assert!((0..now.len()).all(|at| now[at] == was[at] || changed.contains(&(at as f32))));
    };
    let random = trials
        .iter()
        .filter(|trial| trial["variant"] == "patched_random");
    assert!(random.map(check).count() > 10);
}

#[test]
fn every_experiment_survives_data_without_a_probe() {
    let desk = Desk::new();
    desk.write_lines(
        "one.jsonl",
        &[json!({"question": "Who built it?", "answers": ["Zzyzx"], "popularity": 3})],
    );
    desk.write_lines(
        "none.jsonl",
        &[json!({"question": "Who wrote Hamlet?", "answers": ["x"]})],
    );
    let said = desk.ok("run --model llama --data one.jsonl none.jsonl --experiments all --out run");
    assert!(!said.err.contains("with gradients"));
    assert_has(&said.out, "claims: too few questions (23).");
}

#[test]
fn a_dry_run_counts_the_passes_and_says_when_gradients_do_not_fit() {
    let desk = Desk::new();
    let study = "run --model llama --data quiz.jsonl --gradient-sample 50 --dry-run --out run";
    let plan = desk.ok(&format!("{study} --experiments all")).out;
    assert_has(&plan, "further passes: 720 questions");
    assert_has(&plan, "with gradients: 100 questions\n  memory on cpu");
    // All 120 for saliency and for steering, and 60 steps of 20 for the reweighting.
    let study = &study.replace("50", "1200");
    let plan = desk.ok(&format!("{study} --experiments all"));
    assert_has(&plan.out, "with gradients: 1440 questions\n");
    assert!(!desk.ok(study).out.contains("gradients"));

    // Small weights, and 600 GB of values that autodiff would keep.
    desk.edit_json("llama/config.json", |config| {
        config["hidden_size"] = 2.into();
        config["intermediate_size"] = 131_072.into();
        config["num_hidden_layers"] = 500.into();
        config["torch_dtype"] = "bfloat16".into();
    });
    let plan = desk.ok(&format!("{study} --experiments all")).out;
    // Steering needs no gradients, and goes ahead.
    assert_has(&plan, "with gradients: 120 questions\n  does not fit");
    assert_has(&plan, "left out: saliency, detection");
    let plan = desk.ok(&format!("{study} --experiments all,saliency")).out;
    // Named, saliency adds its 120 questions to those of steering.
    assert_has(&plan, "with gradients: 240 questions\n  does not fit");
    assert_has(&plan, "left out: detection.");
}

#[test]
fn steering_moves_the_probe_both_ways_and_a_random_direction_hardly() {
    let desk = desk();
    let pushes = desk.parquet("whole/results/llama/quiz/steering/pushes.parquet");
    let number = |value: &Value| value.as_f64().unwrap();
    let logit = |row: &Value| (number(&row["p"][0]) / (1.0 - number(&row["p"][0]))).ln();
    assert_eq!(pushes.len(), 5 * 40);
    let mut random_share = 0.0;
    for variants in pushes.chunks(5) {
        let [added, subtracted, random, _] =
            [1, 2, 3, 4].map(|at| logit(&variants[at]) - logit(&variants[0]));
        assert!(
            added > 0.0 && (added + subtracted).abs() < 1e-3 * added,
            "{variants:?}"
        );
        assert_ne!(variants[1]["log_prob"], variants[0]["log_prob"]);
        random_share += (random / added).powi(2) / 40.0;
    }
    // In 40 dimensions, a random direction's squared cosine with another is 1/40 on average.
    assert!((0.01..0.05).contains(&random_share), "{random_share}");

    let later = |row: &Value| number(&row["p"][1]);
    let mean = pushes
        .chunks(5)
        .map(|all| later(&all[1]) - later(&all[0]))
        .sum::<f64>()
        / 40.0;
    let table = desk.parquet("whole/tables/steering.parquet");
    let row = table
        .iter()
        .find(|row| row["measure"] == "later_p_add_probe" && row["group"] == "all");
    assert!(mean != 0.0 && (number(&row.unwrap()["value"]) - mean).abs() < 1e-9);
}
