use std::path::PathBuf;

use truthpath::command::{ExtractJob, TextJob};
use truthpath::{Knockout, Layers, Site};

use crate::flags::{DeviceFlags, WaitFlag};
use crate::knockout::TargetFlags;
use crate::terminal;

/// Write the activations of any texts to a safetensors file
///
/// Each site is an f32 tensor of [rows, layers, width], in input order. The metadata `ids`, `knockout`
/// and `layers` list each row's id, its blocked positions, and the layers.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  truthpath extract --model HuggingFaceTB/SmolLM2-360M --input claims.csv --text-field claim --out claims.safetensors
  echo '{"text": "The capital of Peru is", "knockout": ["Peru"]}' |
    truthpath extract --model HuggingFaceTB/SmolLM2-360M --input - --out peru.safetensors"#)]
#[command(mut_arg("knockout_tokens", |flag| flag.help(
    "Read each row that has no `knockout` as a question, and block these words: exact, subject or property"
)))]
pub struct Args {
    /// A hub id or a folder
    #[arg(long)]
    model: String,
    /// A file, or - for standard input. A row has a text or `tokens`, and optionally `id`, `position`
    /// (default: -1, the last token) and `knockout` (positions or words)
    #[arg(long, visible_alias = "data", value_name = "FILE")]
    input: PathBuf,
    /// The safetensors file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Any of attn_out, mlp_out, resid_post
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "attn_out,mlp_out,resid_post"
    )]
    sites: Vec<Site>,
    /// Layers and ranges of them, counted from 0, such as 8,12-15. No later layer is run [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    layers: Vec<Layers>,
    /// With all, the tensors have a row for each token up to a text's position. The metadata `offsets`
    /// gives where each text starts, and `tokens` its tokens' texts
    #[arg(long, value_name = "WHICH", default_value = "last", value_parser = ["last", "all"])]
    positions: String,
    /// Read only the first N rows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Block a row's keys after the softmax (zero) or before it (mask)
    #[arg(long, value_name = "MODE", default_value = "zero")]
    knockout: Knockout,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    texts: TextFlags,
}

/// Shared with `probe`.
#[derive(clap::Args)]
pub struct TextFlags {
    /// The field that holds the text, as a dotted path [default: text, statement or the like]
    #[arg(long, value_name = "FIELD")]
    text_field: Option<String>,
    /// Count unusable rows and go on
    #[arg(long)]
    skip_bad_rows: bool,
    #[command(flatten, next_help_heading = "Machine")]
    device: DeviceFlags,
    #[command(flatten, next_help_heading = "Machine")]
    wait: WaitFlag,
}

impl TextFlags {
    pub fn job(self, model: String, input: PathBuf) -> TextJob {
        TextJob {
            model,
            input,
            text_field: self.text_field,
            skip_bad_rows: self.skip_bad_rows,
            device: self.device.device.unwrap_or_default(),
            dtype: self.device.dtype,
            wait: self.wait.options().wait,
        }
    }
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    args.sites.sort();
    args.sites.dedup();
    let job = ExtractJob {
        texts: args.texts.job(args.model, args.input),
        out: args.out,
        knockout: args.knockout,
        blocks_questions: args.target.knockout_tokens.is_some(),
        target: args.target.resolve(),
        sites: args.sites,
        layers: args.layers,
        every_position: args.positions == "all",
        limit: args.limit.map(|limit| limit as usize),
    };
    let shape = truthpath::command::extract_activations(&job, terminal::progress())?;
    terminal::notice(&format!(
        "Wrote {} of shape {shape:?} to {}",
        Vec::from_iter(job.sites.iter().map(Site::to_string)).join(", "),
        job.out.display()
    ));
    Ok(())
}
