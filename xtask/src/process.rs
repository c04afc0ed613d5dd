//! Running other programs.

use std::fmt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};

/// A program that showed its own messages, and ended with this exit code.
#[derive(Debug)]
pub struct Failed {
    pub code: u8,
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit code {}", self.code)
    }
}

impl std::error::Error for Failed {}

/// The workspace's folder.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Runs a program on our terminal.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| cannot_start(command))?;
    succeeded(command, status)
}

pub fn succeeded(command: &Command, status: ExitStatus) -> Result<()> {
    match status.code() {
        Some(0) => Ok(()),
        Some(code) => Err(Failed {
            code: u8::try_from(code).unwrap_or(1),
        }
        .into()),
        None => anyhow::bail!("{} ended by {status}", command.get_program().display()),
    }
}

/// Runs a program quietly, and gives its standard output.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| cannot_start(command))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

/// Installs packages from PyPI into a folder under `target`, unless it is there, and gives that folder.
pub fn pip_install(name: &str, packages: &[&str]) -> Result<std::path::PathBuf> {
    let folder = root().join("target").join(name);
    if !folder.exists() {
        let install = ["-m", "pip", "install", "--quiet", "--target"];
        run(Command::new("python3")
            .args(install)
            .arg(&folder)
            .args(packages))?;
    }
    Ok(folder)
}
