//! `bench` and `doctor`.

use serde_json::Value;

use crate::support::{Desk, STUDY, assert_has};

#[test]
fn bench_does_the_work_of_a_run() {
    let desk = Desk::new();
    let said =
        desk.ok("bench --model llama --data quiz.jsonl --limit 20 --json --answers a.parquet");
    let found: Value = serde_json::from_str(&said.out).unwrap();
    assert_eq!(found["questions"], 20);
    assert!(found["knockout"]["tokens"].as_u64().unwrap() > 20);

    desk.ok(&format!("{STUDY} --out run"));
    let run = desk.parquet("run/tables/questions.parquet");
    let answers = desk.parquet("a.parquet");
    assert_eq!(answers.len(), 20);
    for answer in answers {
        let same = run.iter().find(|row| row["id"] == answer["id"]).unwrap();
        assert_eq!(answer["reply"], same["reply"]);
    }
}

#[test]
fn bench_counts_shared_tokens_once() {
    let said = Desk::new().ok("bench --model llama --layers 1 --limit 2 --json");
    let found: Value = serde_json::from_str(&said.out).unwrap();
    // A prefix of 56, questions of 12 and 19 with their second token as first key, replies of 1 and 6.
    assert_eq!(found["prefill"]["tokens"], 56 + 12 + 19);
    assert_eq!(found["decode"]["tokens"], 1 + 6);
    assert_eq!(found["knockout"]["tokens"], (10 + 1) + (17 + 6));
    assert_eq!(found["random_weights"], true);
}

#[test]
fn bench_refuses_what_it_cannot_measure() {
    let desk = Desk::new();
    assert!(
        desk.fails(2, "bench --shape llama-9")
            .contains("llama-3-70b")
    );
    assert!(
        desk.fails(2, "bench --shape llama-3-8b --layers 0")
            .contains("layers")
    );
    assert!(
        desk.fails(2, "bench --model llama --limit 0")
            .contains("limit")
    );
}

#[test]
fn doctor_passes_offline_and_fails_without_the_device() {
    let desk = Desk::new();
    let said = desk.ok("doctor --device cpu").out;
    assert!(
        said.contains("ok    results") && said.contains("note  hub"),
        "{said}"
    );
    let missing = desk.command("doctor --device cuda:999").output().unwrap();
    assert_eq!(missing.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&missing.stdout).contains("FAIL"));
}

#[test]
fn the_doctor_checks_a_model() {
    let desk = Desk::empty();
    desk.add_model("llama", "llama");
    let said = desk.ok("doctor --device cpu --model llama").out;
    assert_has(&said, "Q: What is the capital of Japan?");
    assert_has(&said, "<|start_header_id|>");
    assert_has(&said, "ok    model      llama loads: 3 layers");
    assert_has(&said, "ok    layers");
    assert_eq!(said.matches(" reply  ").count(), 3, "{said}");

    std::fs::remove_file(desk.path("llama/model.safetensors")).unwrap();
    let broken = desk.command("doctor --device cpu --model llama").output();
    let said = crate::support::ended(1, broken.unwrap()).out;
    assert_has(&said, "FAIL  model");
    assert_has(&said, "model.safetensors");
}

#[test]
fn a_study_takes_the_fastest_precision_and_extract_stays_in_f32() {
    let desk = Desk::new();
    let said = desk.ok("bench --model llama --layers 1 --limit 2 --json");
    let fastest = serde_json::from_str::<Value>(&said.out).unwrap()["dtype"].clone();
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vnni")
        || (is_x86_feature_detected!("avx2") && !is_x86_feature_detected!("avx512f"))
    {
        assert_eq!(fastest, "int16");
    }
    let study = format!("{STUDY} --limit 8 --experiments probe_auroc");
    // The last run has no flag, and keeps the precision of its folder.
    for (flags, expected) in [
        ("--out a", fastest),
        ("--out b --dtype f32", "f32".into()),
        ("--out b --experiments answer_only", "f32".into()),
    ] {
        desk.ok(&format!("{study} {flags}"));
        let manifest = desk.json(&format!("{}/manifest.json", &flags[6..7]));
        assert_eq!(manifest["models"][0]["dtype"], expected);
    }
    desk.write("texts.txt", "Where is Lima?\n");
    let said = desk.ok("extract --model llama --input texts.txt --out x.safetensors");
    assert_has(&said.err, "on cpu in f32");
}
