//! One mapped safetensors file.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use safetensors::tensor::Metadata;

use crate::files::{over_limit, refuse_lfs_pointer};
use crate::{Error, Result};

/// A real header takes about 100 bytes a tensor.
const MAX_HEADER_BYTES: u64 = 16 << 20;

#[derive(Debug)]
pub(crate) struct Shard {
    pub path: PathBuf,
    map: Mmap,
}

/// What the header says of one tensor. `place` lies within the file and suits the shape.
pub(crate) struct Entry {
    pub name: String,
    pub dtype: safetensors::Dtype,
    pub shape: Vec<usize>,
    pub place: Range<usize>,
}

impl Shard {
    #[allow(unsafe_code)]
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        // SAFETY: the map is read-only, and sound while nobody rewrites the file in place. Cached
        // files never change; a folder's must be left alone during a run, as `Weights` documents.
        let map = unsafe { Mmap::map(&file) }.map_err(Error::io(path))?;
        refuse_lfs_pointer(path, &map)?;
        let path = path.to_owned();
        Ok(Self { path, map })
    }

    /// The file's tensors, in the order of their data.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let damaged = |problem: String| {
            Error::file(
                &self.path,
                format!(
                    "{problem}: replace it, or if it is in the hub cache, delete it and run again"
                ),
            )
        };
        let size = self.map.len();
        let header = self
            .map
            .split_first_chunk()
            .and_then(|(length, rest)| rest.get(..u64::from_le_bytes(*length) as usize));
        let header = header.ok_or_else(|| {
            damaged(format!(
                "no whole safetensors header in its {size} bytes, so it is cut short or of another format"
            ))
        })?;
        if header.len() as u64 > MAX_HEADER_BYTES {
            let problem = format!("its header is {}", over_limit(MAX_HEADER_BYTES));
            return Err(Error::file(&self.path, problem));
        }
        // Parsed apart from the data, so that a cut file's message can name the tensor.
        let metadata: Metadata = serde_json::from_slice(header)
            .map_err(|cause| damaged(format!("the safetensors header is invalid ({cause})")))?;

        let data = 8 + header.len();
        let mut tensors: Vec<_> = metadata.tensors().into_iter().collect();
        tensors.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
        let mut entries = Vec::new();
        for (name, info) in tensors {
            let (start, end) = info.data_offsets;
            if end > size - data {
                return Err(damaged(format!(
                    "cut short at byte {size}, before the end of `{name}`"
                )));
            }
            entries.push(Entry {
                name,
                dtype: info.dtype,
                shape: info.shape.clone(),
                place: data + start..data + end,
            });
        }
        if data + metadata.data_len() != size {
            return Err(damaged("there are bytes after the last tensor".into()));
        }
        Ok(entries)
    }

    pub fn bytes(&self, place: Range<usize>) -> &[u8] {
        &self.map[place]
    }

    #[cfg(unix)]
    #[allow(unsafe_code)]
    pub fn release(&self, place: Range<usize>) {
        let advice = memmap2::UncheckedAdvice::DontNeed;
        // SAFETY: in a shared, read-only file map, a dropped page is read back from the file
        // with the same content, so live borrows see no change.
        // A failure only leaves the pages resident.
        let _ = unsafe {
            self.map
                .unchecked_advise_range(advice, place.start, place.len())
        };
    }

    #[cfg(not(unix))]
    pub fn release(&self, _place: Range<usize>) {}
}
