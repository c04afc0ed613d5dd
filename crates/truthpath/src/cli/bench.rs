use std::path::PathBuf;

use truthpath::command::BenchOptions;
use truthpath::{Site, Study};

use crate::flags::{DataFlags, MachineFlags};
use crate::terminal;

/// Measure how fast a model answers, captures and knocks out
///
/// Without --limit it times 4,096 questions on CUDA and 64 elsewhere.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  truthpath bench --model HuggingFaceTB/SmolLM2-360M --data triviaqa
  truthpath bench --shape llama-3-8b --device cuda
  truthpath bench --shape llama-3-70b --layers 4 --json")]
pub struct Args {
    /// A hub id or a folder
    #[arg(long, required_unless_present = "shape")]
    model: Option<String>,
    /// Random weights and made-up questions: llama-3.2-1b, llama-3.2-3b, llama-3-8b or llama-3-70b
    #[arg(long, conflicts_with_all = ["model", "data"])]
    shape: Option<String>,
    /// Only this many layers, with random weights and made-up questions
    #[arg(long, value_name = "N", conflicts_with = "data")]
    layers: Option<usize>,
    /// Made-up prompts of this many tokens, with random weights
    #[arg(long, value_name = "N", conflicts_with = "data")]
    prompt_tokens: Option<usize>,
    /// The questions, as in `run` [default: starter]
    #[arg(long)]
    data: Option<String>,
    /// short, sentence, plain, chat or a template file
    #[arg(long, value_name = "STYLE", default_value = "short")]
    prompt: String,
    /// Any of attn_out, mlp_out, resid_post
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "mlp_out"
    )]
    sites: Vec<Site>,
    /// Print one JSON object instead of a table
    #[arg(long)]
    json: bool,
    /// Also write the prompts, replies and knocked-out positions to this Parquet file
    #[arg(long, value_name = "FILE")]
    answers: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Questions")]
    questions: DataFlags,
    #[command(flatten, next_help_heading = "Machine")]
    machine: MachineFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut study = Study::default();
    study.models = args.model.into_iter().collect();
    study.data = args.data.into_iter().collect();
    study.prompt = args.prompt;
    study.sites = args.sites;
    args.machine.apply(&mut study);
    args.questions.apply(&mut study);
    let mut options = BenchOptions::default();
    options.shape = args.shape;
    options.layers = args.layers;
    options.prompt_tokens = args.prompt_tokens;
    options.answers = args.answers;

    let throughput = truthpath::command::bench(&study, &options, terminal::progress())?;
    if args.json {
        terminal::print(serde_json::to_string(&throughput)?)
    } else {
        terminal::print(throughput)
    }
}
