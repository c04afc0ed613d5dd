//! One commit of a repository, in the cache layout of the Python library:
//!
//! ```text
//! models--owner--name/refs/<branch>               the commit last seen
//! models--owner--name/blobs/<etag>                content
//! models--owner--name/snapshots/<commit>/<file>   a link to its content
//! models--owner--name/.no_exist/<commit>/<file>   known to be absent
//! .locks/models--owner--name/<etag>.lock
//! ```

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::http::Remote;
use super::repo::is_commit;
use super::retry::{Failure, Patience};
use super::{Hub, Repo, download};
use crate::files::{over_limit, stays_inside};
use crate::{Error, Result};

/// How long a cached repository waits to hear of a newer commit.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub(crate) struct Snapshot {
    hub: Hub,
    repo: Repo,
    root: PathBuf,
    pub commit: String,
    /// Whether the hub answered when this was opened. If not, the cache stands for the whole.
    pub is_live: bool,
}

impl Snapshot {
    /// Resolves the revision by way of one of its files, and gets that file.
    pub fn open(hub: &Hub, repo: Repo, file: &str, limit: u64) -> Result<(Self, PathBuf)> {
        if !stays_inside(file) {
            return Err(Error::Input(format!(
                "`{file}` is not a path inside {repo}: write it as `folder/file`"
            )));
        }
        let root = hub.cache.join(repo.cache_folder());
        let known = if is_commit(&repo.revision) {
            repo.revision.clone()
        } else {
            fs::read_to_string(root.join("refs").join(&repo.revision)).unwrap_or_default()
        };
        let address = repo.address(&repo.revision, file);
        let mut snapshot = Self {
            hub: hub.clone(),
            repo,
            root,
            commit: known.trim().to_owned(),
            is_live: false,
        };

        let remote = if is_commit(&snapshot.commit) && snapshot.path(file).is_file() {
            let timeout = REFRESH_TIMEOUT.min(hub.lookup_timeout);
            match (!hub.offline).then(|| hub.client.head(&address, timeout)) {
                Some(Ok(remote)) => remote,
                _ => {
                    let path = snapshot.path(file);
                    return Ok((snapshot, path));
                }
            }
        } else {
            snapshot
                .look_up(&address, file)
                .map_err(|failure| snapshot.explain(failure, file))?
        };
        snapshot.commit.clone_from(&remote.commit);
        snapshot.is_live = true;
        let path = snapshot.store(file, &remote, limit)?;
        Ok((snapshot, path))
    }

    /// Records the commit for use without a network. Call it once the snapshot is usable.
    pub fn remember(&self) -> Result<()> {
        let path = self.root.join("refs").join(&self.repo.revision);
        let is_recorded = fs::read_to_string(&path).is_ok_and(|known| known.trim() == self.commit);
        if is_recorded || !self.is_live || is_commit(&self.repo.revision) {
            return Ok(());
        }
        let mut file = download::partial_file(&path)?;
        file.write_all(self.commit.as_bytes())
            .map_err(Error::io(&path))?;
        download::publish(file, &path)
    }

    /// Where the file is or will be.
    pub fn path(&self, file: &str) -> PathBuf {
        self.root.join("snapshots").join(&self.commit).join(file)
    }

    /// The file, downloaded if need be; `None` if the commit does not have it.
    pub fn find(&self, file: &str, limit: u64) -> Result<Option<PathBuf>> {
        let path = self.path(file);
        if path.is_file() {
            return Ok(Some(path));
        }
        let remote = self.remote(file)?;
        remote
            .map(|remote| self.store(file, &remote, limit))
            .transpose()
    }

    /// The bytes that `find` would download, as far as the hub tells; `None` if the commit does not have the file.
    pub fn pending(&self, file: &str) -> Result<Option<u64>> {
        if self.path(file).is_file() {
            return Ok(Some(0));
        }
        Ok(self.remote(file)?.map(|remote| {
            let is_cached = download::is_whole(&self.blob(&remote), &remote);
            remote.size.filter(|_| !is_cached).unwrap_or(0)
        }))
    }

    fn remote(&self, file: &str) -> Result<Option<Remote>> {
        let marker = self.root.join(".no_exist").join(&self.commit).join(file);
        if marker.is_file() {
            return Ok(None);
        }
        match self.look_up(&self.repo.address(&self.commit, file), file) {
            Ok(remote) => Ok(Some(remote)),
            Err(Failure::Absent { certain }) => {
                if certain && let Some(folder) = marker.parent() {
                    // A read-only cache only costs this question again.
                    let _ = fs::create_dir_all(folder).and_then(|()| fs::write(&marker, ""));
                }
                Ok(None)
            }
            Err(failure) => Err(self.explain(failure, file)),
        }
    }

    fn look_up(&self, address: &str, file: &str) -> Result<Remote, Failure> {
        if self.hub.offline {
            return Err(Error::Offline(format!("{file} of {}", self.repo)).into());
        }
        Patience::lookup(&self.hub).run(|| self.hub.client.head(address, self.hub.lookup_timeout))
    }

    fn blob(&self, remote: &Remote) -> PathBuf {
        self.root.join("blobs").join(&remote.etag)
    }

    fn store(&self, file: &str, remote: &Remote, limit: u64) -> Result<PathBuf> {
        let path = self.path(file);
        if download::is_whole(&path, remote) {
            return Ok(path);
        }
        let name = format!("{}/{file}", self.repo);
        if remote.size.is_some_and(|size| size > limit) {
            return Err(Error::file(name, over_limit(limit)));
        }
        let blob = self.blob(remote);
        if !download::is_whole(&blob, remote) {
            let locks = self.hub.cache.join(".locks").join(self.repo.cache_folder());
            let lock = locks.join(format!("{}.lock", remote.etag));
            download::fetch(&self.hub, remote, name, limit, &blob, &lock)
                .map_err(|failure| self.explain(failure, file))?;
        }
        let up = "../".repeat(file.split('/').count() + 1);
        link(&blob, &format!("{up}blobs/{}", remote.etag), &path).map_err(Error::io(&path))?;
        Ok(path)
    }

    fn explain(&self, failure: Failure, file: &str) -> Error {
        self.hub.client.explain(failure, &self.repo, file)
    }
}

/// Makes `path` lead to `blob` in one step, replacing whatever was there.
fn link(blob: &Path, relative: &str, path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let link = tempfile::Builder::new().make_in(folder, |link| {
        symlink(relative, link)
            .or_else(|_| fs::hard_link(blob, link))
            .or_else(|cause| match cause.kind() {
                io::ErrorKind::AlreadyExists => Err(cause),
                _ => fs::copy(blob, link).map(drop),
            })
    })?;
    link.persist(path).map_err(|failure| failure.error)
}

#[cfg(unix)]
fn symlink(target: &str, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

#[cfg(not(unix))]
fn symlink(_target: &str, _link: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
