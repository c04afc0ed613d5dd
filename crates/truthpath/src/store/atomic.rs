//! Files that are either whole or absent, also after a power cut.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::base::{At, Error, Result};

/// Ends the name of whatever is still being written.
pub const PARTIAL: &str = "partial";

pub type Writer = BufWriter<File>;

/// The hidden name `.NAME.ENDING` beside `path`.
pub fn sibling(path: &Path, ending: &str) -> PathBuf {
    let mut name = OsString::from(".");
    name.push(path.file_name().unwrap_or_default());
    name.push(format!(".{ending}"));
    path.with_file_name(name)
}

/// Replaces `path` with what `fill` writes, or leaves it as it was.
///
/// The unfinished file has a fixed name, so that the next attempt clears away a killed one's.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
    require_plain(path)?;
    create_folder(parent(path))?;
    let partial = sibling(path, PARTIAL);
    let result = File::create(&partial).at(path).and_then(|file| {
        let mut writer = BufWriter::with_capacity(1 << 20, file);
        fill(&mut writer)?;
        writer
            .flush()
            .and_then(|()| writer.get_ref().sync_all())
            .at(path)?;
        rename(&partial, path)
    });
    if result.is_err() {
        // The first error is the one to report.
        let _ = fs::remove_file(&partial);
    }
    result
}

/// A rename would replace a device or a pipe.
pub fn require_plain(path: &Path) -> Result<()> {
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Err(Error::content(
            path,
            "it is no plain file; choose another path",
        ));
    }
    Ok(())
}

/// Replaces `path` with these bytes, or leaves it as it was.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |writer| writer.write_all(bytes.as_ref()).at(path))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value)
        .map_err(io::Error::from)
        .at(path)?;
    write(path, json + "\n")
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).at(to)?;
    sync_folder(parent(to));
    Ok(())
}

pub fn create_folder(path: &Path) -> Result<()> {
    let missing: Vec<_> = path
        .ancestors()
        .take_while(|folder| !folder.exists())
        .collect();
    fs::create_dir_all(path).at(path)?;
    missing
        .into_iter()
        .for_each(|folder| sync_folder(parent(folder)));
    Ok(())
}

pub fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.at(path),
    }
}

/// Some file systems cannot sync a folder. What a power cut then loses is absent, not wrong.
fn sync_folder(path: &Path) {
    let _ = File::open(path).and_then(|folder| folder.sync_all());
}

pub fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
