//! Runs work on a thread of its own. The caller's thread gives up the GIL, makes the work's calls to
//! Python, and looks for Ctrl-C, which Python shows to no other thread.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;
use truthpath::{Event, Unit};

use crate::failure;

const POLL: Duration = Duration::from_millis(50);

type Call = Box<dyn FnOnce(&Bound<'_, PyAny>) -> PyResult<()> + Send>;

/// The work's line to its listener, a Python object.
#[derive(Clone)]
pub struct Line {
    /// `None` says that the work has ended.
    calls: SyncSender<Option<Call>>,
    is_stopped: Arc<AtomicBool>,
}

impl Line {
    /// Fails once Python has raised an exception, which then takes the place of the work's result.
    pub fn call(
        &self,
        call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<()> + Send + 'static,
    ) -> PyResult<()> {
        if self.is_stopped.load(Ordering::Relaxed) {
            return Err(failure("stopped"));
        }
        // A detector keeps its line after the work that loaded it.
        let _ = self.calls.send(Some(Box::new(call)));
        Ok(())
    }

    pub fn progress(
        &self,
        task: &str,
        unit: &'static str,
        done: u64,
        total: Option<u64>,
    ) -> PyResult<()> {
        let task = task.to_owned();
        self.call(move |listener| {
            listener
                .call_method1("progress", (task, unit, done, total))
                .map(drop)
        })
    }

    pub fn notice(&self, text: &str) -> PyResult<()> {
        let text = text.to_owned();
        self.call(move |listener| listener.call_method1("notice", (text,)).map(drop))
    }

    /// A study's callback cannot fail, so it stops the study by unwinding. Whatever a study has
    /// stored by then is whole, as after a kill.
    pub fn events(&self) -> impl Fn(Event<'_>) + Send + Sync + use<> {
        let line = self.clone();
        move |event| {
            let sent = match event {
                Event::Notice(text) => line.notice(text),
                Event::Progress {
                    task,
                    unit,
                    done,
                    total,
                    ..
                } => line.progress(
                    task,
                    if unit == Unit::Bytes { "B" } else { "it" },
                    done,
                    total,
                ),
                _ => Ok(()),
            };
            if sent.is_err() && !thread::panicking() {
                resume_unwind(Box::new(()));
            }
        }
    }
}

struct Ending(Line);

impl Drop for Ending {
    fn drop(&mut self) {
        let _ = self.0.calls.send(None);
    }
}

pub fn run<T: Send>(
    listener: &Bound<'_, PyAny>,
    work: impl FnOnce(&Line) -> PyResult<T> + Send,
) -> PyResult<T> {
    let ((calls, called), is_stopped) = (sync_channel(64), Arc::<AtomicBool>::default());
    let (py, listener) = (listener.py(), listener.clone().unbind());
    let line = Line {
        calls,
        is_stopped: Arc::clone(&is_stopped),
    };
    py.detach(move || {
        thread::scope(|scope| {
            let (worker, mut raised) = (scope.spawn(move || work(&Ending(line).0)), Ok(()));
            while let Some(call) = called
                .recv_timeout(POLL)
                .map_or(Some(None), |call| call.map(Some))
            {
                raised = raised.and_then(|()| {
                    Python::attach(|py| {
                        py.check_signals()?;
                        call.map_or(Ok(()), |call| call(listener.bind(py)))
                    })
                });
                is_stopped.store(raised.is_err(), Ordering::Relaxed);
            }
            let result = worker.join();
            raised?;
            result.unwrap_or_else(|panic| resume_unwind(panic))
        })
    })
}
