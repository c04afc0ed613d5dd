//! What `extract`, `train`, `probe` and `bench` do to the path that they are told to write.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::thread;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::support::*;

const EXTRACT: &str = "extract --model llama --input texts.jsonl";
const TRAIN: &str = "train --model llama --data quiz.jsonl --method probe";
const PROBE: &str = "probe --model llama --data texts.jsonl --limit 24 --control-layers 0";

fn desk() -> Desk {
    let desk = Desk::new();
    let texts = desk.quiz().iter().enumerate();
    let texts = texts.map(|(i, row)| json!({"text": row["question"], "label": i % 2}));
    desk.write_lines("texts.jsonl", &texts.collect::<Vec<_>>());
    desk
}

#[test]
fn a_file_is_replaced_only_by_the_command_that_wrote_it() {
    let desk = desk();
    let bench = "bench --model llama --data quiz.jsonl --limit 2 --answers";
    let model = desk.files("llama");
    for (command, other) in [
        (&format!("{EXTRACT} --out")[..], "bench"),
        (bench, "extract"),
    ] {
        for out in ["llama/model.safetensors", "llama/config.json"] {
            let said = desk.fails(1, &format!("{command} {out}"));
            assert_has(&said, &format!("{out}: it is not what `truthpath"));
            assert!(!said.contains(other) && !said.contains("Loading"), "{said}");
        }
        desk.write("made/by-mktemp", "");
        desk.ok(&format!("{command} made/by-mktemp"));
        desk.ok(&format!("{command} made/by-mktemp"));
        assert_eq!(fs::read_dir(desk.path("made")).unwrap().count(), 1);
    }
    assert!(desk.files("llama") == model);
}

