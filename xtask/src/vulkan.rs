//! Runs the GPU kernels without a GPU, through wgpu.
//!
//! Debian's `mesa-vulkan-drivers` and `libvulkan1` are enough.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo::{self, Backend};
use crate::process;
use crate::rehearsal::{MODEL, Rehearsal};

const REAL_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const MOST_LAUNCHES: f64 = 14.0;

/// Run the GPU kernels' tests and two small studies on Vulkan, which may be Mesa's software driver
#[derive(clap::Args)]
pub struct Args {
    /// Run only the tests of the kernels and of parity, as CI does
    #[arg(long)]
    kernels: bool,
    /// The questions for SmolLM2-135M-Instruct, as in `truthpath run`
    #[arg(long, default_value = "starter")]
    data: String,
    /// How many of them to ask
    #[arg(long, value_name = "N", default_value = "60")]
    limit: String,
}

struct Vulkan<'a> {
    truthpath: &'a Path,
    /// A build whose CPU kernels are optimised.
    on_cpu: PathBuf,
    dir: &'a Path,
}

pub fn run(args: Args) -> Result<()> {
    test_kernels()?;
    if args.kernels {
        return Ok(());
    }
    let programs = cargo::programs(cargo::UNOPTIMISED, Backend::Both)?;
    let rehearsal = Rehearsal::new("vulkan", 40)?;
    // With a test among the targets, this is the build that `cargo test --workspace` makes.
    let targets = ["--workspace", "--bin", "truthpath", "--test", "layout"];
    let vulkan = Vulkan {
        on_cpu: cargo::executable(
            cargo::command("build", "dev", Backend::Cpu).args(targets),
            "truthpath",
        )?,
        truthpath: &programs.truthpath,
        dir: &rehearsal.dir,
    };
    process::run(vulkan.truthpath().args(["doctor", "--device", "wgpu"]))?;
    vulkan.launches_are_few_and_kernels_are_reused()?;

    vulkan.gives_the_cpus_replies("tiny", &rehearsal.dir, &Rehearsal::STUDY)?;
    rehearsal.check_probes("tiny-wgpu")?;
    let study = [
        "--model",
        REAL_MODEL,
        "--data",
        &args.data,
        "--limit",
        &args.limit,
    ];
    vulkan.gives_the_cpus_replies("real", &env::current_dir()?, &study)?;
    println!("Both studies on wgpu gave the CPU's replies.");
    rehearsal.remove()
}

/// These need only the engine with wgpu, which is the smallest build.
fn test_kernels() -> Result<()> {
    for (target, filters) in [
        (&["--lib"][..], &["cube", "verify"][..]),
        (&["--test", "parity"], &[]),
    ] {
        let mut test = cargo::command("test", cargo::UNOPTIMISED, Backend::Cpu);
        test.args(["--package", "truthpath-extract", "--features", "wgpu"]);
        test.args(target).arg("--").args(filters);
        process::run(
            test.env("TRUTHPATH_DEVICE", "wgpu")
                .env("XDG_RUNTIME_DIR", runtime_dir()),
        )?;
    }
    Ok(())
}

/// Mesa complains on every start without this folder.
fn runtime_dir() -> OsString {
    env::var_os("XDG_RUNTIME_DIR").unwrap_or_else(|| env::temp_dir().into())
}

impl Vulkan<'_> {
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.dir)
            .env("XDG_RUNTIME_DIR", runtime_dir());
        command
    }

    fn truthpath(&self) -> Command {
        self.command(self.truthpath)
    }

    /// CubeCL's own log counts the kernels that it compiles.
    fn launches_are_few_and_kernels_are_reused(&self) -> Result<()> {
        let bench = |questions: &str| -> Result<(usize, f64)> {
            let log = self.dir.join(format!("compiled-{questions}.log"));
            let found = process::output(
                self.truthpath()
                    .args([
                        "bench", "--json", "--device", "wgpu", "--model", MODEL, "--limit",
                        questions,
                    ])
                    .args(["--sites", "attn_out,mlp_out,resid_post"])
                    .env("CUBECL_DEBUG_LOG", &log)
                    .env("CUBECL_DEBUG_OPTION", "debug"),
            )?;
            let launches = serde_json::from_str::<Value>(&found)?["launches_per_layer"].as_f64();
            let compiled = fs::read_to_string(log)?
                .matches("[START_KERNEL_COMPILATION]")
                .count();
            Ok((compiled, launches.context("bench counted no launches")?))
        };
        let ((few, launches), (many, more)) = (bench("24")?, bench("240")?);
        println!(
            "24 and 240 questions compiled {few} and {many} kernels, and launched {launches:.1} and {more:.1} a layer."
        );
        ensure!(
            few > 0 && few == many,
            "more questions compiled more kernels"
        );
        ensure!(
            launches.max(more) <= MOST_LAUNCHES,
            "a layer may take {MOST_LAUNCHES} launches"
        );
        Ok(())
    }

    /// The study's paths are taken from `from`.
    fn gives_the_cpus_replies(&self, name: &str, from: &Path, study: &[&str]) -> Result<()> {
        let questions = |device: &str, program: &Path| -> Result<Vec<u8>> {
            let out = self.dir.join(format!("{name}-{device}"));
            let mut command = self.command(program);
            command.current_dir(from).arg("run").args(study);
            process::run(command.args(["--device", device, "--out"]).arg(&out))?;
            Ok(fs::read(out.join("tables/questions.csv"))?)
        };
        ensure!(
            questions("wgpu", self.truthpath)? == questions("cpu", &self.on_cpu)?,
            "wgpu's replies differ from the CPU's; both runs are in {}",
            self.dir.display()
        );
        Ok(())
    }
}
