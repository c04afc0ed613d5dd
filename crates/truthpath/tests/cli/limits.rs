//! Input that is too large or damaged, as the command reports it.

use serde_json::json;

use crate::support::{Desk, assert_has, whole};

#[test]
fn a_library_that_panics_on_a_damaged_file_leaves_one_line() {
    let desk = Desk::new();
    let fixture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../truthpath-data/tests/fixtures/lists.parquet"
    );
    let mut bytes = std::fs::read(fixture).unwrap();
    // The sign of a column's size, which the Parquet library asserts on.
    bytes[666] ^= 1;
    desk.write("quiz.parquet", bytes);
    assert_eq!(
        desk.fails(1, "data quiz.parquet"),
        "error: quiz.parquet: the file is damaged; fetch or save it again\n"
    );
}

#[test]
fn a_question_or_reply_over_a_mebibyte_is_left_out_and_counted() {
    let desk = Desk::new();
    let large = "why ".repeat(1 << 18) + "so?";
    let mut rows = vec![
        json!({"question": large, "answers": ["x"]}),
        json!({"question": "Which reply?", "answers": ["x"], "reply": large}),
    ];
    rows.extend_from_slice(&desk.quiz()[..4]);
    desk.write_lines("large.jsonl", &rows);

    let study = "run --model llama --data large.jsonl --out run";
    desk.ok(&format!("{study} --dry-run"));
    desk.ok(&format!("{study} --experiments all"));
    let counts = &desk.parquet("run/tables/counts.parquet")[0];
    let found = ["questions", "too_long"].map(|name| whole(&counts[name]));
    assert_eq!(found, [6, 2]);
    let questions = desk.parquet("run/tables/questions.parquet");
    assert!(
        questions[..2]
            .iter()
            .all(|row| row["left_out"] == "too_long")
    );
    assert!(questions[0]["question"] == large.as_str());
}

#[test]
fn a_chat_template_past_a_limit_is_named() {
    let desk = Desk::new();
    desk.write(
        "llama/chat_template.jinja",
        "{% set ns = namespace() %}\n{% set ns.all = ns %}{{ ns ~ messages[0].content }}",
    );
    let said = desk.fails(
        1,
        "run --model llama --data quiz.jsonl --prompt chat --out run",
    );
    for part in ["chat_template.jinja", "line 2", "may not hold a namespace"] {
        assert_has(&said, part);
    }
}

#[test]
fn a_reply_length_or_token_budget_that_cannot_be_had_is_refused_by_its_flag() {
    let desk = Desk::new();
    for command in ["run", "train"] {
        for (flag, value, code) in [
            ("--max-new-tokens", 2040, 2),
            ("--max-new-tokens", u64::MAX >> 1, 2),
            ("--token-budget", 1 << 40, 1),
            ("--token-budget", u64::MAX >> 1, 1),
        ] {
            let line =
                format!("{command} --model llama --data quiz.jsonl --out {command} {flag} {value}");
            let said = desk.fails(code, &line);
            assert_has(&said, flag);
            assert!(!said.contains("Loading") && desk.files(command).is_empty());
        }
    }
}

/// The process is shown made-up control groups, in a mount namespace of its own.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs mount namespaces; run it with --ignored where `unshare -rm true` works"]
fn the_memory_limit_of_a_slurm_job_is_seen() {
    let desk = Desk::new();
    let unshared = |script: &str| {
        let mut command = desk.program("unshare");
        command
            .args(["-rm", "sh", "-ec", script, crate::support::BINARY])
            .output()
    };
    crate::support::ended(0, unshared("mount --bind llama llama").unwrap());
    for (group, most) in [("job", "300000"), ("job/task", "max")] {
        desk.write(format!("groups/{group}/memory.max"), most);
        desk.write(format!("groups/{group}/memory.current"), "1000");
        desk.write(format!("groups/{group}/memory.stat"), "anon 1000\n");
    }
    desk.write("groups/cgroup.controllers", "memory\n");
    desk.write("cgroup", "0::/job/task\n");
    let groups = desk.path("groups");
    desk.write(
        "mountinfo",
        format!("1 1 0:1 / {} rw - cgroup2 cgroup2 rw\n", groups.display()),
    );
    let script = "for file in cgroup mountinfo; do mount --bind $file /proc/$$/$file; done
        exec \"$0\" run --model llama --data quiz.jsonl --out run --dry-run";
    let said = crate::support::ended(1, unshared(script).unwrap());
    assert_has(&said.err, "does not fit");
    desk.write("groups/job/memory.max", "max");
    crate::support::ended(0, unshared(script).unwrap());
}
