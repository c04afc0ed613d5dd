//! Replaces several files of a folder at one stroke.
//!
//! The folder itself is not renamed: it may be a mount point, or hold other files of the user's.
//! Instead each name becomes a link through `current` to a copy of its old file, and one rename
//! turns `current` to the new files. These then take their links' places.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::atomic;
use crate::base::{At, Result};

/// Holds all that is not in its place yet.
pub const STAGE: &str = ".truthpath.partial";
const OLD: &str = "old";
const NEW: &str = "new";
const CURRENT: &str = "current";

pub struct Swap<'a> {
    pub root: &'a Path,
    pub names: &'a [&'a str],
}

impl Swap<'_> {
    pub fn staged(&self, name: &str) -> PathBuf {
        self.root.join(STAGE).join(name)
    }

    /// `fill` writes the files into the folder that it is given. An old one that it leaves out is removed.
    pub fn replace(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        fill(&self.staged(NEW))?;
        self.commit(|| Ok(()))?;
        self.settle()
    }

    /// `after_step` lets a test stop where a kill could.
    fn commit(&self, mut after_step: impl FnMut() -> Result<()>) -> Result<()> {
        // Where the file system has no links, each file is still whole.
        if symlink(Path::new(OLD), &self.staged(CURRENT)).is_ok() {
            for name in self.names {
                let (path, copy) = (self.root.join(name), self.staged(OLD).join(name));
                if path.exists() {
                    let mut old = File::open(&path).at(&path)?;
                    atomic::write_with(&copy, |to| io::copy(&mut old, to).map(drop).at(&copy))?;
                } else if !self.staged(NEW).join(name).exists() {
                    continue;
                }
                self.link(&through_current(name), &path)?;
                after_step()?;
            }
            self.link(Path::new(NEW), &self.staged(CURRENT))?;
        }
        for name in self.names {
            after_step()?;
            let (new, path) = (self.staged(NEW).join(name), self.root.join(name));
            if new.exists() {
                atomic::rename(&new, &path)?;
            } else if path.symlink_metadata().is_ok() {
                fs::remove_file(&path).at(&path)?;
            }
        }
        Ok(())
    }

    fn link(&self, target: &Path, path: &Path) -> Result<()> {
        let link = self.staged("link");
        symlink(target, &link).at(path)?;
        atomic::rename(&link, path)
    }

    /// Turns the links of an interrupted swap into the files that they show, and clears the stage.
    pub fn settle(&self) -> Result<()> {
        for name in self.names {
            let path = self.root.join(name);
            if !fs::read_link(&path).is_ok_and(|target| target == through_current(name)) {
                continue;
            } else if path.exists() {
                atomic::rename(&self.staged(CURRENT).join(name), &path)?;
            } else {
                fs::remove_file(&path).at(&path)?;
            }
        }
        atomic::remove_folder(&self.root.join(STAGE))
    }
}

fn through_current(name: &str) -> PathBuf {
    [STAGE, CURRENT, name].iter().collect()
}

#[cfg(unix)]
fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

#[cfg(not(unix))]
fn symlink(_target: &Path, _link: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[cfg(unix)]
    #[test]
    fn a_stop_after_any_step_leaves_all_old_files_or_all_new_ones() {
        let names = ["a", "b", "c"];
        for (old, stop) in [None, Some("old")]
            .into_iter()
            .flat_map(|old| (0..=6).map(move |stop| (old, stop)))
        {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path();
            let swap = Swap {
                root,
                names: &names,
            };
            for name in names {
                old.inspect(|old| fs::write(root.join(name), old).unwrap());
                atomic::write(&swap.staged(NEW).join(name), "new").unwrap();
            }
            let mut steps = 0..stop;
            let result =
                swap.commit(|| steps.next().map(drop).ok_or(Error::Setting("stop".into())));
            assert_eq!(result.is_ok(), stop == 6);

            let expected = if stop < 3 { old } else { Some("new") };
            let read = || names.map(|name| fs::read_to_string(root.join(name)).ok());
            assert_eq!(read(), [expected; 3].map(|text| text.map(String::from)));
            let before = read();
            swap.settle().unwrap();
            assert_eq!(read(), before);
            let left = fs::read_dir(root).unwrap().flatten();
            let left: Vec<_> = left
                .map(|entry| entry.file_type().unwrap().is_file())
                .collect();
            assert_eq!(left, vec![true; expected.map_or(0, |_| 3)]);
        }
    }
}
