//! One position's activations on the host, in memory that can be used again.

use std::sync::{Arc, Mutex, Weak};

/// Buffers whose activations have been dropped. A GPU fills gigabytes a second, and getting fresh pages
/// from the system would cost the host more than all else that it does.
#[derive(Clone, Default)]
pub(crate) struct Recycler(Option<Arc<Mutex<Vec<Vec<f32>>>>>);

/// `[sites, layers, width]`.
#[derive(Debug)]
pub(crate) struct Values {
    pub values: Vec<f32>,
    pub is_finite: bool,
    home: Weak<Mutex<Vec<Vec<f32>>>>,
}

impl Recycler {
    /// One that keeps buffers for as long as it lives. The default keeps none.
    pub fn keeping() -> Self {
        Self(Some(Arc::default()))
    }

    /// `fill` appends `length` values.
    pub fn values(&self, length: usize, fill: impl FnOnce(&mut Vec<f32>)) -> Values {
        let kept = self.0.as_ref().and_then(|kept| kept.lock().ok()?.pop());
        let mut values = kept.unwrap_or_default();
        values.clear();
        values.reserve_exact(length);
        fill(&mut values);
        Values {
            // They are in the processor's cache now. A fold without early exit vectorises.
            is_finite: values.iter().fold(true, |all, v| all & v.is_finite()),
            values,
            home: self.0.as_ref().map_or_else(Weak::new, Arc::downgrade),
        }
    }
}

impl Drop for Values {
    fn drop(&mut self) {
        if let Some(home) = self.home.upgrade()
            && let Ok(mut kept) = home.lock()
        {
            kept.push(std::mem::take(&mut self.values));
        }
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

#[cfg(test)]
mod tests {
    use super::Recycler;

    #[test]
    fn a_dropped_buffer_is_used_again_without_its_old_values() {
        let recycler = Recycler::keeping();
        let first = recycler.values(64, |values| values.extend([f32::NAN; 64]));
        assert!(!first.is_finite);
        drop(first);
        let second = recycler.values(2, |values| values.extend([1.0, 2.0]));
        assert!(second.is_finite && second.values.capacity() == 64);
        assert_eq!(second.values, [1.0, 2.0]);
    }
}
