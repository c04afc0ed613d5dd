//! Continuing texts.

use super::input::{self, Encoded};
use super::results::{Task, Watch};
use super::{Input, Model, tokenizer};
use crate::{Cause, Edit, Reader, Reading, Request, Result, Sampling, Step, TokenScore, edit};

/// How texts are continued: by default greedily, up to the end token or for 32 tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct Generation {
    max_tokens: usize,
    stops: bool,
    sampling: Option<Sampling>,
    edits: Vec<Edit>,
}

impl Default for Generation {
    fn default() -> Self {
        Self {
            max_tokens: 32,
            stops: true,
            sampling: None,
            edits: Vec::new(),
        }
    }
}

impl Generation {
    /// The most tokens in a reply. The model's context may end it sooner.
    #[must_use]
    pub fn max_tokens(self, max_tokens: usize) -> Self {
        Self { max_tokens, ..self }
    }

    /// Goes on after the model's end token.
    #[must_use]
    pub fn past_the_end(self) -> Self {
        Self {
            stops: false,
            ..self
        }
    }

    /// Draws the tokens at random. Text number `n` takes the seed plus `n`.
    #[must_use]
    pub fn sampled(self, sampling: Sampling) -> Self {
        let sampling = Some(sampling);
        Self { sampling, ..self }
    }

    /// Adds edits of every text. A position past the text's end is one in the reply.
    #[must_use]
    pub fn edits(mut self, edits: impl IntoIterator<Item = Edit>) -> Self {
        self.edits.extend(edits);
        self
    }
}

/// The continuation of one text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// What it adds to the text.
    pub text: String,
    /// Its token ids, without the end token.
    pub ids: Vec<u32>,
    /// A score for each of them.
    pub scores: Vec<TokenScore>,
    /// Whether it ran into the limit.
    pub truncated: bool,
}

impl Task for Generation {
    type Row = Request;
    type Output = Reply;

    fn check(&mut self, model: &Model) -> Result<(), String> {
        if self.max_tokens == 0 {
            return Err("a reply needs at least 1 token; raise max_tokens".into());
        }
        self.sampling.iter().try_for_each(Sampling::check)?;
        (self.edits.iter()).try_for_each(|edit| edit.check(model.config()))
    }

    fn prepare(
        &self,
        model: &Model,
        (index, input): (usize, Input),
        text: Encoded,
    ) -> Result<(Request, usize), String> {
        let (config, length) = (model.config(), text.ids.len());
        if input.positions.is_some() {
            return Err("it has positions to read, and nothing is read while generating".into());
        }
        input::check(&text.ids, config)?;
        let room = self.max_tokens.min(config.max_positions - length);
        if room == 0 {
            return Err(format!("its {length} tokens fill the model's context"));
        }
        let edits = self.edits.iter().chain(&input.edits);
        let edits = edit::combine(edits, config, (length, length + room))?;
        let mut request = Request::generate(text.ids, room).under(edits);
        request.sampling = self.sampling.map(|sampling| Sampling {
            seed: sampling.seed.wrapping_add(index as u64),
            ..sampling
        });
        Ok((request, 64 * room + 4 * config.width * input.edits.len()))
    }

    fn run(&self, model: &mut Model, requests: Vec<Request>, watch: Watch) -> Result<Vec<Reply>> {
        let tokenizer = tokenizer(&model.tokenizer, &model.checkpoint)?;
        let mut reader = Stopper {
            ends: if self.stops {
                model.checkpoint.stop_tokens()
            } else {
                &[]
            },
            done: 0,
            watch,
        };
        let outcomes = model.engine.run(&requests, &mut reader)?;
        let mut replies = Vec::new();
        for (request, outcome) in requests.iter().zip(outcomes) {
            // Some decoders drop the space that a text opens with.
            let before = tokenizer.decode(&request.tokens)?;
            let whole = tokenizer.decode(&[&request.tokens[..], &outcome.reply].concat())?;
            replies.push(Reply {
                text: match whole.strip_prefix(&before) {
                    Some(text) => text.into(),
                    None => tokenizer.decode(&outcome.reply)?,
                },
                ids: outcome.reply,
                scores: outcome.scores,
                truncated: outcome.truncated,
            });
        }
        Ok(replies)
    }
}

struct Stopper<'a, 'w> {
    ends: &'a [u32],
    done: usize,
    watch: Watch<'w>,
}

impl Reader for Stopper<'_, '_> {
    fn step(&mut self, _: usize, reply: &[u32]) -> Step {
        match reply.last().is_some_and(|token| self.ends.contains(token)) {
            true => Step::StopBefore,
            false => Step::Continue,
        }
    }

    fn reading(&mut self, _: usize, _: &[u32]) -> Reading {
        Reading::default()
    }

    fn finished(&mut self, _: usize) {
        self.done += 1;
    }

    fn proceed(&mut self) -> Result<(), Cause> {
        (self.watch)(self.done)
    }
}
