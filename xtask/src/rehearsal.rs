//! A small study on a tiny checkpoint, in a folder that is kept only if something fails.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

pub const MODEL: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../crates/truthpath-model/tests/fixtures/llama"
);
const DATA: &str = "the \"quiz\".jsonl";

pub struct Rehearsal {
    pub dir: PathBuf,
}

impl Rehearsal {
    /// Flags for a command that runs in `dir`.
    pub const STUDY: [&str; 6] = ["--model", MODEL, "--data", DATA, "--grading", "substring"];

    pub fn new(task: &str, questions: usize) -> Result<Self> {
        let dir = std::env::temp_dir().join(format!("truthpath-{task}-{}", std::process::id()));
        fs::create_dir(&dir)?;
        fs::write(dir.join(DATA), Self::quiz(questions))?;
        Ok(Self { dir })
    }

    /// A question file.
    pub fn quiz(questions: usize) -> String {
        // Random weights know nothing, but some of their replies hold a given letter.
        let line = |year| {
            format!(
                "{{\"question\": \"Which tower was built in {year}?\", \"answers\": [\"f\"]}}\n"
            )
        };
        (1700..).take(questions).map(line).collect()
    }

    /// Tables without probes would be equal for no good reason.
    pub fn check_probes(&self, run: &str) -> Result<()> {
        let aurocs = fs::read_to_string(self.dir.join(run).join("tables/probe_auroc.csv"))?;
        let mut rows = aurocs.lines().map(|line| line.split(','));
        let column = rows
            .next()
            .and_then(|mut header| header.position(|name| name == "auroc"));
        let is_number = |cell: &str| cell.parse::<f64>().is_ok();
        ensure!(
            column.is_some_and(|column| rows.all(|mut row| row.nth(column).is_some_and(is_number))),
            "some layer has no probe:\n{aurocs}"
        );
        Ok(())
    }

    pub fn remove(self) -> Result<()> {
        Ok(fs::remove_dir_all(self.dir)?)
    }
}
