//! Text to tokens and back, with offsets.

mod added;
mod prompt;
mod split;
mod text;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::slice;
use std::sync::Arc;

use crate::files::read_json;
use crate::{Config, Error, Result};
pub use prompt::Prompt;
use text::Piece;
pub use text::Text;

pub(crate) const MAX_TOKENIZER_BYTES: u64 = 64 << 20;
const MAX_TEXT_BYTES: usize = 1 << 20;
pub(crate) const REASONING_TAGS: [&str; 2] = ["<think>", "</think>"];

/// A checkpoint's tokenizer. Special tokens that a user types into a prompt stay text. Cloning is cheap.
#[derive(Clone)]
pub struct Tokenizer {
    inner: Arc<tokenizers::Tokenizer>,
    /// What the tokenizer puts around every text: usually BOS and nothing.
    opening: Vec<u32>,
    closing: Vec<u32>,
    vocab_size: usize,
    max_positions: usize,
}

impl Tokenizer {
    /// `settings` is where `tokenizer_config.json` would be.
    pub(crate) fn load(path: &Path, settings: &Path, config: &Config) -> Result<Self> {
        let invalid = |cause| {
            Error::file(
                path,
                format!("not a usable tokenizer ({cause}): replace it"),
            )
        };
        let json = read_json(path, MAX_TOKENIZER_BYTES)?;
        let mut inner = tokenizers::Tokenizer::from_bytes(json).map_err(invalid)?;
        let added = added::beyond(&inner, settings)?;
        inner.add_tokens(added).map_err(invalid)?;
        // A training run may have saved these; transformers ignores them too.
        inner
            .with_padding(None)
            .with_truncation(None)
            .map_err(invalid)?;

        // The post-processor also trims offsets, so only the tokens that it adds are kept.
        let sample = inner.encode("a", true).map_err(invalid)?;
        let (ids, is_added) = (sample.get_ids(), sample.get_special_tokens_mask());
        let before = is_added.iter().take_while(|&&flag| flag == 1).count();
        let after = is_added[before..]
            .iter()
            .rev()
            .take_while(|&&flag| flag == 1)
            .count();
        inner.with_post_processor(None::<tokenizers::PostProcessorWrapper>);
        Ok(Self {
            inner: Arc::new(inner),
            opening: ids[..before].to_vec(),
            closing: ids[ids.len() - after..].to_vec(),
            vocab_size: config.vocab_size,
            max_positions: config.max_positions,
        })
    }

