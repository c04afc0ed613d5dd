//! The commands that write no run folder.

pub mod bench;
pub mod doctor;
pub mod evaluate;
pub mod extract;
pub mod inspect;
pub mod probe;
#[cfg(feature = "serve")]
pub mod serve;
pub mod texts;
