//! Made-up questions with about the lengths of TriviaQA's, for weights that have no tokenizer.

use std::ops::Range;

use truthpath_extract::{Intervention, Knockout, Reader, Reading, Request, Step};
use truthpath_model::{Config, PromptStyle};

use crate::base::Result;
use crate::inference::workers::RunRequests;

/// The token counts of one made-up sequence's parts, in order.
struct Lengths {
    /// The same tokens for every question.
    prefix: usize,
    /// Tokens of its own that stand before the question.
    passage: usize,
    question: usize,
    reply: usize,
}

impl Lengths {
    fn of(row: usize, style: &PromptStyle, prompt_tokens: usize) -> Self {
        let (prefix, longest_reply) = match style {
            PromptStyle::Short => (56, 6),
            PromptStyle::Sentence => (70, 24),
            _ => (3, 24),
        };
        let question = 12 + row * 7 % 19;
        Self {
            prefix,
            passage: prompt_tokens.saturating_sub(prefix + question),
            question,
            reply: 1 + row * 5 % longest_reply,
        }
    }
}

struct FixedLengthReader<'a> {
    rows: Vec<Lengths>,
    knockout: Knockout,
    on_answer: &'a dyn Fn(),
}

/// Answers the questions numbered `rows`, and knocks out every other token of each. A passage fills
/// each prompt up to `prompt_tokens`.
pub fn extract(
    engine: &mut dyn RunRequests,
    rows: Range<usize>,
    style: &PromptStyle,
    prompt_tokens: usize,
    knockout: Knockout,
    config: &Config,
    on_answer: &dyn Fn(),
) -> Result<()> {
    let mut reader = FixedLengthReader {
        rows: rows
            .clone()
            .map(|row| Lengths::of(row, style, prompt_tokens))
            .collect(),
        knockout,
        on_answer,
    };
    let request = |(row, lengths): (usize, &Lengths)| {
        let own = (0..lengths.passage + lengths.question).map(|at| row + 7919 * at);
        let tokens = (0..lengths.prefix).chain(own);
        let prompt = tokens.map(|token| (token % config.vocab_size) as u32);
        Request::generate(prompt.collect(), style.max_new_tokens())
    };
    let requests: Vec<_> = rows.zip(&reader.rows).map(request).collect();
    engine.run(&requests, &mut reader)?;
    Ok(())
}

impl Reader for FixedLengthReader<'_> {
    /// Generates one token more than the reply has, as a real model does for the line end.
    fn step(&mut self, row: usize, reply: &[u32]) -> Step {
        if reply.len() > self.rows[row].reply {
            Step::StopBefore
        } else {
            Step::Continue
        }
    }

    fn reading(&mut self, row: usize, reply: &[u32]) -> Reading {
        let Lengths {
            prefix,
            passage,
            question,
            ..
        } = self.rows[row];
        let last = prefix + passage + question - 1;
        let keys = (prefix + passage + 1..last - 2).step_by(2).collect();
        let knockout = Intervention::knockout(keys, self.knockout);
        Reading::new(vec![last, last + reply.len()], vec![knockout])
    }

    fn finished(&mut self, _row: usize) {
        (self.on_answer)();
    }
}
