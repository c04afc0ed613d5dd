//! The hashes of weight files, each computed once for as long as the file stays as it is.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::files::hex;
use crate::weights::Shard;
use crate::{Error, Hub, Result};

/// A smaller file is hashed in less time than a clock may take to tick.
const REMEMBERED_BYTES: u64 = 16 << 20;
const ANNOUNCED_BYTES: u64 = 1 << 30;

pub(super) fn add_whole(hub: &Hub, hash: &mut Sha256, paths: &[PathBuf]) {
    let digests: Vec<_> = paths.par_iter().map(|path| digest(hub, path)).collect();
    digests.iter().flatten().for_each(|one| hash.update(one));
}

fn digest(hub: &Hub, path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let found = file.metadata()?;
    // Tools restore the time of modification, but cannot set the time of the last change.
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        (found.ctime(), found.ctime_nsec())
    };
    #[cfg(not(unix))]
    let changed = ();
    let stamp = (
        path.canonicalize()?,
        found.len(),
        found.modified()?,
        changed,
    );
    let folder = hub.assets.join("digests");
    let note = folder.join(hex(&Sha256::digest(format!("{stamp:?}"))));
    if let Some(known) = fs::read(&note)
        .ok()
        .filter(|known| known.len() == Sha256::output_size())
    {
        return Ok(known);
    }

    if found.len() >= ANNOUNCED_BYTES {
        (hub.notices)(&format!("Hashing {}, which is done once", path.display()));
    }
    let (mut reader, mut hash) = (BufReader::with_capacity(1 << 20, file), Sha256::new());
    while let block @ [_, ..] = reader.fill_buf()? {
        hash.update(block);
        let length = block.len();
        reader.consume(length);
    }
    let digest = hash.finalize().to_vec();
    if found.len() >= REMEMBERED_BYTES {
        // A read-only cache only costs the time again.
        let _ = fs::create_dir_all(folder).and_then(|()| fs::write(note, &digest));
    }
    Ok(digest)
}

/// As in the revisions that stored runs and detectors may hold: only samples of a large tensor count.
pub(super) fn add_samples(hash: &mut Sha256, paths: &[PathBuf]) {
    for path in paths {
        let _ = add_shard(hash, path);
    }
}

fn add_shard(hash: &mut Sha256, path: &Path) -> Result<()> {
    // Touching the map instead would read far ahead of each sample.
    let mut file = File::open(path).map_err(Error::io(path))?;
    for entry in Shard::open(path)?.entries()? {
        hash.update(format!(
            "{} {:?} {:?}",
            entry.name, entry.dtype, entry.shape
        ));
        for sample in samples(entry.place) {
            let mut bytes = vec![0; sample.len()];
            file.seek(SeekFrom::Start(sample.start as u64))
                .and_then(|_| file.read_exact(&mut bytes))
                .map_err(Error::io(path))?;
            hash.update(bytes);
        }
    }
    Ok(())
}

fn samples(tensor: Range<usize>) -> Vec<Range<usize>> {
    const WHOLE_TENSOR_BYTES: usize = 128 << 10;
    const SAMPLES: usize = 4;
    const SAMPLE_BYTES: usize = 4 << 10;
    if tensor.len() <= WHOLE_TENSOR_BYTES {
        return vec![tensor];
    }
    (0..SAMPLES)
        .map(|index| tensor.start + (tensor.len() - SAMPLE_BYTES) * index / (SAMPLES - 1))
        .map(|start| start..start + SAMPLE_BYTES)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_file_is_read_once_until_it_changes() {
        let home = tempfile::tempdir().unwrap();
        let hub =
            Hub::from_vars(|name| (name == "HF_HOME").then(|| home.path().display().to_string()));
        let (path, bytes) = (
            home.path().join("weights"),
            vec![7; REMEMBERED_BYTES as usize],
        );
        fs::write(&path, &bytes).unwrap();
        assert_eq!(
            digest(&hub, &path).unwrap(),
            Sha256::digest(&bytes).to_vec()
        );

        let note = fs::read_dir(hub.assets.join("digests"))
            .unwrap()
            .next()
            .unwrap();
        fs::write(note.unwrap().path(), [1; 32]).unwrap();
        assert_eq!(digest(&hub, &path).unwrap(), [1; 32]);

        let file = File::options().write(true).open(&path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(
            digest(&hub, &path).unwrap(),
            Sha256::digest(&bytes).to_vec()
        );
    }
}
