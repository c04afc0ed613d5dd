//! `extract` on texts as they stand.

use std::fs::{self, File};

use safetensors::SafeTensors;
use serde_json::{Value, json};
use truthpath_model::{Checkpoint, Hub, Tokenizer};

use crate::knockouts::{expected, facts};
use crate::probe::{COINS, PROBE, desk};
use crate::support::*;

pub const EXTRACT: &str = "extract --model llama --out x.safetensors --input";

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

pub fn rows(desk: &Desk, site: &str) -> Vec<Vec<f32>> {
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
