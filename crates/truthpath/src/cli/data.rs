use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::json;
use truthpath::{Record, Study};

use crate::flags::DataFlags;
use crate::terminal;

/// Print a dataset's records as they are read, as JSON Lines
///
/// Each marked span is shown with its text. With --limit, they are the sample of distinct questions that a run would draw.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  truthpath data questions.xlsx --answer-separator ';'
  truthpath data popqa --limit 5")]
pub struct Args {
    /// popqa, triviaqa, hotpotqa, nq, starter, a file, a folder of parts, - for standard input, or hf://datasets/OWNER/NAME/FILE
    data: String,
    #[command(flatten)]
    flags: DataFlags,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    record: &'a Record,
    /// Tells the starter set's topics apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    dataset: Option<&'a str>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut study = Study::default();
    study.data = vec![args.data];
    args.flags.apply(&mut study);
    let datasets = truthpath::command::read_datasets(&study, terminal::progress())?;

    let mut out = BufWriter::new(io::stdout().lock());
    for dataset in &datasets {
        for record in &dataset.records {
            let line = Line {
                record,
                dataset: (datasets.len() > 1).then_some(&dataset.name),
            };
            let line = match (&record.spans, &record.reply) {
                (Some(spans), Some(reply)) => {
                    let (mut line, reply) = (json!(line), Vec::from_iter(reply.chars()));
                    for (number, span) in spans.iter().enumerate() {
                        line["spans"][number]["text"] =
                            String::from_iter(&reply[span.clone()]).into();
                    }
                    line.to_string()
                }
                _ => serde_json::to_string(&line)?,
            };
            writeln!(out, "{}", escape_controls(line))?;
        }
    }
    Ok(out.flush()?)
}

/// JSON may leave DEL and the C1 controls raw, and some terminals obey them.
pub fn escape_controls(json: String) -> String {
    if !json.contains(char::is_control) {
        return json;
    }
    let escape = |c: char| {
        if c.is_control() {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.into()
        }
    };
    json.chars().map(escape).collect()
}
