//! Packs everything that ten minutes on an NVIDIA card should go to, and runs it. The steps are in
//! `benches/baseline/gpu_check.py`, so that they also run where there is no Rust.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::cargo::{self, Backend};
use crate::process;
use crate::rehearsal::Rehearsal;

const MOST_BYTES: u64 = 60_000_000;
/// The parity tests find these as they do in the repository.
const FIXTURES: [&str; 2] = [
    "truthpath-model/tests/fixtures",
    "truthpath-extract/tests/fixtures",
];
const SCRIPTS: [&str; 5] = [
    "gpu_check.py",
    "gpu_baseline.py",
    "extraction.py",
    "timeline.py",
    "random_model.py",
];
/// For the headers of CUPTI, which traces a card, and for its library.
const TRACING: [&str; 3] = [
    "nvidia-cuda-cupti==13.0.*",
    "nvidia-cuda-runtime==13.0.*",
    "nvidia-cuda-crt==13.0.*",
];

/// Check and time an NVIDIA card in ten minutes, and write a table of the results
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cargo xtask gpu-check
  cargo xtask gpu-check --bundle bundle    # then, on the card's machine: python3 bundle/gpu_check.py
  cargo xtask gpu-check -- --help")]
pub struct Args {
    /// Only pack the check into this new folder, for a machine with no Rust and no network
    #[arg(long, value_name = "DIR", conflicts_with = "flags")]
    bundle: Option<PathBuf>,
    /// Passed on to the check
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<OsString>,
}

pub fn run(Args { bundle, flags }: Args) -> Result<()> {
    if let Some(folder) = bundle {
        let is_free =
            fs::read_dir(&folder).map_or(!folder.exists(), |mut files| files.next().is_none());
        ensure!(
            is_free,
            "{} is not an empty folder; name a new one",
            folder.display()
        );
        let megabytes = pack(&folder)? as f64 / 1e6;
        println!(
            "Packed {megabytes:.1} MB. On the card's machine, run: python3 {}",
            folder.join(SCRIPTS[0]).display()
        );
        return Ok(());
    }
    Backend::for_device(Some("cuda"))?;
    let folder = process::root().join("target/gpu-check");
    pack(&folder)?;
    process::run(
        Command::new("python3")
            .arg("-B")
            .arg(folder.join(SCRIPTS[0]))
            .args(flags),
    )
}

/// Gives the bytes packed.
fn pack(folder: &Path) -> Result<u64> {
    let programs = cargo::programs("release", Backend::Cuda)?;
    fs::create_dir_all(folder)?;
    let mut bytes = 0;
    for (program, name) in [
        (programs.truthpath, "truthpath.gz"),
        (programs.parity, "parity.gz"),
    ] {
        let packed = File::create(folder.join(name))?;
        process::run(
            Command::new("gzip")
                .arg("-c")
                .arg(program)
                .stdout(packed.try_clone()?),
        )?;
        bytes += packed.metadata()?.len();
    }
    for fixtures in FIXTURES {
        bytes += copy(
            &process::root().join("crates").join(fixtures),
            &folder.join(fixtures),
        )?;
    }
    for script in SCRIPTS {
        bytes += fs::copy(
            process::root().join("benches/baseline").join(script),
            folder.join(script),
        )?;
    }
    bytes += pack_tracer(folder)?;
    fs::write(folder.join("quiz.jsonl"), Rehearsal::quiz(120))?;
    ensure!(
        bytes < MOST_BYTES,
        "the bundle has {bytes} bytes, and may have {MOST_BYTES}"
    );
    Ok(bytes)
}

fn pack_tracer(folder: &Path) -> Result<u64> {
    let toolkit = process::pip_install("cupti", &TRACING)?.join("nvidia/cu13");
    let (tracer, cupti) = (folder.join("timeline.so"), folder.join("libcupti.so.13"));
    let bytes = fs::copy(toolkit.join("lib/libcupti.so.13"), &cupti)?;
    let mut compile = Command::new("c++");
    compile.args([
        "-std=c++17",
        "-O2",
        "-shared",
        "-fPIC",
        "-Wl,-rpath,$ORIGIN",
        "-I",
    ]);
    compile.arg(toolkit.join("include")).arg("-o").arg(&tracer);
    process::run(
        compile
            .arg(process::root().join("benches/baseline/timeline.cpp"))
            .arg(cupti),
    )?;
    Ok(bytes + tracer.metadata()?.len())
}

fn copy(from: &Path, to: &Path) -> Result<u64> {
    if from.is_file() {
        return Ok(fs::copy(from, to)?);
    }
    fs::create_dir_all(to)?;
    let mut bytes = 0;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        bytes += copy(&from.join(&name), &to.join(&name))?;
    }
    Ok(bytes)
}
