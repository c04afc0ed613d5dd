//! What a detector makes of a reply.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// What a detector makes of one reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The record's own reply, or else what the model says after any reasoning block.
    pub reply: String,
    /// The text of the reasoning block, if there is one.
    pub reasoning: Option<String>,
    /// The calibrated probability that it is correct; 0 if it is empty.
    pub p_correct: f64,
    /// Whether it is taken for a hallucination: it is empty, or `p_correct` is below the threshold.
    pub flagged: bool,
    /// The bytes of `reply` that are its answer, unless it is empty.
    pub answer_span: Option<Range<usize>>,
    /// The probability that the reply is Q-Anchored, if the detector has a gate.
    pub gate: Option<f64>,
    /// Whether the model's reply ran into the token limit.
    pub truncated: bool,
    /// From a span detector, each sentence after any reasoning block.
    pub spans: Vec<Span>,
    /// From a span detector, each token after any reasoning block.
    pub tokens: Vec<Span>,
    /// From a span detector, the doubtful stretches of a flagged reply.
    pub words: Vec<Span>,
}

/// A sentence, a token or a stretch of a reply, with its own score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Span {
    /// Its bytes of [`Verdict::reply`].
    pub bytes: Range<usize>,
    /// The probability that nothing in it is wrong.
    pub p_correct: f64,
    /// Whether `p_correct` is below the threshold. Doubtful words always are flagged.
    pub flagged: bool,
}

impl Verdict {
    /// Takes the reasoning block, which has so many bytes, off the start of `reply`.
    pub(super) fn drop_block(&mut self, bytes: usize) {
        self.reply.drain(..bytes);
        let parts = self
            .spans
            .iter_mut()
            .chain(&mut self.tokens)
            .chain(&mut self.words);
        for range in parts
            .map(|part| &mut part.bytes)
            .chain(&mut self.answer_span)
        {
            *range = range.start.saturating_sub(bytes)..range.end.saturating_sub(bytes);
        }
    }
}
