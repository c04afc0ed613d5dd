//! A real model, fetched from the hub, against stored values from transformers.

#[path = "parity/reference.rs"]
mod reference;

#[test]
fn smollm2_matches_transformers() {
    let engine = reference::load("HuggingFaceTB/SmolLM2-135M-Instruct", |_| {});
    reference::assert_matches_transformers("smollm2-135m-instruct", engine);
}
