use truthpath::{Study, Thinking};

use crate::flags::DeviceFlags;
use crate::terminal;

/// Check this machine, that its device computes what the CPU does, and a model before a long run
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  truthpath doctor
  truthpath doctor --device cuda:0,cuda:1
  truthpath doctor --model ./my-fine-tune --prompt chat")]
pub struct Args {
    /// A hub id or a folder to check too; without it nothing is downloaded
    #[arg(long)]
    model: Option<String>,
    /// How the model is asked, as in `run` [default: short]
    #[arg(long, value_name = "STYLE", requires = "model")]
    prompt: Option<String>,
    /// Whether the chat template asks the model to reason before it answers [default: off]
    #[arg(long, value_name = "on|off", requires = "model")]
    thinking: Option<Thinking>,
    /// The most tokens in a reply [default: as in `run`]
    #[arg(long, value_name = "N", requires = "model")]
    max_new_tokens: Option<usize>,
    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut study = Study::default();
    study.models = Vec::from_iter(args.model);
    study.prompt = args.prompt.unwrap_or(study.prompt);
    study.thinking = args.thinking.unwrap_or_default();
    study.max_new_tokens = args.max_new_tokens;
    study.device = args.device.device.unwrap_or_default();
    study.dtype = args.device.dtype;
    let diagnosis = truthpath::command::doctor(&study, terminal::progress())?;
    terminal::print(&diagnosis)?;
    anyhow::ensure!(
        diagnosis.is_healthy(),
        "a check failed; its remedy stands below it"
    );
    Ok(())
}
