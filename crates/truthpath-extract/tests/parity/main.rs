//! The engine on tiny checkpoints. `TRUTHPATH_DEVICE` chooses the device.
//!
//! The checks of CUDA leave out burn's own kernels by name, so a test that asks for gradients must have
//! `portable` or `gradients` in its name.

mod adapters;
mod batching;
mod edits;
mod families;
mod gradients;
mod heads;
mod reference;
mod refusals;
mod scopes;
mod targeted;
mod texts;
mod traffic;

use truthpath_extract::model::{Checkpoint, Hub};
use truthpath_extract::{Engine, Model, Options, Precision};

const FAMILIES: &[&str] = &[
    "llama",
    "llama-sharded",
    "mistral",
    "qwen2",
    "qwen3",
    "smollm3",
    "gemma2",
    "gemma3",
    "gemma3-multimodal",
    "phi3",
    "olmo2",
    "yarn",
];

/// wgpu has no bf16, so there the CPU is tested instead.
fn in_bf16(options: &mut Options) {
    options.precision = Some(Precision::Bf16);
    if options.devices.to_string().starts_with("wgpu") {
        options.devices = "cpu".parse().unwrap();
    }
}

fn fixture(name: &str) -> String {
    format!(
        "{}/../truthpath-model/tests/fixtures/{name}",
        reference::crate_folder()
    )
}

fn tiny(family: &str, change: impl FnOnce(&mut Options)) -> (Engine, usize) {
    reference::load(&fixture(family), change)
}

fn tiny_model(family: &str, change: impl FnOnce(&mut Options)) -> Model {
    let checkpoint = Checkpoint::open(fixture(family), &Hub::from_env()).unwrap();
    Model::new(tiny(family, change).0, checkpoint)
}
