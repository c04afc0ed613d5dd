//! Tests of the public API.

mod coverage;
mod data;
mod detection;
mod leaks;
mod properties;
mod reasons;
mod resampling;
mod scikit_learn;
mod signal;
mod threads;
