//! `probe` on labelled texts.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::extract::{EXTRACT, rows};
use crate::outputs::twenty_kills;
use crate::support::*;

pub const COINS: usize = 12;
pub const PROBE: &str =
    "probe --model llama --data order.csv --text-field claim --label-field truth --dtype f32";

/// Each pair of claims has the same words and length, and only their order gives the truth.
/// The coins have nothing to do with the text.
pub fn desk() -> Desk {
    let desk = Desk::new();
    let mut random = ChaCha8Rng::seed_from_u64(4);
    let mut table = String::from("id,claim,truth,year");
    table.extend((0..COINS).map(|coin| format!(",coin{coin}")));
    for year in 1800..1860 {
        for (order, truth) in [("river then tower", "TRUE"), ("tower then river", "no")] {
            table += &format!("\n{truth}-{year},In {year} {order},{truth},{year}");
            table.extend((0..COINS).map(|_| [",heads", ",tails"][random.random_range(0..2)]));
        }
    }
    desk.write("order.csv", table + "\n");
    desk
}

fn measure(desk: &Desk, name: &str) -> Vec<[f64; 3]> {
    let rows = desk
        .parquet("out/controls.parquet")
        .into_iter()
        .filter(|row| row["measure"] == name);
    rows.map(|row| ["value", "ci_low", "ci_high"].map(|part| row[part].as_f64().unwrap()))
        .collect()
}

#[test]
fn probe_finds_a_planted_difference_that_its_controls_miss() {
    let desk = desk();
    let said = desk.ok(&format!(
        "{PROBE} --group-field year --sites resid_post,mlp_out --out out"
    ));
    assert_has(&said.err, "text from `claim`; label from `truth`");
    assert_has(
        &said.err,
        "60 of 120 texts are positive, with the labels `true` (60), and the others have `no` (60)",
    );
    assert_has(&said.out, "resid_post beats the words alone");
    let aurocs = desk.parquet("out/probe_auroc.parquet");
    assert_eq!(aurocs.len(), 2 * LAYERS);
    assert!(
        aurocs
            .iter()
            .all(|row| row["auroc"].as_f64().unwrap() > 0.95)
    );
    assert_eq!(measure(&desk, "words_auroc")[0][0], 0.5);
    let shuffled = measure(&desk, "shuffled_auroc");
    assert!(
        shuffled.len() == 2 * LAYERS && shuffled.iter().all(|found| (found[0] - 0.5).abs() < 0.12)
    );
    assert_has(&desk.read("out/probe_auroc.svg"), "Shuffled labels");
    let scores = desk.parquet("out/scores.parquet");
    assert!(
        scores
            .chunks(2)
            .all(|pair| pair[0]["fold"] == pair[1]["fold"])
    );

    // The directions apply to what `extract` gives.
    desk.ok(&format!("{EXTRACT} order.csv --text-field claim"));
    for site in ["resid_post", "mlp_out"] {
        let [weights, bias, difference] = ["weights", "bias", "mean_difference"].map(|part| {
            desk.tensor("out/directions.safetensors", &format!("{site}.{part}"))
                .1
        });
        let mut expected = vec![0.0; LAYERS * WIDTH];
        for (row, sign) in rows(&desk, site).iter().zip([1.0, -1.0].iter().cycle()) {
            expected
                .iter_mut()
                .zip(row)
                .for_each(|(sum, value)| *sum += sign * value / 60.0);
            for (layer, values) in row.chunks(WIDTH).enumerate() {
                let dot: f32 = values
                    .iter()
                    .zip(&weights[layer * WIDTH..])
                    .map(|(a, b)| a * b)
                    .sum();
                assert!((dot + bias[layer]) * sign > 0.0);
            }
        }
        assert!(relative_error(&difference, &expected) < 1e-4);
    }
}

#[test]
fn probe_finds_nothing_in_a_coin_and_its_aurocs_are_those_of_its_scores() {
    let desk = desk();
    // On 120 texts one coin's AUROC strays by 0.09, so the mean of these strays by 0.025.
    let aurocs = (0..COINS).map(|coin| {
        let probe = PROBE.replace("truth", &format!("coin{coin}"));
        let said = desk.ok(&format!("{probe} --control-layers 0 --out out"));
        assert_has(&said.out, "the positive label is \"tails\"");
        measure(&desk, "chosen_layer_auroc")[0][0]
    });
    let mean = aurocs.sum::<f64>() / COINS as f64;
    assert!((mean - 0.5).abs() < 0.06, "{mean}");

    let scores = desk.parquet("out/scores.parquet");
    for (layer, row) in desk.parquet("out/probe_auroc.parquet").iter().enumerate() {
        let of_fold = |fold: usize| {
            let [right, wrong] = [true, false].map(|label| {
                let rows = scores
                    .iter()
                    .filter(|row| row["fold"] == fold && row["label"] == label);
                Vec::from_iter(rows.map(|row| row["p"][layer].as_f64().unwrap()))
            });
            let wins = right.iter().map(|a| wrong.iter().filter(|b| a > b).count());
            wins.sum::<usize>() as f64 / (right.len() * wrong.len()) as f64
        };
        let counted = (0..5).map(of_fold).sum::<f64>() / 5.0;
        assert!((counted - row["auroc"].as_f64().unwrap()).abs() < 1e-9);
    }
}

