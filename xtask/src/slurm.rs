//! Runs a study as a job array on a real, private Slurm, kills a task, submits it again, and
//! compares the tables with one process's.
//!
//! Needs root and Debian's `slurmctld slurmd slurm-client munge iproute2`. The cluster lives in
//! network and process namespaces of its own, so it reaches nothing and ends with this task.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, Backend};
use crate::process::output;
use crate::rehearsal::Rehearsal;

const RUN: &str = "it's a \"run\" $HOME";
const PATIENCE: Duration = Duration::from_secs(120);

const CONFIG: &str = "\
ClusterName=truthpath
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=DIR/munge.socket
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/spool
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=3
PartitionName=main Nodes=localhost Default=YES State=UP
";

// Slurm's resolver wants an address other than 127.0.0.1 to exist.
const DAEMONS: &str = r#"set -e
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mungekey --create --keyfile="$PWD/munge.key"
munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
  --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" --log-file="$PWD/munge.log"
slurmctld -D &
slurmd -D -N localhost &
touch started
wait
"#;

pub fn run() -> Result<()> {
    let binary = cargo::truthpath("release", Backend::Cpu)?;
    let rehearsal = Rehearsal::new("slurm", 240)?;
    rehearse(&binary, &rehearsal)
        .with_context(|| format!("the logs are in {}", rehearsal.dir.display()))?;
    rehearsal.remove()
}

fn rehearse(binary: &Path, rehearsal: &Rehearsal) -> Result<()> {
    let dir = &rehearsal.dir;
    let study = [&Rehearsal::STUDY[..], &["--chunk-size", "8"]].concat();

    let cluster = Cluster::start(dir)?;
    output(
        cluster
            .command(binary)
            .arg("run")
            .args(&study)
            .args(["--out", "single"]),
    )?;
    output(
        cluster
            .command(binary)
            .arg("slurm")
            .args(&study)
            .args(["--out", RUN, "--shards", "3"]),
    )?;

    // Holding the claim on one of task 1's chunks keeps that task alive, half done, until the kill.
    let run = dir.join(RUN);
    let chunks = run.join("chunks/llama/the__quiz_");
    fs::create_dir_all(&chunks)?;
    let claim = File::create(chunks.join(".00016.lock"))?;
    claim.lock()?;

    let submit = run.join("slurm/submit.sh");
    let jobs = output(cluster.command("bash").arg(&submit))?;
    let array = jobs
        .lines()
        .find_map(|line| line.strip_prefix("array job "))
        .context("no array job was named")?;
    let finished = chunks.join("00013/seal.json");
    wait_until("task 1 is half done", || finished.exists())?;
    let seal = fs::read(&finished)?;
    output(
        cluster
            .command("scancel")
            .args(["--full", "--signal=KILL", &format!("{array}_1")]),
    )?;
    cluster.drain()?;
    ensure!(
        !chunks.join("00016").exists() && !run.join("tables").exists(),
        "the kill stopped nothing"
    );
    println!("Killed task 1 of array {array}; its analysis job did not run.");

    drop(claim);
    output(cluster.command("bash").arg(&submit).arg("1"))?;
    cluster.drain()?;
    ensure!(
        fs::read(&finished)? == seal,
        "a finished chunk was made again"
    );

    rehearsal.check_probes("single")?;
    let tables: Vec<_> = fs::read_dir(dir.join("single/tables"))?.collect::<Result<_, _>>()?;
    for table in &tables {
        let theirs = run.join("tables").join(table.file_name());
        let bytes = fs::read(&theirs).with_context(|| theirs.display().to_string())?;
        ensure!(
            bytes == fs::read(table.path())?,
            "{} differs from one process's",
            theirs.display()
        );
    }
    println!(
        "Submitted it again; all {} table files equal one process's, byte for byte.",
        tables.len()
    );
    Ok(())
}

struct Cluster {
    dir: PathBuf,
    daemons: Child,
}

impl Cluster {
    fn start(dir: &Path) -> Result<Self> {
        let config = dir.join("slurm.conf");
        fs::write(&config, CONFIG.replace("DIR", &dir.display().to_string()))?;
        fs::create_dir(dir.join("state"))?;
        fs::create_dir(dir.join("spool"))?;
        let log = File::create(dir.join("daemons.log"))?;
        let daemons = Command::new("unshare")
            .args([
                "--net",
                "--uts",
                "--pid",
                "--mount-proc",
                "--kill-child",
                "sh",
                "-c",
                DAEMONS,
            ])
            .current_dir(dir)
            .env("SLURM_CONF", &config)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .context("cannot start unshare")?;
        let mut cluster = Self {
            dir: dir.to_owned(),
            daemons,
        };

        let mut died = false;
        wait_until("the daemons start", || {
            died = !matches!(cluster.daemons.try_wait(), Ok(None));
            died || dir.join("started").exists()
        })?;
        ensure!(
            !died,
            "Slurm did not start; this task needs root, and slurmctld, slurmd, slurm-client, munge and iproute2"
        );
        let state = || output(cluster.command("sinfo").args(["--noheader", "--format=%T"]));
        wait_until("the node is idle", || {
            state().is_ok_and(|state| state.trim() == "idle")
        })?;
        Ok(cluster)
    }

    /// A command on the cluster's network.
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command
            .args(["--net", "--uts", "--target", &self.daemons.id().to_string()])
            .arg(program);
        command
            .current_dir(&self.dir)
            .env("SLURM_CONF", self.dir.join("slurm.conf"));
        command
    }

    fn drain(&self) -> Result<()> {
        let queue = || output(self.command("squeue").arg("--noheader"));
        wait_until("the queue is empty", || {
            queue().is_ok_and(|jobs| jobs.is_empty())
        })
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // `--kill-child` takes the namespace's first process along, and with it all others.
        let _ = self.daemons.kill();
        let _ = self.daemons.wait();
    }
}

fn wait_until(what: &str, mut happened: impl FnMut() -> bool) -> Result<()> {
    let start = Instant::now();
    while !happened() {
        ensure!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}
