//! The stages, each of which reads only earlier ones' files:
//! questions → chunks → further passes → probe scores → steps → tables.

pub mod answer;
mod extraction;
pub mod passes;
pub mod probed;
pub mod probing;
pub mod sample;
pub mod steps;
mod stop;
pub mod tables;

pub use answer::Asker;
pub use extraction::extract;
pub use probing::bytes_per_layer;
