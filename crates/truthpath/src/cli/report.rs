use std::path::PathBuf;

use crate::flags::WaitFlag;
use crate::terminal;

/// The most runs that the default folder's name spells out.
const NAMED: usize = 3;

/// Write a run's tables, figures and page again, or put several runs side by side
///
/// One run is rewritten in place, from its stored results. With several runs, or with --out, the
/// runs are only read.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  truthpath report runs/mine                              # writes runs/mine/report.html again
  truthpath report runs/small runs/large                  # writes small-vs-large/report.html
  truthpath report runs/short runs/plain --out prompts    # one model under two prompts")]
pub struct Args {
    /// The run folders
    #[arg(required = true, value_name = "DIR")]
    runs: Vec<PathBuf>,
    /// Where to write: a new or empty folder, or an earlier comparison's [default for runs A and B: ./A-vs-B]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    wait: WaitFlag,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (options, progress) = (args.wait.options(), terminal::progress());
    terminal::print(match (&args.runs[..], args.out) {
        ([run], None) => truthpath::report(run, &options, progress)?,
        (runs, out) => {
            let out = out.unwrap_or_else(|| default_out(runs));
            truthpath::compare(runs, out, &options, progress)?
        }
    })
}

fn default_out(runs: &[PathBuf]) -> PathBuf {
    let name = |run: &PathBuf| {
        // `..` has no name of its own.
        let place = run.canonicalize().unwrap_or_else(|_| run.clone());
        place.file_name().unwrap_or_default().display().to_string()
    };
    let names: Vec<_> = runs.iter().map(name).collect();
    match names.len() {
        0..=NAMED => names.join("-vs-").into(),
        all => format!("{}-vs-{}-others", names[0], all - 1).into(),
    }
}
