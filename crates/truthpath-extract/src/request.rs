//! What a caller asks of the engine.

use crate::Intervention;

/// One sequence to run.
#[derive(Clone, Debug)]
pub struct Request {
    /// The prompt, then the reply if it is given.
    pub(crate) tokens: Vec<u32>,
    pub(crate) prompt_len: usize,
    pub(crate) max_new_tokens: usize,
    pub(crate) scored: bool,
}

impl Request {
    /// Continues `prompt` greedily until the [`Reader`] stops it, or for `max_tokens`.
    pub fn generate(prompt: Vec<u32>, max_tokens: usize) -> Self {
        Self {
            max_new_tokens: max_tokens,
            ..Self::given(prompt, Vec::new())
        }
    }

    /// Runs `prompt` and `reply` in one teacher-forced pass. The reply may be empty.
    pub fn given(mut prompt: Vec<u32>, reply: Vec<u32>) -> Self {
        let prompt_len = prompt.len();
        prompt.extend(reply);
        Self {
            tokens: prompt,
            prompt_len,
            max_new_tokens: 0,
            scored: false,
        }
    }

    /// Also scores a given reply's tokens. Generated ones are always scored.
    #[must_use]
    pub fn scored(self) -> Self {
        Self {
            scored: true,
            ..self
        }
    }

    /// The most positions that the sequence can come to hold.
    pub(crate) fn longest(&self) -> usize {
        self.tokens.len().saturating_add(self.max_new_tokens)
    }
}

/// Whether a reply goes on after its newest token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Generate another token.
    Continue,
    /// End the reply and drop this token.
    StopBefore,
    /// End the reply and keep this token.
    StopAfter,
}

/// The positions to read in a finished sequence, and the interventions to read them under.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub(crate) positions: Vec<usize>,
    pub(crate) interventions: Vec<Intervention>,
}

impl Reading {
    /// Positions count over prompt and reply, and are readable from the prompt's last token on.
    pub fn new(positions: Vec<usize>, interventions: Vec<Intervention>) -> Self {
        Self {
            positions,
            interventions,
        }
    }
}

/// Steers a run: ends replies and, once a reply is known, chooses what to read from it.
/// `row` is the request's index; rows arrive in no particular order.
pub trait Reader {
    /// Called after each generated token, with which `reply` ends.
    fn step(&mut self, row: usize, reply: &[u32]) -> Step;

    /// Called once, when the reply is complete.
    fn reading(&mut self, row: usize, reply: &[u32]) -> Reading;

    /// Called when all of a row's work is done.
    fn finished(&mut self, row: usize) {
        let _ = row;
    }
}

/// Readings known in advance, one a request. Replies run to their limit.
impl Reader for Vec<Reading> {
    fn step(&mut self, _: usize, _: &[u32]) -> Step {
        Step::Continue
    }

    fn reading(&mut self, row: usize, _: &[u32]) -> Reading {
        self.get(row).cloned().unwrap_or_default()
    }
}
