//! Where a device's work is started from.

use std::sync::Arc;

use crate::error::guarded;
use crate::{Error, Result};

/// Runs work so that any failure on a GPU's own thread is noticed.
#[cfg_attr(not(any(feature = "cuda", feature = "wgpu")), allow(dead_code))]
pub(crate) trait Watcher: Send + Sync {
    fn watch(&self, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<()>;
}

#[derive(Clone, Default)]
pub(crate) enum Host {
    #[default]
    Caller,
    /// Rayon's, in which the many short parallel loops of a pass wake no other thread.
    Pool,
    #[cfg_attr(not(any(feature = "cuda", feature = "wgpu")), allow(dead_code))]
    Gpu(Arc<dyn Watcher>),
}

impl Host {
    /// Runs loading, or a device's part of a pass.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let watcher = match self {
            Self::Caller => return guarded(work),
            Self::Pool => return guarded(|| rayon::scope(|_| work())),
            Self::Gpu(watcher) => watcher,
        };
        let (mut work, mut result) = (Some(work), None);
        watcher.watch(&mut || {
            result = work.take().map(guarded).transpose()?;
            Ok(())
        })?;
        result.ok_or_else(|| Error::device("its thread has ended"))
    }
}
