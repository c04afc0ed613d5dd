//! Flags, study files, exit codes and the smaller commands.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn wrong_usage_exits_with_2_and_writes_nothing() {
    let desk = Desk::new();
    desk.write("typo.toml", "models = ['llama']\nlimt = 3\n");
    for (line, message) in [
        ("run --data quiz.jsonl --out run", "--model"),
        ("run --model llama --data quiz.jsonl", "--out"),
        ("run --preset slow", "quick"),
        (
            "run typo.toml --out run",
            "typo.toml, line 2: unknown field `limt`",
        ),
        ("run --preset quick --out run --limit 0", "`limit`"),
        ("run --preset quick --out run --shard 3/3", "I/N"),
        (
            "run --preset quick --out run --experiments magic",
            "probe_auroc",
        ),
        (
            "run --model llama --data quiz.jsonl --out run --prompt terse",
            "plain",
        ),
    ] {
        assert_has(&desk.fails(2, line), message);
    }
    assert!(!desk.path("run").exists());
}

#[test]
fn flags_override_a_study_file() {
    let desk = Desk::new();
    desk.write("s.toml", "models = ['llama']\ndata = ['quiz.jsonl']\nlimit = 9\nseed = 4\nout = 'run'\nknockout = 'mask'\n");
    desk.ok("run s.toml --limit 3");
    let manifest = desk.json("run/manifest.json");
    assert_eq!(
        (
            &manifest["seed"],
            &manifest["settings"]["extraction"]["knockout"]
        ),
        (&json!(4), &json!("mask"))
    );

    let asked = desk.parquet("run/tables/questions.parquet");
    let shown = desk.ok("data quiz.jsonl --limit 3 --seed 4").out;
    let shown: Vec<Value> = shown
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(asked.len(), 3);
    assert!(
        asked
            .iter()
            .map(|row| &row["id"])
            .eq(shown.iter().map(|row| &row["id"]))
    );
}

#[test]
fn out_never_touches_a_folder_that_is_not_a_run() {
    let desk = Desk::new();
    desk.write("thesis/report.html", "mine");
    desk.write("site/manifest.json", r#"{"name": "my app"}"#);
    for out in ["thesis", "site", "quiz.jsonl"] {
        assert_has(
            &desk.fails(1, &format!("{STUDY} --out {out}")),
            "not a truthpath",
        );
        assert_has(&desk.fails(1, &format!("report {out}")), "not a truthpath");
    }
    assert_eq!(desk.read("thesis/report.html"), "mine");
    for folder in ["thesis", "site"] {
        assert_eq!(desk.path(folder).read_dir().unwrap().count(), 1);
    }
}

#[test]
fn the_readers_flags_reach_the_reader_and_bad_rows_are_counted() {
    let desk = Desk::new();
    desk.write(
        "q.csv",
        "ask,gold\nWho built it?,Ann|Bo\n,Cy\nWho sold it?,007\n",
    );
    let flags = "--question-field ask --answer-field gold --answer-separator |";
    assert_has(&desk.fails(1, &format!("data q.csv {flags}")), "line 3");
    let said = desk.ok(&format!("data q.csv {flags} --skip-bad-rows"));
    let answers: Vec<_> = said
        .out
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["answers"].take())
        .collect();
    assert_eq!(answers, [json!(["Ann", "Bo"]), json!(["007"])]);
    desk.ok(&format!(
        "run --model llama --data q.csv {flags} --skip-bad-rows --out run"
    ));
    assert_eq!(desk.parquet("run/tables/counts.parquet")[0]["bad_rows"], 1);
}

