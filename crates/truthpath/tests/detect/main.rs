//! Detectors, through the real binary and a tiny checkpoint.

mod comparison;
mod evaluate;
mod formats;
mod grading;
mod inputs;
mod labelled;
mod logs;
mod marked;
mod reasoning;
mod scoring;
#[cfg(feature = "serve")]
mod serve;
#[cfg(feature = "serve")]
mod service;
mod spans;
#[allow(dead_code, reason = "the study's tests use the rest")]
#[path = "../cli/support.rs"]
mod support;
mod training;
#[cfg(feature = "serve")]
mod upstream;
