//! Builds and drives truthpath.

fn main() {}
