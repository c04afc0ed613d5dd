//! Drives the report in headless Chromium, with real mouse, touch and key events.

mod chromium;
mod controls;
mod figures;
mod large;
mod questions;
mod study;
#[allow(dead_code, reason = "the study's tests use the rest")]
#[path = "../cli/support.rs"]
mod support;
mod verdicts;
