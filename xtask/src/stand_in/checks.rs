//! What the CUDA path must do on a stand-in: compute right, fall back, and explain a bad set-up.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{StandIn, resources, take_log};
use crate::cargo::{self, Backend};
use crate::process;
use crate::rehearsal::Rehearsal;

/// Our kernels that have a format in their names, and burn's product.
const KERNELS: [&str; 8] = [
    "add_and_norm_kernel",
    "attention_kernel",
    "capture_kernel",
    "gather_kernel",
    "norm_kernel",
    "rotary_kernel",
    "gate_kernel",
    "matmul_entry",
];

struct Checks<'a> {
    stand_in: &'a StandIn,
    rehearsal: Rehearsal,
    truthpath: PathBuf,
}

pub(super) fn run(stand_in: &StandIn, with_parity: bool) -> Result<()> {
    let programs = cargo::programs(cargo::UNOPTIMISED, Backend::Both)?;
    let checks = Checks {
        stand_in,
        rehearsal: Rehearsal::new("stand-in", 40)?,
        truthpath: programs.truthpath,
    };
    // Both share one cache, which must not give one card the other's kernels.
    for capability in ["90", "80"].into_iter().filter(|_| with_parity) {
        process::run(
            stand_in
                .command(&programs.parity, &checks.rehearsal.dir)?
                .args(["--skip", "portable", "--skip", "gradients"])
                .env(
                    "CARGO_MANIFEST_DIR",
                    process::root().join("crates/truthpath-extract"),
                )
                .envs([
                    ("TRUTHPATH_DEVICE", "cuda:0"),
                    ("STAND_IN_CARDS", capability),
                ]),
        )?;
        checks.every_kernel_compiles(capability)?;
    }
    checks.faults_are_caught()?;
    resources::run(stand_in, &checks.rehearsal, &checks.truthpath)?;
    checks.bad_set_ups_are_explained()?;
    checks.two_cards_give_the_tables_of_one()?;
    println!(
        "The CUDA path passed on the stand-in, with {}.",
        stand_in.nvrtc.display()
    );
    checks.rehearsal.remove()
}

