//! Choosing a back end, and building for it.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process;

/// The profile for tasks in which the device computes, and optimising would take longer than they do.
pub const UNOPTIMISED: &str = "unoptimised";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Cpu,
    Cuda,
    Wgpu,
    /// One build for the tasks that rehearse either GPU back end.
    Both,
}

impl Backend {
    /// The back end for a value of `--device`; without one, CUDA if a driver shows a card.
    pub fn for_device(device: Option<&str>) -> Result<Self> {
        let has_card = || {
            process::output(Command::new("nvidia-smi").arg("-L"))
                .is_ok_and(|cards| cards.contains("GPU"))
        };
        Ok(match device.unwrap_or("auto") {
            "auto" if has_card() => Self::Cuda,
            device if device.starts_with("cuda") => {
                ensure!(
                    has_card(),
                    "no NVIDIA driver was found; install it until `nvidia-smi` lists a card, or use --device cpu"
                );
                Self::Cuda
            }
            device if device.starts_with("wgpu") => Self::Wgpu,
            _ => Self::Cpu,
        })
    }
}

/// `cargo SUBCOMMAND` in the workspace, with the back end's feature.
pub fn command(subcommand: &str, profile: &str, backend: Backend) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo
        .current_dir(process::root())
        .args([subcommand, "--locked", "--profile", profile]);
    // `cargo run` set these for xtask. Build scripts that watch them would run again each time.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    match backend {
        Backend::Cpu => &mut cargo,
        Backend::Cuda => cargo.args(["--features", "truthpath/cuda"]),
        Backend::Wgpu => cargo.args(["--features", "truthpath/wgpu"]),
        Backend::Both => cargo.args(["--features", "truthpath/cuda,truthpath/wgpu"]),
    };
    cargo
}

/// The command, and the parity tests of `truthpath-extract`.
pub struct Programs {
    pub truthpath: PathBuf,
    pub parity: PathBuf,
}

pub fn programs(profile: &str, backend: Backend) -> Result<Programs> {
    // With the same packages each time, the dependencies get the same features and are built once.
    let build = |name: &str, targets: &[&str]| {
        let mut cargo = command("build", profile, backend);
        cargo.args(["--package", "truthpath", "--package", "truthpath-extract"]);
        executable(cargo.args(targets), name)
    };
    Ok(Programs {
        truthpath: build("truthpath", &["--bin", "truthpath"])?,
        parity: build("parity", &["--test", "parity"])?,
    })
}

/// Builds the `truthpath` command, and gives its path.
pub fn truthpath(profile: &str, backend: Backend) -> Result<PathBuf> {
    executable(
        command("build", profile, backend).args(["--package", "truthpath"]),
        "truthpath",
    )
}

/// Runs a build that makes the program `name`, and gives its path.
pub fn executable(build: &mut Command, name: &str) -> Result<PathBuf> {
    build
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit());
    let output = build.output().context("cannot start cargo")?;
    process::succeeded(build, output.status)?;
    let path_in = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        let path = message["executable"].as_str().map(PathBuf::from);
        path.filter(|_| message["target"]["name"] == name)
    };
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .find_map(path_in)
        .context("cargo built no program")
}
