//! The core procedure, from a question file to the page.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_run_writes_its_tables_figures_and_page() {
    let desk = Desk::new();
    let said = desk.ok(&format!("{STUDY} --out run"));
    assert_has(&said.out, "Report: run/report.html");
    assert_has(&said.err, "Answering with llama: 120 questions");
    assert!(!said.out.contains("Answering"));

    let manifest = desk.json("run/manifest.json");
    assert_eq!(manifest["format_version"], 3);
    assert!(manifest["extract_seconds"].as_f64().unwrap() > 0.0);
    let table = desk.read("run/tables/answer_accuracy.csv");
    assert_eq!(
        table.lines().next(),
        Some("model,dataset,layer,pathway,n,accuracy,ci_low,ci_high")
    );
    assert_eq!(table.lines().count(), 1 + 2 * LAYERS);
    assert_has(
        &desk.read("run/figures/answer_accuracy.svg"),
        "Q-Anchored (quiz)",
    );
    assert_eq!(desk.files("run/figures").len(), 12);
    assert_has(&desk.read("run/report.html"), "median κ");
}

#[test]
fn the_pathway_table_follows_from_the_stored_scores() {
    let desk = Desk::new();
    desk.ok(&format!("{STUDY} --out run"));
    let scores = desk.parquet("run/scores/llama/quiz/scores.parquet");
    let mut drawn = 0;
    for row in desk.parquet("run/tables/answer_accuracy.parquet") {
        let says =
            |score: &Value, pass: &str| score[pass][whole(&row["layer"])].as_f64().unwrap() >= 0.5;
        let flipped = |score: &&Value| says(score, "p_clean") != says(score, "p_knockout");
        let group: Vec<_> = scores
            .iter()
            .filter(|score| flipped(score) == (row["pathway"] == "Q"))
            .collect();
        let right = group
            .iter()
            .filter(|score| score["correct"] == true)
            .count();
        assert_eq!(row["n"], group.len());
        assert_eq!(
            row["accuracy"].as_f64(),
            (group.len() >= 10).then(|| right as f64 / group.len() as f64)
        );
        drawn += usize::from(group.len() >= 10);
    }
    assert!(drawn > LAYERS, "no layer has both pathways");
}

#[test]
fn stored_activations_are_those_of_the_marked_tokens() {
    for mode in ["zero", "mask"] {
        let desk = Desk::new();
        let all =
            "--sites attn_out,mlp_out,resid_post --positions answer_last,before_answer,reply_last";
        desk.ok(&format!(
            "{STUDY} --limit 8 {all} --dtype f32 --knockout {mode} --out run"
        ));
        assert!(desk.path("run/figures/probe_auroc_map.svg").exists());
        assert_eq!(
            desk.parquet("run/tables/probe_auroc.parquet").len(),
            9 * LAYERS
        );

        let (mut lines, mut places) = (Vec::new(), Vec::new());
        for (row, answer) in desk
            .parquet("run/chunks/llama/quiz/00000/answers.parquet")
            .iter()
            .enumerate()
        {
            let list = |name: &str| answer[name].as_array().unwrap().clone();
            let (prompt, span) = (list("prompt_tokens"), list("answer_positions"));
            if !answer["left_out"].is_null() {
                continue;
            }
            assert_eq!(list("token_log_probs").len(), list("reply_tokens").len());
            let tokens = [prompt.clone(), list("reply_tokens")].concat();
            // Ids under 94 are the printable ASCII characters.
            let ends_with_text = whole(tokens.last().unwrap()) < 94;
            let mut add = |pass: &str, name: &str, position: usize| {
                let keys = if pass == "knockout" {
                    list("key_positions")
                } else {
                    Vec::new()
                };
                lines.push(json!({"tokens": tokens, "position": position, "knockout": keys}));
                places.push((row, pass.to_owned(), name.to_owned()));
            };
            add("clean", "prompt_last", prompt.len() - 1);
            for pass in ["clean", "knockout"] {
                add(pass, "before_answer", whole(&span[0]) - 1);
                add(pass, "answer_last", whole(span.last().unwrap()));
                if ends_with_text {
                    add(pass, "reply_last", tokens.len() - 1);
                }
            }
        }
        assert!(places.iter().any(|place| place.2 == "reply_last"));
        desk.write_lines("lines.jsonl", &lines);
        desk.ok(&format!(
            "extract --model llama --input lines.jsonl --out x.safetensors --knockout {mode}"
        ));

        for site in ["attn_out", "mlp_out", "resid_post"] {
            let (shape, alone) = desk.tensor("x.safetensors", site);
            assert_eq!(shape, [lines.len(), LAYERS, WIDTH]);
            for (line, (row, pass, position)) in places.iter().enumerate() {
                let name = format!("{pass}.{site}.{position}");
                let (shape, stored) =
                    desk.tensor("run/chunks/llama/quiz/00000/activations.safetensors", &name);
                assert_eq!(shape, [LAYERS, 8, WIDTH]);
                for layer in 0..LAYERS {
                    let stored = &stored[(layer * 8 + row) * WIDTH..][..WIDTH];
                    let alone = &alone[(line * LAYERS + layer) * WIDTH..][..WIDTH];
                    assert!(
                        relative_error(stored, alone) < 1e-4,
                        "{name}, row {row}, layer {layer}"
                    );
                }
            }
        }
    }
}

