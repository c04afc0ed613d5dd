//! The folder that a comparison of runs is written to.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Access, Folder, Lock, Occupancy, RUN_LOCK, atomic, folder_name, parse_versioned};
use crate::base::{At, Error, Events, Result};

const CONTENTS: &str = "comparison.json";

/// `comparison.json`. It also marks the folder as ours to rewrite.
const FORMAT_VERSION: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Contents {
    format_version: u64,
    truthpath_version: String,
    /// Each run's manifest by the run's name, with the models named as in the tables.
    runs: Map<String, Value>,
    tables: Vec<String>,
    figures: Vec<String>,
}

impl Contents {
    pub fn new(runs: Map<String, Value>, tables: Vec<String>, figures: Vec<String>) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            truthpath_version: env!("CARGO_PKG_VERSION").into(),
            runs,
            tables,
            figures,
        }
    }

    /// What an earlier comparison left, if the folder holds one. Refuses any other content.
    fn read(root: &Path) -> Result<Option<Self>> {
        let foreign = || {
            let reason = "it is neither empty nor an earlier comparison; choose another --out";
            Error::content(root, reason)
        };
        let path = root.join(CONTENTS);
        if Occupancy::of(root, &[RUN_LOCK, CONTENTS])? == Occupancy::Free && !path.exists() {
            return Ok(None);
        }
        let json = fs::read(&path).map_err(|_| foreign())?;
        parse_versioned(&json, FORMAT_VERSION, &path, &|_| foreign()).map(Some)
    }

    fn files(&self) -> Vec<String> {
        let named = |folder: &str, names: &[String], endings: &[&str]| -> Vec<_> {
            let files = names.iter().map(|name| folder_name(name)).flat_map(|name| {
                endings
                    .iter()
                    .map(move |ending| format!("{folder}/{name}.{ending}"))
            });
            files.collect()
        };
        [
            named("tables", &self.tables, &["csv", "parquet"]),
            named("figures", &self.figures, &["svg", "png", "pdf"]),
        ]
        .concat()
    }
}

/// A claim on a folder that is new, empty, or an earlier comparison's.
pub struct Comparison<'a> {
    root: &'a Path,
    earlier: Contents,
    _lock: Lock,
}

impl<'a> Comparison<'a> {
    pub fn begin(root: &'a Path, wait: bool, events: &Events) -> Result<Self> {
        // Before the lock, which is a file, and after it, since another process may have held it.
        Contents::read(root)?;
        let _lock = Folder::unchecked(root).lock(Access::Exclusive, wait, events)?;
        let earlier = Contents::read(root)?;
        if earlier.is_none() {
            // So that a killed comparison can be repeated.
            let nothing = Contents::new(Map::new(), Vec::new(), Vec::new());
            atomic::write_json(&root.join(CONTENTS), &nothing)?;
        }
        Ok(Self {
            root,
            earlier: earlier.unwrap_or_default(),
            _lock,
        })
    }

    /// Removes the earlier comparison's tables and figures that this one has not replaced.
    pub fn finish(self, contents: &Contents) -> Result<()> {
        let written = contents.files();
        for file in self
            .earlier
            .files()
            .iter()
            .filter(|file| !written.contains(file))
        {
            let path = self.root.join(file);
            match fs::remove_file(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => removed.at(&path)?,
            }
        }
        atomic::write_json(&self.root.join(CONTENTS), contents)
    }
}
