//! Notices that a model's file has changed since it was checked, without reading it again.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Stamp {
    inode: u64,
    bytes: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self {
            #[cfg(unix)]
            inode: std::os::unix::fs::MetadataExt::ino(&file),
            #[cfg(not(unix))]
            inode: 0,
            bytes: file.len(),
            modified: file.modified().ok(),
        })
    }
}

/// Some files as they were, absent ones included.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stamps(Arc<[(PathBuf, Option<Stamp>)]>);

impl Stamps {
    pub fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let stamped = |path: PathBuf| {
            let stamp = Stamp::of(&path);
            (path, stamp)
        };
        Self(paths.into_iter().map(stamped).collect())
    }

    /// Fails if a file was edited, replaced, removed or added.
    pub fn check(&self) -> Result<()> {
        self.refuse(|was, now| was != now)
    }

    /// Fails if a file was edited in place. A map keeps one that is replaced or removed.
    pub fn check_mapped(&self) -> Result<()> {
        self.refuse(|was, now| {
            was.zip(now)
                .is_some_and(|(was, now)| was.inode == now.inode && was != now)
        })
    }

    fn refuse(&self, has_changed: impl Fn(Option<Stamp>, Option<Stamp>) -> bool) -> Result<()> {
        for (path, was) in self.0.iter() {
            let now = Stamp::of(path);
            if has_changed(*was, now) {
                let what = match (was, now) {
                    (Some(was), Some(now)) if now.bytes < was.bytes => "was cut short or changed",
                    (_, None) => "was removed",
                    _ => "has changed",
                };
                let problem = format!(
                    "it {what} since the model was opened: leave a model's files alone while it is in use, and repeat the command"
                );
                return Err(Error::file(path, problem));
            }
        }
        Ok(())
    }
}
