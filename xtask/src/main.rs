//! `cargo xtask`: builds truthpath for this machine and drives it. It holds no science.

mod bench;
mod cargo;
mod ci;
mod gpu_check;
mod process;
mod rehearsal;
mod reproduce;
mod slurm;
mod stand_in;
mod vulkan;

use std::process::ExitCode;

use clap::Parser;

/// Builds truthpath for this machine and drives it
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Reproduce(reproduce::Args),
    Bench(bench::Args),
    GpuCheck(gpu_check::Args),
    Vulkan(vulkan::Args),
    CudaStandIn(stand_in::Args),
    /// Run, break and finish a job array on a private Slurm (needs root)
    Slurm,
    /// Run every check that CI runs
    Ci,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Reproduce(args) => reproduce::run(args),
        Task::Bench(args) => bench::run(args),
        Task::GpuCheck(args) => gpu_check::run(args),
        Task::Vulkan(args) => vulkan::run(args),
        Task::CudaStandIn(args) => stand_in::run(args),
        Task::Slurm => slurm::run(),
        Task::Ci => ci::run(),
    };
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    // A child that failed has already said why.
    if let Some(process::Failed { code }) = error.downcast_ref() {
        return ExitCode::from(*code);
    }
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
