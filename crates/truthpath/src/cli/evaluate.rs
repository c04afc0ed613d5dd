use std::path::PathBuf;

use truthpath::command::EvaluateJob;

use crate::detect::DetectorFlags;
use crate::flags::WaitFlag;
use crate::terminal;

/// Score a log of replies, and give the share that is flagged and a page of the worst
///
/// It needs no labels. Where rows have labels or marked spans, it also measures the detector.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  truthpath evaluate --input log.jsonl
  truthpath evaluate --detector my-detector --input log.csv --by model --out by-model")]
pub struct Args {
    /// A file of replies, or - for standard input
    #[arg(long, visible_alias = "data", value_name = "LOG")]
    input: PathBuf,
    /// Also give the share for each value of these fields
    #[arg(long, value_name = "FIELD", value_delimiter = ',', num_args = 1..)]
    by: Vec<String>,
    /// The folder for the page, the scores and the table
    #[arg(long, value_name = "DIR", default_value = "evaluation")]
    out: PathBuf,
    #[command(flatten)]
    wait: WaitFlag,
    #[command(flatten)]
    detector: DetectorFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (mut detector, detail, mut rows) = args.detector.load()?;
    rows.other_fields = args.by;
    let job = EvaluateJob {
        input: args.input,
        rows,
        detail,
        out: args.out,
        wait: args.wait.options().wait,
    };
    terminal::print(truthpath::command::evaluate(
        &mut detector,
        &job,
        terminal::progress(),
    )?)
}
