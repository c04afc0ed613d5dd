use serde_json::Value;

use crate::labelled::{assert_near, auroc, desk, lines, numbers, rows};
use crate::support::{Desk, assert_has, assert_kept};

const RUN: &str =
    "run --model llama --experiments detection --gradient-sample 8000 --out run --data";
const METHODS: usize = 21;

fn select(rows: &[Value], wanted: &[(&str, &str)]) -> Vec<Value> {
    let fits = |row: &&Value| wanted.iter().all(|(column, value)| row[column] == *value);
    rows.iter().filter(fits).cloned().collect()
}

fn rows_of(desk: &Desk, dataset: &str) -> Vec<Value> {
    let table = desk.parquet("run/tables/detection.parquet");
    select(&table, &[("dataset", dataset), ("measure", "auroc")])
}

fn aurocs(desk: &Desk, dataset: &str) -> Vec<Value> {
    let rows = rows_of(desk, dataset);
    assert_eq!(rows.len(), METHODS);
    rows
}

#[test]
fn the_comparison_agrees_with_its_scores_and_with_train_and_grows_without_redoing() {
    let desk = desk();
    desk.ok(&format!("{RUN} labelled.jsonl"));
    let first = desk.seals("run/results");
    // The same rule on other questions, and 20 questions that both have.
    desk.write_lines(
        "more.jsonl",
        &[rows(150, 0.1, 2), rows(20, 0.1, 1)].concat(),
    );
    desk.ok(&format!("{RUN} labelled.jsonl more.jsonl"));
    assert_kept(&first, &desk.seals("run/results"));

    let table = aurocs(&desk, "labelled");
    let of = |method| numbers(&select(&table, &[("method", method)]), "value")[0];
    let steps = ["", "-p_true", "-mlp", "-semantic_entropy", "-pr"];
    let scores = steps
        .map(|step| {
            desk.parquet(&format!(
                "run/results/llama/labelled/detection{step}/held_out.parquet"
            ))
        })
        .concat();
    let in_fold = |method, fold| -> Vec<_> {
        let own = select(&scores, &[("method", method)]).into_iter();
        own.filter(|row| row["fold"] == fold).collect()
    };
    for row in &table {
        let method = row["method"].as_str().unwrap();
        let folds = (0..5).map(|fold| in_fold(method, fold));
        let mean = folds
            .map(|rows| auroc(&numbers(&rows, "p_correct"), &rows))
            .sum::<f64>()
            / 5.0;
        let stated = ["value", "vs_probe", "vs_literature"].map(|name| row[name].as_f64().unwrap());
        assert_near(
            &stated,
            &[mean, mean - of("probe"), mean - of("literature_probe")],
            1e-9,
        );
    }
    let trials = desk.parquet("run/passes/llama/labelled/p_true/00000/trials.parquet");
    let log_prob = |word: &str, id: &Value| -> f64 {
        let trial = trials
            .iter()
            .find(|row| row["id"] == *id && row["reply"] == word);
        let logs = trial.unwrap()["token_log_probs"].as_array().unwrap();
        logs.iter().map(|log| log.as_f64().unwrap()).sum()
    };
    let judged = in_fold("p_true", 0);
    let odds = |row: &Value| log_prob(" True", &row["id"]) - log_prob(" False", &row["id"]);
    assert_eq!(
        auroc(&Vec::from_iter(judged.iter().map(odds)), &judged),
        auroc(&numbers(&judged, "p_correct"), &judged)
    );
    assert!(of("mlp_probe") > 0.75);
    let samples = desk.parquet("run/passes/llama/labelled/samples/00000/trials.parquet");
    let replies = Vec::from_iter(samples[..10].iter().map(|trial| &trial["reply"]));
    assert!(samples.len() == 10 * 250 && replies.iter().any(|reply| *reply != replies[0]));
    for (method, passes) in [("probe", 1), ("p_true", 2), ("semantic_entropy", 11)] {
        assert_eq!(select(&table, &[("method", method)])[0]["passes"], passes);
    }
    let means = aurocs(&desk, "(mean)");
    let [own, more, mean] =
        [&table, &aurocs(&desk, "more"), &means].map(|rows| numbers(rows, "value"));
    assert_near(
        &mean,
        &Vec::from_iter(own.iter().zip(more).map(|(a, b)| (a + b) / 2.0)),
        1e-9,
    );
    let paired = &select(&means, &[("method", "probe")])[0];
    assert!(paired["vs_probe"] == 0.0 && paired["vs_probe_low"].is_null());

    for method in ["probe", "ensemble", "mop", "pr"] {
        assert!(of(method) > 0.75, "{method}");
        desk.ok(&format!(
            "train --run run --data labelled --method {method} --out d"
        ));
        let trained = numbers(&lines(&desk.read("d/held_out.jsonl")), "p_correct");
        assert_near(&trained, &numbers(&in_fold(method, 0), "p_correct"), 0.01);
    }

    let transfers = desk.parquet("run/tables/detection_transfer.parquet");
    let cell = |trained, tested| {
        select(
            &transfers,
            &[
                ("trained_on", trained),
                ("dataset", tested),
                ("method", "probe"),
            ],
        )
        .remove(0)
    };
    assert_eq!(transfers.len(), 2 * 2 * 4);
    assert_eq!(cell("labelled", "labelled")["auroc"], of("probe"));
    for (trained, tested, unseen) in [("labelled", "more", 150), ("more", "labelled", 230)] {
        assert_eq!(cell(trained, tested)["n"], unseen);
        assert!(cell(trained, tested)["auroc"].as_f64().unwrap() > 0.75);
    }

    let (tables, figures) = (desk.files("run/tables"), desk.files("run/figures"));
    assert_eq!(
        figures
            .keys()
            .filter(|name| name.to_string_lossy().starts_with("detection"))
            .count(),
        5 * 3
    );
    for gone in ["llama", "run/chunks", "run/tables", "run/figures"] {
        std::fs::remove_dir_all(desk.path(gone)).unwrap();
    }
    desk.ok("report run");
    assert!(tables == desk.files("run/tables") && figures == desk.files("run/figures"));
    assert_has(&desk.read("run/report.html"), "MoP, random gate");
}

