//! Question files in, records out: formats, benchmarks, grading and exact spans.