impl Checks<'_> {
    /// Runs `doctor`, which must exit with `code` and say each of `words`.
    fn doctor(
        &self,
        flags: &[&str],
        variables: &[(&str, &OsStr)],
        code: i32,
        words: &[&str],
    ) -> Result<()> {
        let mut command = self
            .stand_in
            .command(&self.truthpath, &self.rehearsal.dir)?;
        command
            .args(["doctor", "--device", "cuda"])
            .args(flags)
            .envs(variables.iter().copied());
        let output = command.output()?;
        let text = String::from_utf8(output.stdout)? + &String::from_utf8(output.stderr)?;
        ensure!(
            output.status.code() == Some(code)
                && words.iter().all(|word| text.contains(word))
                && !text.contains("panicked"),
            "with {variables:?}, doctor should exit with {code} and say {words:?}:\n{text}"
        );
        println!("doctor {}: {}", flags.join(" "), words.join("; "));
        Ok(())
    }

    fn every_kernel_compiles(&self, capability: &str) -> Result<()> {
        let (cards, without_cublas) = (
            ("STAND_IN_CARDS", capability.as_ref()),
            self.stand_in.library_path(false)?,
        );
        for dtype in ["bf16", "f32"] {
            let flags = ["--dtype", dtype];
            self.doctor(&flags, &[cards], 0, &["ok    products", "with cuBLAS,"])?;
            let variables = [cards, ("LD_LIBRARY_PATH", &without_cublas)];
            self.doctor(
                &flags,
                &variables,
                0,
                &["with burn's product", "libcublas was not found"],
            )?;
        }
        let compiled = take_log(&self.rehearsal.dir, &format!("compiled sm_{capability} "))?;
        let has = |kernel: &str, dtype: &str| {
            compiled
                .iter()
                .any(|name| name.starts_with(kernel) && name.contains(dtype))
        };
        let all = KERNELS
            .iter()
            .all(|kernel| has(kernel, "bf16") && has(kernel, "f32"));
        let names: BTreeSet<_> = compiled.iter().collect();
        ensure!(
            all && has("add_kernel", "")
                && has("choice_kernel", "")
                && has("draw_kernel", "")
                && has("merge_kernel", "bf16")
                && has("mma_attention_kernel", "bf16"),
            "some kernel was not compiled: {names:?}"
        );
        println!(
            "NVRTC compiled {} kernels for sm_{capability}.",
            compiled.len()
        );
        Ok(())
    }

    fn faults_are_caught(&self) -> Result<()> {
        let fault = |name: &'static str| [("STAND_IN_FAULT", OsStr::new(name))];
        self.doctor(
            &[],
            &fault("events"),
            0,
            &["with cuBLAS with waits on the host", "cuBLAS was off by"],
        )?;
        self.doctor(
            &[],
            &fault("cublas"),
            0,
            &["with burn's product", "waits on the host was off by"],
        )
    }

    fn bad_set_ups_are_explained(&self) -> Result<()> {
        let set = |name, value: &'static str| (name, OsStr::new(value));
        let old_driver = set("STAND_IN_DRIVER", "12020");
        self.doctor(&[], &[old_driver], 1, &["newer than the driver's 12.2"])?;
        let variables = [old_driver, set("STAND_IN_TOOLKIT", "12020")];
        self.doctor(
            &[],
            &variables,
            0,
            &["with cuBLAS with waits on the host", "older than CUDA 12.5"],
        )?;
        self.doctor(
            &[],
            &[set("XDG_CACHE_HOME", "/dev/null")],
            0,
            &["Ready to run"],
        )?;

        let busy = [
            set("STAND_IN_CARDS", "90,90"),
            set("STAND_IN_FAULT", "busy"),
        ];
        let cache = self.rehearsal.dir.join("beside-a-busy-card");
        let mut command = self
            .stand_in
            .command(&self.truthpath, &self.rehearsal.dir)?;
        command.envs(busy).env("XDG_CACHE_HOME", &cache);
        process::output(command.args(["doctor", "--device", "cuda:0"]))?;
        ensure!(cache.exists(), "a busy card turned the kernel cache off");

        let t4 = [set("STAND_IN_CARDS", "75")];
        self.doctor(&[], &t4, 0, &["it has no bf16", "cuda:0 in f32"])?;
        self.doctor(&["--dtype", "bf16"], &t4, 1, &["use --dtype f32"])?;
        if self.stand_in.nvrtc.ends_with("libnvrtc.so.13") {
            self.doctor(
                &[],
                &[set("STAND_IN_CARDS", "70")],
                1,
                &["CUDA 12 for a V100"],
            )?;
        }

        // Conda's layout, with the one header that pip's runtime package is sure to bring.
        let conda = self.rehearsal.dir.join("conda");
        let partial = conda.join("targets/x86_64-linux");
        fs::create_dir_all(partial.join("include"))?;
        fs::write(partial.join("include/cuda_runtime.h"), "")?;
        let advice = format!("set CUDA_PATH={}", partial.display());
        self.doctor(&[], &[("CUDA_PATH", conda.as_os_str())], 1, &[&advice])?;
        self.doctor(
            &[],
            &[("CUDA_PATH", partial.as_os_str())],
            1,
            &["install the whole toolkit"],
        )
    }

    fn two_cards_give_the_tables_of_one(&self) -> Result<()> {
        let dir = &self.rehearsal.dir;
        let study = |cards: &str, out: &str, flags: &[&str]| {
            let mut command = self.stand_in.command(&self.truthpath, dir)?;
            command
                .env("STAND_IN_CARDS", cards)
                .arg("run")
                .args(Rehearsal::STUDY);
            process::output(
                command
                    .args(["--experiments", "core,random_knockout", "--out", out])
                    .args(flags),
            )
        };
        study("90", "one", &["--chunk-size", "8"])?;
        take_log(dir, "")?;
        study("90,90", "two", &["--chunk-size", "8"])?;
        let launches = take_log(dir, "launches")?;
        ensure!(
            launches.len() == 2 && !launches.contains(&"0".into()),
            "a card was idle: {launches:?}"
        );
        self.rehearsal.check_probes("two")?;
        for table in fs::read_dir(dir.join("one/tables"))? {
            let table = table?.path();
            let other = dir
                .join("two/tables")
                .join(table.file_name().unwrap_or_default());
            ensure!(
                fs::read(&table)? == fs::read(&other)?,
                "{} differs on two cards",
                other.display()
            );
        }

        let chunk_size = |run: &str| -> Result<serde_json::Value> {
            let manifest: serde_json::Value =
                serde_json::from_slice(&fs::read(dir.join(run).join("manifest.json"))?)?;
            Ok(manifest["settings"]["extraction"]["chunk_size"].clone())
        };
        study("90", "one", &[])?;
        study("90", "chosen", &["--shard", "0/1"])?;
        ensure!(
            chunk_size("one")? == 8 && chunk_size("chosen")? == 2048,
            "a chunk size was not kept or not chosen"
        );
        println!("Two cards gave the tables of one.");
        Ok(())
    }
}
