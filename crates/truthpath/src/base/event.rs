use std::sync::{Arc, Mutex};

use truthpath_model::Hub;

/// What a study tells its caller while it works. Events may come from any thread.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Something that the user should know. It may quote their text, control characters included.
    Notice(&'a str),
    /// How far a task has come.
    #[non_exhaustive]
    Progress {
        /// The task's name, the same in all of its events.
        task: &'a str,
        /// What is counted.
        unit: Unit,
        /// How many are done.
        done: u64,
        /// How many there are, if known.
        total: Option<u64>,
    },
}

/// What an [`Event::Progress`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// Bytes of a download.
    Bytes,
    /// Questions through the model.
    Questions,
    /// Layers probed.
    Layers,
    /// Cross-fitted probes.
    Probes,
    /// Gradient steps.
    Steps,
    /// Texts through the model.
    Texts,
}

/// The caller's callback.
#[derive(Clone)]
pub(crate) struct Events(Arc<dyn Fn(Event<'_>) + Send + Sync>);

impl Events {
    pub fn new(on_event: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self(Arc::new(on_event))
    }

    pub fn forward(&self, event: Event<'_>) {
        (self.0)(event);
    }

    pub fn notice(&self, text: impl AsRef<str>) {
        (self.0)(Event::Notice(text.as_ref()));
    }

    pub fn progress(&self, task: &str, unit: Unit, done: usize, total: usize) {
        (self.0)(Event::Progress {
            task,
            unit,
            done: done as u64,
            total: Some(total as u64),
        });
    }

    /// Starts a task, and returns what to call, from any thread, after each of its parts.
    pub fn counting(&self, task: String, unit: Unit, total: usize) -> impl Fn() + Sync + use<'_> {
        self.progress(&task, unit, 0, total);
        let done = Mutex::new(0);
        move || {
            if let Ok(mut done) = done.lock() {
                *done += 1;
                self.progress(&task, unit, *done, total);
            }
        }
    }

    /// The hub that the environment describes, with its downloads reported here.
    pub fn hub(&self) -> Hub {
        let (on_event, events) = (Arc::clone(&self.0), self.clone());
        let hub = Hub::from_env().with_notices(move |text| events.notice(text));
        hub.with_progress(move |download| {
            on_event(Event::Progress {
                task: &format!("Downloading {}", download.file),
                unit: Unit::Bytes,
                done: download.done,
                total: download.total,
            });
        })
    }
}

/// Reports how many rows of a stream have been scored.
#[cfg(feature = "cli")]
pub fn count_rows(on_event: &impl Fn(Event<'_>), done: usize) {
    on_event(Event::Progress {
        task: "Scoring",
        unit: Unit::Texts,
        done: done as u64,
        total: None,
    });
}
