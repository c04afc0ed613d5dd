//! Drives the real binary on a tiny checkpoint with random weights.

mod claims;
mod commands;
mod compare;
mod echo;
mod experiments;
mod extract;
mod faults;
mod hub;
mod inputs;
mod inspect;
mod knockouts;
mod limits;
mod machine;
mod model_files;
mod outputs;
mod planted;
mod probe;
mod pytorch;
mod report;
mod resume;
mod sample;
mod shards;
mod study;
mod support;
