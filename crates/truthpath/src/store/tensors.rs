//! Safetensors files of f32 or bf16, written and read in pieces so that none is ever whole in memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

pub use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::Serialize;
use truthpath_extract::{Activations, Site};

use crate::base::{At, Error, Result};

const _: () = assert!(
    cfg!(target_endian = "little"),
    "safetensors files are little endian"
);

pub const VALUE_BYTES: usize = size_of::<f32>();

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// The library would write the metadata in a random order, so that equal files differed.
#[derive(Serialize)]
struct Header {
    #[serde(rename = "__metadata__", skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<&'static str, String>,
    #[serde(flatten)]
    tensors: Metadata,
}

/// Starts a file of equally shaped tensors, whose values must follow in the order of `names`.
pub fn write_header(out: &mut impl Write, names: &[String], shape: [usize; 3]) -> io::Result<()> {
    write_header_with(out, names, shape, Dtype::F32, BTreeMap::new())
}

pub fn write_header_with(
    out: &mut impl Write,
    names: &[String],
    shape: [usize; 3],
    dtype: Dtype,
    metadata: BTreeMap<&'static str, String>,
) -> io::Result<()> {
    let bytes = shape.iter().product::<usize>() * value_bytes(dtype);
    let tensors = names.iter().enumerate().map(|(index, name)| {
        let data_offsets = (index * bytes, (index + 1) * bytes);
        (
            name.clone(),
            TensorInfo {
                dtype,
                shape: shape.to_vec(),
                data_offsets,
            },
        )
    });
    let tensors = Metadata::new(None, tensors.collect()).map_err(io::Error::other)?;
    let mut header = serde_json::to_vec(&Header { metadata, tensors })?;
    if header.len() as u64 > MAX_HEADER_BYTES {
        return Err(io::Error::other(
            "a safetensors header holds 100 MB at most; give fewer rows or shorter ids",
        ));
    }
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)
}

pub fn write_values(out: &mut impl Write, values: &[f32]) -> io::Result<()> {
    out.write_all(bytemuck::cast_slice(values))
}

pub fn value_bytes(dtype: Dtype) -> usize {
    dtype.bitsize() / 8
}

/// `[layers, width]` in this format, which is f32 or the engine's own.
pub fn stored(
    activations: &Activations,
    site: Site,
    reading: usize,
    dtype: Dtype,
) -> Option<&[u8]> {
    match dtype {
        Dtype::F32 => activations.get(site, reading).map(bytemuck::cast_slice),
        _ => activations.bytes(site, reading),
    }
}

/// Writes rows of `[layers, width]` as `[layers, rows, width]`, so that a layer is read in one piece.
pub fn write_by_layer(out: &mut impl Write, rows: &[&[u8]], layers: usize) -> io::Result<()> {
    for layer in 0..layers {
        for row in rows {
            let size = row.len() / layers;
            out.write_all(&row[layer * size..][..size])?;
        }
    }
    Ok(())
}

/// A file of `[layers, rows, width]` tensors whose checksum has been verified.
pub struct LayerFile {
    path: PathBuf,
    metadata: Metadata,
    data_start: u64,
}

impl LayerFile {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path).at(path)?;
        let mut length = [0; 8];
        file.read_exact(&mut length).at(path)?;
        let length = u64::from_le_bytes(length);
        let mut header = Vec::new();
        file.take(length.min(MAX_HEADER_BYTES))
            .read_to_end(&mut header)
            .at(path)?;
        let metadata =
            serde_json::from_slice(&header).map_err(|error| Error::content(path, error))?;
        Ok(Self {
            path: path.to_owned(),
            metadata,
            data_start: 8 + header.len() as u64,
        })
    }

    pub fn tensor_names(&self) -> Vec<String> {
        self.metadata.offset_keys()
    }

    pub fn has_metadata(&self, key: &str) -> bool {
        (self.metadata.metadata().iter()).any(|all| all.contains_key(key))
    }

    /// One layer of a tensor whose shape must be `shape`, as `[rows, width]`.
    pub fn layer(&self, name: &str, shape: [usize; 3], layer: usize) -> Result<Vec<f32>> {
        let info = self
            .metadata
            .info(name)
            .filter(|info| info.shape == shape && [Dtype::F32, Dtype::BF16].contains(&info.dtype))
            .ok_or_else(|| {
                Error::content(
                    &self.path,
                    format!("it has no tensor `{name}` of shape {shape:?}"),
                )
            })?;
        let mut values = vec![0.0; shape[1] * shape[2]];
        let offset = info.data_offsets.0 + layer * values.len() * value_bytes(info.dtype);
        let mut file = File::open(&self.path).at(&self.path)?;
        file.seek(SeekFrom::Start(self.data_start + offset as u64))
            .at(&self.path)?;
        if info.dtype == Dtype::F32 {
            (file.read_exact(bytemuck::cast_slice_mut(&mut values))).at(&self.path)?;
            return Ok(values);
        }
        let mut halves = vec![0u16; values.len()];
        (file.read_exact(bytemuck::cast_slice_mut(&mut halves))).at(&self.path)?;
        for (value, half) in values.iter_mut().zip(halves) {
            *value = f32::from_bits(u32::from(half) << 16);
        }
        Ok(values)
    }
}
