use std::path::PathBuf;

use crate::terminal;

/// Show one question of a run: prompt, tokens, spans, reply, grade and scores by layer
#[derive(clap::Args)]
#[command(after_help = "Example:\n  truthpath inspect runs/quick 17 --data triviaqa")]
pub struct Args {
    /// The run folder
    dir: PathBuf,
    /// The question's id, as in tables/questions.csv
    id: String,
    /// Only with this model, named as in the tables
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Only in this dataset, named as in the tables
    #[arg(long, value_name = "NAME")]
    data: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (model, data) = (args.model.as_deref(), args.data.as_deref());
    truthpath::command::inspect(&args.dir, &args.id, model, data, terminal::progress())?
        .into_iter()
        .try_for_each(terminal::print)
}
