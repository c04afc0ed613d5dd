//! A stage's output: a folder that appears whole, with checksums and the key of its inputs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Instant;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Lock, atomic};
use crate::base::{At, Events, Result, hex};

const SEAL: &str = "seal.json";

#[derive(Serialize, Deserialize)]
struct Seal {
    key: String,
    seconds: f64,
    /// The checksum of each file.
    files: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Sound,
    Missing,
    /// Made from other inputs.
    Stale,
    /// With what is wrong.
    Damaged(String),
}

/// Adds the version of the method that fills a folder to its key, so that a raised version makes the
/// folder stale. Version 1 adds nothing, because the keys of format 1 hold no version.
pub fn versioned(key: &Value, version: u32) -> Value {
    match version {
        1 => key.clone(),
        _ => json!({"version": version, "key": key}),
    }
}

/// Reads every byte. The error says how many of the `what` are sound.
pub fn all_sound(parts: &[Sealed], what: &str) -> Result<(), String> {
    let sound = parts.par_iter().filter(|part| part.state() == State::Sound);
    match (sound.count(), parts.len()) {
        (sound, all) if sound < all => Err(format!("{sound} of its {all} {what} are done")),
        _ => Ok(()),
    }
}

pub struct Sealed {
    path: PathBuf,
    key: String,
    /// The run folder's, which decides the kind of checksum.
    format_version: u64,
}

impl Sealed {
    pub fn new(path: PathBuf, key: String, format_version: u64) -> Self {
        Self {
            path,
            key,
            format_version,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Reads every byte.
    pub fn state(&self) -> State {
        if !self.exists() {
            return State::Missing;
        }
        let unreadable = |error| State::Damaged(format!("it cannot be read: {error}"));
        let seal = match self.seal() {
            Ok(seal) if seal.key != self.key => return State::Stale,
            Ok(seal) => seal,
            Err(error) => return unreadable(error),
        };
        let found = match checksums(&self.path, self.format_version) {
            Ok(found) => found,
            Err(error) => return unreadable(error),
        };
        match seal
            .files
            .iter()
            .find(|(name, sum)| found.get(*name) != Some(sum))
        {
            Some((name, _)) => State::Damaged(format!("{name} does not match its checksum")),
            None => State::Sound,
        }
    }

    /// Whether it is sound. Damage is reported, since the caller will compute it again.
    pub fn check(&self, events: &Events) -> bool {
        let state = self.state();
        if let State::Damaged(fault) = &state {
            events.notice(format!("{} is damaged ({fault})", self.path.display()));
        }
        state == State::Sound
    }

    /// How long its content took to compute.
    pub fn seconds(&self) -> Option<f64> {
        self.seal().ok().map(|seal| seal.seconds)
    }

    /// Waits until no other process is making this folder.
    pub fn claim(&self) -> Result<Lock> {
        let path = atomic::sibling(&self.path, "lock");
        if let Some(parent) = path.parent() {
            atomic::create_folder(parent)?;
        }
        Lock::wait_for(&path)
    }

    /// Replaces the folder with the files that `fill` writes. Needs the claim, or the whole run.
    pub fn write(&self, seconds: f64, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.replace(|folder| fill(folder).map(|()| seconds))
    }

    /// As [`Sealed::write`], where `fill` also computes, and so is what is timed.
    pub fn make(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let start = Instant::now();
        self.replace(|folder| fill(folder).map(|()| start.elapsed().as_secs_f64()))
    }

    fn replace(&self, fill: impl FnOnce(&Path) -> Result<f64>) -> Result<()> {
        let partial = atomic::sibling(&self.path, atomic::PARTIAL);
        atomic::remove_folder(&partial)?;
        let result = fill(&partial).and_then(|seconds| {
            let files = checksums(&partial, self.format_version).at(&partial)?;
            atomic::write_json(
                &partial.join(SEAL),
                &Seal {
                    key: self.key.clone(),
                    seconds,
                    files,
                },
            )?;
            atomic::remove_folder(&self.path)?;
            atomic::rename(&partial, &self.path)
        });
        if result.is_err() {
            // Gives a full disk its room back; the first error is the one to report.
            let _ = atomic::remove_folder(&partial);
        }
        result
    }

    fn seal(&self) -> io::Result<Seal> {
        Ok(serde_json::from_slice(&fs::read(self.path.join(SEAL))?)?)
    }
}

fn checksums(folder: &Path, format_version: u64) -> io::Result<BTreeMap<String, String>> {
    let mut sums = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.path().is_file() {
            sums.insert(
                entry.file_name().to_string_lossy().into_owned(),
                checksum(&entry.path(), format_version)?,
            );
        }
    }
    Ok(sums)
}

/// A checksum finds damage, not forgery. Format 1 has SHA-256, which one core cannot compute as fast as
/// a card makes activations; later formats have CRC-32.
fn checksum(path: &Path, format_version: u64) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 18, File::open(path)?);
    let (mut sha256, mut crc32) = (Sha256::new(), crc32fast::Hasher::new());
    loop {
        let block = reader.fill_buf()?;
        match (format_version, block) {
            (1, []) => return Ok(hex(&sha256.finalize())),
            (_, []) => return Ok(hex(&crc32.finalize().to_be_bytes())),
            (1, _) => sha256.update(block),
            _ => crc32.update(block),
        }
        let length = block.len();
        reader.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn a_failed_write_leaves_the_old_folder_and_nothing_else() {
        let root = tempfile::tempdir().unwrap();
        let sealed = Sealed::new(root.path().join("0"), "key".into(), 2);
        assert_eq!(sealed.state(), State::Missing);
        sealed
            .write(1.0, |folder| atomic::write(&folder.join("a"), "old"))
            .unwrap();
        let failed = sealed.write(1.0, |folder| {
            atomic::write(&folder.join("a"), "new")?;
            Err(Error::Setting("stop".into()))
        });
        assert!(failed.is_err());
        assert_eq!(sealed.state(), State::Sound);
        assert_eq!(fs::read(sealed.path().join("a")).unwrap(), b"old");
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }

    /// The check values that the two standards publish.
    #[test]
    fn each_format_has_its_own_checksum() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "123456789").unwrap();
        assert_eq!(checksum(file.path(), 2).unwrap(), "cbf43926");
        fs::write(&file, "abc").unwrap();
        assert!(
            checksum(file.path(), 1)
                .unwrap()
                .starts_with("ba7816bf8f01cfea")
        );
    }

    #[test]
    fn other_inputs_and_lost_files_are_noticed() {
        let root = tempfile::tempdir().unwrap();
        let sealed = Sealed::new(root.path().join("0"), "key".into(), 2);
        sealed
            .write(1.0, |folder| atomic::write(&folder.join("a"), "text"))
            .unwrap();
        assert_eq!(
            Sealed::new(sealed.path().into(), "other".into(), 2).state(),
            State::Stale
        );
        fs::remove_file(sealed.path().join("a")).unwrap();
        assert!(matches!(sealed.state(), State::Damaged(_)));
    }
}
