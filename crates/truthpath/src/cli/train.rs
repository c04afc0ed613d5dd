use std::path::PathBuf;

use truthpath::command::TrainingPlan;
use truthpath::detect::{Method, TrainJob};
use truthpath_report::printable;

use crate::flags::{DataFlags, MachineFlags, ReadingFlags, WaitFlag};
use crate::terminal;

/// Train a calibrated hallucination detector, and test it on held-out questions
///
/// Rows with `reply` and `correct` are taken as they are; the model answers the others. With
/// `--method spans`, a column `spans` may mark the wrong stretches of each reply.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  truthpath train --model HuggingFaceTB/SmolLM2-360M --data questions.csv --out my-detector
  truthpath train --model HuggingFaceTB/SmolLM2-360M-Instruct --prompt chat --data logs.jsonl --method spans --out spans
  truthpath train --run runs/quick --data triviaqa --method mop --target-precision 0.95 --out mop")]
pub struct Args {
    /// A hub id or a folder; with --run, one of the run's models
    #[arg(long, required_unless_present = "run")]
    model: Option<String>,
    /// Question files or benchmarks, which are pooled; with --run, some of the run's [default: all]
    #[arg(long, num_args = 1.., required_unless_present = "run")]
    data: Vec<String>,
    /// Use this run folder's answers, activations and settings
    #[arg(long, value_name = "DIR", conflicts_with_all = [
        "limit", "seed", "FieldFlags", "answer_field",
        "answer_separator", "skip_bad_rows", "ReadingFlags",
        "token_budget", "chunk_size",
    ])]
    run: Option<PathBuf>,
    /// The detector's folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[arg(long, default_value = "ensemble", help = method_help())]
    method: Method,
    /// Flag as many replies as possible while this share of the flagged is wrong [default: flag below 0.5]
    #[arg(long, value_name = "P")]
    target_precision: Option<f64>,
    /// The most gradient steps of --method pr, which ends once the validation loss stops falling [default: 400]
    #[arg(long, value_name = "N")]
    pr_steps: Option<usize>,
    /// With --method spans, do not also learn from contradictions that are made from the right replies
    #[arg(long)]
    no_contradictions: bool,
    /// Keep the held-out rows whole in the detector's folder [default: only their ids, labels and scores]
    #[arg(long)]
    keep_texts: bool,
    /// Read the data, tell the download, memory, disk and time that answering it needs, and stop
    #[arg(long)]
    dry_run: bool,

    #[command(flatten, next_help_heading = "Questions")]
    questions: DataFlags,
    #[command(flatten, next_help_heading = "Method")]
    reading: ReadingFlags,
    #[command(flatten, next_help_heading = "Machine")]
    machine: MachineFlags,
    #[command(flatten, next_help_heading = "Machine")]
    wait: WaitFlag,
}

fn method_help() -> String {
    let methods = truthpath::command::trainable_methods();
    let methods = methods.map(|(name, title)| format!("{name} ({title})"));
    format!("One of {}", Vec::from_iter(methods).join(", "))
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut study = truthpath::Study::default();
    study.models = Vec::from_iter(args.model);
    study.data = args.data;
    args.machine.apply(&mut study);
    args.questions.apply(&mut study);
    args.reading.apply(&mut study);

    let mut job = TrainJob::new(study, args.out);
    job.run = args.run;
    job.wait = args.wait.options().wait;
    job.method = args.method;
    job.target_precision = args.target_precision;
    job.pr_steps = args.pr_steps.unwrap_or(job.pr_steps);
    (job.contradictions, job.keep_texts) = (!args.no_contradictions, args.keep_texts);
    if args.dry_run {
        return match truthpath::command::plan_training(&job, terminal::progress())? {
            TrainingPlan::Answer(needs) => {
                terminal::print(&needs)?;
                Ok(needs.check()?)
            }
            TrainingPlan::Reuse(text) => terminal::print(printable(&text)),
        };
    }
    let evaluation = truthpath::detect::train(&job, terminal::progress())?;
    terminal::notice(&format!("Wrote the detector to {}", job.out.display()));
    terminal::print(evaluation)
}
