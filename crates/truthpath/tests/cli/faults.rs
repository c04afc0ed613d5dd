//! Kills, full disks and damaged files.

use std::time::Duration;
use std::{fs, thread};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::*;

#[test]
fn twenty_kills_lose_no_chunk_and_change_no_table() {
    let desk = Desk::new();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let study = "run --model llama --data quiz.jsonl --chunk-size 2 --out run";
    // Each kill falls a random moment after a landmark, so that all stages are hit on any machine.
    let mut landmarks = vec![".lock".to_owned(), "manifest.json".into()];
    landmarks.extend((0..15).map(|kill| {
        format!(
            "chunks/llama/quiz/{:05}",
            4 * kill + random.random_range(0..4)
        )
    }));
    landmarks.extend(["scores", "tables", "figures"].map(String::from));

    let (mut finished, mut interrupted) = (Files::new(), 0);
    for landmark in landmarks {
        let mut process = desk.spawn(study);
        desk.await_path(&format!("run/{landmark}"), &mut process);
        thread::sleep(Duration::from_micros(random.random_range(0..3000)));
        process.kill().unwrap();
        let status = process.wait().unwrap();
        assert!(status.success() || status.code().is_none(), "{status}");
        interrupted += usize::from(!status.success());
        let now = desk.files("run/chunks");
        assert_kept(&finished, &now);
        finished = now;
    }
    assert!(interrupted > 0);
    assert!(!desk.ok(study).err.contains("damaged"));
    assert_kept(&finished, &desk.files("run/chunks"));
    desk.ok(&study.replace("--out run", "--out calm"));
    assert!(desk.files("run/tables") == desk.files("calm/tables"));
}

#[test]
fn a_flipped_byte_in_any_file_is_found_and_mended() {
    let desk = Desk::new();
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let study = format!("{STUDY} --out run");
    desk.ok(&study);
    for (folder, file) in [
        ("chunks/llama/quiz/00003", "activations.safetensors"),
        ("chunks/llama/quiz/00014", "answers.parquet"),
        ("scores/llama/quiz", "scores.parquet"),
    ] {
        let path = desk.path(format!("run/{folder}/{file}"));
        let sound = fs::read(&path).unwrap();
        let mut bytes = sound.clone();
        bytes[random.random_range(0..sound.len())] ^= 1 << random.random_range(0..8);
        fs::write(&path, bytes).unwrap();
        let mut others = desk.seals("run");
        others.retain(|path, _| !path.starts_with(folder));

        assert_has(
            &desk.ok(&study).err,
            &format!("{folder} is damaged ({file} does not match"),
        );
        assert!(fs::read(&path).unwrap() == sound, "{file}");
        assert_kept(&others, &desk.seals("run"));
        desk.assert_usual_tables("run");
    }
}

#[test]
fn a_damaged_or_misplaced_chunk_never_becomes_a_number() {
    let desk = Desk::new();
    let study = format!("{STUDY} --out run");
    desk.ok(&format!("{study} --shard 0/1"));
    desk.write("run/chunks/llama/quiz/00000/seal.json", "{");
    for (file, bytes) in desk.files("run/chunks/llama/quiz/00001") {
        desk.write(
            format!("run/chunks/llama/quiz/00002/{}", file.display()),
            bytes,
        );
    }
    assert_has(&desk.fails(1, "report run"), "13 of its 15 chunks are done");
    assert!(!desk.path("run/tables").exists());
    desk.ok(&study);
    desk.assert_usual_tables("run");
}

#[cfg(unix)]
#[test]
fn a_chunk_that_cannot_be_written_leaves_no_part_and_loses_nothing() {
    let desk = Desk::new();
    desk.write_lines("few.jsonl", &desk.quiz()[..4]);
    let study = "run --model llama --data few.jsonl quiz.jsonl";
    // Files may grow to 32 kB or more: room for the first dataset's chunk, and not for the second's.
    let script = format!("trap '' XFSZ; ulimit -f 64; exec \"$0\" {study} --out run");
    let error = ended(
        1,
        desk.program("sh")
            .args(["-c", &script, BINARY])
            .output()
            .unwrap(),
    )
    .err;
    assert_has(&error, "make room and repeat the command");
    assert!(!desk.path("run/chunks/llama/quiz/.00000.partial").exists());
    let finished = desk.seals("run");
    assert_eq!(finished.len(), 1);

    desk.ok(&format!("{study} --out run"));
    assert_kept(&finished, &desk.seals("run"));
    desk.ok(&format!("{study} --out calm"));
    assert!(desk.files("run/tables") == desk.files("calm/tables"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_leaves_the_old_tables_whole() {
    let desk = Desk::new();
    desk.ok(&format!("{STUDY} --out run"));
    for file in [
        ".manifest.json",
        "tables/.counts.parquet",
        "tables/.answer_accuracy.csv",
    ] {
        std::os::unix::fs::symlink("/dev/full", desk.path(format!("run/{file}.partial"))).unwrap();
        assert_has(
            &desk.fails(1, "report run"),
            "No space left on device (os error 28); make room",
        );
        desk.assert_usual_tables("run");
    }
    desk.ok("report run");
}
