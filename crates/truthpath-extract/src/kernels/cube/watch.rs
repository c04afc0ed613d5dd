//! CubeCL does a device's work on a thread of its own. If that panics, as it does when memory or the
//! disk under the kernel cache runs out, it skips the work and reports nothing. Later kernels would
//! then read whatever their buffers held.

use std::cell::{Cell, RefCell};
use std::panic;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};

use burn_cubecl::CubeRuntime;
use cubecl::prelude::ComputeClient;
use cubecl::stream_id::StreamId;

use crate::kernels::host::Watcher;
use crate::{Error, Result};

/// CubeCL gives each thread a stream and pools of its own. An engine may move between threads, and
/// its passes must stay in order.
const STREAM: StreamId = StreamId { value: 0 };

thread_local! {
    /// How often this thread has panicked, if it is watched.
    static PANICS: Cell<Option<u64>> = const { Cell::new(None) };
    /// The first message since the last report. Later ones are its consequences.
    static CAUSE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Watches the calling thread from now on, and gives its count of panics.
fn panics() -> u64 {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| match PANICS.get() {
            Some(count) => {
                PANICS.set(Some(count + 1));
                let message = info.payload_as_str().unwrap_or_default();
                CAUSE.with_borrow_mut(|cause| _ = cause.get_or_insert_with(|| message.into()));
            }
            None => earlier(info),
        }));
    });
    let count = PANICS.get().unwrap_or(0);
    PANICS.set(Some(count));
    count
}

/// Fails if the calling thread has panicked since its count was `before`.
fn check(before: u64) -> Result<()> {
    if panics() == before {
        return Ok(());
    }
    Err(Error::device(
        CAUSE.take().unwrap_or_else(|| "its thread failed".into()),
    ))
}

/// Hands the work to the device's thread. There CubeCL does each step at once, without a further
/// hand-off, and a step that fails ends the work.
pub(super) struct OnThread<R: CubeRuntime> {
    pub client: ComputeClient<R>,
    /// Hand-offs, and waits for a copy.
    pub waits: AtomicU64,
}

impl<R: CubeRuntime> Watcher for OnThread<R> {
    fn watch(&self, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<()> {
        self.waits.fetch_add(1, Ordering::Relaxed);
        let watched = || {
            let (before, result) = (panics(), work());
            check(before).and(result)
        };
        (STREAM.executes(|| self.client.exclusive(watched))).map_err(Error::device)?
    }
}

/// Leaves the work on the caller's thread, and then asks each device's. A gradient crosses cards by
/// NCCL, for which their threads must be free to meet.
pub(crate) struct Afterwards<R: CubeRuntime>(pub Vec<ComputeClient<R>>);

impl<R: CubeRuntime> Watcher for Afterwards<R> {
    fn watch(&self, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<()> {
        let counts = self.0.iter().map(|client| client.exclusive(panics));
        let counts = Result::<Vec<_>, _>::from_iter(counts).map_err(Error::device)?;
        // burn panics here too, when it finds that a buffer is missing.
        let was_watched = PANICS.replace(Some(0));
        let result = STREAM.executes(work);
        PANICS.set(was_watched);
        let checked = (self.0.iter().zip(counts))
            .map(|(client, before)| client.exclusive(|| check(before)).map_err(Error::device)?);
        Vec::from_iter(checked)
            .into_iter()
            .chain([result])
            .collect()
    }
}
