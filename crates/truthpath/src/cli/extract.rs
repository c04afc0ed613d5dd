use std::path::PathBuf;

use truthpath::Knockout;
use truthpath::command::ExtractJob;

use crate::flags::{DeviceFlags, WaitFlag};
use crate::terminal;

/// Write the activations of any texts to a safetensors file
///
/// The tensors attn_out, mlp_out and resid_post are f32, [rows, layers, width], in input order.
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  echo '{"text": "The capital of Peru is", "knockout": [3]}' > texts.jsonl
  truthpath extract --model HuggingFaceTB/SmolLM2-360M --input texts.jsonl --out texts.safetensors"#)]
pub struct Args {
    /// A hub id or a folder
    #[arg(long)]
    model: String,
    /// JSON Lines with `text` or `tokens`, and optionally `position` (default: last) and `knockout` (key positions)
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// The safetensors file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Block a line's keys after the softmax (zero) or before it (mask)
    #[arg(long, value_name = "MODE", default_value = "zero")]
    knockout: Knockout,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten)]
    wait: WaitFlag,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let job = ExtractJob {
        model: args.model,
        input: args.input,
        out: args.out,
        knockout: args.knockout,
        device: args.device.device.unwrap_or_default(),
        dtype: args.device.dtype,
        wait: args.wait.options().wait,
    };
    let shape = truthpath::command::extract_activations(&job, terminal::progress())?;
    terminal::notice(&format!(
        "Wrote three tensors of shape {shape:?} to {}",
        job.out.display()
    ));
    Ok(())
}