#[test]
fn questions_that_cannot_count_are_flagged_and_one_class_still_gives_a_report() {
    let desk = Desk::new();
    let row = |question: &str| json!({"question": question, "answers": ["Zzyzx"]});
    let mut rows = vec![
        row("Who wrote Hamlet?"),
        row(&"Why so long? ".repeat(2000)),
        desk.quiz()[1].clone(),
    ];
    rows.extend((0..3).map(|_| row("Who built the first bridge?")));
    desk.write_lines("odd.jsonl", &rows);
    let said = desk.ok("run --model llama --data odd.jsonl --max-new-tokens 2 --out run");
    assert_has(
        &said.out,
        "No probe for llama on odd: all rows are of one class",
    );
    assert_has(&desk.read("run/report.html"), "all rows are of one class");

    let counts = &desk.parquet("run/tables/counts.parquet")[0];
    let found = [
        "duplicates",
        "questions",
        "example",
        "too_long",
        "probed",
        "truncated",
    ]
    .map(|name| whole(&counts[name]));
    assert_eq!(found, [2, 4, 1, 1, 2, 2]);
    let questions = desk.parquet("run/tables/questions.parquet");
    assert_eq!(
        (&questions[0]["left_out"], &questions[0]["correct"]),
        (&json!("example"), &Value::Null)
    );
    let table = desk.parquet("run/tables/answer_accuracy.parquet");
    assert_eq!(table.len(), 2 * LAYERS);
    assert!(
        table
            .iter()
            .all(|row| row["n"] == 0 && row["accuracy"].is_null())
    );
}

#[test]
fn replies_that_are_empty_or_not_finite_are_left_out() {
    let desk = Desk::new();
    desk.add_model("llama", "mute");
    desk.edit_json("mute/generation_config.json", |config| {
        config["eos_token_id"] = (0..445).collect()
    });
    desk.add_model("llama", "broken");
    let mut weights = fs::read(desk.path("broken/model.safetensors")).unwrap();
    let (header, tensors) = safetensors::SafeTensors::read_metadata(&weights).unwrap();
    let start = 8
        + header
        + tensors
            .info("model.layers.1.mlp.down_proj.weight")
            .unwrap()
            .data_offsets
            .0;
    weights[start..start + 4].copy_from_slice(&f32::NAN.to_le_bytes());
    desk.write("broken/model.safetensors", weights);

    let said = desk.ok("run --model mute broken --data quiz.jsonl --limit 6 --out run");
    assert_has(&said.out, "Questions left out: 12");
    let counts = desk.parquet("run/tables/counts.parquet");
    assert_eq!(
        (
            whole(&counts[0]["empty_reply"]),
            whole(&counts[1]["non_finite"])
        ),
        (6, 6)
    );
}

