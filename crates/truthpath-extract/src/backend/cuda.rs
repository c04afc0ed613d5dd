//! Sets CubeCL and cuBLAS up for a CUDA card.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cubecl::config::cache::CacheConfig;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl::cuda::{CudaDevice, CudaRuntime};

use super::verify::{self, Candidate};
use crate::footprint::Footprint;
use crate::hardware::cuda::{self, Library, Version};
use crate::kernels::cube::cublas::{Cublas, Ordering};
use crate::kernels::cube::{Cube, SOURCES};
use crate::{Check, Device, Error, Result};

/// The first driver with events on a whole context.
const CONTEXT_EVENTS: Version = Version(12, 5);

pub(super) fn device(index: usize) -> Result<CudaDevice> {
    keep_compiled_kernels()?;
    Ok(CudaDevice::new(index))
}

/// The fastest kernels that give the right numbers on this card.
pub(super) fn kernels(index: usize, footprint: &Footprint) -> Result<(Cube<CudaRuntime>, Check)> {
    let cublas =
        |ordering| -> Candidate<CudaRuntime> { Ok(Arc::new(Cublas::new(index, ordering)?)) };
    let passed_over = |why: &str| Err(Error::Unavailable(why.into()));
    let mut products = if !Library::Cublas.loads() {
        vec![passed_over("libcublas was not found on LD_LIBRARY_PATH")]
    } else if cuda::driver_version() < CONTEXT_EVENTS {
        vec![
            passed_over("the driver is older than CUDA 12.5"),
            cublas(Ordering::Host),
        ]
    } else {
        vec![cublas(Ordering::Events), cublas(Ordering::Host)]
    };
    products.push(verify::burn(footprint));
    verify::first_right(Device::Cuda(index), device(index)?, products, footprint)
}

/// CubeCL keeps compiled kernels only when asked, and then by their names alone. A user's own
/// `cubecl.toml` can move the cache; a configuration that the program has already set is left alone.
fn keep_compiled_kernels() -> Result<()> {
    let mut stored = CubeClRuntimeConfig::storage().lock();
    if stored.is_some() {
        return Ok(());
    }
    let mut config = CubeClRuntimeConfig::from_current_dir().override_from_env();
    let root = (config.compilation.cache.as_ref()).unwrap_or(&config.autotune.cache);
    // CubeCL would panic on a folder that it cannot write.
    let write = |folder: &PathBuf| {
        fs::create_dir_all(folder).and_then(|()| fs::write(folder.join("writable"), "yes"))
    };
    let folder = match cache_folder(&root.root()).map(|folder| (write(&folder), folder)) {
        Some((Ok(()), folder)) => Some(CacheConfig::File(folder)),
        Some((Err(why), _)) if matches!(why.kind(), StorageFull | QuotaExceeded) => {
            return Err(Error::full_cache());
        }
        _ => None,
    };
    config.autotune.cache = folder.clone().unwrap_or(config.autotune.cache);
    config.compilation.cache = folder;
    *stored = Some(Arc::new(config));
    Ok(())
}

/// A folder for this kind of card, this compiler and these kernels. `None` if the cards differ, since
/// CubeCL has one cache for all.
fn cache_folder(root: &Path) -> Option<PathBuf> {
    let mut hasher = DefaultHasher::new();
    SOURCES.hash(&mut hasher);
    let (Version(major, minor), compiler) = (cuda::common_capability()?, cuda::compiler_version());
    let name = format!(
        "sm_{major}{minor}-nvrtc-{compiler}-{:016x}",
        hasher.finish()
    );
    Some(root.join("truthpath").join(name))
}
