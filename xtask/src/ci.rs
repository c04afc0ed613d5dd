//! The checks live in `.ci/run`, which CI can call before anything is built.

use std::process::Command;

use crate::process;

pub fn run() -> anyhow::Result<()> {
    process::run(Command::new("bash").arg(process::root().join(".ci/run")))
}
