use std::path::PathBuf;

use crate::flags::WaitFlag;
use crate::terminal;

/// Write a run's tables, figures and page again from its stored results
#[derive(clap::Args)]
pub struct Args {
    /// The run folder
    dir: PathBuf,
    #[command(flatten)]
    wait: WaitFlag,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    terminal::print(truthpath::report(
        &args.dir,
        &args.wait.options(),
        terminal::progress(),
    )?)
}
