//! When a card's memory or the disk runs out, nothing wrong may be stored. And plans must hold under
//! CubeCL's real pools.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{StandIn, take_log, zeros};
use crate::process;
use crate::rehearsal::Rehearsal;

struct Resources<'a> {
    stand_in: &'a StandIn,
    dir: &'a Path,
    truthpath: &'a Path,
}

pub(super) fn run(stand_in: &StandIn, rehearsal: &Rehearsal, truthpath: &Path) -> Result<()> {
    let checks = Resources {
        stand_in,
        dir: &rehearsal.dir,
        truthpath,
    };
    checks.answers_fail_whole()?;
    checks.gradients_fail_whole()?;
    checks.plans_hold()
}

fn has_seal(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name() == "seal.json" || has_seal(&entry.path()))
}

impl Resources<'_> {
    fn command(&self) -> Result<Command> {
        let mut command = self.stand_in.command(self.truthpath, self.dir)?;
        command.env("LD_PRELOAD", self.stand_in.dir.join("libcuda.so"));
        Ok(command)
    }

    fn study(&self, out: &str, flags: &[&str]) -> Result<Command> {
        let mut command = self.command()?;
        command.arg("run").args(Rehearsal::STUDY);
        command.args(["--out", out]).args(flags);
        Ok(command)
    }

    /// The command must fail for this cause, and store nothing in `folder`.
    fn fails(&self, command: &mut Command, cause: &str, folder: &str) -> Result<()> {
        let output = command.output()?;
        let text = String::from_utf8(output.stderr)?;
        ensure!(
            output.status.code() == Some(1) && text.contains(cause) && !text.contains("panicked"),
            "{command:?} should say that {cause}:\n{text}"
        );
        ensure!(!has_seal(&self.dir.join(folder)), "{folder} was stored");
        Ok(())
    }

    /// With a disk that is full from the start, and with one that fills.
    fn fails_on_a_full_disk(&self, mut command: Command, folder: &str) -> Result<()> {
        let cache = self.dir.join("empty-cache");
        for fault in ["disk", "filling"] {
            command
                .env("STAND_IN_FAULT", fault)
                .env("XDG_CACHE_HOME", &cache);
            self.fails(&mut command, "kernels is full", folder)?;
            fs::remove_dir_all(&cache)?;
        }
        Ok(())
    }

    fn answers_fail_whole(&self) -> Result<()> {
        // This budget makes each table of keys 4.8 MB, and nothing else is of that size.
        let mut study = self.study("full", &["--token-budget", "100000"])?;
        self.fails(
            study.env("STAND_IN_FAULT", "memory"),
            "ran out of memory",
            "full",
        )?;
        self.fails_on_a_full_disk(self.study("full", &[])?, "full")?;
        println!("A failed allocation and a full disk each stopped the answers.");
        Ok(())
    }

    /// Without its pools, CubeCL asks the driver for every buffer of a new size.
    fn gradients_fail_whole(&self) -> Result<()> {
        process::output(&mut self.study("gradients", &[])?)?;
        let (settings, stored) = (self.dir.join("cubecl.toml"), "gradients/results/llama");
        fs::write(&settings, "[memory]\npersistent_memory = \"enforced\"\n")?;
        let dataset = fs::read_dir(self.dir.join(stored))?
            .next()
            .context("no results")??;
        let stored = dataset.path().join("saliency-00000");
        let name = stored.to_string_lossy();
        let saliency = || {
            self.study(
                "gradients",
                &["--experiments", "saliency", "--gradient-sample", "1"],
            )
        };

        take_log(self.dir, "")?;
        process::output(&mut saliency()?)?;
        let count = take_log(self.dir, "allocations")?.pop();
        let count: usize = count.context("nothing was counted")?.parse()?;
        fs::remove_dir_all(&stored)?;
        for number in 1..=count {
            let mut run = saliency()?;
            self.fails(
                run.env("STAND_IN_FAILS_AT", number.to_string()),
                "ran out of memory",
                &name,
            )?;
        }
        self.fails_on_a_full_disk(saliency()?, &name)?;
        println!("Each of {count} allocations, and a full disk, stopped the gradients.");
        Ok(fs::remove_file(settings)?)
    }

    /// The stand-in refuses what is not free, so the run must get by with its plan.
    fn plans_hold(&self) -> Result<()> {
        zeros::write(&self.dir.join("gemma"), &zeros::gemma_3_1b(), None)?;
        for memory in ["12,12", "80,12"] {
            let mut run = self.command()?;
            run.envs([("STAND_IN_MEMORY", memory), ("STAND_IN_INSTANT", "1")]);
            run.args([
                "run", "--model", "gemma", "--data", "starter", "--prompt", "plain",
            ]);
            process::output(run.args(["--shard", "0/1", "--out", memory]))?;
            let bytes = take_log(self.dir, "memory")?.pop();
            let bytes = bytes.context("nothing was counted")?;
            let gigabytes = bytes
                .split(' ')
                .flat_map(str::parse::<f64>)
                .map(|it| it / 1e9);
            println!(
                "Gemma-3-1B with {memory} GB took {:.1?} GB of the card and pinned.",
                Vec::from_iter(gigabytes)
            );
        }
        Ok(())
    }
}
