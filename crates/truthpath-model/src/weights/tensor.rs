//! One tensor, whether mapped from a file, generated or made from another.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use half::{bf16, f16};

use super::lora::Merged;
use super::noise::Noise;
use super::shard::Shard;

/// How a tensor's numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dtype {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The upper half of an `F32`.
    Bf16,
}

impl Dtype {
    /// The size of one number.
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
        })
    }
}

/// A handle on a row-major matrix; a vector is one row. Nothing is read until rows are asked for.
#[derive(Clone, Debug)]
pub struct Tensor {
    dtype: Dtype,
    rows: usize,
    columns: usize,
    storage: Storage,
}

#[derive(Clone, Debug)]
pub(super) enum Storage {
    Mapped(Arc<Shard>, Range<usize>),
    Random(Noise),
    /// These rows of another tensor.
    Rows(Arc<Tensor>, Arc<[usize]>),
    Merged(Arc<Merged>),
}

impl Tensor {
    pub(super) fn new(dtype: Dtype, shape: &[usize], storage: Storage) -> Self {
        Self {
            dtype,
            rows: shape.iter().rev().skip(1).product(),
            columns: shape.last().copied().unwrap_or(1),
            storage,
        }
    }

    /// How the numbers are stored.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The number of rows: a linear layer's outputs.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The length of a row: a linear layer's inputs.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// These rows as stored: little endian, and not necessarily aligned.
    ///
    /// # Panics
    /// If `rows` is out of bounds, as slicing does.
    pub fn bytes(&self, rows: Range<usize>) -> Cow<'_, [u8]> {
        assert!(
            rows.start <= rows.end && rows.end <= self.rows,
            "rows {rows:?} of a tensor that has {}",
            self.rows
        );
        let row_bytes = self.columns * self.dtype.bytes();
        let wanted = rows.start * row_bytes..rows.end * row_bytes;
        match &self.storage {
            Storage::Mapped(shard, place) => Cow::Borrowed(&shard.bytes(place.clone())[wanted]),
            Storage::Random(noise) => Cow::Owned(noise.bytes(wanted)),
            Storage::Merged(merged) => {
                let values = merged.rows(rows).into_iter().map(f32::to_le_bytes);
                Cow::Owned(values.collect::<Vec<_>>().into_flattened())
            }
            Storage::Rows(source, order) => {
                let each = order[rows].iter().map(|&row| source.bytes(row..row + 1));
                Cow::Owned(each.collect::<Vec<_>>().concat())
            }
        }
    }

    /// These rows, widened without loss.
    ///
    /// # Panics
    /// If `rows` is out of bounds, as slicing does.
    pub fn to_f32(&self, rows: Range<usize>) -> Vec<f32> {
        fn each<const N: usize>(bytes: &[u8], widen: impl Fn([u8; N]) -> f32) -> Vec<f32> {
            bytes.as_chunks().0.iter().map(|&raw| widen(raw)).collect()
        }
        let bytes = self.bytes(rows);
        match self.dtype {
            Dtype::F32 => each(&bytes, f32::from_le_bytes),
            Dtype::F16 => each(&bytes, |raw| f16::from_le_bytes(raw).to_f32()),
            Dtype::Bf16 => each(&bytes, |raw| bf16::from_le_bytes(raw).to_f32()),
        }
    }

    /// These rows, in this order, as a tensor of their own. Not API.
    #[doc(hidden)]
    pub fn select_rows(&self, order: impl Iterator<Item = usize>) -> Self {
        let order: Arc<[usize]> = order.collect();
        let shape = [order.len(), self.columns];
        Self::new(
            self.dtype,
            &shape,
            Storage::Rows(Arc::new(self.clone()), order),
        )
    }

    /// Whether an adapter's update has been added to it.
    pub fn is_merged(&self) -> bool {
        match &self.storage {
            Storage::Rows(source, _) => source.is_merged(),
            other => matches!(other, Storage::Merged(_)),
        }
    }

    /// Drops the tensor's pages from resident memory. It stays readable.
    pub fn release(&self) {
        match &self.storage {
            Storage::Mapped(shard, place) => shard.release(place.clone()),
            Storage::Random(_) => {}
            Storage::Rows(source, _) => source.release(),
            Storage::Merged(merged) => merged.base.release(),
        }
    }
}
