//! Runs the GPU code without a GPU: the portable decoder and CubeCL's kernels, through wgpu.
//!
//! Debian's `mesa-vulkan-drivers` and `libvulkan1` are enough.

use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};

use crate::cargo::{self, Backend};
use crate::process;
use crate::rehearsal::Rehearsal;

const PROFILE: &str = "unoptimised";

pub fn run() -> Result<()> {
    let rehearsal = Rehearsal::new("vulkan", 40)?;
    // Mesa complains on every start without this folder.
    let runtime = env::var_os("XDG_RUNTIME_DIR").unwrap_or_else(|| rehearsal.dir.clone().into());

    // The same packages as in the tests below, so that both get the same features.
    let packages = ["--package", "truthpath", "--package", "truthpath-extract"];
    let binary = cargo::executable(
        cargo::command("build", PROFILE, Backend::Wgpu)
            .args(packages)
            .args(["--bin", "truthpath"]),
    )?;
    let truthpath = || {
        let mut command = Command::new(&binary);
        command
            .current_dir(&rehearsal.dir)
            .env("XDG_RUNTIME_DIR", &runtime);
        command
    };
    process::run(truthpath().args(["doctor", "--device", "wgpu"]))?;
    process::run(
        cargo::command("test", PROFILE, Backend::Wgpu)
            .args(packages)
            .args(["--test", "parity"])
            .env("TRUTHPATH_DEVICE", "wgpu")
            .env("XDG_RUNTIME_DIR", &runtime),
    )?;

    let questions = |device: &str| -> Result<Vec<u8>> {
        let flags = ["--device", device, "--out", device];
        process::run(truthpath().arg("run").args(Rehearsal::STUDY).args(flags))?;
        rehearsal.check_probes(device)?;
        Ok(fs::read(
            rehearsal.dir.join(device).join("tables/questions.csv"),
        )?)
    };
    ensure!(
        questions("wgpu")? == questions("cpu")?,
        "wgpu's replies differ from the CPU's; both runs are in {}",
        rehearsal.dir.display()
    );
    println!("The study on wgpu gave the CPU's replies, and a probe at every layer.");
    rehearsal.remove()
}
