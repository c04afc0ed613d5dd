//! A checkpoint's files, whether in a folder or on the hub.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use super::SMALL_FILES;
use crate::files::{MAX_SETTINGS_BYTES, read_fields, stays_inside};
use crate::hub::Snapshot;
use crate::{Error, Result};

const SINGLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const MAX_SHARDS: usize = 4096;

#[derive(Clone, Debug)]
pub(super) enum Source {
    Folder(PathBuf),
    Hub(Snapshot),
}

/// The files that hold the weights.
pub(super) struct WeightFiles {
    pub names: BTreeSet<String>,
    /// The file of each tensor; empty without an index.
    index: HashMap<String, String>,
    /// Which were chosen, where there is both an index and a whole file.
    pub notice: Option<String>,
}

impl WeightFiles {
    fn single(notice: Option<String>) -> Self {
        Self {
            names: [SINGLE.to_owned()].into(),
            index: HashMap::new(),
            notice,
        }
    }

    /// The file that ought to hold this tensor, or else to list it.
    pub fn home(&self, tensor: &str) -> &str {
        match self.index.get(tensor) {
            Some(file) => file,
            None if self.index.is_empty() => SINGLE,
            None => INDEX,
        }
    }
}

impl Source {
    pub fn path(&self, name: &str) -> PathBuf {
        match self {
            Self::Folder(folder) => folder.join(name),
            Self::Hub(snapshot) => snapshot.path(name),
        }
    }

    fn local(&self, name: &str) -> Option<PathBuf> {
        Some(self.path(name)).filter(|path| path.is_file())
    }

    /// The files that make this the model that it is. Of the hub's, those that are already cached.
    pub fn files_to_watch(&self) -> Vec<PathBuf> {
        if let Self::Hub(snapshot) = self {
            let cached = std::fs::read_dir(snapshot.path("")).into_iter().flatten();
            // A name without an extension is a link that is still being made.
            let paths = cached.flatten().map(|entry| entry.path());
            return paths
                .filter(|path| path.extension().is_some() && path.is_file())
                .collect();
        }
        let shards = self
            .weight_files()
            .map(|files| files.names)
            .unwrap_or_default();
        let names = SMALL_FILES.iter().map(|(name, _)| *name).chain([INDEX]);
        let names = names.chain(shards.iter().map(String::as_str));
        names.map(|name| self.path(name)).collect()
    }

    /// A file that a checkpoint may lack. Where the hub did not answer, only the cache is searched.
    pub fn optional(&self, name: &str, limit: u64) -> Result<Option<PathBuf>> {
        match self {
            Self::Hub(snapshot) if snapshot.is_live => snapshot.find(name, limit),
            _ => Ok(self.local(name)),
        }
    }

    /// Downloads nothing. Where the hub does not answer, only the cache is searched.
    pub fn has(&self, name: &str) -> bool {
        match self {
            Self::Hub(snapshot) if snapshot.is_live => {
                matches!(snapshot.pending(name), Ok(Some(_)))
            }
            _ => self.local(name).is_some(),
        }
    }

    pub fn has_weights(&self) -> bool {
        self.has(SINGLE) || self.has(INDEX)
    }

    pub fn find(&self, name: &str, limit: u64) -> Result<Option<PathBuf>> {
        match self {
            Self::Folder(_) => Ok(self.local(name)),
            Self::Hub(snapshot) => snapshot.find(name, limit),
        }
    }

    pub fn shard(&self, name: &str) -> Result<PathBuf> {
        self.find(name, u64::MAX)?
            .ok_or_else(|| self.no_shard(name))
    }

    pub fn pending(&self, name: &str) -> Result<u64> {
        let bytes = match self {
            Self::Folder(_) => self.local(name).map(|_| 0),
            Self::Hub(snapshot) => snapshot.pending(name)?,
        };
        bytes.ok_or_else(|| self.no_shard(name))
    }

    fn no_shard(&self, name: &str) -> Error {
        let problem = match name {
            SINGLE => format!(
                "missing, and so is {INDEX}: only safetensors weights are read, so save the model in that format"
            ),
            _ => format!("missing, though {INDEX} lists it: fetch every shard"),
        };
        Error::file(self.path(name), problem)
    }

    /// The index decides, unless its shards are gone and a whole file has taken their place.
    fn choose(&self, names: BTreeSet<String>, index: HashMap<String, String>) -> WeightFiles {
        let mut notice = None;
        if !names.contains(SINGLE) && self.has(SINGLE) {
            if !names.iter().all(|name| self.has(name)) {
                let notice = format!("{INDEX} lists shards that are missing; reading {SINGLE}");
                return WeightFiles::single(Some(notice));
            }
            notice = Some(format!(
                "Reading the shards that {INDEX} lists. transformers would read {SINGLE}; to do so, delete the index"
            ));
        }
        WeightFiles {
            names,
            index,
            notice,
        }
    }

    pub fn weight_files(&self) -> Result<WeightFiles> {
        let index = match self.local(SINGLE) {
            // Cached weights stay usable if the hub has gone away since it was last asked.
            Some(_) => self.optional(INDEX, MAX_SETTINGS_BYTES).unwrap_or(None),
            None => match self.find(INDEX, MAX_SETTINGS_BYTES) {
                // The single file's own error is the clearer one.
                Err(Error::Offline(_)) => None,
                found => found?,
            },
        };
        let Some(path) = index else {
            return Ok(WeightFiles::single(None));
        };

        let index: HashMap<String, String> = read_fields(&path)?
            .required("weight_map")
            .map_err(|problem| Error::file(&path, problem))?;
        let names: BTreeSet<String> = index.values().cloned().collect();
        let problem = match names.iter().find(|name| !stays_inside(name)) {
            Some(name) => format!("`{name}` is not a file inside the model's folder"),
            None if (1..=MAX_SHARDS).contains(&names.len()) => {
                return Ok(self.choose(names, index));
            }
            None => format!("it lists {} shards, not 1 to {MAX_SHARDS}", names.len()),
        };
        Err(Error::file(path, problem + ": correct `weight_map`"))
    }
}