#[test]
fn probe_refuses_labels_that_are_not_two_classes_before_it_loads_the_model() {
    let desk = desk();
    let by_year = PROBE.replace("truth", "year");
    desk.write("mine/probe.json", "{}");
    for (line, fault) in [
        (format!("{by_year} --out out"), "pass --positive"),
        (format!("{by_year} --positive 1700 --out out"), "`1800` (2)"),
        (
            format!("{by_year} --positive 1800 --out out"),
            "2 of 120 texts",
        ),
        (
            format!("{PROBE} --group-field place --out out"),
            "no row has `place`",
        ),
        (
            "probe --model llama --data quiz.jsonl --out out".into(),
            "--label-field",
        ),
        (format!("{PROBE} --out mine"), "mine/probe.json: it is not"),
    ] {
        let said = desk.fails(1, &line);
        assert_has(&said, fault);
        assert!(!said.contains("Loading") && !desk.path("out").exists());
    }
}

#[test]
fn twenty_kills_of_probe_leave_the_old_results_or_the_new_ones() {
    let line =
        |seed| format!("{PROBE} --limit 24 --folds 3 --control-layers 0 --seed {seed} --out out");
    let landmarks = [
        ".truthpath.partial/activations.safetensors",
        ".truthpath.partial/new/probe_auroc.svg",
        ".truthpath.partial/current",
        ".truthpath.partial/old/directions.safetensors",
    ];
    twenty_kills(&desk(), [0, 1].map(line), &landmarks);
}

#[test]
fn probe_shows_a_set_whose_labels_are_backwards() {
    let desk = Desk::new();
    let set = |first: usize, backwards: bool| {
        let row = |i: usize| {
            format!(
                "Place {i} is {},{}\n",
                ["wet", "dry"][i % 2],
                (i % 2 == 1) != backwards
            )
        };
        String::from_iter(
            ["statement,label\n".to_owned()]
                .into_iter()
                .chain((first..first + 40).map(row)),
        )
    };
    desk.write("plain.csv", set(0, false));
    desk.write("backwards.csv", set(40, true));
    desk.write("overlapping.csv", set(30, false));
    let probe = "probe --model llama --data plain.csv --control-layers 0 --out o";
    let said = desk
        .ok(&format!("{probe} --test backwards.csv overlapping.csv"))
        .out;
    assert_has(&said, "Trained on");
    let table = desk.parquet("o/transfer.parquet");
    assert_eq!(table.len(), 9 * LAYERS);
    for row in &table {
        let [source, target] = ["trained_on", "tested_on"].map(|name| row[name].as_str().unwrap());
        let agree = (source == "backwards") == (target == "backwards");
        assert!(
            (row["auroc"].as_f64().unwrap() - f64::from(agree)).abs() < 0.02,
            "{row}"
        );
        if [source, target] == ["plain", "overlapping"] {
            assert_eq!(row["n"], 40);
        }
    }
    desk.ok(probe);
    assert!(!desk.path("o/transfer.csv").exists() && desk.path("o/controls.csv").exists());
}

#[test]
fn a_probe_is_not_tested_on_a_subject_that_it_has_memorised() {
    let desk = Desk::new();
    let set = |opening: &str, flips: bool| {
        let row = |number: usize| {
            let town = &sha256(&number.to_le_bytes())[..3];
            format!(
                "{opening}The town is {town},{town},{}\n",
                number.is_multiple_of(2) != flips
            )
        };
        format!("text,town,label\n{}", String::from_iter((0..80).map(row)))
    };
    desk.write("plain.csv", set("", false));
    desk.write("negated.csv", set("No. ", true));
    let [unknown, known] = ["", " --group-field town"].map(|flag| {
        desk.ok(&format!("probe --model llama --data plain.csv --test negated.csv --control-layers 0 --out o{flag}"));
        let table = desk.parquet("o/transfer.parquet");
        let across = table.iter().filter(|row| row["trained_on"] != row["tested_on"]);
        across.map(|row| row["auroc"].as_f64().unwrap()).sum::<f64>() / (2 * LAYERS) as f64
    });
    assert!(
        unknown < 0.35 && (known - 0.5).abs() < 0.1,
        "{unknown}, {known}"
    );
}
