//! Tells a reply's parts apart.

use super::{Generator, reasoning, stop};

pub struct Reply<'t> {
    /// Up to where the reply ends, without closing white space.
    pub whole: &'t str,
    /// The bytes of `whole` that its reasoning block takes: 0 without one, and `None` while it is open.
    pub block: Option<usize>,
    /// What it says after the block. While a reply grows, this may end in white space.
    pub said: &'t str,
}

impl Generator<'_> {
    /// The prompt's style may end a generated reply with its first line, but never a supplied one.
    pub(super) fn parse<'t>(&self, text: &'t str, is_generated: bool) -> Reply<'t> {
        let end = stop::first_line_end(text, self.prompter)
            .filter(|_| is_generated && self.style.stops_at_line_end());
        let text = &text[..end.unwrap_or(text.len())];
        let whole = text.trim_end();
        let block = reasoning::block_end(whole, self.prompter.opens_reasoning());
        Reply {
            whole,
            block,
            said: block.map_or("", |block| text[block..].trim_start()),
        }
    }
}
