//! A packed decoder on burn: generation, activation capture and attention knockout.
