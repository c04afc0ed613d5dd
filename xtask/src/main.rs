//! `cargo xtask`: builds truthpath for this machine and drives it. It holds no science.

mod bench;
mod cargo;
mod ci;
mod process;
mod rehearsal;
mod reproduce;
mod slurm;
mod vulkan;

use std::process::ExitCode;

use clap::Parser;

/// Builds truthpath for this machine and drives it
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Reproduce(reproduce::Args),
    Bench(bench::Args),
    /// Run the parity tests and a small study on Vulkan, which may be Mesa's software driver
    Vulkan,
    /// Run, break and finish a job array on a private Slurm (needs root)
    Slurm,
    /// Run every check that CI runs
    Ci,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Reproduce(args) => reproduce::run(args),
        Task::Bench(args) => bench::run(args),
        Task::Vulkan => vulkan::run(),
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
