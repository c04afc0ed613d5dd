//! The engine on tiny checkpoints. `TRUTHPATH_DEVICE` chooses the device.

mod batching;
mod families;
mod gradients;
mod reference;
mod refusals;

use truthpath_extract::{Engine, Options};

const FAMILIES: [&str; 5] = ["llama", "llama-sharded", "mistral", "qwen2", "qwen3"];

fn tiny(family: &str, change: impl FnOnce(&mut Options)) -> (Engine, usize) {
    let folder = format!(
        "{}/../truthpath-model/tests/fixtures/{family}",
        env!("CARGO_MANIFEST_DIR")
    );
    reference::load(&folder, change)
}
