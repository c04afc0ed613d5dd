//! Generates the replies to a batch of questions, and captures their activations with and without
//! the attention knockout.

use std::collections::BTreeSet;
use std::ops::Range;

use truthpath_data::{Record, SpanRule};
use truthpath_extract::{Activations, Outcome, Reader, Reading, Request, Step};
use truthpath_model::{Checkpoint, PromptStyle, Prompter, Text};

use super::workers::RunRequests;
use super::{reasoning, stop};
use crate::base::Result;
use crate::config::{Extraction, Position, Site};
use crate::store::rows::{Answer, Capture, LeftOut};

/// A model's prompts and generation settings.
pub struct Generator<'a> {
    pub checkpoint: &'a Checkpoint,
    pub prompter: &'a Prompter,
    pub style: &'a PromptStyle,
    pub settings: &'a Extraction,
}

/// What the replies are for. It decides which questions and which token scores are skipped.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Every reply is scored, and questions that would distort a study are left out.
    Study,
    /// Every question that fits the model is asked.
    Detection { token_scores: bool },
}

/// One question's reply and captured activations.
pub struct Generation {
    pub answer: Answer,
    /// `None` unless the reply holds text.
    positions: Option<CapturePositions>,
    /// `None` if the question is left out.
    outcome: Option<Outcome>,
}

/// The token positions at which activations can be captured, counted from the start of the prompt.
#[derive(Clone, Copy)]
struct CapturePositions {
    prompt_last: usize,
    before_answer: usize,
    answer_last: usize,
    reply_last: usize,
}

impl CapturePositions {
    fn of(self, capture: Capture) -> usize {
        match capture {
            Capture::Prompt => self.prompt_last,
            Capture::Clean(position) | Capture::Knockout(position) => match position {
                Position::AnswerLast => self.answer_last,
                Position::BeforeAnswer => self.before_answer,
                Position::ReplyLast => self.reply_last,
            },
        }
    }

    /// The distinct positions that the engine reads, in order.
    fn readings(self, settings: &Extraction) -> Vec<usize> {
        let captures = settings.captures().into_iter();
        let mut positions: Vec<_> = captures.map(|capture| self.of(capture)).collect();
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}

impl Generation {
    /// `[layers, width]`, unless the question is left out.
    pub fn activations(
        &self,
        site: Site,
        capture: Capture,
        settings: &Extraction,
    ) -> Option<&[f32]> {
        let (activations, reading) = self.reading(capture, settings)?;
        activations.get(site, reading)
    }

    /// The pass that holds a capture, and the number of its position there.
    pub fn reading(
        &self,
        capture: Capture,
        settings: &Extraction,
    ) -> Option<(&Activations, usize)> {
        let (positions, outcome) = (self.positions?, self.outcome.as_ref()?);
        let reading = positions
            .readings(settings)
            .binary_search(&positions.of(capture))
            .ok()?;
        match capture {
            Capture::Knockout(_) => Some((outcome.intervened.first()?, reading)),
            Capture::Clean(_) | Capture::Prompt => Some((&outcome.clean, reading)),
        }
    }

    fn record_outcome(&mut self, outcome: Outcome) {
        let answer = &mut self.answer;
        answer.reply_tokens = outcome.reply.clone();
        answer.truncated = outcome.truncated;
        let scores = &outcome.scores;
        let finite = scores
            .iter()
            .all(|score| score.logit.is_finite() && score.log_prob.is_finite())
            && outcome.clean.is_finite()
            && outcome
                .intervened
                .iter()
                .all(|activations| activations.is_finite());
        if !finite {
            answer.left_out = Some(LeftOut::NonFinite);
            return;
        }
        answer.token_logits = scores.iter().map(|score| score.logit).collect();
        answer.token_log_probs = scores.iter().map(|score| score.log_prob).collect();
        match self.positions {
            Some(_) => self.outcome = Some(outcome),
            None => _ = answer.left_out.get_or_insert(LeftOut::EmptyReply),
        }
    }
}

impl Generator<'_> {
    /// Answers the records in one call of the engine. `on_answer` is called once for each.
    pub fn generate(
        &self,
        engine: &mut dyn RunRequests,
        records: &[Record],
        on_answer: &mut dyn FnMut(),
    ) -> Result<Vec<Generation>> {
        self.generate_for(Purpose::Study, engine, records, on_answer)
    }

