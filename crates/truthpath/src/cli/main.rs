//! The `truthpath` command. Results go to standard output, progress and notices to standard error.

mod bench;
#[cfg(unix)]
mod bus_error;
mod colour;
mod completions;
mod data;
mod detect;
mod doctor;
mod evaluate;
mod extract;
mod flags;
mod inspect;
mod knockout;
mod probe;
mod report;
mod run;
#[cfg(feature = "serve")]
mod serve;
mod slurm;
mod terminal;
mod train;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Find where a language model keeps its sense of being right
#[derive(Parser)]
#[command(
    name = "truthpath",
    version,
    after_help = "\
Examples:
  truthpath run --preset quick
  truthpath run --model HuggingFaceTB/SmolLM2-360M --data questions.csv --out runs/mine
  truthpath data questions.csv
  truthpath evaluate --input log.jsonl
  truthpath train --model HuggingFaceTB/SmolLM2-360M --data questions.csv --out my-detector"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Report(report::Args),
    Inspect(inspect::Args),
    Data(data::Args),
    Extract(extract::Args),
    Probe(probe::Args),
    Train(train::Args),
    Detect(detect::Args),
    Evaluate(evaluate::Args),
    #[cfg(feature = "serve")]
    Serve(serve::Args),
    Slurm(slurm::Args),
    Bench(bench::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

/// These libraries assert on some damaged files. The reader catches that, and names the file.
fn hide_caught_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |location| location.file());
        if !["parquet-", "calamine-", "bytes-"]
            .iter()
            .any(|name| file.contains(name))
        {
            usual(panic);
        }
    }));
}

fn dispatch() -> anyhow::Result<()> {
    match Cli::parse().command {
        Command::Run(args) => run::run(args),
        Command::Report(args) => report::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Data(args) => data::run(args),
        Command::Extract(args) => extract::run(args),
        Command::Probe(args) => probe::run(args),
        Command::Train(args) => train::run(args),
        Command::Detect(args) => detect::run(args),
        Command::Evaluate(args) => evaluate::run(args),
        #[cfg(feature = "serve")]
        Command::Serve(args) => serve::run(args),
        Command::Slurm(args) => slurm::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => completions::run(args),
    }
}

fn main() -> ExitCode {
    hide_caught_panics();
    #[cfg(unix)]
    bus_error::explain();
    // A hidden panic that no reader caught must not end the command without a word.
    let result = std::panic::catch_unwind(dispatch).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref().copied()).unwrap_or_default();
        Err(anyhow::anyhow!("a bug in truthpath: {text}"))
    });
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    // Whoever read our output, such as `head`, has had enough.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    terminal::notice(&format!("error: {error:#}"));
    match error.downcast_ref() {
        Some(truthpath::Error::Setting(_)) => ExitCode::from(2),
        _ => ExitCode::FAILURE,
    }
}
