//! The run folder: where things are, who may write them, and their formats.

pub mod atomic;
mod claim;
pub mod comparison;
mod disk;
mod manifest;
mod occupancy;
pub mod output;
pub mod rows;
mod sealed;
mod swap;
pub mod table;
pub mod tensors;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::base::{At, Error, Events, Result};
pub use disk::Disk;
pub use manifest::{
    DatasetEntry, FORMAT_VERSION, Manifest, ModelEntry, Pair, Selection, parse_versioned,
};
pub use occupancy::Occupancy;
pub use sealed::{Sealed, State, all_sound, versioned};

const MANIFEST: &str = "manifest.json";
const RUN_LOCK: &str = ".lock";
const MANIFEST_LOCK: &str = ".manifest.lock";

/// How a process shares a run folder.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Adds chunks beside other shards.
    Shared,
    /// May rewrite anything.
    Exclusive,
}

/// An operating-system lock. It ends with this value or with the process, however that dies.
#[must_use]
pub struct Lock {
    _file: File,
}

impl Lock {
    fn open(path: &Path) -> Result<File> {
        // NFS grants a shared lock only to a reader and an exclusive one only to a writer.
        File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .at(path)
    }

    fn wait_for(path: &Path) -> Result<Self> {
        let file = Self::open(path)?;
        file.lock().at(path)?;
        Ok(Self { _file: file })
    }
}

/// A folder that holds a run, is empty, or does not exist yet.
pub struct Folder {
    root: PathBuf,
    /// The stored names of the models that a comparison has renamed, by their new ones.
    stored_names: BTreeMap<String, String>,
}

