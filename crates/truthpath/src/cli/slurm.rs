use std::fs;
use std::path::{self, Path};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use truthpath::command::write_file;
use truthpath_report::printable;

use crate::flags::StudyFlags;
use crate::terminal;

/// Write, and optionally submit, a Slurm job array for a study and the analysis job that follows it
///
/// The study and three scripts go to OUT/slurm. submit.sh submits the jobs; given task numbers, as
/// in `submit.sh 1,3`, it submits only those tasks again.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  truthpath slurm --preset llama-3.2 --shards 8 --sbatch=--time=2:00:00 --array-sbatch=--gres=gpu:1 --submit")]
pub struct Args {
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten, next_help_heading = "Slurm")]
    slurm: SlurmFlags,
}

#[derive(clap::Args)]
struct SlurmFlags {
    /// Tasks in the array
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    shards: u32,
    /// An sbatch option for every job, such as --sbatch=--account=lab; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// An sbatch option for the array, such as --array-sbatch=--gres=gpu:1; the analysis gets it too
    /// if it has gradients to compute
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    array_sbatch: Vec<String>,
    /// An sbatch option for the analysis alone
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    analysis_sbatch: Vec<String>,
    /// Download the weights now, for nodes that cannot reach the hub
    #[arg(long)]
    download: bool,
    /// Run submit.sh
    #[arg(long)]
    submit: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (mut study, args) = (args.study.resolve()?, args.slurm);
    // Nodes that disagreed about whether the hub is there would work on different data.
    study.fallback.clear();
    let rounds = truthpath::command::register(&mut study, terminal::progress())?;
    if args.download {
        truthpath::command::download_weights(&study, terminal::progress())?;
    }

    let folder =
        path::absolute(study.out.as_ref().context("the study has no run folder")?)?.join("slurm");
    let run = format!(
        "cd {}\nexec {} run {} --wait",
        quote_path(&std::env::current_dir()?)?,
        quote_path(&std::env::current_exe()?)?,
        quote_path(&folder.join("study.toml"))?,
    );
    let options = |own: &[String]| -> String {
        args.sbatch
            .iter()
            .chain(own)
            .map(|option| format!(" {}", quote(option)))
            .collect()
    };
    // Gradients wait for the probes, so with them the analysis loads the models too.
    let inherited = if rounds.gradients {
        &args.array_sbatch[..]
    } else {
        &[]
    };
    let extract = format!("{run} --shard \"$SLURM_ARRAY_TASK_ID/{}\"\n", args.shards);
    let array_options = options(&args.array_sbatch);
    let last = args.shards - 1;
    // A balanced sample is known only once every shard has answered, so its passes take a second array.
    let passes = match rounds.passes {
        true => format!(
            r#"array=$(sbatch --parsable --job-name=truthpath-passes --requeue --open-mode=append \
  --output=passes-%A_%a.log{array_options} --array=0-{last} --dependency="afterok:$array" --kill-on-invalid-dep=yes extract.sh)
array=${{array%%;*}}
echo "passes job $array"
"#
        ),
        false => String::new(),
    };
    // Logs are named relative to this folder, because sbatch reads `%` and `\` in a path as patterns.
    let submit = format!(
        r#"cd {folder}
array=$(sbatch --parsable --job-name=truthpath-extract --requeue --open-mode=append \
  --output=extract-%A_%a.log{array_options} --array="${{1:-0-{last}}}" extract.sh)
array=${{array%%;*}}
echo "array job $array"
{passes}analysis=$(sbatch --parsable --job-name=truthpath-analyse --requeue --open-mode=append \
  --output=analyse-%j.log{analysis_options} --dependency="afterok:$array" --kill-on-invalid-dep=yes analyse.sh)
echo "analysis job ${{analysis%%;*}}"
"#,
        folder = quote_path(&folder)?,
        analysis_options = options(&[inherited, &args.analysis_sbatch].concat()),
    );

    write_file(&folder.join("study.toml"), study.to_toml()?)?;
    write_script(&folder.join("extract.sh"), &extract)?;
    write_script(&folder.join("analyse.sh"), &format!("{run}\n"))?;
    let script = folder.join("submit.sh");
    write_script(&script, &submit)?;

    if args.submit {
        let status = Command::new("bash")
            .arg(&script)
            .status()
            .context("cannot start bash")?;
        ensure!(
            status.success(),
            "{} failed; is this a machine with sbatch?",
            script.display()
        );
        Ok(())
    } else {
        terminal::notice("Nothing is submitted yet. To submit, pass --submit or run:");
        terminal::print(format_args!("bash {}", printable(&quote_path(&script)?)))
    }
}

/// `module` is a function that bash exports. Debian's `sh` neither imports it nor passes it on.
const HEAD: &str = "#!/bin/bash\nset -e\n\n";
const MARK: &str = "# Put your own lines, such as `module load`, above this one. `truthpath slurm` rewrites the rest.\n";

fn write_script(path: &Path, body: &str) -> Result<()> {
    let earlier = fs::read_to_string(path).unwrap_or_default();
    let head = earlier.split_once(MARK).map_or(HEAD, |(head, _)| head);
    Ok(write_file(path, format!("{head}{MARK}set -eu\n{body}"))?)
}

fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

fn quote_path(path: &Path) -> Result<String> {
    path.to_str()
        .map(quote)
        .with_context(|| format!("{} is not UTF-8; rename it", path.display()))
}
