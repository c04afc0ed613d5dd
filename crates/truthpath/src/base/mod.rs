//! Errors, progress events, seeded draws, and quantities as text.

mod error;
mod event;
mod named;
mod rng;
mod text;

pub(crate) use error::At;
pub use error::{Error, Result};
pub(crate) use event::Events;
#[cfg(feature = "cli")]
pub use event::count_rows;
pub use event::{Event, Unit};
pub(crate) use named::named;
pub(crate) use rng::SeededRng;
pub(crate) use text::{bytes, distinct, duration, either, hex, list};