#[test]
fn with_shuffled_labels_every_method_is_at_chance() {
    let desk = desk();
    desk.write_lines("noise.jsonl", &rows(900, 0.5, 3));
    desk.ok(&format!("{RUN} noise.jsonl"));
    // One standard deviation is 0.02.
    assert_near(
        &numbers(&aurocs(&desk, "noise"), "value"),
        &[0.5; METHODS],
        0.06,
    );
}

#[test]
fn a_method_without_scores_has_a_reason() {
    let desk = desk();
    desk.ok(&format!(
        "{RUN} labelled.jsonl starter-arts --limit 100 --positions reply_last"
    ));
    let [arts, labelled] = ["starter-arts", "labelled"].map(|dataset| rows_of(&desk, dataset));
    assert_eq!([arts.len(), labelled.len()], [METHODS - 1; 2]);
    assert_has(
        &desk.read("run/report.html"),
        "make answer_last the first position (pr)",
    );
    for row in arts {
        assert_has(row["reason"].as_str().unwrap(), "replies are correct");
    }
    for row in labelled {
        assert!(row["value"].is_f64() && row["reason"].is_null(), "{row}");
    }
    let transfers = desk.parquet("run/tables/detection_transfer.parquet");
    assert!(
        transfers
            .iter()
            .all(|row| row["auroc"].is_null() != row["reason"].is_null())
    );

    // `report` redoes what needs no model, and says what does.
    std::fs::remove_dir_all(desk.path("run/results")).unwrap();
    let said = desk.ok("report run");
    assert!(!said.err.contains("Loading"));
    assert_has(&said.err, "it needs the model");
    assert_has(
        &desk.read("run/report.html"),
        "it has not been computed yet (pr)",
    );
}

#[test]
fn a_training_of_pr_that_is_cut_short_gets_no_row() {
    let desk = desk();
    desk.ok(&format!("{} labelled.jsonl", RUN.replace("8000", "1200")));
    assert_eq!(rows_of(&desk, "labelled").len(), METHODS - 1);
    assert_has(
        &desk.read("run/report.html"),
        "still falling after 60 steps",
    );
}
