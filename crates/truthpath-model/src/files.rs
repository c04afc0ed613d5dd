//! Reading a checkpoint's small files, within limits.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::fields::Fields;
use crate::{Error, Result};

/// For configs and the shard index.
pub(crate) const MAX_SETTINGS_BYTES: u64 = 16 << 20;
pub(crate) const MAX_TEMPLATE_BYTES: u64 = 1 << 20;

/// UTF-8 text of at most `limit` bytes, without a byte-order mark.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(Error::io(path))?;
    if bytes.len() as u64 > limit {
        return Err(Error::file(path, over_limit(limit)));
    }
    refuse_lfs_pointer(path, &bytes)?;
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    String::from_utf8(bytes).map_err(|cause| {
        let at = cause.utf8_error().valid_up_to();
        Error::file(path, format!("byte {at} is not UTF-8: save it as UTF-8"))
    })
}

/// JSON text with at most one key or value for each 16 bytes of `limit`. Parsed, each takes about
/// a hundred bytes, however short it is in the file.
pub(crate) fn read_json(path: &Path, limit: u64) -> Result<String> {
    let text = read_text(path, limit)?;
    let most = limit / 16;
    let values = text.bytes().filter(|byte| b",:[{".contains(byte)).count();
    if values as u64 > most {
        let problem =
            format!("more than the limit of {most} JSON values: check that it is the right file");
        return Err(Error::file(path, problem));
    }
    Ok(text)
}

pub(crate) fn read_fields(path: &Path) -> Result<Fields> {
    Fields::parse(&read_json(path, MAX_SETTINGS_BYTES)?)
        .map_err(|problem| Error::file(path, problem))
}

pub(crate) fn over_limit(limit: u64) -> String {
    format!(
        "larger than the limit of {} MiB: check that it is the right file",
        limit >> 20
    )
}

pub(crate) fn refuse_lfs_pointer(path: &Path, content: &[u8]) -> Result<()> {
    if content.starts_with(b"version https://git-lfs") {
        let problem = "a Git LFS pointer, not the file itself: run `git lfs pull` in its folder";
        return Err(Error::file(path, problem));
    }
    Ok(())
}

/// Whether `path` stays below the folder that it is joined to, on every system.
pub(crate) fn stays_inside(path: &str) -> bool {
    let plain = |part: &str| !matches!(part, "" | "." | "..");
    path.split('/').all(plain) && !path.contains(|c: char| c.is_control() || c == '\\' || c == ':')
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
