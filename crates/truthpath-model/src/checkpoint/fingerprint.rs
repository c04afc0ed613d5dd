//! A revision for a folder, from its content alone, so that copies on other machines agree.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::SMALL_FILES;
use super::source::Source;
use crate::files::hex;
use crate::weights::{Lora, Shard};
use crate::{Error, Result};

const WHOLE_TENSOR_BYTES: usize = 128 << 10;
const SAMPLES: usize = 4;
const SAMPLE_BYTES: usize = 4 << 10;

/// Hashes the small files and tensors whole, and samples of each large tensor.
pub(super) fn fingerprint(source: &Source) -> Result<String> {
    let mut hash = small_files(source)?;
    // Absent or damaged weights are reported on loading; the config and tokenizer work without them.
    if let Ok(files) = source.weight_files() {
        for name in files.names {
            let _ = add_shard(&mut hash, &source.path(&name));
        }
    }
    Ok(revision(hash))
}

/// Of the adapter's config it holds only the scales, since the rest names paths on one machine.
pub(super) fn adapter_fingerprint(source: &Source, lora: &Lora) -> Result<String> {
    let mut hash = small_files(source)?;
    lora.scales()
        .for_each(|scale| hash.update(scale.to_le_bytes()));
    add_shard(&mut hash, &lora.file)?;
    Ok(revision(hash))
}

fn small_files(source: &Source) -> Result<Sha256> {
    let mut hash = Sha256::new();
    for (name, limit) in SMALL_FILES {
        if let Some(path) = source.optional(name, limit)? {
            hash.update(name);
            let file = File::open(&path).map_err(Error::io(&path))?;
            add(&mut hash, file, limit).map_err(Error::io(&path))?;
        }
    }
    Ok(hash)
}

fn revision(hash: Sha256) -> String {
    format!("local-{}", hex(&hash.finalize()[..16]))
}

fn add_shard(hash: &mut Sha256, path: &Path) -> Result<()> {
    let entries = Shard::open(path)?.entries()?;
    // Touching the map instead would read far ahead of each sample.
    let mut file = File::open(path).map_err(Error::io(path))?;
    for entry in entries {
        hash.update(format!(
            "{} {:?} {:?}",
            entry.name, entry.dtype, entry.shape
        ));
        for sample in samples(entry.place) {
            file.seek(SeekFrom::Start(sample.start as u64))
                .and_then(|_| add(hash, &file, sample.len() as u64))
                .map_err(Error::io(path))?;
        }
    }
    Ok(())
}

fn samples(tensor: Range<usize>) -> Vec<Range<usize>> {
    if tensor.len() <= WHOLE_TENSOR_BYTES {
        return vec![tensor];
    }
    (0..SAMPLES)
        .map(|index| tensor.start + (tensor.len() - SAMPLE_BYTES) * index / (SAMPLES - 1))
        .map(|start| start..start + SAMPLE_BYTES)
        .collect()
}

fn add(hash: &mut Sha256, file: impl Read, limit: u64) -> io::Result<()> {
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    hash.update(bytes);
    Ok(())
}
