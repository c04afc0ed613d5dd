//! Drives the real binary on a tiny checkpoint with random weights.

mod claims;
mod commands;
mod compare;
mod experiments;
mod faults;
mod hub;
mod inspect;
mod limits;
mod machine;
mod outputs;
mod pytorch;
mod resume;
mod shards;
mod study;
mod support;
