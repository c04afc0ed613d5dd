//! Runs the CUDA path without a card: the real NVRTC compiles every kernel, and `driver.cpp` stands in
//! for the driver and for cuBLAS. It needs Linux, a C++ compiler, and a toolkit or pip.

mod checks;
mod host_time;
mod resources;
mod zeros;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::process;

const TOOLKIT: [&str; 4] = [
    "nvidia-cuda-nvrtc==13.5.*",
    "nvidia-cuda-runtime==13.5.*",
    "nvidia-cuda-crt==13.5.*",
    "nvidia-cuda-cccl==13.*",
];

/// Run the CUDA path on a stand-in for the driver, with the toolkit in CUDA_PATH or one from PyPI
#[derive(clap::Args)]
pub struct Args {
    /// Instead of checking, time the host's work at Llama-3-8B's shape on a device that answers at once
    #[arg(long)]
    host_time: bool,
    /// Leave out the parity tests, which take most of the time
    #[arg(long, conflicts_with = "host_time")]
    no_parity: bool,
    /// A tokenizer.json to time [default: a tiny one, which makes longer prompts than Llama's]
    #[arg(long, value_name = "FILE", requires = "host_time")]
    tokenizer: Option<PathBuf>,
    /// Flags of `truthpath run` for the questions to time [default: --data starter]
    #[arg(last = true, requires = "host_time")]
    flags: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let stand_in = StandIn::build()?;
    if args.host_time {
        host_time::run(&stand_in, &args.flags, args.tokenizer.as_deref())
    } else {
        checks::run(&stand_in, !args.no_parity)
    }
}

struct StandIn {
    dir: PathBuf,
    toolkit: PathBuf,
    nvrtc: PathBuf,
    /// The folder that holds the stand-in as cuBLAS, so that it can be left off the path.
    cublas: PathBuf,
}

impl StandIn {
    fn build() -> Result<Self> {
        let toolkit =
            env::var_os("CUDA_PATH").map_or_else(install_toolkit, |path| Ok(path.into()))?;
        let names = ["lib", "lib64"]
            .into_iter()
            .flat_map(|lib| ["13", "12"].map(|major| (lib, major)));
        let (nvrtc, major) = names
            .map(|(lib, major)| {
                (
                    toolkit.join(lib).join(format!("libnvrtc.so.{major}")),
                    major,
                )
            })
            .find(|(path, _)| path.is_file())
            .with_context(|| {
                format!(
                    "{} has no libnvrtc; unset CUDA_PATH to get one",
                    toolkit.display()
                )
            })?;

        let (dir, source) = (
            process::root().join("target/stand-in"),
            process::root().join("xtask/src/stand_in"),
        );
        // Built kernels are kept, unless the header that they include has changed.
        let header = fs::read(source.join("kernel.h"))?;
        if fs::read(dir.join("kernel.h")).is_ok_and(|old| old != header) {
            fs::remove_dir_all(&dir)?;
        }
        let (driver, cublas) = (dir.join("libcuda.so"), dir.join("cublas"));
        fs::create_dir_all(&cublas)?;
        fs::write(dir.join("kernel.h"), header)?;
        process::run(
            Command::new("c++")
                .args([
                    "-std=c++17",
                    "-O2",
                    "-U_FORTIFY_SOURCE",
                    "-shared",
                    "-fPIC",
                    "-Wl,-z,nodelete",
                    "-o",
                ])
                .args([&driver, &source.join("driver.cpp")])
                .arg("-ldl"),
        )?;
        // They get the names that a toolkit from pip has, so that finding those is tested too.
        for (folder, name) in [(&dir, "nvrtc"), (&cublas, "cublas")] {
            for old in ["12", "13"] {
                let _ = fs::remove_file(folder.join(format!("lib{name}.so.{old}")));
            }
            fs::hard_link(&driver, folder.join(format!("lib{name}.so.{major}")))?;
        }
        Ok(Self {
            dir,
            toolkit,
            nvrtc,
            cublas,
        })
    }

    /// A command that runs in `folder`, with its kernel cache and the stand-in's log there.
    fn command(&self, program: &Path, folder: &Path) -> Result<Command> {
        let mut command = Command::new(program);
        command
            .current_dir(folder)
            .env("LD_LIBRARY_PATH", self.library_path(true)?)
            .env("CUDA_PATH", &self.toolkit)
            .env("XDG_CACHE_HOME", folder)
            .env("HF_HUB_OFFLINE", "1")
            .env("STAND_IN_DIR", &self.dir)
            .env("STAND_IN_NVRTC", &self.nvrtc)
            .env("STAND_IN_LOG", folder.join("log"));
        Ok(command)
    }

    fn library_path(&self, with_cublas: bool) -> Result<std::ffi::OsString> {
        // NVRTC needs the library of built-in functions that lies beside it.
        let folders = [
            Some(&*self.dir),
            self.nvrtc.parent(),
            with_cublas.then_some(&*self.cublas),
        ];
        Ok(env::join_paths(folders.into_iter().flatten())?)
    }
}

fn install_toolkit() -> Result<PathBuf> {
    Ok(process::pip_install("cuda-toolkit", &TOOLKIT)?.join("nvidia/cu13"))
}

/// Takes the lines of the log in `folder` that start with `word`, without it, and empties the log.
fn take_log(folder: &Path, word: &str) -> Result<Vec<String>> {
    let log = fs::read_to_string(folder.join("log"))?;
    fs::remove_file(folder.join("log"))?;
    let rest = |line: &str| Some(line.strip_prefix(word)?.trim().to_owned());
    Ok(log.lines().filter_map(rest).collect())
}
