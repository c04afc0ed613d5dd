use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use truthpath::Study;
use truthpath::bindings::{Detail, Row, is_full, row_options, score_rows};
use truthpath::detect::{Detector, LoadOptions};
use truthpath_data::{Fields, ReadOptions, read_each};

use crate::data::escape_controls;
use crate::flags::{DeviceFlags, FieldFlags};
use crate::{colour, terminal};

/// How many batches or piped rows are read ahead.
const READ_AHEAD: usize = 256;

/// Answer questions, or take their replies, and give the probability that each is correct
///
/// Writes one JSON line for each row, in order. A row that cannot be scored gets a line with `error`.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  truthpath detect --input log.jsonl --keep user,date > scores.jsonl
  truthpath detect --detector my-detector --input questions.csv
  echo '{"question": "Who wrote Dune?", "reply": "Frank Herbert"}' | truthpath detect --detector my-detector"#)]
pub struct Args {
    #[command(flatten)]
    detector: DetectorFlags,
    /// A question file, or - for standard input, where each JSON line or bare question is answered at once
    #[arg(long, value_name = "FILE", default_value = "-")]
    input: PathBuf,
    /// Fields of each row to copy into its line
    #[arg(long, value_name = "FIELD", value_delimiter = ',', num_args = 1..)]
    keep: Vec<String>,
}

/// What `detect`, `evaluate` and `serve` share.
#[derive(clap::Args)]
pub struct DetectorFlags {
    /// A folder that `truthpath train` wrote [default: the built-in detector for replies to passages]
    #[arg(long, value_name = "DIR")]
    detector: Option<PathBuf>,
    /// Where the detector's model is now; another model is refused [default: where it was]
    #[arg(long)]
    model: Option<String>,
    /// Flag replies and sentences whose p_correct is below this [default: the detector's own]
    #[arg(long, value_name = "P")]
    threshold: Option<f64>,
    /// Also give each token's score; this needs a span detector
    #[arg(long)]
    tokens: bool,
    /// Whether the chat template asks the model to reason before it answers [default: as in training]
    #[arg(long, value_name = "on|off")]
    thinking: Option<truthpath::Thinking>,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten, next_help_heading = "Rows")]
    fields: FieldFlags,
}

impl DetectorFlags {
    pub fn load(self) -> truthpath::Result<(Detector, Detail, ReadOptions)> {
        let mut options = LoadOptions::default();
        options.model = self.model;
        options.device = self.device.device.unwrap_or_default();
        options.dtype = self.device.dtype;
        options.thinking = self.thinking;
        options.threshold = self.threshold;
        let detector = match &self.detector {
            Some(folder) => Detector::load_with(folder, &options, terminal::progress())?,
            None => Detector::builtin(&options, terminal::progress())?,
        };
        let (detail, mut given) = (Detail::new(&detector, self.tokens)?, Study::default());
        self.fields.apply(&mut given);
        if given.context_field.is_some() && detector.context_field().is_none() {
            terminal::notice(
                "The detector was trained without passages, so its scores may not be calibrated",
            );
        }
        let rows = row_options(&detector, &given);
        Ok((detector, detail, rows))
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (mut detector, detail, mut options) = args.detector.load()?;
    options.other_fields = args.keep;
    let (mut absent, is_stored) = (
        options.other_fields.clone(),
        args.input.is_file() || args.input.is_dir(),
    );
    let (sender, rows) = mpsc::sync_channel(READ_AHEAD);
    let reader = thread::spawn(move || read(&args.input, is_stored, &options, &sender));

    let (mut out, mut written, mut failed) = (BufWriter::new(io::stdout().lock()), 0, 0);
    let is_coloured =
        io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let progress = terminal::progress();
    // A batch is whatever has arrived, so a caller that waits for its answer gets it at once.
    while let Ok(mut batch) = rows.recv() {
        while let Some(more) = (!is_stored && !is_full(&batch))
            .then(|| rows.try_recv().ok())
            .flatten()
        {
            batch.extend(more);
        }
        absent.retain(|name| {
            !batch
                .iter()
                .flatten()
                .any(|row| row.others.contains_key(name))
        });
        for line in score_rows(&mut detector, &batch, detail)? {
            written += 1;
            failed += usize::from(line.get("error").is_some());
            match is_coloured {
                true => writeln!(out, "{}", colour::doubtful_in_red(&line))?,
                false => writeln!(out, "{}", escape_controls(line.to_string()))?,
            }
        }
        out.flush()?;
        // On a terminal, the lines themselves show the progress.
        if is_stored && !io::stdout().is_terminal() {
            truthpath::command::count_rows(&progress, written);
        }
    }
    reader
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    drop(progress);
    for name in absent {
        terminal::notice(&format!(
            "No row has the field `{name}`, which --keep names"
        ));
    }
    if written == 0 {
        terminal::notice("The input holds no rows");
    } else if failed == written {
        anyhow::bail!("no row could be scored; their lines say why");
    } else if failed > 0 {
        terminal::notice(&format!(
            "{failed} of {written} rows were not scored; their lines say why"
        ));
    }
    Ok(())
}

/// Sends the rows in batches, and says on the way how they are read.
fn read(
    input: &Path,
    is_stored: bool,
    options: &ReadOptions,
    batches: &SyncSender<Vec<Row>>,
) -> anyhow::Result<()> {
    let (mut batch, mut reported, mut announced) = (Vec::new(), String::new(), [false; 2]);
    let mut report = |fields: &Fields| {
        if fields.to_string() != reported {
            terminal::notice(&format!("Fields: {fields}"));
            reported = fields.to_string();
        }
    };
    let read = read_each(input, options, |row, fields| {
        if let Ok(record) = &row {
            report(fields);
            let is_supplied = record.reply.is_some();
            // The built-in detector, which finds passages, writes no replies.
            if (is_supplied || !options.finds_passage)
                && !std::mem::replace(&mut announced[usize::from(is_supplied)], true)
            {
                terminal::notice(match is_supplied {
                    true => "Scoring the supplied replies",
                    false => {
                        "The model writes a reply where a row has none; if your rows hold replies, name their field with --reply-field"
                    }
                });
            }
        }
        batch.push(row.map_err(|bad| (bad.id.clone(), bad.to_string())));
        // A file's rows never keep us waiting, and full batches make its scores repeatable.
        if !is_stored || is_full(&batch) {
            // Sending fails only once the command has ended.
            batches
                .send(std::mem::take(&mut batch))
                .map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        Ok(())
    });
    let _ = batches.send(batch);
    let fields = read?;
    report(&fields);
    if let Some(labels) = fields.labels() {
        terminal::notice(&format!("Labels: {labels}"));
    }
    Ok(())
}