#[test]
fn given_replies_labels_and_marks_are_used() {
    let desk = Desk::new();
    let row = json!({"question": "Which city?", "answers": ["Rome"], "reply": "Old Paris town", "exact_answer": "Paris", "correct": true});
    desk.write_lines("given.jsonl", &[row]);
    desk.ok("run --model llama --data given.jsonl --out run");
    let row = &desk.parquet("run/tables/questions.parquet")[0];
    assert_eq!(
        [&row["reply"], &row["exact_answer"], &row["correct"]],
        [&json!("Old Paris town"), &json!("Paris"), &json!(true)]
    );
}

#[test]
fn marks_that_are_not_in_the_text_fall_back_and_are_counted() {
    let desk = Desk::new();
    let row = |question: &str, subject: &str, mark: &str| json!({"question": question, "answers": ["Rome"], "subject": subject, "reply": "Old Paris", "exact_answer": mark});
    let rows = [
        row("Which city?", "city", "Lyon"),
        row("Which town?", "hamlet", "Lille"),
        row("Which place?", "place", "Paris"),
    ];
    desk.write_lines("marked.jsonl", &rows);
    desk.ok("run --model llama --data marked.jsonl --out run");
    let counts = &desk.parquet("run/tables/counts.parquet")[0];
    assert_eq!(
        [&counts["question_fallback"], &counts["answer_fallback"]],
        [1, 2]
    );
    let page = desk.read("run/report.html");
    assert_has(&page, "Exact answer not found");
    assert_has(&page, r#">1</td><td class="number">2</td></tr>"#);
}

#[test]
fn hostile_text_stays_text() {
    let desk = Desk::new();
    let question = "=1+1 </script> \x1b[2J\u{9b}2J?";
    let name = "=<b>\x1b[2J.jsonl";
    desk.write_lines(name, &[json!({"question": question, "answers": ["@x"]})]);
    let run = desk.ok(&format!("run --model llama --data {name} --out run"));
    let data = desk.ok(&format!("data {name}"));

    assert_eq!(
        desk.parquet("run/tables/questions.parquet")[0]["question"],
        question
    );
    assert_eq!(
        serde_json::from_str::<Value>(&data.out).unwrap()["question"],
        question
    );
    let csv = desk.read("run/tables/questions.csv");
    assert_has(&csv, ",'=1+1 </script>");
    let [page, figure] =
        ["run/report.html", "run/figures/answer_accuracy.svg"].map(|file| desk.read(file));
    assert!(page.contains("=&lt;b&gt;") && !page.contains("=<b>") && !figure.contains("=<b>"));
    for text in [run.out, run.err, data.out, data.err, csv, page, figure] {
        assert!(!text.contains(['\x1b', '\u{9b}']), "{text:?}");
    }
}

#[test]
fn a_report_needs_neither_model_nor_questions_nor_activations() {
    let desk = Desk::new();
    desk.ok(&format!("{STUDY} --out run"));
    let page = desk.read("run/report.html");
    for folder in ["llama", "run/chunks", "run/tables", "run/figures"] {
        fs::remove_dir_all(desk.path(folder)).unwrap();
    }
    for file in ["quiz.jsonl", "run/report.html"] {
        fs::remove_file(desk.path(file)).unwrap();
    }
    desk.ok("report run");
    desk.assert_usual_tables("run");
    assert!(desk.read("run/report.html") == page);
}

#[test]
fn a_preset_falls_back_only_where_no_data_was_named_and_gives_way_to_the_benchmarks() {
    let desk = Desk::new();
    let quick = "run --preset quick --model llama --limit 4";
    assert_has(
        &desk.fails(1, &format!("{quick} --data popqa")),
        "pass --data-dir",
    );
    desk.write("none/readme.txt", "");
    desk.fails(1, &format!("{quick} --data-dir none"));

    assert_has(&desk.ok(quick).err, "uses `starter` instead");
    assert_has(
        &desk.read("runs/quick/figures/answer_accuracy.svg"),
        "model-written",
    );
    assert_has(
        &desk.read("runs/quick/report.html"),
        "uses `starter` instead",
    );

    for name in ["popqa", "triviaqa", "hotpotqa", "nq"] {
        desk.write_lines(&format!("benchmarks/{name}.jsonl"), desk.quiz());
    }
    desk.ok(&format!("{quick} --data-dir benchmarks"));
    let counts = desk.parquet("runs/quick/tables/counts.parquet");
    let datasets: Vec<_> = counts
        .iter()
        .map(|row| row["dataset"].as_str().unwrap())
        .collect();
    assert_eq!(datasets, ["popqa", "triviaqa", "hotpotqa", "nq"]);
    assert_has(&desk.fails(1, quick), "pass --data-dir");
    assert!(!desk.read("runs/quick/report.html").contains("starter"));
}

#[test]
fn a_preset_names_the_setting_that_its_folder_was_made_with() {
    let desk = Desk::new();
    let data = "--model llama --data quiz.jsonl --limit 12 --out mine";
    desk.ok(&format!("run {data} --prompt sentence --max-new-tokens 16"));
    let quick = format!("run --preset quick {data} --seeds 1");
    assert_has(&desk.fails(1, &quick), "made with \"sentence\"");
    assert_has(
        &desk
            .ok(&format!("{quick} --prompt sentence --max-new-tokens 16"))
            .err,
        "already done",
    );
}

#[test]
fn quick_leaves_another_study_alone_and_takes_the_next_free_name() {
    let desk = Desk::new();
    let data = "--model llama --data quiz.jsonl --limit 12";
    desk.ok(&format!("run {data} --sample all --out runs/quick"));
    desk.ok(&format!("run {data} --prompt sentence --out runs/quick-2"));
    let before = ["runs/quick", "runs/quick-2"].map(|run| desk.files(run));
    for is_resumed in [false, true] {
        let said = desk.ok(&format!("run --preset quick {data}"));
        assert_has(&said.out, "runs/quick-3/report.html");
        assert_eq!(said.err.contains("already done"), is_resumed);
    }
    assert!(before == ["runs/quick", "runs/quick-2"].map(|run| desk.files(run)));
    let settings = &desk.json("runs/quick-3/manifest.json")["settings"];
    assert_eq!(settings["extraction"]["prompt"], "short");
    assert_eq!(settings["probing"]["sample"], "balanced");
    assert_eq!(settings["reporting"]["seeds"], 3);
}

#[test]
fn a_folder_named_like_the_starter_set_is_not_called_model_written() {
    let desk = Desk::new();
    desk.write_lines("starter-2024/part.jsonl", desk.quiz());
    desk.ok("run --model llama --data starter-2024 --experiments answer_accuracy --out run");
    assert!(
        !desk
            .read("run/figures/answer_accuracy.svg")
            .contains("model-written")
    );
}

#[test]
fn the_room_for_replies_is_measured_after_the_whole_prompt() {
    let desk = Desk::empty();
    desk.add_model("llama", "llama");
    let row =
        json!({"question": "Who built it?", "answers": ["x"], "passage": "a river ".repeat(150)});
    desk.write_lines("one.jsonl", &[row]);
    let study = "run --model llama --data one.jsonl --prompt plain --max-new-tokens 1900 --dry-run --out run";
    desk.ok(study);
    let said = desk.fails(2, &format!("{study} --context-field passage"));
    assert_has(&said, "--max-new-tokens is 1900");
}
