use std::path::PathBuf;

use truthpath_report::Figure;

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
  truthpath report runs/short runs/plain --out prompts    # one model under two prompts
  truthpath report runs/mine --figure-width 3.3in --bare  # figures for a paper's column")]
pub struct Args {
    /// The run folders
    #[arg(required = true, value_name = "DIR")]
    runs: Vec<PathBuf>,
    /// Where to write: a new or empty folder, or an earlier comparison's [default for runs A and B: ./A-vs-B]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Lay the files in figures/ out for print at this width, such as 3.3in, 8.4cm, 84mm or 238pt
    #[arg(long, value_name = "WIDTH", value_parser = inches)]
    figure_width: Option<f64>,
    /// Leave the titles and notes out of the files in figures/
    #[arg(long)]
    bare: bool,
    #[command(flatten)]
    wait: WaitFlag,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (mut options, progress) = (args.wait.options(), terminal::progress());
    (options.figure_width, options.bare_figures) = (args.figure_width, args.bare);
    terminal::print(match (&args.runs[..], args.out) {
        ([run], None) => truthpath::report(run, &options, progress)?,
        (runs, out) => {
            let out = out.unwrap_or_else(|| default_out(runs));
            truthpath::compare(runs, out, &options, progress)?
        }
    })
}

fn inches(length: &str) -> Result<f64, String> {
    let units = [("in", 1.0), ("cm", 2.54), ("mm", 25.4), ("pt", 72.0)];
    let in_unit = |(unit, per_inch): (&str, f64)| {
        let number: f64 = length.trim().strip_suffix(unit)?.trim().parse().ok()?;
        Some(number / per_inch)
    };
    let inches = units.into_iter().find_map(in_unit);
    let (least, most) = Figure::WIDTHS.into_inner();
    inches
        .filter(|inches| Figure::WIDTHS.contains(inches))
        .ok_or_else(|| {
            format!("give a width from {least}in to {most}in with its unit: in, cm, mm or pt")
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
