//! A reply as tokens and as sentences.

use std::ops::Range;

use truthpath_data::{Record, split_reasoning};
use truthpath_extract::{Reading, Request};
use unicode_segmentation::UnicodeSegmentation;

use super::novelty::Novelty;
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
    /// The record's own reply, or why it has nothing to score.
    pub fn new(generator: &Generator, record: &Record) -> Result<Result<Self, LeftOut>> {
        let reply = record.reply.as_deref().unwrap_or_default();
        let (block, Some(said)) = split_reasoning(reply) else {
            return Ok(Err(LeftOut::UnclosedReasoning));
        };
        let encoded = generator
            .prompt(record, &record.question)
            .and_then(|prompt| {
                let text = reasoning::encode_reply(generator.prompter, &prompt, reply)?;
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
        let in_reply = |at: usize| at.max(start) - start + block.len();
        let token_bytes = text.token_bytes()[scored.clone()].iter();
        let token_bytes =
            Vec::from_iter(token_bytes.map(|at| in_reply(at.start)..in_reply(at.end)));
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
            sentences: sentences(said).into_iter().map(sentence).collect(),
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

    /// The tokens before the scored ones, and the scored ones.
    pub fn token_ids(&self) -> [&[u32]; 2] {
        [&self.prompt, &self.tokens]
    }
}

/// By Unicode's rules, without the white space around them. A list's number joins its item.
fn sentences(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut joins): (Vec<Range<usize>>, _) = (Vec::new(), false);
    for (at, piece) in text.split_sentence_bound_indices() {
        let words = piece.trim();
        if words.is_empty() {
            continue;
        }
        let start = at + piece.len() - piece.trim_start().len();
        let joined = found.pop_if(|_| joins);
        found.push(joined.map_or(start, |number| number.start)..start + words.len());
        let opens_line = at == 0 || text[..at].ends_with('\n');
        joins = opens_line && !words.contains(char::is_alphabetic) && !piece.ends_with('\n');
    }
    found
}

#[cfg(test)]
mod tests {
    use super::sentences;

    #[test]
    fn sentences_are_found_in_any_script_and_in_lists() {
        for (text, expected) in [
            (" Sure! It is 3.5 km.  ", &["Sure!", "It is 3.5 km."][..]),
            (
                "Do:\r\n\r\n1. Mix.\n2. Bake\n42\nEnd",
                &["Do:", "1. Mix.", "2. Bake", "42", "End"],
            ),
            ("它是首都。人口很多！", &["它是首都。", "人口很多！"]),
            ("यह सच है। वह नहीं।", &["यह सच है।", "वह नहीं।"]),
            ("ما هذا؟ كتاب.", &["ما هذا؟", "كتاب."]),
            ("When? 1945. Yes.", &["When?", "1945.", "Yes."]),
            (" \n", &[]),
        ] {
            let found = sentences(text).into_iter().map(|bytes| &text[bytes]);
            assert_eq!(Vec::from_iter(found), expected);
        }
    }
}
