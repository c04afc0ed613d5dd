//! A revision for a folder, from its content alone, so that copies on other machines agree.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::SMALL_FILES;
use super::adapter::Adapter;
use super::source::Source;
use crate::files::hex;
use crate::{Error, Result};

/// Adds the content of safetensors files to a hash. It passes over one that is absent or damaged:
/// that is reported on loading, and the config and tokenizer work without it.
pub(super) type AddWeights<'a> = &'a dyn Fn(&mut Sha256, &[PathBuf]);

/// An adapter's revision, if there is one, then `+` and the model's.
pub(super) fn revision(
    source: &Source,
    adapter: Option<&Adapter>,
    add_weights: AddWeights,
) -> Result<String> {
    let of_model = of_source(source, |hash| {
        let names = source
            .weight_files()
            .into_iter()
            .flat_map(|files| files.names);
        add_weights(hash, &Vec::from_iter(names.map(|name| source.path(&name))));
    })?;
    let Some(Adapter { source, lora, .. }) = adapter else {
        return Ok(of_model);
    };
    // Of the adapter's config only the scales count, since the rest names paths on one machine.
    let own = of_source(source, |hash| {
        lora.scales()
            .for_each(|scale| hash.update(scale.to_le_bytes()));
        add_weights(hash, std::slice::from_ref(&lora.file));
    })?;
    Ok(format!("{own}+{of_model}"))
}

fn of_source(source: &Source, add_rest: impl FnOnce(&mut Sha256)) -> Result<String> {
    if let Source::Hub(snapshot) = source {
        return Ok(snapshot.commit.clone());
    }
    let mut hash = Sha256::new();
    for (name, limit) in SMALL_FILES {
        if let Some(path) = source.optional(name, limit)? {
            hash.update(name);
            hash.update(read(&path, limit)?);
        }
    }
    add_rest(&mut hash);
    Ok(format!("local-{}", hex(&hash.finalize()[..16])))
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit).read_to_end(&mut bytes))
        .map_err(Error::io(path))?;
    Ok(bytes)
}
