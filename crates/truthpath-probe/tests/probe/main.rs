//! Tests of the public API.

mod data;
mod leaks;
mod properties;
mod reasons;
mod resampling;
mod scikit_learn;
mod signal;
mod threads;
