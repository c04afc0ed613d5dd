//! Brings one file's content into the cache, whole or not at all.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::http::Remote;
use super::repo::is_hex;
use super::retry::{Failure, Patience};
use super::{Download, Hub};
use crate::files::{hex, over_limit};
use crate::{Error, Result};

const PARTIAL: &str = ".truthpath.incomplete";
/// Longer than the longest permitted stall.
const ABANDONED_AFTER: Duration = Duration::from_secs(15 * 60);

pub(super) fn is_whole(blob: &Path, remote: &Remote) -> bool {
    fs::metadata(blob).is_ok_and(|file| remote.size.is_none_or(|size| file.len() == size))
}

/// Downloads to `blob`, unless another process does so first.
pub(super) fn fetch(
    hub: &Hub,
    remote: &Remote,
    name: String,
    limit: u64,
    blob: &Path,
    lock: &Path,
) -> Result<(), Failure> {
    let mut progress = Download {
        file: name.clone(),
        done: 0,
        total: remote.size,
    };
    let mut report = |done, total| {
        (progress.done, progress.total) = (done, total);
        (hub.progress)(&progress);
    };
    report(0, remote.size);

    // The lock only saves work. Where a file system has none, each process writes a file of
    // its own and the renames are still atomic.
    let _lock = take_lock(lock).ok();
    if !is_whole(blob, remote) {
        let mut transfer = Transfer {
            file: partial_file(blob)?,
            hash: Sha256::new(),
            done: 0,
            size: remote.size,
            name,
            limit,
        };
        remove_abandoned(blob);
        let mut patience = Patience::download(hub, remote.size.unwrap_or(limit));
        let mut furthest = 0;
        while let Err(failure) = transfer.resume(hub, remote, &mut report) {
            if transfer.done > furthest {
                furthest = transfer.done;
                patience.renew();
            }
            patience.wait(failure)?;
        }
        publish(transfer.file, blob)?;
    }
    let size = fs::metadata(blob).map_err(Error::io(blob))?.len();
    report(size, Some(size));
    Ok(())
}

struct Transfer {
    file: NamedTempFile,
    hash: Sha256,
    done: u64,
    /// Once any answer has told it.
    size: Option<u64>,
    name: String,
    limit: u64,
}

impl Transfer {
    fn resume(
        &mut self,
        hub: &Hub,
        remote: &Remote,
        report: &mut impl FnMut(u64, Option<u64>),
    ) -> Result<(), Failure> {
        let (start, body) = hub.client.get(&remote.address, self.done)?;
        if start != self.done {
            self.restart()?;
        }
        let told = body.content_length().map(|rest| start.saturating_add(rest));
        let size = self.size.or(told);
        self.size = size;
        let mut body = body.into_reader();
        let mut buffer = vec![0; 1 << 18];
        loop {
            let count = match body.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => count,
                // The content is judged below; only the framing promised more.
                Err(_) if Some(self.done) == size => break,
                Err(cause) => return Err(ureq::Error::from(cause).into()),
            };
            let reached = self.done + count as u64;
            if size.unwrap_or(reached) > self.limit {
                return Err(Error::file(&self.name, over_limit(self.limit)).into());
            }
            if let Some(size) = size.filter(|&size| reached > size) {
                self.restart()?;
                let cause = format!("it sent more than the {size} bytes announced");
                return Err(Failure::Passing(cause));
            }
            let written = self.file.as_file_mut().write_all(&buffer[..count]);
            written.map_err(Error::io(self.file.path()))?;
            self.hash.update(&buffer[..count]);
            self.done = reached;
            // Completion is announced only once the file is in place.
            if Some(self.done) != size {
                report(self.done, size);
            }
        }
        if let Some(size) = size.filter(|&size| self.done < size) {
            let cause = format!("it sent {} of the {size} bytes announced", self.done);
            return Err(Failure::Passing(cause));
        }
        let checksum = hex(&self.hash.clone().finalize());
        if is_hex(&remote.etag, 64) && !checksum.eq_ignore_ascii_case(&remote.etag) {
            self.restart()?;
            return Err(Failure::Passing("the content fails its checksum".into()));
        }
        Ok(())
    }

    fn restart(&mut self) -> Result<()> {
        (self.hash, self.done) = (Sha256::new(), 0);
        let file = self.file.as_file_mut();
        let emptied = file.set_len(0).and_then(|()| file.rewind());
        emptied.map_err(Error::io(self.file.path()))
    }
}

fn take_lock(path: &Path) -> std::io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let file = File::options().create(true).append(true).open(path)?;
    file.lock()?;
    Ok(file)
}

/// A new file beside `target` that deletes itself unless it is published.
pub(super) fn partial_file(target: &Path) -> Result<NamedTempFile> {
    let folder = target.parent().unwrap_or(target);
    fs::create_dir_all(folder).map_err(Error::io(folder))?;
    // Made with the usual permissions, since a team may share the cache.
    tempfile::Builder::new()
        .suffix(PARTIAL)
        .make_in(folder, |path| File::create_new(path))
        .map_err(Error::io(folder))
}

pub(super) fn publish(file: NamedTempFile, target: &Path) -> Result<()> {
    file.as_file().sync_all().map_err(Error::io(target))?;
    file.persist(target)
        .map(drop)
        .map_err(|failure| Error::io(target)(failure.error))
}

/// Clears away what killed processes left beside `blob`.
fn remove_abandoned(blob: &Path) {
    let Some(Ok(entries)) = blob.parent().map(fs::read_dir) else {
        return;
    };
    for entry in entries.flatten() {
        let modified = entry.metadata().and_then(|file| file.modified());
        let is_old = modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ABANDONED_AFTER));
        if is_old && entry.file_name().to_string_lossy().ends_with(PARTIAL) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