    pub fn generate_for(
        &self,
        purpose: Purpose,
        engine: &mut dyn RunRequests,
        records: &[Record],
        on_answer: &mut dyn FnMut(),
    ) -> Result<Vec<Generation>> {
        let token_scores = match purpose {
            Purpose::Study => true,
            Purpose::Detection { token_scores } => token_scores,
        };
        let mut chunk = ChunkReader {
            generator: self,
            rows: Vec::new(),
            submitted: Vec::new(),
            failure: None,
            on_answer,
        };
        let mut requests = Vec::new();
        for (row, record) in records.iter().enumerate() {
            let mut answer = Answer::blank(record);
            let given = match self.build_prompt(record, purpose, &mut answer) {
                Err(error) if error.is_too_long() => {
                    answer.left_out = Some(LeftOut::TooLong);
                    None
                }
                given => given?,
            };
            if answer.left_out.is_some() {
                (chunk.on_answer)();
            } else {
                let prompt = answer.prompt_tokens.clone();
                requests.push(match &given {
                    Some(reply) if token_scores => {
                        Request::given(prompt, reply.tokens.clone()).scored()
                    }
                    Some(reply) => Request::given(prompt, reply.tokens.clone()),
                    None => Request::generate(prompt, self.settings.max_new_tokens),
                });
                chunk.submitted.push(Submitted { row, record, given });
            }
            chunk.rows.push(Generation {
                answer,
                positions: None,
                outcome: None,
            });
        }
        let outcomes = engine.run(&requests, &mut chunk)?;
        for (submitted, outcome) in chunk.submitted.iter().zip(outcomes) {
            chunk.rows[submitted.row].record_outcome(outcome);
        }
        Ok(chunk.rows)
    }

    /// Writes the prompt's tokens and the key positions to knock out into `answer`, or the reason
    /// to leave the question out. Returns the tokenised reply if the record brings its own.
    fn build_prompt(
        &self,
        record: &Record,
        purpose: Purpose,
        answer: &mut Answer,
    ) -> truthpath_model::Result<Option<Text>> {
        let exact = self.settings.question_spans(record);
        answer.exact_question = (exact.iter())
            .map(|span| record.question[span.clone()].to_owned())
            .collect();
        answer.exact_question_source = self.settings.question_source(record).to_string();

        let prompt = self.prompt(record, &record.question)?;
        let keys: BTreeSet<_> = exact
            .into_iter()
            .flat_map(|span| prompt.question_tokens(span))
            .collect();
        answer.key_positions = keys.into_iter().collect();
        answer.prompt_tokens = prompt.tokens().to_vec();

        let given = record
            .reply
            .as_ref()
            .map(|reply| reasoning::encode_reply(self.prompter, &prompt, reply))
            .transpose()?;
        let reply_room = given
            .as_ref()
            .map_or(self.settings.max_new_tokens, |reply| reply.tokens.len());
        let is_study = purpose == Purpose::Study;
        answer.left_out = if is_study && self.style.is_example(&record.question) {
            Some(LeftOut::Example)
        } else if prompt.tokens().len().saturating_add(reply_room)
            > self.checkpoint.config().max_positions
        {
            Some(LeftOut::TooLong)
        } else if is_study && answer.key_positions.is_empty() {
            Some(LeftOut::NoKeyTokens)
        } else {
            None
        };
        Ok(given)
    }
}

/// A question that is sent to the engine, with the record's own reply if it has one.
struct Submitted<'a> {
    row: usize,
    record: &'a Record,
    given: Option<Text>,
}

struct ChunkReader<'a> {
    generator: &'a Generator<'a>,
    rows: Vec<Generation>,
    /// One for each request.
    submitted: Vec<Submitted<'a>>,
    /// It ends the run before the next pass.
    failure: Option<truthpath_model::Error>,
    on_answer: &'a mut dyn FnMut(),
}