    /// The tokens of a user's text, with BOS if this tokenizer adds it.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self
            .enclosed(text, slice::from_ref(&(0..text.len())))?
            .tokens)
    }

    /// A text that may be formatted for the model already, as transformers' tokenizer takes it:
    /// special tokens are tokens. One that opens with BOS gets no second one.
    pub fn encode_raw(&self, text: &str) -> Result<Text> {
        self.enclosed(text, &[])
    }

    fn enclosed(&self, text: &str, typed: &[Range<usize>]) -> Result<Text> {
        let mut text = self.encode_prompt(text.to_owned(), typed, true)?;
        if !text.tokens.ends_with(&self.closing) {
            self.check_ids(&self.closing)?;
            text.tokens.extend(&self.closing);
            text.spans.resize(text.tokens.len(), 0..0);
        }
        Ok(text)
    }

    /// The text of these tokens, leaving out special ones other than `<think>` and `</think>`.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.check_ids(tokens)?;
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
        let mut shown = tokens.to_vec();
        shown.retain(|id| !added.get(id).is_some_and(is_control));
        self.inner.decode(&shown, false).map_err(failed)
    }

    pub(crate) fn id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    /// A generated reply as text, keeping its token ids.
    ///
    /// This takes time quadratic in the reply's length: use [`Tokenizer::decode`] while generating.
    pub fn decode_reply(&self, tokens: &[u32]) -> Result<Text> {
        // Decoders join bytes and strip spaces across tokens, so only a prefix has a meaning.
        let text = self.decode(tokens)?;
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
        let mut pieces = Vec::with_capacity(tokens.len());
        let mut settled = 0;
        for (index, &id) in tokens.iter().enumerate() {
            let start = settled;
            let mut end = start;
            if !added.get(&id).is_some_and(is_control) {
                let so_far = self.decode(&tokens[..=index])?;
                let agreed =
                    std::iter::zip(so_far.chars(), text.chars()).take_while(|(a, b)| a == b);
                settled = settled.max(agreed.map(|(c, _)| c.len_utf8()).sum());
                let ends_inside_a_character = !text.starts_with(&so_far);
                end = text.ceil_char_boundary(settled + usize::from(ends_inside_a_character));
            }
            pieces.push(Piece {
                id,
                span: start..end,
            });
        }
        Ok(Text::from_pieces(text, pieces))
    }

    /// A given reply, tokenised as the model would have written it after `prompt`.
    ///
    /// The result's text is `reply` unchanged. Where the model would open with a space, as after
    /// `A:`, the first token includes one.
    pub fn encode_reply(&self, prompt: &Prompt, reply: &str) -> Result<Text> {
        let boundary = prompt.text().len();
        let gap = if self.needs_space(prompt, reply) {
            " "
        } else {
            ""
        };
        let whole = [prompt.text(), gap, reply].concat();
        let mut pieces = self.pieces(&whole, slice::from_ref(&(boundary..whole.len())))?;
        pieces.retain(|piece| piece.span.end > boundary);
        if pieces
            .first()
            .is_some_and(|piece| piece.span.start < boundary)
        {
            // The prompt's tokens are fixed, so none may merge into the reply.
            let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
            let stands =
                |piece: &Piece| piece.span.start >= boundary && added.contains_key(&piece.id);
            let kept = pieces.iter().position(stands).unwrap_or(pieces.len());
            let end = pieces
                .get(kept)
                .map_or(whole.len(), |piece| piece.span.start);
            let opening = split::ordinary(&self.inner, &whole, boundary..end).map_err(failed)?;
            pieces.splice(..kept, opening);
        }
        let shift = |offset: usize| offset.saturating_sub(boundary + gap.len());
        for piece in &mut pieces {
            piece.span = shift(piece.span.start)..shift(piece.span.end);
        }
        let reply = Text::from_pieces(reply.to_owned(), pieces);
        self.check_ids(&reply.tokens)?;
        self.check_length(prompt.tokens().len() + reply.tokens.len())?;
        Ok(reply)
    }

    fn needs_space(&self, prompt: &Prompt, reply: &str) -> bool {
        let is_tight = |c: Option<char>| c.is_some_and(|c| !c.is_whitespace());
        if !is_tight(prompt.text().chars().next_back()) || !is_tight(reply.chars().next()) {
            return false;
        }
        // After a control token, only SentencePiece-style models open a word with a space.
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
        let after_control = prompt
            .tokens()
            .last()
            .is_some_and(|id| added.contains_key(id));
        !after_control || self.inner.token_to_id("▁").is_some()
    }

    /// A prompt's tokens. Special tokens count everywhere but in the `typed` stretches.
    pub(crate) fn encode_prompt(
        &self,
        text: String,
        typed: &[Range<usize>],
        add_opening: bool,
    ) -> Result<Text> {
        let mut pieces = self.pieces(&text, typed)?;
        let is_opened = pieces
            .iter()
            .map(|piece| &piece.id)
            .take(self.opening.len())
            .eq(&self.opening);
        if add_opening && !is_opened {
            let opening = self.opening.iter().map(|&id| Piece { id, span: 0..0 });
            pieces.splice(..0, opening);
        }
        let text = Text::from_pieces(text, pieces);
        self.check_ids(&text.tokens)?;
        Ok(text)
    }

    pub(crate) fn special_tokens(&self) -> impl Iterator<Item = &str> {
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
        let special = added.values().filter(|token| token.special);
        special.map(|token| &*token.content)
    }

    fn pieces(&self, text: &str, typed: &[Range<usize>]) -> Result<Vec<Piece>> {
        check_size(text)?;
        split::pieces(&self.inner, text, typed).map_err(failed)
    }

    fn check_ids(&self, tokens: &[u32]) -> Result<()> {
        match tokens.iter().find(|&&id| id as usize >= self.vocab_size) {
            None => Ok(()),
            Some(id) => Err(Error::Input(format!(
                "token {id} is beyond the model's {} tokens: check that the tokenizer is this model's",
                self.vocab_size
            ))),
        }
    }

    pub(crate) fn check_length(&self, tokens: usize) -> Result<()> {
        let limit = self.max_positions;
        if tokens > limit {
            return Err(Error::TooLong { tokens, limit });
        }
        Ok(())
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer")
            .field("vocab_size", &self.vocab_size)
            .finish_non_exhaustive()
    }
}

/// Some tokenizers mark the tags of a reasoning block as special, but a reply needs them as text.
fn is_control(token: &tokenizers::AddedToken) -> bool {
    token.special && !REASONING_TAGS.contains(&token.content.as_str())
}

pub(crate) fn check_size(text: &str) -> Result<()> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Error::TooLarge {
            start: text.chars().take(40).collect(),
            bytes: text.len(),
            limit: MAX_TEXT_BYTES,
        });
    }
    Ok(())
}

fn failed(cause: tokenizers::Error) -> Error {
    Error::Input(format!("the tokenizer cannot handle this text: {cause}"))
}
