//! Choosing a back end, and building for it.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Cpu,
    Cuda,
    Wgpu,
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
        Backend::Cuda => cargo
            .args(["--features", "truthpath/cuda"])
            .envs(path_with_nvcc().map(|path| ("PATH", path))),
        Backend::Wgpu => cargo.args(["--features", "truthpath/wgpu"]),
    };
    cargo
}

/// cudarc binds the CUDA version that `nvcc` reports, and without it the newest, which an older
/// driver lacks. Toolkits often leave `nvcc` off the path.
fn path_with_nvcc() -> Option<OsString> {
    let toolkit = env::var_os("CUDA_PATH").map_or("/usr/local/cuda".into(), PathBuf::from);
    let path = env::var_os("PATH")?;
    env::join_paths(env::split_paths(&path).chain([toolkit.join("bin")])).ok()
}

/// Builds the `truthpath` command, and gives its path.
pub fn truthpath(profile: &str, backend: Backend) -> Result<PathBuf> {
    executable(command("build", profile, backend).args(["--package", "truthpath"]))
}

/// Runs a build that makes one program, and gives its path.
pub fn executable(build: &mut Command) -> Result<PathBuf> {
    build
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit());
    let output = build.output().context("cannot start cargo")?;
    process::succeeded(build, output.status)?;
    let path_in = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .find_map(path_in)
        .context("cargo built no program")
}