#[test]
fn data_shows_a_split_without_answers_that_a_study_refuses() {
    let desk = Desk::new();
    desk.write("test.csv", "question\nWho built it?\n");
    let said = desk.ok("data test.csv");
    assert_has(&said.out, r#""answers":[]"#);
    assert_has(&said.err, "A study would refuse this");
    assert_has(
        &desk.fails(1, "run --model llama --data test.csv --out run"),
        "no row has a gold answer",
    );

    desk.write(
        "gap.csv",
        "question,answer\nWho built it?,Ann\nWho sold it?,\n",
    );
    assert_has(&desk.fails(1, "data gap.csv"), "line 3");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let desk = Desk::new();
    for line in [
        "data starter",
        "completions bash",
        &format!("{STUDY} --limit 4 --out run"),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = desk
            .command(line)
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .status()
            .unwrap();
        assert!(status.success(), "{line}: {status}");
    }
    assert!(desk.path("run/report.html").exists());
}

#[test]
fn extract_names_a_bad_line_and_keeps_the_old_file() {
    let desk = Desk::new();
    let extract = "extract --model llama --input in.jsonl --out x.safetensors";
    desk.write("x.safetensors", "old");
    for (line, message) in [
        ("{}", "the row has no fields"),
        (
            r#"{"text": "a", "tokens": [1]}"#,
            "either `text` or `tokens`",
        ),
        (r#"{"tokens": []}"#, "no tokens"),
        (r#"{"tokens": [1, 999]}"#, "token 999"),
        (r#"{"tokens": [1, 2], "position": 2}"#, "`position` is 2"),
        (
            r#"{"tokens": [1, 2], "knockout": [7]}"#,
            "`knockout` holds 7",
        ),
        ("{", "column 1"),
    ] {
        desk.write("in.jsonl", format!("{{\"text\": \"fine\"}}\n{line}\n"));
        let error = desk.fails(1, extract);
        assert_has(&error, "in.jsonl: line 2: ");
        assert_has(&error, message);
    }
    assert_eq!(desk.read("x.safetensors"), "old");
    desk.write("in.jsonl", r#"{"text": "fine"}"#);
    for (out, message) in [
        ("in.jsonl", "it is the input"),
        ("llama", "it is no plain file"),
    ] {
        assert_has(
            &desk.fails(1, &extract.replace("x.safetensors", out)),
            message,
        );
    }
}

#[test]
fn extract_names_the_keys_that_it_does_not_read() {
    let desk = Desk::new();
    let extract = "extract --model llama --input in.jsonl --out x.safetensors";
    desk.write("in.jsonl", r#"{"tokens": [1, 2], "knockouts": [0]}"#);
    assert_has(&desk.ok(extract).err, "unused: `knockouts`");
    desk.write(
        "in.jsonl",
        r#"{"tokens": [1, 2], "prompt": "a", "label": 1}"#,
    );
    assert_has(&desk.ok(extract).err, "unused: `prompt`, `label`");
    desk.write("in.jsonl", r#"{"text": "a b", "tokens": ["a", "b"]}"#);
    let by_name = desk.ok(&format!("{extract} --text-field text"));
    assert_has(&by_name.err, "unused: `tokens`");
    desk.write("in.jsonl", r#"{"tokens": [1, 2], "knockout": [0, 1]}"#);
    assert!(!desk.ok(extract).err.contains("unused"));
}

#[test]
fn extract_keeps_input_order_across_batches() {
    let desk = Desk::new();
    let line = |i: usize| json!({"tokens": [1, 2 + i % 7, 3], "knockout": if i % 7 == 1 { vec![0] } else { vec![] }});
    desk.write_lines("in.jsonl", &(0..300).map(line).collect::<Vec<_>>());
    desk.ok("extract --model llama --input in.jsonl --out x.safetensors");
    for site in ["attn_out", "mlp_out", "resid_post"] {
        let (_, values) = desk.tensor("x.safetensors", site);
        let rows: Vec<_> = values.chunks(LAYERS * WIDTH).collect();
        let close = |a: &[f32], b: &[f32]| {
            a.iter()
                .zip(b)
                .all(|(a, b)| (a - b).abs() <= 1e-4 * (1.0 + b.abs()))
        };
        assert_eq!(rows.len(), 300);
        for (i, row) in rows.iter().enumerate() {
            assert!(
                close(row, rows[i % 7]) && !close(row, rows[(i + 1) % 7]),
                "{site}, row {i}"
            );
        }
    }
}

#[test]
fn a_dry_run_writes_nothing_and_foretells_the_disk() {
    let desk = Desk::new();
    let study = "run --model llama --data starter --sites attn_out,mlp_out,resid_post --out run";
    let plan = desk.ok(&format!("{study} --dry-run")).out;
    assert_has(&plan, "memory on cpu");
    assert_has(&plan, "time: roughly");
    assert!(!desk.path("run").exists());

    desk.ok(study);
    let written = desk.files("run").values().map(Vec::len).sum::<usize>() as f64 / 1e6;
    let (_, disk) = plan.split_once("Disk: ").unwrap();
    let foretold: f64 = disk.split_once(" MB").unwrap().0.parse().unwrap();
    assert!(
        (foretold / written - 1.0).abs() < 0.2,
        "{foretold} MB against {written} MB"
    );
    assert_has(
        &desk.ok(&format!("{study} --dry-run")).out,
        "No question is left",
    );
}
