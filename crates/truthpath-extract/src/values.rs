//! One position's activations on the host, in memory that can be used again.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use burn::tensor::DType;

/// Buffers whose activations have been dropped. A GPU fills gigabytes a second, and getting fresh pages
/// from the system would cost the host more than all else that it does.
#[derive(Clone, Default)]
pub(crate) struct Recycler(Option<Arc<Mutex<Vec<Stored>>>>);

/// In the format that the device gave.
#[derive(Debug, PartialEq)]
enum Stored {
    F32(Vec<f32>),
    Bf16(Vec<u16>),
}

/// `[sites, layers, width]`.
#[derive(Debug)]
pub(crate) struct Values {
    stored: Stored,
    widened: OnceLock<Vec<f32>>,
    pub is_finite: bool,
    home: Weak<Mutex<Vec<Stored>>>,
}

fn joined<'a, T: bytemuck::Pod>(
    mut values: Vec<T>,
    pieces: impl Iterator<Item = &'a [u8]> + Clone,
) -> Vec<T> {
    values.clear();
    values.reserve_exact(pieces.clone().map(<[u8]>::len).sum::<usize>() / size_of::<T>());
    pieces.for_each(|piece| values.extend_from_slice(bytemuck::cast_slice(piece)));
    values
}

impl Recycler {
    /// One that keeps buffers for as long as it lives. The default keeps none.
    pub fn keeping() -> Self {
        Self(Some(Arc::default()))
    }

    /// Joins pieces of a tensor's bytes.
    pub fn values<'a>(
        &self,
        dtype: DType,
        pieces: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Values {
        let kept = self.0.as_ref().and_then(|kept| kept.lock().ok()?.pop());
        let stored = match (dtype, kept) {
            (DType::BF16, Some(Stored::Bf16(kept))) => Stored::Bf16(joined(kept, pieces)),
            (DType::BF16, _) => Stored::Bf16(joined(Vec::new(), pieces)),
            (_, Some(Stored::F32(kept))) => Stored::F32(joined(kept, pieces)),
            _ => Stored::F32(joined(Vec::new(), pieces)),
        };
        // They are in the processor's cache now. A fold without early exit vectorises.
        const EXPONENT: u16 = 0x7f80;
        let is_finite = match &stored {
            Stored::F32(all) => all.iter().fold(true, |so_far, it| so_far & it.is_finite()),
            Stored::Bf16(all) => {
                all.iter()
                    .fold(0, |most, it| most.max((it & EXPONENT) as i16))
                    < EXPONENT as i16
            }
        };
        Values {
            stored,
            widened: OnceLock::new(),
            is_finite,
            home: self.0.as_ref().map_or_else(Weak::new, Arc::downgrade),
        }
    }
}

impl Values {
    pub fn as_f32(&self) -> &[f32] {
        let widen = |bits: &u16| f32::from_bits(u32::from(*bits) << 16);
        match &self.stored {
            Stored::F32(all) => all,
            Stored::Bf16(all) => (self.widened).get_or_init(|| all.iter().map(widen).collect()),
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        match &self.stored {
            Stored::F32(all) => bytemuck::cast_slice(all),
            Stored::Bf16(all) => bytemuck::cast_slice(all),
        }
    }
}

impl Drop for Values {
    fn drop(&mut self) {
        if let Some(home) = self.home.upgrade()
            && let Ok(mut kept) = home.lock()
        {
            kept.push(std::mem::replace(&mut self.stored, Stored::F32(Vec::new())));
        }
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.stored == other.stored
    }
}

#[cfg(test)]
mod tests {
    use half::bf16;

    use super::*;

    #[test]
    fn a_dropped_buffer_is_used_again_without_its_old_values() {
        let recycler = Recycler::keeping();
        let values = |values: &[f32]| {
            let narrow = Vec::from_iter(values.iter().copied().map(bf16::from_f32));
            recycler.values(DType::BF16, narrow.chunks(1).map(bytemuck::cast_slice))
        };
        for value in [f32::NAN, f32::NEG_INFINITY] {
            assert!(!values(&[1.0, value, 3.0]).is_finite);
        }
        let short = values(&[-1.5, bf16::MAX.into()]);
        assert!(short.is_finite && matches!(&short.stored, Stored::Bf16(it) if it.capacity() == 3));
        assert_eq!(short.as_f32(), [-1.5, bf16::MAX.into()]);
    }
}
