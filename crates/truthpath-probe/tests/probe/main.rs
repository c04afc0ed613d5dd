//! Tests of the public API.

mod data;
mod leaks;
mod properties;
mod reasons;
mod scikit_learn;
mod signal;
mod threads;
