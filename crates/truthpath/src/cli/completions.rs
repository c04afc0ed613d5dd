use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  truthpath completions bash > ~/.local/share/bash-completion/completions/truthpath"
)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(
        args.shell,
        &mut crate::Cli::command(),
        "truthpath",
        &mut script,
    );
    Ok(io::stdout().write_all(&script)?)
}
