//! Drives the real binary on a tiny checkpoint with random weights.

mod commands;
mod faults;
mod hub;
mod machine;
mod resume;
mod shards;
mod study;
mod support;
