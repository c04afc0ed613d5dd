use truthpath::Shard;

use crate::flags::{StudyFlags, WaitFlag};
use crate::terminal;

/// Run a study, or go on with one that was interrupted
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  truthpath run --preset quick
  truthpath run --preset llama-3 --dry-run
  truthpath run --model HuggingFaceTB/SmolLM2-360M --data popqa triviaqa --limit 1000 --out runs/small
  truthpath run study.toml --knockout-tokens subject --knockout-layers 10-15 --out runs/aimed
  truthpath run study.toml --seed 1 --out runs/seed-1")]
pub struct Args {
    #[command(flatten)]
    study: StudyFlags,
    /// Only extract share I of N, counted from 0; a last run without this flag analyses
    #[arg(long, value_name = "I/N", help_heading = "Machine")]
    shard: Option<Shard>,
    /// Tell the download, memory, disk and time that the run needs, and stop
    #[arg(long, help_heading = "Machine")]
    dry_run: bool,
    #[command(flatten, next_help_heading = "Machine")]
    wait: WaitFlag,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (study, options) = (args.study.resolve()?, args.wait.options());
    if args.dry_run {
        let needs = truthpath::dry_run(&study, args.shard, &options, terminal::progress())?;
        terminal::print(&needs)?;
        Ok(needs.check()?)
    } else if let Some(shard) = args.shard {
        truthpath::run_shard(&study, shard, &options, terminal::progress())?;
        terminal::notice(&format!(
            "Shard {shard} is done. When all are, run the same command without --shard."
        ));
        Ok(())
    } else {
        terminal::print(truthpath::run(&study, &options, terminal::progress())?)
    }
}
