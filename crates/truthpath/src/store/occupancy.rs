//! Whether a path is free to become one of our folders.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::atomic;
use crate::base::{At, Result};

/// What file managers, Git, Jupyter and freshly made volumes leave in a folder that is empty to its user.
const CLUTTER: [&str; 9] = [
    ".DS_Store",
    "._.DS_Store",
    ".gitignore",
    ".gitkeep",
    ".ipynb_checkpoints",
    ".keep",
    "Thumbs.db",
    "desktop.ini",
    "lost+found",
];

/// What is at a path.
#[derive(Clone, Debug, PartialEq)]
pub enum Occupancy {
    /// Nothing, or a folder with at most what an interrupted start left.
    Free,
    /// A folder with anything more, such as the entry of this name.
    Used(OsString),
    /// A file, there or on the way there.
    File,
}

impl Occupancy {
    /// Entries named in `leftovers` do not count, whole or half written.
    pub fn of(root: &Path, leftovers: &[&str]) -> Result<Self> {
        let entries = match fs::read_dir(root) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::Free),
            Err(error) if error.kind() == ErrorKind::NotADirectory => return Ok(Self::File),
            entries => entries.at(root)?,
        };
        let is_leftover = |name: &Path| {
            let mut own = leftovers.iter().map(Path::new);
            CLUTTER.iter().any(|clutter| name == *clutter)
                || own.any(|own| name == own || name == atomic::sibling(own, atomic::PARTIAL))
        };
        let names = entries.flatten().map(|entry| entry.file_name());
        let other = names.filter(|name| !is_leftover(name.as_ref())).min();
        Ok(other.map_or(Self::Free, Self::Used))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_leftovers_keep_a_folder_free() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let of = |path: &Path| Occupancy::of(path, &["card.json"]).unwrap();
        assert_eq!(of(&root.join("new")), Occupancy::Free);
        for name in ["card.json", ".card.json.partial", "lost+found"] {
            fs::write(root.join(name), "").unwrap();
        }
        assert_eq!(of(root), Occupancy::Free);
        fs::write(root.join("notes.txt"), "").unwrap();
        assert_eq!(of(root), Occupancy::Used("notes.txt".into()));
        assert_eq!(of(&root.join("notes.txt")), Occupancy::File);
        assert_eq!(of(&root.join("notes.txt/run")), Occupancy::File);
    }
}
