//! Free space on a disk.

use std::path::{Path, PathBuf};

/// The file system that a path, which need not exist yet, is on.
#[derive(Clone, Debug)]
pub struct Disk {
    pub path: PathBuf,
    device: Option<u64>,
    pub free: Option<u64>,
}

impl Disk {
    pub fn holding(path: &Path) -> Self {
        let existing = path
            .ancestors()
            .find(|folder| folder.exists())
            .unwrap_or(Path::new("."));
        #[cfg(unix)]
        let device = existing
            .metadata()
            .ok()
            .map(|found| std::os::unix::fs::MetadataExt::dev(&found));
        #[cfg(not(unix))]
        let device = None;
        // Some network file systems report no size at all.
        let stats = fs4::statvfs(existing)
            .ok()
            .filter(|stats| stats.total_space() > 0);
        Self {
            path: path.to_owned(),
            device,
            free: stats.map(|stats| stats.available_space()),
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.device.is_some() && self.device == other.device
    }
}