#[test]
fn train_names_and_spares_files_that_are_not_a_detectors() {
    let desk = desk();
    for name in [
        "weights.safetensors",
        "detector.json",
        "held_out.jsonl",
        "notes.txt",
    ] {
        desk.write(format!("o/{name}"), r#"{"format_version": 1}"#);
        let before = desk.files("o");
        for flag in ["", "--dry-run"] {
            let said = desk.fails(1, &format!("{TRAIN} --out o {flag}"));
            assert_has(&said, &format!("o/{name}: it is not"));
        }
        assert!(desk.files("o") == before && fs::read_dir(desk.path("o")).unwrap().count() == 1);
        fs::remove_dir_all(desk.path("o")).unwrap();
    }

    desk.write("o/held_out.jsonl", desk.read("quiz.jsonl"));
    let own_data = "train --model llama --data o/held_out.jsonl --out o";
    assert_has(&desk.fails(1, own_data), "o/held_out.jsonl: it is not");
    assert_eq!(desk.read("o/held_out.jsonl"), desk.read("quiz.jsonl"));
    fs::remove_dir_all(desk.path("o")).unwrap();

    desk.write("o/.work/mine", "kept");
    desk.ok(&format!("{TRAIN} --out o"));
    desk.write("o/notes.txt", "kept");
    desk.ok(&format!("{TRAIN} --out o --seed 1"));
    assert_eq!(
        [desk.read("o/notes.txt"), desk.read("o/.work/mine")],
        ["kept"; 2]
    );
    assert_has(
        &desk.fails(1, own_data),
        "o/held_out.jsonl: it is the input",
    );
}

#[test]
fn a_folder_with_only_a_file_managers_clutter_is_empty() {
    let desk = desk();
    for (command, out) in [(STUDY, "run"), (TRAIN, "detector")] {
        desk.write(format!("{out}/.DS_Store"), "");
        desk.write(format!("{out}/.gitkeep"), "");
        desk.ok(&format!("{command} --out {out}"));
        assert!(desk.path(format!("{out}/.gitkeep")).exists());
        desk.write("mine/.hidden", "");
        assert_has(&desk.fails(1, &format!("{command} --out mine")), ".hidden");
    }
}

/// Starts a command that reads its data from a pipe, and so waits until [`feed`] is called.
fn held(desk: &Desk, line: &str, lock: &str) -> Child {
    let mut command = desk.command(line);
    let mut first = command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    // More than a pipe holds, so this returns only once the command reads, which it does after its claim.
    let blank_lines = vec![b'\n'; 1 << 18];
    first
        .stdin
        .as_mut()
        .unwrap()
        .write_all(&blank_lines)
        .unwrap();
    assert!(desk.path(lock).exists());
    first
}

fn feed(mut first: Child, data: String) {
    first
        .stdin
        .take()
        .unwrap()
        .write_all(data.as_bytes())
        .unwrap();
    assert!(first.wait().unwrap().success());
}

#[cfg(unix)]
#[test]
fn a_second_command_on_one_output_is_refused_or_waits() {
    let desk = desk();
    for (command, data, out, lock) in [
        (EXTRACT, "texts.jsonl", "x", ".x.lock"),
        (TRAIN, "quiz.jsonl", "d", "d/.truthpath.lock"),
        (PROBE, "texts.jsonl", "p", "p/.truthpath.lock"),
    ] {
        let line = format!("{command} --out {out}");
        let first = held(&desk, &line.replace(data, "/dev/stdin"), lock);
        assert_has(&desk.fails(1, &line), &format!("{out} is in use"));

        let mut second = desk.spawn(&format!("{line} --wait"));
        let mut said = BufReader::new(second.stderr.take().unwrap()).lines();
        assert_has(
            &said.next().unwrap().unwrap(),
            "Waiting for another process",
        );
        feed(first, desk.read(data));
        assert!(second.wait().unwrap().success());
        assert!(!desk.path(lock).exists());
    }
}

/// Two commands that write different things into `out` are killed in turn. Each kill falls a random
/// moment after one of the `landmarks` appears.
pub fn twenty_kills(desk: &Desk, commands: [String; 2], landmarks: &[&str]) {
    let whole = commands.clone().map(|command| {
        desk.ok(&command);
        desk.files("out")
    });
    assert!(whole[0] != whole[1]);
    let mut random = ChaCha8Rng::seed_from_u64(3);
    let (mut now, mut kills) = (1, 0);
    for (turn, landmark) in landmarks.iter().cycle().take(200).enumerate() {
        let mut process = desk.spawn(&commands[1 - now]);
        desk.await_path(&format!("out/{landmark}"), &mut process);
        thread::sleep(Duration::from_micros(random.random_range(0..4000)));
        process.kill().unwrap();
        let output = process.wait_with_output().unwrap();
        assert!(
            output.status.code().is_none_or(|code| code == 0),
            "{output:?}"
        );
        kills += usize::from(output.status.code().is_none());
        let found = desk.files("out");
        now = whole
            .iter()
            .position(|files| *files == found)
            .expect(landmark);
        if kills == 20 {
            break;
        }
        // What a kill left would be taken for the next landmark.
        let next = landmarks[(turn + 1) % landmarks.len()];
        if desk.path(format!("out/{next}")).exists() {
            desk.ok(&commands[now]);
        }
    }
    assert_eq!(kills, 20);
    desk.ok(&commands[0]);
    assert!(desk.files("out") == whole[0]);
    let entries = fs::read_dir(desk.path("out")).unwrap().flatten();
    assert_eq!(
        entries.filter(|entry| !entry.path().is_symlink()).count(),
        whole[0].len()
    );
}

#[test]
fn twenty_kills_of_extract_leave_the_old_file_or_the_new_one() {
    let desk = desk();
    desk.write("few.jsonl", "{\"text\": \"Hello\"}\n");
    let commands = [EXTRACT.to_owned(), EXTRACT.replace("texts", "few")];
    twenty_kills(
        &desk,
        commands.map(|line| line + " --out out/x"),
        &[".x.lock", ".x.partial"],
    );
}

#[test]
fn twenty_kills_of_train_leave_the_old_detector_or_the_new_one() {
    let commands = [0, 1].map(|seed| format!("{TRAIN} --limit 40 --seed {seed} --out out"));
    let landmarks = [
        ".work",
        ".truthpath.partial/new/detector.json",
        ".truthpath.partial/current",
    ];
    twenty_kills(&desk(), commands, &landmarks);
}
