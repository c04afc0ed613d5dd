//! How many questions go into a chunk, where a study does not say.

use truthpath_extract::{Device, Plan};
use truthpath_model::Config;

use crate::config::{DEFAULT_CHUNK_SIZE, Extraction};
use crate::store::tensors::VALUE_BYTES;

/// A few seconds of an H100 on Llama-3-8B. Larger chunks would gain little, and leave cards without one.
const LARGEST: usize = 2048;
/// About the tokens of a question and its reply.
const TOKENS_A_QUESTION: usize = 32;

/// A chunk's last replies leave a card half idle, so a card gets large chunks: as large as fills its
/// cache, while two chunks for each copy of the model take at most a third of free main memory.
pub fn for_plan(plan: &Plan, config: &Config, settings: &Extraction) -> usize {
    if !matches!(plan.shares()[0].device, Device::Cuda(_)) {
        return DEFAULT_CHUNK_SIZE;
    }
    let vectors = settings.captures().len() * settings.sites.len() * config.layers;
    let held = 2 * plan.copies().len() * vectors * config.width * VALUE_BYTES;
    within(plan.token_budget(), held as u64, Device::Cpu.free_memory())
}

/// A power of two, so that a little more or less free memory gives the same chunks.
fn within(token_budget: usize, bytes_a_question: u64, free_memory: Option<u64>) -> usize {
    let on_host = free_memory.map_or(0, |free| free / 3 / bytes_a_question.max(1));
    let size = (2 * token_budget / TOKENS_A_QUESTION).min(on_host as usize);
    1 << size.clamp(DEFAULT_CHUNK_SIZE, LARGEST).ilog2()
}

#[cfg(test)]
mod tests {
    use super::within;

    #[test]
    fn the_smaller_of_card_and_host_decides() {
        assert_eq!(within(131_072, 3_200_000, Some(128_000_000_000)), 2048);
        assert_eq!(within(131_072, 3_200_000, Some(12_000_000_000)), 1024);
        assert_eq!(within(12_000, 3_200_000, Some(128_000_000_000)), 512);
        assert_eq!(within(512, 3_200_000, None), 256);
    }
}
