use std::fs;

use crate::fixture;
use crate::reference::{assert_matches_transformers, load};

#[test]
fn adapters_match_peft() {
    assert_adapters_match(false);
}

#[test]
fn adapters_on_the_portable_kernels_match_peft() {
    assert_adapters_match(true);
}

fn assert_adapters_match(gradients: bool) {
    for (adapter, base) in [
        ("lora", "llama-sharded"),
        ("lora-embedding", "gemma2"),
        ("lora-multimodal", "gemma3-multimodal"),
        ("dora", "phi3"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        for name in [base, adapter] {
            for file in fs::read_dir(fixture(name)).unwrap() {
                let file = file.unwrap();
                fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
            }
        }
        let engine = load(folder.path().to_str().unwrap(), |options| {
            options.gradients = gradients
        });
        assert_matches_transformers(adapter, engine);
    }
}