impl ChunkReader<'_> {
    fn keep_error<T>(&mut self, result: truthpath_model::Result<T>) -> Option<T> {
        result
            .map_err(|error| _ = self.failure.get_or_insert(error))
            .ok()
    }

    /// Notes the reply and its exact answer in the row. `None` where the reply holds no text.
    fn locate_answer(&mut self, request: usize, reply: &[u32]) -> Option<CapturePositions> {
        let given = self.submitted[request].given.take();
        let (is_generated, tokenizer) = (given.is_none(), self.generator.prompter.tokenizer());
        let text = given.or_else(|| self.keep_error(tokenizer.decode_reply(reply)))?;
        let parsed = self.generator.parse(&text.text, is_generated);
        let words = parsed.whole;
        let Submitted { row, record, .. } = self.submitted[request];
        let answer = &mut self.rows[row].answer;
        let Some(block) = parsed.block else {
            answer.reasoning = Some(words.to_owned());
            answer.left_out = Some(LeftOut::UnclosedReasoning);
            return None;
        };
        if block > 0 {
            answer.reasoning = Some(words[..block].to_owned());
            answer.reasoning_tokens = text.tokens_in(block..words.len()).start;
        }
        answer.reply = parsed.said.trim_end().to_owned();

        let (span, source) = exact_answer(self.generator.settings.span_rule, record, words)?;
        let tokens = Some(text.tokens_in(span.clone())).filter(|tokens| !tokens.is_empty())?;
        let prompt = answer.prompt_tokens.len();
        answer.exact_answer = Some(words[span].to_owned());
        answer.exact_answer_source = Some(source.into());
        answer.answer_positions = (prompt + tokens.start..prompt + tokens.end).collect();
        Some(CapturePositions {
            prompt_last: prompt - 1,
            before_answer: prompt + tokens.start - 1,
            answer_last: prompt + tokens.end - 1,
            reply_last: prompt + text.tokens_in(0..words.len()).end - 1,
        })
    }
}

impl Reader for ChunkReader<'_> {
    fn step(&mut self, _request: usize, reply: &[u32]) -> Step {
        let step = stop::step(reply, self.generator.prompter, self.generator.style);
        self.keep_error(step).unwrap_or(Step::StopBefore)
    }

    fn reading(&mut self, request: usize, reply: &[u32]) -> Reading {
        let Some(positions) = self.locate_answer(request, reply) else {
            return Reading::new(Vec::new(), Vec::new());
        };
        let row = &mut self.rows[self.submitted[request].row];
        row.positions = Some(positions);
        let settings = self.generator.settings;
        let knockout = settings.knockout_of(row.answer.key_positions.clone());
        Reading::new(
            positions.readings(settings),
            Vec::from_iter((!settings.clean_only).then_some(knockout)),
        )
    }

    fn finished(&mut self, _request: usize) {
        (self.on_answer)();
    }

    fn proceed(&mut self) -> Result<(), truthpath_extract::Cause> {
        self.failure
            .take()
            .map_or(Ok(()), |error| Err(error.into()))
    }
}

/// The byte range of the reply's exact answer, and whether the data or the rule chose it.
/// Never looks at the gold answers.
pub fn exact_answer(
    rule: SpanRule,
    record: &Record,
    reply: &str,
) -> Option<(Range<usize>, &'static str)> {
    let by_rule = |source| Some((rule.answer_span(&record.question, reply)?, source));
    // The record's `exact_answer` describes its own reply. Looking for it in a generated reply could
    // leak the gold answer.
    if record.reply.is_none() || record.exact_answer.is_none() {
        return by_rule("rule");
    }
    record
        .marked_answer(reply)
        .map(|span| (span, "data"))
        .or_else(|| by_rule("fallback"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marked_answer_counts_only_in_its_own_reply() {
        let mut record = Record::new(
            "1".to_owned(),
            "Which city?".to_owned(),
            vec!["Rome".to_owned()],
        );
        record.exact_answer = Some("Rome".into());
        let exact_answer = |record: &Record, reply| exact_answer(SpanRule::NEWEST, record, reply);
        assert_eq!(exact_answer(&record, "Old Rome"), Some((0..8, "rule")));
        record.reply = Some("Old Rome".into());
        assert_eq!(exact_answer(&record, "Old Rome"), Some((4..8, "data")));
        assert_eq!(exact_answer(&record, "Paris"), Some((0..5, "fallback")));
    }
}
