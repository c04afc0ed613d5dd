//! The criterion benchmarks, or a comparison with transformers and scikit-learn.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{self, Backend};
use crate::process;

/// Run the criterion benchmarks on the device in TRUTHPATH_DEVICE, or compare with Python on the CPU
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cargo xtask bench
  cargo xtask bench prefill
  cargo xtask bench --compare --data-dir ~/benchmarks
  cargo xtask bench --compare -- --help")]
pub struct Args {
    /// Time truthpath and its peers in turn on the same work
    #[arg(long)]
    compare: bool,
    /// A Python that already has benches/baseline/requirements.txt [default: set one up in target/]
    #[arg(long, value_name = "PROGRAM", requires = "compare")]
    python: Option<PathBuf>,
    /// Passed on to criterion, or to the comparison
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    if args.compare {
        return compare(args);
    }
    let backend = Backend::for_device(std::env::var("TRUTHPATH_DEVICE").ok().as_deref())?;
    process::run(
        cargo::command("bench", "bench", backend)
            .args(["--package", "truthpath-benches", "--"])
            .args(args.flags),
    )
}

fn compare(args: Args) -> Result<()> {
    let baseline = process::root().join("benches/baseline");
    let truthpath = cargo::truthpath("release", Backend::Cpu)?;
    let timer = cargo::executable(
        cargo::command("build", "release", Backend::Cpu).args([
            "--package",
            "truthpath-benches",
            "--bin",
            "timer",
        ]),
        "timer",
    )?;
    let python = match args.python {
        Some(python) => python,
        None => environment(&baseline.join("requirements.txt"))?,
    };
    process::run(
        Command::new(python)
            .arg("-B")
            .arg(baseline.join("compare.py"))
            .arg("--truthpath")
            .arg(truthpath)
            .arg("--timer")
            .arg(timer)
            .args(args.flags),
    )
}

/// Makes or completes a virtual environment, and gives its Python.
fn environment(requirements: &Path) -> Result<PathBuf> {
    let folder = process::root().join("target/baseline");
    let python = folder.join(if cfg!(windows) {
        "Scripts/python.exe"
    } else {
        "bin/python"
    });
    if !python.exists() {
        process::output(Command::new("python3").args(["-m", "venv"]).arg(&folder))
            .context("the comparison needs Python 3.11 or later, with its venv module")?;
    }
    eprintln!("Installing the baseline's packages in {}", folder.display());
    let install = ["-m", "pip", "install", "--quiet", "--requirement"];
    process::run(Command::new(&python).args(install).arg(requirements))?;
    Ok(python)
}
