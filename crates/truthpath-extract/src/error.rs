//! What can go wrong.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error of a caller's own.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A failure to plan, load or run. Each message is one line and says what to change.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name or an option that is not valid.
    #[error("{0}")]
    Setting(String),
    /// A device that this machine or this build cannot use.
    #[error("{0}")]
    Unavailable(String),
    /// A model too large for the chosen devices.
    #[error("{0}")]
    DoesNotFit(String),
    /// A request, or what was to be read from it, that the model cannot serve.
    #[error("request {row}: {problem}")]
    #[non_exhaustive]
    Request {
        /// The request's index.
        row: usize,
        /// What is wrong with it.
        problem: String,
    },
    /// One text that cannot be read as asked. The others are not affected.
    #[error("text {index}: {problem}; correct it, or leave it out")]
    #[non_exhaustive]
    Text {
        /// Its place among the texts, from 0.
        index: usize,
        /// What is wrong with it.
        problem: String,
    },
    /// A caller's callback failed.
    #[error("{0}")]
    Stopped(Cause),
    /// A failure inside the back end, such as running out of device memory.
    #[error("the device failed: {0}; run `truthpath doctor` to find the cause")]
    Device(String),
    /// A failure in the checkpoint.
    #[error(transparent)]
    Model(#[from] truthpath_model::Error),
}

impl Error {
    pub(crate) fn device(cause: impl std::fmt::Display) -> Self {
        let text = cause.to_string();
        let says = |words: &[&str]| words.iter().any(|word| text.to_lowercase().contains(word));
        if says(&["allocate", "out of memory", "out_of_memory"]) {
            let remedy = "stop what else uses it, or lower the token budget";
            return Self::DoesNotFit(format!("the device ran out of memory; {remedy}"));
        } else if says(&["no space left", "quota"]) {
            return Self::full_cache();
        }
        // A compiler's message goes on to quote the whole kernel.
        Self::Device(
            text.split_whitespace()
                .take(80)
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    pub(crate) fn full_cache() -> Self {
        Self::DoesNotFit("the disk under the cache of compiled kernels is full; make room, or point XDG_CACHE_HOME at another disk".into())
    }

    /// The message without the advice that a device's failure ends with.
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    pub(crate) fn cause(self) -> String {
        match self {
            Self::Device(cause) => cause,
            other => other.to_string(),
        }
    }
}

/// burn reports a device's failures, running out of memory among them, by panicking.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(Error::device(
            text.or(panic.downcast_ref::<&str>().copied())
                .unwrap_or("no reason given"),
        ))
    })
}

/// Finds the value that displays as `text`.
pub(crate) fn parse_choice<T: Copy + std::fmt::Display>(
    what: &str,
    text: &str,
    choices: &[T],
) -> Result<T> {
    let names: Vec<String> = choices.iter().map(T::to_string).collect();
    match names.iter().position(|name| name == text) {
        Some(index) => Ok(choices[index]),
        None => Err(Error::Setting(format!(
            "unknown {what} {text:?}; use one of {}",
            names.join(", ")
        ))),
    }
}
