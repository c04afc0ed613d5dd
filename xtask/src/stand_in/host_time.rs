//! The host's share of a run at Llama-3-8B's shape: tokenising, scheduling, launching, copying and
//! hashing. If a card is to stay busy, this must take less time a question than the card does.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{StandIn, take_log, zeros};
use crate::cargo::{self, Backend};
use crate::process;
use crate::rehearsal::Rehearsal;

pub(super) fn run(stand_in: &StandIn, flags: &[String], tokenizer: Option<&Path>) -> Result<()> {
    let truthpath = cargo::truthpath("release", Backend::Cuda)?;
    let rehearsal = Rehearsal::new("host-time", 0)?;
    let (model, out) = (rehearsal.dir.join("llama-3-8b"), rehearsal.dir.join("run"));
    zeros::write(&model, &zeros::llama_3_8b(), tokenizer)?;

    let starter = ["--data".to_owned(), "starter".to_owned()];
    process::run(
        stand_in
            .command(&truthpath, &rehearsal.dir)?
            .current_dir(std::env::current_dir()?)
            .env("LD_PRELOAD", stand_in.dir.join("libcuda.so"))
            .env("STAND_IN_INSTANT", "1")
            .args([
                "run", "--device", "cuda", "--prompt", "plain", "--shard", "0/1",
            ])
            .args(if flags.is_empty() { &starter } else { flags })
            .arg("--model")
            .args([&model, Path::new("--out"), &out]),
    )?;
    let manifest: Value = serde_json::from_slice(&fs::read(out.join("manifest.json"))?)?;
    let datasets = manifest["datasets"].as_array().into_iter().flatten();
    let questions: f64 = datasets.filter_map(|one| one["questions"].as_f64()).sum();
    let line = take_log(&rehearsal.dir, "seconds")?
        .pop()
        .context("the stand-in timed nothing")?;
    let seconds: Vec<f64> = line.split(' ').map(str::parse).collect::<Result<_, _>>()?;
    println!(
        "{questions} questions in chunks of {}: {:.2} ms of CPU time a question, and {:.2} ms more in reading and writing files",
        manifest["settings"]["extraction"]["chunk_size"],
        1e3 * seconds[0] / questions,
        1e3 * seconds[1] / questions
    );
    rehearsal.remove()
}
