//! `extract` and `probe` on texts as they stand.

use std::fs::{self, File};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use safetensors::SafeTensors;
use serde_json::{Value, json};
use truthpath_model::{Checkpoint, Hub, Tokenizer};

use crate::knockouts::{expected, facts};
use crate::outputs::twenty_kills;
use crate::support::*;

const EXTRACT: &str = "extract --model llama --out x.safetensors --input";
const COINS: usize = 12;
const PROBE: &str =
    "probe --model llama --data order.csv --text-field claim --label-field truth --dtype f32";

fn ids(desk: &Desk) -> Value {
    metadata(desk, "ids")
}

fn metadata(desk: &Desk, key: &str) -> Value {
    let bytes = fs::read(desk.path("x.safetensors")).unwrap();
    let (_, header) = SafeTensors::read_metadata(&bytes).unwrap();
    serde_json::from_str(&header.metadata().as_ref().unwrap()[key]).unwrap()
}

fn tokenizer(desk: &Desk) -> Tokenizer {
    let checkpoint = Checkpoint::open(desk.path("llama"), &Hub::from_vars(|_| None));
    checkpoint.unwrap().tokenizer().unwrap()
}

fn rows(desk: &Desk, site: &str) -> Vec<Vec<f32>> {
    let (_, values) = desk.tensor("x.safetensors", site);
    values.chunks(LAYERS * WIDTH).map(<[f32]>::to_vec).collect()
}

#[test]
fn extract_reads_a_table_or_standard_input_and_keeps_the_ids() {
    let desk = Desk::new();
    let text = "The tower, in Peru";
    desk.write_lines(
        "in.jsonl",
        &[
            json!({"text": text, "position": 2, "knockout": [0, 1]}),
            json!({"text": text}),
        ],
    );
    desk.ok(&format!("{EXTRACT} in.jsonl"));
    let expected = rows(&desk, "mlp_out");
    assert_eq!(ids(&desk), json!(["1", "2"]));

    desk.write(
        "in.csv",
        format!("id,line,position,knockout\nb7,\"{text}\",2.0,\"[0, 1]\"\n007,\"{text}\",,\n"),
    );
    for input in ["in.csv", "-"] {
        let mut command = desk.command(&format!("{EXTRACT} {input} --text-field line"));
        command.stdin(File::open(desk.path("in.csv")).unwrap());
        assert_has(&ended(0, command.output().unwrap()).err, "text from `line`");
        assert_eq!(rows(&desk, "mlp_out"), expected);
        assert_eq!(ids(&desk), json!(["b7", "007"]));
    }
}

#[test]
fn words_and_negative_positions_mean_their_tokens() {
    let desk = Desk::new();
    let tokenizer = tokenizer(&desk);
    let count = |text: &str| tokenizer.encode(text).unwrap().len();
    let text = "In Peru or Perugia, Peru is far away";
    let first = count("In")..count("In Peru");
    let keys: Vec<_> = first
        .chain(count("In Peru or Perugia,")..count("In Peru or Perugia, Peru"))
        .collect();
    let back: Vec<_> = keys
        .iter()
        .map(|&key| key as i64 - count(text) as i64)
        .collect();
    desk.write_lines(
        "in.jsonl",
        &[
            json!({"text": text, "position": count(text) - 2, "knockout": keys}),
            json!({"text": text, "position": -2, "knockout": back}),
            json!({"text": text, "position": -2, "knockout": ["Peru"]}),
            json!({"text": text, "position": -2, "knockout": "Peru"}),
            json!({"text": text, "position": -2, "knockout": [-1]}),
        ],
    );
    assert_has(
        &desk.ok(&format!("{EXTRACT} in.jsonl")).err,
        "changes nothing: 1 (first at line 5)",
    );
    let rows = rows(&desk, "resid_post");
    assert!(rows[1..4].iter().all(|row| *row == rows[0]) && rows[4] != rows[0]);
    assert_eq!(
        metadata(&desk, "knockout"),
        json!([keys, keys, keys, keys, []])
    );

    for (row, fault) in [
        (json!({"text": text, "knockout": ["Per"]}), "whole words"),
        (
            json!({"tokens": [1, 2], "knockout": ["Peru"]}),
            "need a `text`",
        ),
        (json!({"tokens": [1, 2], "position": -3}), "-2 to -1"),
    ] {
        desk.write_lines("in.jsonl", &[row, json!({"id": "fine", "text": text})]);
        assert_has(&desk.fails(1, &format!("{EXTRACT} in.jsonl")), fault);
        assert_has(
            &desk.ok(&format!("{EXTRACT} in.jsonl --skip-bad-rows")).err,
            fault,
        );
        assert_eq!(ids(&desk), json!(["fine"]));
    }
}

