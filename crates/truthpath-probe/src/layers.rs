//! Work on many layers at once, in bounded memory.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

/// The most that the layers in progress may hold together.
const MEMORY_BUDGET: usize = 2 << 30;

/// Calls `f` for each of `0..layers` in parallel, and returns the results in order.
///
/// `bytes_per_layer` is the size of the features that one call loads. Fitting copies them once,
/// and only as many calls run together as then fit in 2 GiB, but always one. Threads come from
/// rayon's current pool, so `RAYON_NUM_THREADS` limits them.
///
/// # Errors
/// That of the lowest layer that fails. No further layer starts after a failure.
pub fn for_each_layer<T: Send, E: Send>(
    layers: usize,
    bytes_per_layer: usize,
    f: impl Fn(usize) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let affordable = MEMORY_BUDGET / 2 / bytes_per_layer.max(1);
    let workers = affordable.clamp(1, rayon::current_num_threads());
    let next = AtomicUsize::new(0);
    let work = |_| {
        let mut done = Vec::new();
        loop {
            let layer = next.fetch_add(1, Ordering::Relaxed);
            if layer >= layers {
                return done;
            }
            let result = f(layer).inspect_err(|_| next.store(layers, Ordering::Relaxed));
            done.push((layer, result));
        }
    };
    let mut done: Vec<_> = (0..workers)
        .into_par_iter()
        .with_max_len(1)
        .flat_map_iter(work)
        .collect();
    done.sort_by_key(|&(layer, _)| layer);
    done.into_iter().map(|(_, result)| result).collect()
}
