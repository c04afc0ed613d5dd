//! A reply as tokens and as sentences.

use std::ops::Range;

use truthpath_data::{Record, split_reasoning};
use truthpath_extract::{Input, Reading, Request};

use super::novelty::Novelty;
use super::sentences::{markup, sentences, unicode_sentences};
use crate::base::Result;
use crate::inference::{Generator, reasoning};
use crate::store::rows::LeftOut;

pub struct Reply {
    /// The prompt, and any reasoning block.
    prompt: Vec<u32>,
    /// The tokens that are scored. There is at least one, as there is one sentence.
    tokens: Vec<u32>,
    /// For each of `tokens`, its bytes of the record's reply.
    pub token_bytes: Vec<Range<usize>>,
    pub sentences: Vec<Sentence>,
    pub novelty: Novelty,
}

pub struct Sentence {
    /// Of the record's reply.
    pub bytes: Range<usize>,
    /// Indices into the scored tokens; never empty.
    pub tokens: Range<usize>,
}

impl Reply {
    /// The record's own reply, or why it has nothing to score. Unless it is read `as_written`, the
    /// model does not see its markup.
    pub fn new(
        generator: &Generator,
        record: &Record,
        as_written: bool,
    ) -> Result<Result<Self, LeftOut>> {
        let reply = record.reply.as_deref().unwrap_or_default();
        let (block, Some(whole)) = split_reasoning(reply) else {
            return Ok(Err(LeftOut::UnclosedReasoning));
        };
        let (cuts, markup) = match as_written {
            true => (unicode_sentences(whole), Vec::new()),
            false => (sentences(whole), markup(whole)),
        };
        let mut plain = Plain::new(whole, &markup);
        if plain.text.trim().is_empty() {
            plain = Plain::new(whole, &[]);
        }
        let said = &plain.text;
        let encoded = generator
            .prompt(record, &record.question)
            .and_then(|prompt| {
                let text = reasoning::encode_reply(
                    generator.prompter,
                    &prompt,
                    &format!("{block}{said}"),
                )?;
                Ok((prompt, text))
            });
        let (prompt, text) = match encoded {
            Err(error) if error.is_too_long() => return Ok(Err(LeftOut::TooLong)),
            encoded => encoded?,
        };
        if prompt.tokens().len() + text.tokens.len() > generator.checkpoint.config().max_positions {
            return Ok(Err(LeftOut::TooLong));
        }

        // The model may be shown another block than the reply's, but the same text after it.
        let start = text.text.len().saturating_sub(said.len());
        let scored = text.tokens_in(start..text.text.len());
        let in_reply = |at: &Range<usize>| {
            let found = plain.in_whole(at.start.max(start) - start..at.end.max(start) - start);
            block.len() + found.start..block.len() + found.end
        };
        let token_bytes = Vec::from_iter(text.token_bytes()[scored.clone()].iter().map(in_reply));
        if said.trim().is_empty() || scored.is_empty() {
            return Ok(Err(LeftOut::EmptyReply));
        }
        let sentence = |bytes: Range<usize>| {
            let bytes = block.len() + bytes.start..block.len() + bytes.end;
            let first = token_bytes.partition_point(|token| token.end <= bytes.start);
            let first = first.min(scored.len() - 1);
            let end = token_bytes.partition_point(|token| token.start < bytes.end);
            Sentence {
                bytes,
                tokens: first..end.max(first + 1),
            }
        };
        Ok(Ok(Self {
            prompt: [prompt.tokens(), &text.tokens[..scored.start]].concat(),
            tokens: text.tokens[scored.clone()].to_vec(),
            sentences: cuts.into_iter().map(sentence).collect(),
            novelty: Novelty::new(prompt.text(), reply, &token_bytes),
            token_bytes,
        }))
    }

    pub fn request(&self) -> Request {
        Request::given(self.prompt.clone(), self.tokens.clone())
    }

    /// Reads every scored token.
    pub fn reading(&self) -> Reading {
        let positions = (self.prompt.len()..).take(self.tokens.len());
        Reading::new(positions.collect(), Vec::new())
    }

    /// Reads every scored token, after the one before them.
    pub fn input(&self) -> Input {
        let (ids, first) = (self.token_ids().concat(), self.prompt.len() as isize - 1);
        Input::ids(ids).positions(first..=first + self.tokens.len() as isize)
    }

    /// The tokens before the scored ones, and the scored ones.
    pub fn token_ids(&self) -> [&[u32]; 2] {
        [&self.prompt, &self.tokens]
    }
}

/// A text without its markup.
struct Plain {
    text: String,
    /// For each piece that was left out: where it stood in `text`, and the bytes left out up to its end.
    gaps: Vec<(usize, usize)>,
}

impl Plain {
    fn new(whole: &str, markup: &[Range<usize>]) -> Self {
        let (mut text, mut gaps, mut start) = (String::new(), Vec::new(), 0);
        for piece in markup {
            text += &whole[start..piece.start];
            gaps.push((text.len(), piece.end - text.len()));
            start = piece.end;
        }
        text += &whole[start..];
        Self { text, gaps }
    }

    /// The same bytes of the whole text, without the markup at their edges.
    fn in_whole(&self, bytes: Range<usize>) -> Range<usize> {
        let shift = |gaps: usize| gaps.checked_sub(1).map_or(0, |last| self.gaps[last].1);
        let start = bytes.start + shift(self.gaps.partition_point(|gap| gap.0 <= bytes.start));
        let end = bytes.end + shift(self.gaps.partition_point(|gap| gap.0 < bytes.end));
        start..end.max(start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_of_the_plain_text_lead_back_to_the_reply() {
        let whole = "**Zürich** lies here [1]. Go";
        let plain = Plain::new(whole, &markup(whole));
        assert_eq!(plain.text, "Zürich lies here. Go");
        let found =
            [0..7, 7..12, 12..17, 17..18, 18..21, 3..10].map(|at| &whole[plain.in_whole(at)]);
        assert_eq!(found, ["Zürich", " lies", " here", ".", " Go", "rich** li"]);
    }
}