impl Folder {
    fn unchecked(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            stored_names: BTreeMap::new(),
        }
    }

    /// Refuses a path that holds anything else. Writes nothing.
    pub fn at(root: &Path) -> Result<Self> {
        let folder = Self::unchecked(root);
        let not_a_run = |reason: &str| Error::NotARun {
            path: root.to_owned(),
            reason: reason.into(),
        };
        let found = Occupancy::of(root, &[RUN_LOCK, MANIFEST_LOCK, MANIFEST])?;
        if found == Occupancy::File {
            return Err(not_a_run("it is a file; choose a new or empty folder"));
        }
        // Read after listing: a shard that starts meanwhile writes its manifest before all else.
        if let (None, Occupancy::Used(name)) = (folder.manifest()?, found) {
            return Err(not_a_run(&format!(
                "it holds other files, such as {}; choose a new or empty folder",
                name.display()
            )));
        }
        Ok(folder)
    }

    /// Refuses a path that holds no run.
    pub fn of_run(root: &Path) -> Result<Self> {
        if !root.join(MANIFEST).is_file() {
            return Err(no_run(root));
        }
        Self::at(root)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Creates the folder if need be and claims it.
    pub fn lock(&self, access: Access, wait: bool, events: &Events) -> Result<Lock> {
        atomic::create_folder(&self.root)?;
        self.claim(Lock::open(&self.root.join(RUN_LOCK))?, access, wait, events)
    }

    /// Keeps out whoever would rewrite the run, and writes nothing. A copy may have no lock to take.
    pub fn lock_to_read(&self, wait: bool, events: &Events) -> Result<Option<Lock>> {
        let path = self.root.join(RUN_LOCK);
        match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            file => self
                .claim(file.at(&path)?, Access::Shared, wait, events)
                .map(Some),
        }
    }

    fn claim(&self, file: File, access: Access, wait: bool, events: &Events) -> Result<Lock> {
        // A process that was just killed may take a moment to let go.
        const TRIES: u64 = 20;
        let mut tries = 0;
        loop {
            let attempt = match access {
                Access::Shared => file.try_lock_shared(),
                Access::Exclusive => file.try_lock(),
            };
            match attempt {
                Ok(()) => return Ok(Lock { _file: file }),
                Err(TryLockError::Error(cause)) => {
                    let reason =
                        format!("cannot be locked ({cause}); choose a file system with file locks");
                    return Err(Error::content(&self.root.join(RUN_LOCK), reason));
                }
                Err(TryLockError::WouldBlock) => tries += 1,
            }
            if tries == TRIES {
                if !wait {
                    return Err(Error::InUse(self.root.clone()));
                }
                events.notice(format!(
                    "Waiting for another process to leave {}",
                    self.root.display()
                ));
            }
            thread::sleep(Duration::from_millis(100));
        }
    }

    /// Makes shards read and rewrite the manifest one after another.
    pub fn lock_manifest(&self) -> Result<Lock> {
        Lock::wait_for(&self.root.join(MANIFEST_LOCK))
    }

    pub fn manifest(&self) -> Result<Option<Manifest>> {
        let path = self.root.join(MANIFEST);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            json => Manifest::parse(&json.at(&path)?, &path).map(Some),
        }
    }

    pub fn run_manifest(&self) -> Result<Manifest> {
        self.manifest()?.ok_or_else(|| no_run(&self.root))
    }

    pub fn save_manifest(&self, manifest: &Manifest) -> Result<()> {
        atomic::write_json(&self.root.join(MANIFEST), manifest)
    }

    /// The answers and activations of one chunk of questions.
    pub fn chunk(&self, pair: Pair, index: usize) -> Sealed {
        Sealed::new(
            self.of_pair("chunks", pair).join(format!("{index:05}")),
            pair.chunk_key(index),
            pair.manifest.format_version,
        )
    }

    pub fn chunks(&self, pair: Pair) -> Vec<Sealed> {
        (0..pair.chunks())
            .map(|index| self.chunk(pair, index))
            .collect()
    }

    /// One chunk of a further pass. `key` is what it depends on beyond the chunk.
    pub fn pass(&self, pair: Pair, name: &str, key: Value, index: usize) -> Sealed {
        let path = self.of_pair("passes", pair).join(name);
        Sealed::new(
            path.join(format!("{index:05}")),
            pair.key(json!([name, key, index])),
            pair.manifest.format_version,
        )
    }

    /// The grades and probe scores of one model on one dataset, under one seed.
    pub fn scores(&self, pair: Pair, repeat: usize) -> Sealed {
        let path = match repeat {
            0 => self.of_pair("scores", pair),
            _ => self
                .of_pair("results", pair)
                .join(format!("scores-{repeat}")),
        };
        Sealed::new(path, pair.scores_key(repeat), pair.manifest.format_version)
    }

    /// Whether the scores of every seed are sound.
    pub fn is_probed(&self, pair: Pair) -> bool {
        pair.repeats()
            .all(|repeat| self.scores(pair, repeat).state() == State::Sound)
    }

    /// The per-question results of one step of an experiment.
    pub fn step(&self, pair: Pair, name: &str, key: Value) -> Sealed {
        let path = self.of_pair("results", pair).join(name);
        Sealed::new(
            path,
            pair.key(json!([name, key])),
            pair.manifest.format_version,
        )
    }

    /// Whether anything was ever finished for this pair.
    pub fn has_work(&self, pair: Pair) -> bool {
        self.scores(pair, 0).exists() || self.chunks(pair).iter().any(Sealed::exists)
    }

    /// Gives the model another name in memory, under which its files are still found.
    pub fn rename(&mut self, model: &mut ModelEntry, name: String) {
        let stored = std::mem::replace(&mut model.name, name.clone());
        self.stored_names.insert(name, stored);
    }

    fn of_pair(&self, stage: &str, pair: Pair) -> PathBuf {
        let model = &pair.model.name;
        self.root
            .join(stage)
            .join(folder_name(self.stored_names.get(model).unwrap_or(model)))
            .join(folder_name(&pair.dataset.name))
    }
}

fn no_run(root: &Path) -> Error {
    Error::NotARun {
        path: root.to_owned(),
        reason: "it has no manifest.json".into(),
    }
}

/// A name as one harmless path component.
pub fn folder_name(name: &str) -> String {
    let safe = |c: char| {
        if c.is_alphanumeric() || "-._".contains(c) {
            c
        } else {
            '_'
        }
    };
    let name: String = name.chars().map(safe).collect();
    if name.is_empty() || name.starts_with('.') {
        format!("_{name}")
    } else {
        name
    }
}

#[cfg(test)]
mod tests {
    use super::folder_name;

    #[test]
    fn names_cannot_leave_their_folder() {
        assert_eq!(folder_name("Llama-3.2-1B"), "Llama-3.2-1B");
        assert_eq!(folder_name("../a b"), "_.._a_b");
        assert_eq!(folder_name(""), "_");
    }
}