#[test]
fn extract_in_chosen_layers_or_heads_matches_pytorch() {
    let desk = facts();
    let tokenizer = tokenizer(&desk);
    let count = |text: &str| tokenizer.encode(text).unwrap().len();
    let text = "Q: What is the capital of Peru?\nA: The capital of Peru is Lima";
    let question_words = ["capital", "Peru"].into_iter().flat_map(|word| {
        let start = text.find(word).unwrap();
        count(text[..start].trim_end())..count(&text[..start + word.len()])
    });
    let row = json!({"text": text, "knockout": Vec::from_iter(question_words)});
    desk.write_lines("in.jsonl", &[row]);
    for (name, flags) in [
        ("masked_layers", "--knockout mask --knockout-layers 1-2"),
        ("layers_1-1", "--knockout-layers 1"),
        ("heads", "--knockout-heads 2.3,0.1,2.2"),
    ] {
        desk.ok(&format!("{EXTRACT} in.jsonl {flags}"));
        let error = relative_error(&rows(&desk, "mlp_out")[0], &expected(&desk, 0, name));
        assert!(error < 1e-4, "{name}: {error}");
    }
    let beyond = format!("{EXTRACT} in.jsonl --knockout-layers 3");
    assert_has(&desk.fails(2, &beyond), "layers 0 to 2");
    desk.write_lines("in.jsonl", &[json!({"text": text})]);
    let idle = desk.ok(&format!("{EXTRACT} in.jsonl --knockout-layers 1"));
    assert_has(&idle.err, "Nothing is blocked");
}

#[test]
fn knockout_tokens_blocks_a_questions_words_and_says_who_chose_them() {
    let desk = facts();
    let text = "What is the capital of Peru?";
    for (which, words) in [
        ("subject", json!(["Peru"])),
        ("property", json!(["capital"])),
        ("exact", json!(["capital", "Peru"])),
    ] {
        let lines = [
            json!({"text": text, "knockout": words}),
            json!({"text": text, "subject": "Peru", "property": "capital"}),
            json!({"text": text}),
            json!({"text": text, "subject": "Chile", "property": "seat"}),
            json!({"text": text, "knockout": []}),
        ];
        desk.write_lines("in.jsonl", &lines);
        let said = desk.ok(&format!("{EXTRACT} in.jsonl --knockout-tokens {which}"));
        for part in [
            "own `knockout`: 2 (first at line 1)",
            "marked in the data: 1 (first at line 2)",
            "a rule chose: 1 (first at line 3)",
            "a rule chose the blocked words: 1 (first at line 4)",
        ] {
            assert_has(&said.err, part);
        }
        let rows = rows(&desk, "resid_post");
        assert!(rows[1..4].iter().all(|row| *row == rows[0]) && rows[4] != rows[0]);
    }
}

#[test]
fn a_bad_row_is_named_by_its_own_id() {
    let desk = desk();
    let good = desk.read("order.csv");
    let rest = format!("no,1{}", ",heads".repeat(COINS));
    let [empty, too_long] = [0, 3000].map(|words| format!("b7,{},{rest}", "~ ".repeat(words)));
    for command in [
        format!("{EXTRACT} - --text-field claim"),
        format!("{PROBE} --limit 24 --out out").replace("order.csv", "-"),
    ] {
        // The reader refuses the first, and the command the second.
        for (row, cause) in [(&empty, "empty"), (&too_long, "at most")] {
            desk.write("bad.csv", format!("{good}{row}\n"));
            for (flag, code, opening) in [
                ("", 1, "standard input: line 122: "),
                ("--skip-bad-rows", 0, "Skipped line 122: "),
            ] {
                let mut command = desk.command(&format!("{command} {flag}"));
                command.stdin(File::open(desk.path("bad.csv")).unwrap());
                let said = ended(code, command.output().unwrap()).err;
                assert_has(&said, opening);
                assert_has(&said, &format!("{cause} (id `b7`)"));
            }
        }
    }
}

