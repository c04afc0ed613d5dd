//! One process at a time writes an output.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::{Lock, atomic};
use crate::base::{Error, Events, Result};

/// A lock whose file is removed again, since it lies among the user's own.
#[must_use]
pub struct Claim {
    path: PathBuf,
    _file: File,
}

impl Claim {
    /// Claims `output` by locking the file `path`.
    pub fn take(output: &Path, path: PathBuf, wait: bool, events: &Events) -> Result<Self> {
        let name = output.display();
        loop {
            atomic::create_folder(atomic::parent(&path))?;
            let file = Lock::open(&path)?;
            let locked = match file.try_lock() {
                Ok(()) => Ok(()),
                Err(TryLockError::Error(cause)) => Err(cause),
                Err(TryLockError::WouldBlock) if wait => {
                    events.notice(format!("Waiting for another process to leave {name}"));
                    file.lock()
                }
                Err(TryLockError::WouldBlock) => return Err(Error::InUse(output.to_owned())),
            };
            if let Err(cause) = &locked {
                events.notice(format!(
                    "{name} cannot be locked ({cause}), so let no other command write it meanwhile"
                ));
            }
            // The last holder may have removed the file after it was opened here.
            if locked.is_err() || is_still_at(&file, &path) {
                return Ok(Self { path, _file: file });
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // One that stays behind, as after a kill, keeps nobody out.
        let _ = fs::remove_file(&self.path);
    }
}

#[cfg(unix)]
fn is_still_at(file: &File, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let inode = |found: fs::Metadata| found.ino();
    file.metadata().map(inode).ok() == fs::metadata(path).map(inode).ok()
}

#[cfg(not(unix))]
fn is_still_at(_file: &File, path: &Path) -> bool {
    path.exists()
}
