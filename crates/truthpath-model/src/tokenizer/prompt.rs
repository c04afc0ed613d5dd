//! A prompt as tokens, and where its question is.

use std::ops::Range;

use super::Text;

/// A question within its template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prompt {
    pub(crate) text: Text,
    /// The bytes of the question that the prompt shows: a chat template may trim it.
    pub(crate) shown: Range<usize>,
    /// Where they begin in the prompt.
    pub(crate) start: usize,
}

impl Prompt {
    /// The whole prompt, without a BOS that only the tokenizer adds.
    pub fn text(&self) -> &str {
        &self.text.text
    }

    /// What the model reads.
    pub fn tokens(&self) -> &[u32] {
        &self.text.tokens
    }

    /// The positions in [`Prompt::tokens`] that overlap these bytes of the question.
    pub fn question_tokens(&self, bytes_in_question: Range<usize>) -> Range<usize> {
        let Range { start, end } = self.shown;
        let place = |offset: usize| self.start + offset.clamp(start, end) - start;
        self.text
            .tokens_in(place(bytes_in_question.start)..place(bytes_in_question.end))
    }

    /// The positions of the tokens that hold only text from the question's first `bytes`, but for the
    /// space that opens a word. Llama 3 writes `?` and the template's line end as one token.
    pub fn inner_question_tokens(&self, bytes: usize) -> Range<usize> {
        let mut inner = self.question_tokens(0..bytes);
        let start = self.text()[..self.start].trim_end_matches(' ').len();
        let end = self.start + bytes.clamp(self.shown.start, self.shown.end) - self.shown.start;
        let spans = &self.text.spans;
        while !inner.is_empty() && spans[inner.start].start < start {
            inner.start += 1;
        }
        while !inner.is_empty() && spans[inner.end - 1].end > end {
            inner.end -= 1;
        }
        inner
    }
}