#[test]
fn extract_refuses_a_vast_line_in_little_memory() {
    let desk = Desk::new();
    desk.write(
        "in.jsonl",
        format!("{{\"text\": \"{}", "a".repeat(17 << 20)),
    );
    // Sparse, so it takes no room.
    let file = File::options()
        .write(true)
        .open(desk.path("in.jsonl"))
        .unwrap();
    file.set_len(3 << 30).unwrap();
    let script = format!("ulimit -v 2000000; exec \"$0\" {EXTRACT} in.jsonl");
    let said = ended(
        1,
        desk.program("sh")
            .args(["-c", &script, BINARY])
            .output()
            .unwrap(),
    );
    assert_has(&said.err, "limit of 16 MiB");
}

/// Each pair of claims has the same words and length, and only their order gives the truth.
/// The coins have nothing to do with the text.
fn desk() -> Desk {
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
fn a_formatted_text_is_read_as_its_tokens() {
    let desk = Desk::new();
    let word = &tokenizer(&desk).encode("Hi\n").unwrap()[1..];
    // The fixture's BOS and the end of a turn.
    let tokens = [&[440, 444], word].concat();
    let table = format!(
        "text,tokens\n\"<|begin_of_text|><|eot_id|>Hi\n\",\n\"<|eot_id|>Hi\n\",\n,\"{tokens:?}\"\n"
    );
    desk.write("chat.csv", table);
    desk.ok(&format!("{EXTRACT} chat.csv"));
    let found = desk.tensor("x.safetensors", "resid_post");
    let rows = Vec::from_iter(found.1.chunks(found.1.len() / 3));
    assert!(rows[0] == rows[2] && rows[1] == rows[2]);
}

#[test]
fn extract_takes_sites_layers_a_limit_and_all_positions() {
    let desk = Desk::new();
    let text = "The tower, in Peru";
    let count = tokenizer(&desk).encode_raw(text).unwrap().tokens.len();
    let each = (0..count).map(|position| json!({"text": text, "position": position}));
    desk.write_lines("each.jsonl", &Vec::from_iter(each));
    desk.ok(&format!("{EXTRACT} each.jsonl"));
    let of_layers = |row: &Vec<f32>| [&row[WIDTH..2 * WIDTH], &row[..WIDTH]].concat();
    let expected = ["attn_out", "resid_post"]
        .map(|site| Vec::from_iter(rows(&desk, site).iter().map(of_layers)));

    desk.write_lines(
        "in.jsonl",
        &[
            json!({"text": text, "position": 1}),
            json!({"text": text}),
            json!({"text": "Never read"}),
        ],
    );
    let said = desk.ok(&format!(
        "{EXTRACT} in.jsonl --sites resid_post,attn_out --layers 1,0 --limit 2 --positions all"
    ));
    assert_has(&said.err, "attn_out, resid_post of shape");
    for (site, rows) in ["attn_out", "resid_post"].into_iter().zip(expected) {
        let values = [&rows[..2], &rows].concat().concat();
        assert_eq!(
            desk.tensor("x.safetensors", site),
            (vec![2 + count, 2, WIDTH], values)
        );
    }
    assert_eq!(
        [metadata(&desk, "offsets"), metadata(&desk, "layers")],
        [json!([0, 2, 2 + count]), json!([1, 0])]
    );
    let tokens: Vec<Vec<String>> = serde_json::from_value(metadata(&desk, "tokens")).unwrap();
    assert_eq!(tokens[1].concat(), text);
    assert_has(
        &desk.fails(2, &format!("{EXTRACT} in.jsonl --layers 1-3")),
        "no layer 3",
    );
    desk.ok(&format!("{EXTRACT} in.jsonl --layers 2"));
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
