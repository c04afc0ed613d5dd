//! A file or folder that the user names as a command's output. It is claimed, written out of sight
//! and replaced whole, and only what the same command wrote is ever replaced.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};

use super::claim::Claim;
use super::swap::{STAGE, Swap};
use super::{Occupancy, atomic};
use crate::base::{At, Error, Events, Result, hex};

const FOLDER_LOCK: &str = ".truthpath.lock";
/// Where a command may keep work for its next try.
pub const WORK: &str = ".work";
/// The hexadecimal digits in the name of a folder under [`WORK`].
const KEY_DIGITS: usize = 16;

/// Where the work that `key` describes is kept.
pub fn work_folder(out: &Path, key: &str) -> PathBuf {
    out.join(WORK)
        .join(hex(&Sha256::digest(key)[..KEY_DIGITS / 2]))
}

/// The command that writes an output, and how its outputs are known.
#[derive(Clone, Copy)]
pub struct Author {
    pub command: &'static str,
    pub wrote: fn(&Path) -> bool,
}

pub struct OutputFile<'a> {
    path: &'a Path,
    author: Author,
    _claim: Claim,
}

impl<'a> OutputFile<'a> {
    pub fn claim(path: &'a Path, author: Author, wait: bool, events: &Events) -> Result<Self> {
        atomic::require_plain(path)?;
        let _claim = Claim::take(path, atomic::sibling(path, "lock"), wait, events)?;
        Ok(Self {
            path,
            author,
            _claim,
        })
    }

    /// Refuses a file that is someone else's. An empty one, as `mktemp` leaves it, holds nothing to lose.
    pub fn check(&self) -> Result<()> {
        let holds_something = fs::metadata(self.path).is_ok_and(|file| file.len() > 0);
        if holds_something && !(self.author.wrote)(self.path) {
            return Err(self.author.refusal(self.path, "new path"));
        }
        Ok(())
    }
}

pub struct OutputFolder<'a> {
    swap: Swap<'a>,
    author: Author,
    claim: Option<Claim>,
    is_new: bool,
}

impl<'a> OutputFolder<'a> {
    /// `author` judges the last of the `files`, which stands for them all.
    pub fn claim(
        root: &'a Path,
        files: &'a [&'a str],
        author: Author,
        wait: bool,
        events: &Events,
    ) -> Result<Self> {
        require_folder(root)?;
        let folder = Self {
            is_new: !root.exists(),
            claim: Some(Claim::take(root, root.join(FOLDER_LOCK), wait, events)?),
            swap: Swap { root, names: files },
            author,
        };
        folder.swap.settle()?;
        folder.check()?;
        Ok(folder)
    }

    fn check(&self) -> Result<()> {
        self.author.check_folder(self.swap.root, self.swap.names)
    }

    /// Refuses an input that would be replaced.
    pub fn spare(&self, input: &Path) -> Result<()> {
        let mut names = self.swap.names.iter();
        names.try_for_each(|name| spare(input, &self.swap.root.join(name)))
    }

    /// A path for a temporary file, which goes with the claim.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.swap.staged(name)
    }

    /// `fill` writes every one of the files into the folder that it is given.
    pub fn replace(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        // Hours may have passed since the claim.
        self.check()?;
        self.swap.replace(fill)
    }

    /// Removes the work of this try and of earlier ones, and nothing of the user's.
    pub fn clear_work(&self) -> Result<()> {
        let work = self.swap.root.join(WORK);
        if !work.exists() {
            return Ok(());
        }
        for entry in fs::read_dir(&work).at(&work)?.flatten() {
            let name = entry.file_name().into_encoded_bytes();
            if name.len() == KEY_DIGITS && name.iter().all(u8::is_ascii_hexdigit) {
                atomic::remove_folder(&entry.path())?;
            }
        }
        let _ = fs::remove_dir(work);
        Ok(())
    }
}

impl Drop for OutputFolder<'_> {
    fn drop(&mut self) {
        // The next claim tries again, and reports what is wrong.
        let _ = self.swap.settle();
        self.claim = None;
        if self.is_new {
            // This removes only an empty folder.
            let _ = fs::remove_dir(self.swap.root);
        }
    }
}

fn require_folder(root: &Path) -> Result<()> {
    if Occupancy::of(root, &[])? == Occupancy::File {
        let reason = "it is a file; choose a new or empty folder";
        return Err(Error::content(root, reason));
    }
    Ok(())
}

impl Author {
    /// Refuses a folder that is someone else's. Beside an earlier output the user may keep other
    /// files, and they stay.
    pub fn check_folder(&self, root: &Path, names: &[&str]) -> Result<()> {
        require_folder(root)?;
        let mut paths = names.iter().map(|name| root.join(name));
        if names
            .last()
            .is_some_and(|last| (self.wrote)(&root.join(last)))
        {
            return paths.try_for_each(|path| atomic::require_plain(&path));
        }
        let other = match Occupancy::of(root, &[names, &[FOLDER_LOCK, STAGE, WORK]].concat())? {
            Occupancy::Used(name) => Some(root.join(name)),
            _ => None,
        };
        match paths.rfind(|path| path.exists()).or(other) {
            Some(path) => Err(self.refusal(&path, "new or empty folder")),
            None => Ok(()),
        }
    }

    fn refusal(&self, path: &Path, choice: &str) -> Error {
        let command = self.command;
        Error::content(
            path,
            format!(
                "it is not what `truthpath {command}` wrote, so it is left alone; move it, or choose a {choice}"
            ),
        )
    }
}

/// Refuses an `output` that is the `input`.
pub fn spare(input: &Path, output: &Path) -> Result<()> {
    match (input.canonicalize(), output.canonicalize()) {
        (Ok(a), Ok(b)) if a == b => Err(Error::content(
            output,
            "it is the input; choose another --out",
        )),
        _ => Ok(()),
    }
}

/// Whether `path` is a JSON object of ours with this key.
pub fn is_our_json(path: &Path, key: &str) -> bool {
    let file = File::open(path).ok().map(BufReader::new);
    let keys: Option<BTreeMap<String, IgnoredAny>> =
        file.and_then(|file| serde_json::from_reader(file).ok());
    keys.is_some_and(|keys| keys.contains_key("truthpath_version") && keys.contains_key(key))
}
