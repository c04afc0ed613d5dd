use std::path::PathBuf;

use truthpath::Site;
use truthpath::command::ProbeJob;

use crate::extract::TextFlags;
use crate::terminal;

/// Probe any labelled texts, such as true and false statements, at every layer
///
/// Writes the AUROC by layer with its controls, a figure, and the probes' directions. Each text is
/// read as it stands, at its last token.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  truthpath probe --model HuggingFaceTB/SmolLM2-360M --data cities.csv --text-field statement --label-field label --out cities
  truthpath probe --model HuggingFaceTB/SmolLM2-360M --data cities.csv --test neg_cities.csv --out transfer
  truthpath probe --model HuggingFaceTB/SmolLM2-360M --data reviews.jsonl --label-field stars --positive 5 --out stars")]
pub struct Args {
    /// A hub id or a folder
    #[arg(long)]
    model: String,
    /// A file of texts and labels, or - for standard input
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// Further files of the same form. Probes of each set are tested on all the others
    #[arg(long, value_name = "FILE", num_args = 1..)]
    test: Vec<PathBuf>,
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The field that holds the label, as a dotted path [default: label, class or the like]
    #[arg(long, value_name = "FIELD")]
    label_field: Option<String>,
    /// The label to tell from all others [default: true, 1 or yes; else the later of two in the alphabet]
    #[arg(long, value_name = "LABEL", allow_hyphen_values = true)]
    positive: Option<String>,
    /// Keep texts that agree in this field, such as their subject, in one fold
    #[arg(long, value_name = "FIELD")]
    group_field: Option<String>,
    /// Any of attn_out, mlp_out, resid_post
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "resid_post"
    )]
    sites: Vec<Site>,
    /// Sample this many texts
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Seeds the sample, the folds and the shuffles
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Folds of cross-fitting
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(2..))]
    folds: u32,
    /// Fit the probes of shuffled labels at this many layers besides the best
    #[arg(long, value_name = "N", default_value_t = 4)]
    control_layers: usize,
    #[command(flatten)]
    texts: TextFlags,
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    args.sites.sort();
    args.sites.dedup();
    let job = ProbeJob {
        texts: args.texts.job(args.model, args.data),
        tests: args.test,
        out: args.out,
        label_field: args.label_field,
        positive: args.positive,
        group_field: args.group_field,
        sites: args.sites,
        limit: args.limit.map(|limit| limit as usize),
        seed: args.seed,
        folds: args.folds as usize,
        control_layers: args.control_layers,
    };
    let summary = truthpath::command::probe_texts(&job, terminal::progress())?;
    terminal::notice(&format!(
        "Wrote the tables, the figure and the directions to {}",
        job.out.display()
    ));
    terminal::print(summary)
}
