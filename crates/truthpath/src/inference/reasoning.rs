//! A reply's reasoning block, whose opening tag may stand in the prompt.

use truthpath_data::split_reasoning;
use truthpath_model::{Prompt, Prompter, Result, Text};

pub const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// The bytes that the block of a reply takes: 0 without one, and `None` while it is open.
pub fn block_end(reply: &str, prompt_opens_it: bool) -> Option<usize> {
    let (block, rest) = split_reasoning(reply);
    (rest.is_some() && !(prompt_opens_it && block.is_empty())).then_some(block.len())
}

/// A supplied reply's tokens. Where the prompt opens a block, the reply does not open it again, and
/// one that has no block closes it first.
pub fn encode_reply(prompter: &Prompter, prompt: &Prompt, reply: &str) -> Result<Text> {
    let continued = match reply.trim_start().strip_prefix(OPEN) {
        _ if !prompter.opens_reasoning() => reply.to_owned(),
        Some(rest) => rest.trim_start().to_owned(),
        None if block_end(reply, true).is_some() => reply.to_owned(),
        None => format!("\n{CLOSE}\n\n{reply}"),
    };
    prompter.tokenizer().encode_reply(prompt, &continued)
}

/// The prompt's tokens, and those that close a block that it opens, for an answer without thought.
pub fn closed_prompt(prompter: &Prompter, prompt: &Prompt) -> Result<Vec<u32>> {
    Ok([prompt.tokens(), &encode_reply(prompter, prompt, "")?.tokens].concat())
}

/// What a block says, without its tags. `None` if that is nothing.
pub fn text(block: Option<&str>) -> Option<String> {
    let block = block?.trim();
    let block = block.strip_prefix(OPEN).unwrap_or(block);
    let block = block.strip_suffix(CLOSE).unwrap_or(block).trim();
    (!block.is_empty()).then(|| block.to_owned())
}
