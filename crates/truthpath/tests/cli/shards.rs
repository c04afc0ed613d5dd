//! Several processes on one folder, and the scripts for Slurm.

use crate::support::*;

#[test]
fn shards_at_once_give_the_tables_of_one_process() {
    // The last set overlaps, as when a job is submitted twice.
    for shards in [
        &["0/3", "1/3", "2/3"][..],
        &["1/4"],
        &["0/2", "0/2", "1/2", "0/3"],
    ] {
        let desk = Desk::new();
        let processes: Vec<_> = shards
            .iter()
            .map(|shard| desk.spawn(&format!("{STUDY} --out run --shard {shard}")))
            .collect();
        for process in processes {
            assert_eq!(ended(0, process.wait_with_output().unwrap()).out, "");
        }
        assert!(!desk.path("run/tables").exists());
        let chunks = desk.seals("run/chunks");
        assert_eq!(chunks.len(), if shards.len() == 1 { 4 } else { 15 });
        desk.ok(&format!("{STUDY} --out run"));
        assert_kept(&chunks, &desk.seals("run/chunks"));
        desk.assert_usual_tables("run");
    }
}

#[test]
fn a_live_process_keeps_others_out_and_a_dead_one_does_not() {
    let desk = Desk::new();
    let study = format!("{STUDY} --out run");
    desk.ok(&format!("{study} --shard 0/15"));
    let block = desk.block_chunk("run", 2);
    let mut first = desk.spawn(&study);
    desk.await_path("run/chunks/llama/quiz/00001", &mut first);

    let waiting = desk.spawn(&format!("{study} --wait"));
    let refused = [
        study.clone(),
        format!("{study} --shard 0/2"),
        "report run".into(),
    ]
    .map(|line| desk.spawn(&line));
    let refused = refused.map(|process| process.wait_with_output().unwrap());
    first.kill().unwrap();
    first.wait().unwrap();
    drop(block);
    ended(0, waiting.wait_with_output().unwrap());
    for output in refused {
        assert_has(&ended(1, output).err, "in use by another truthpath process");
    }
    desk.assert_usual_tables("run");
}

#[cfg(unix)]
#[test]
fn slurm_scripts_survive_awkward_paths() {
    use std::os::unix::fs::PermissionsExt;

    let desk = Desk::new();
    let out = "my \"run\" it's $(touch x) `touch x` %j\n#SBATCH";
    let mut slurm = desk.command(&STUDY.replace("run", "slurm --shards 2"));
    slurm.args([
        "--out",
        out,
        "--sbatch=--comment=it's $HOME",
        "--array-sbatch",
        "--gres=gpu:1",
        "--submit",
    ]);
    // Stands in for sbatch: notes its arguments, and runs the script as one or two tasks.
    let sbatch = r#"#!/bin/sh
printf '%s\n' "$@" >> arguments
for script; do :; done
for task in 0 1; do SLURM_ARRAY_TASK_ID=$task sh "$script" >&2 || exit; done
echo '7;cluster'
"#;
    desk.write("bin/sbatch", sbatch);
    std::fs::set_permissions(desk.path("bin/sbatch"), PermissionsExt::from_mode(0o755)).unwrap();
    slurm.env(
        "PATH",
        format!("{}:/usr/bin:/bin", desk.path("bin").display()),
    );
    assert_eq!(
        ended(0, slurm.output().unwrap()).out,
        "array job 7\nanalysis job 7\n"
    );

    desk.assert_usual_tables(out);
    let arguments = desk.read(&format!("{out}/slurm/arguments"));
    assert_has(
        &arguments,
        "--comment=it's $HOME\n--gres=gpu:1\n--array=0-1\nextract.sh\n",
    );
    assert_has(&arguments, "--comment=it's $HOME\n--dependency=afterok:7\n");
    assert!(!desk.path("x").exists() && !desk.path(format!("{out}/slurm/x")).exists());
}

#[test]
fn a_second_array_for_passes_and_an_analysis_with_gradients_get_the_gpu_too() {
    let desk = Desk::new();
    let slurm = STUDY.replace("run", "slurm --shards 2 --array-sbatch=--gres=gpu:1");
    for (experiments, jobs) in [("core", 1), ("patching", 2), ("all", 3)] {
        desk.ok(&format!(
            "{slurm} --experiments {experiments} --out {experiments}"
        ));
        let script = desk.read(&format!("{experiments}/slurm/submit.sh"));
        assert_eq!(script.matches("--gres=gpu:1").count(), jobs);
    }
}

#[cfg(unix)]
#[test]
fn a_module_line_reaches_the_job_and_outlasts_the_next_slurm_command() {
    use std::os::unix::fs::PermissionsExt;
    let desk = Desk::new();
    let slurm = STUDY.replace("run", "slurm --shards 1 --limit 4 --out run");
    desk.ok(&slurm);
    let script = desk.read("run/slurm/extract.sh");
    desk.write(
        "run/slurm/extract.sh",
        script.replacen("\n#", "\nmodule load cuda\n#", 1),
    );

    // As Slurm does, this runs a copy of the script by its first line.
    let sbatch = r#"#!/bin/bash
install "${@: -1}" job && SLURM_ARRAY_TASK_ID=0 ./job >&2 && echo 7
"#;
    desk.write("bin/sbatch", sbatch);
    std::fs::set_permissions(desk.path("bin/sbatch"), PermissionsExt::from_mode(0o755)).unwrap();
    // Like the real one, this `module` is an exported function that reads unset variables.
    let login = format!(
        r#"module() {{ echo "$2$UNSET" > loaded; }}; export -f module
        PATH="$PWD/bin:$PATH" "$0" {slurm} --submit"#
    );
    ended(
        0,
        desk.program("bash")
            .args(["-c", &login, BINARY])
            .output()
            .unwrap(),
    );
    assert_eq!(desk.read("run/slurm/loaded"), "cuda\n");
}
