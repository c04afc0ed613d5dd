//! Builds for this machine and runs a study from the questions to the report.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::cargo::{self, Backend};
use crate::process;

/// Build for this machine, run a study, and print where its report is
#[derive(clap::Args)]
#[command(after_help = "\
Presets: quick (the default), smollm, llama-3.2, llama-3, paper. To change one, copy it from
crates/truthpath/presets and pass the copy. `cargo run -- run --help` lists all flags.

Examples:
  cargo xtask reproduce
  cargo xtask reproduce --data-dir ~/benchmarks
  cargo xtask reproduce --preset paper --dry-run")]
pub struct Args {
    /// `--preset NAME` or a study file, and any flags of `truthpath run`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<OsString>,
}

pub fn run(Args { flags }: Args) -> Result<()> {
    let backend = Backend::for_device(value_of("--device", &flags))?;
    let mut study = Command::new(cargo::truthpath("release", backend)?);
    study.arg("run");
    if !names_a_study(&flags) {
        study.args(["--preset", "quick"]);
    }
    process::run(study.args(flags))
}

fn names_a_study(flags: &[OsString]) -> bool {
    let is_study_file = |flag| Path::new(flag).extension().is_some_and(|e| e == "toml");
    value_of("--preset", flags).is_some() || flags.iter().any(is_study_file)
}

/// The value of `--name VALUE` or `--name=VALUE`.
fn value_of<'a>(name: &str, flags: &'a [OsString]) -> Option<&'a str> {
    flags
        .iter()
        .enumerate()
        .find_map(|(index, flag)| match flag.to_str()?.strip_prefix(name)? {
            "" => flags.get(index + 1)?.to_str(),
            joined => joined.strip_prefix('='),
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn quick_is_added_only_where_no_study_is_named() {
        assert!(!names_a_study(&flags("--limit 5 --data quiz.csv")));
        assert!(names_a_study(&flags("--limit 5 --preset paper")));
        assert!(names_a_study(&flags("--preset=paper")));
        assert!(names_a_study(&flags("--limit 5 mine.toml")));
    }

    #[test]
    fn a_named_device_chooses_the_build() {
        let backend = |line| Backend::for_device(value_of("--device", &flags(line))).unwrap();
        assert_eq!(backend("--seed 1 --device cpu"), Backend::Cpu);
        assert_eq!(backend("--device=wgpu:1"), Backend::Wgpu);
    }
}
