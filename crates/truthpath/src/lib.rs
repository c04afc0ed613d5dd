//! Find where a language model keeps its sense of being right.
