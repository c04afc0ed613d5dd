use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use truthpath::Study;
use truthpath::bindings::{Detail, Row, row_options, score_rows};
use truthpath::detect::{Detector, LoadOptions};
use truthpath_data::{Fields, ReadOptions, read_each};

use crate::data::escape_controls;
use crate::flags::{DeviceFlags, FieldFlags};
use crate::{colour, terminal};

const BATCH: usize = 256;

/// Answer questions, or take their replies, and give the probability that each is correct
///
/// Writes one JSON line for each row, in order. A row that cannot be scored gets a line with `error`.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  truthpath detect --detector my-detector --input questions.csv
  echo '{"question": "Who wrote Dune?", "reply": "Frank Herbert"}' | truthpath detect --detector my-detector"#)]
pub struct Args {
    #[command(flatten)]
    detector: DetectorFlags,
    /// A question file, or - for standard input, where each JSON line or bare question is answered at once
    #[arg(long, value_name = "FILE", default_value = "-")]
    input: PathBuf,
}

/// What `detect` and `serve` share.
#[derive(clap::Args)]
pub struct DetectorFlags {
    /// A folder that `truthpath train` wrote
    #[arg(long, value_name = "DIR")]
    detector: PathBuf,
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
        let detector = Detector::load_with(&self.detector, &options, terminal::progress())?;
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
    let (mut detector, detail, options) = args.detector.load()?;
    let (sender, rows) = mpsc::sync_channel(BATCH);
    let reader = thread::spawn(move || read(&args.input, &options, &sender));

    let (mut out, mut written, mut failed) = (BufWriter::new(io::stdout().lock()), 0, 0);
    let is_coloured =
        io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    // A batch is whatever has arrived, so a caller that waits for its answer gets it at once.
    while let Ok(mut batch) = rows.recv() {
        while let Some(more) = (batch.len() < BATCH)
            .then(|| rows.try_recv().ok())
            .flatten()
        {
            batch.extend(more);
        }
        for line in score_rows(&mut detector, &batch, detail)? {
            written += 1;
            failed += usize::from(line.get("error").is_some());
            match is_coloured {
                true => writeln!(out, "{}", colour::doubtful_in_red(&line))?,
                false => writeln!(out, "{}", escape_controls(line.to_string()))?,
            }
        }
        out.flush()?;
    }
    reader
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    if written == 0 {
        terminal::notice("The input holds no rows");
    } else if failed > 0 {
        terminal::notice(&format!(
            "{failed} of {written} rows were not scored; their lines say why"
        ));
    }
    Ok(())
}

/// Sends the rows in batches, and says on the way how they are read.
fn read(input: &Path, options: &ReadOptions, batches: &SyncSender<Vec<Row>>) -> anyhow::Result<()> {
    // A file's rows never keep us waiting, and full batches make its scores repeatable.
    let at_once = if input.is_file() || input.is_dir() {
        BATCH
    } else {
        1
    };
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
            if !std::mem::replace(&mut announced[usize::from(is_supplied)], true) {
                terminal::notice(match is_supplied {
                    true => "Scoring the supplied replies",
                    false => {
                        "The model writes a reply where a row has none; if your rows hold replies, name their field with --reply-field"
                    }
                });
            }
        }
        batch.push(row.map_err(|bad| (bad.id.clone(), bad.to_string())));
        if batch.len() == at_once {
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
