//! Writes replies without reading their activations, and hands over their text as it grows.

use truthpath_data::Record;
use truthpath_extract::{Reader, Reading, Request, Sampling, Step};

use super::workers::RunRequests;
use super::{Generator, reasoning, stop};
use crate::base::{Error, Result};

pub struct CompletionRequest<'a> {
    pub record: &'a Record,
    pub max_tokens: usize,
    /// Whether fewer will do, where the model's context has no room for so many.
    pub may_shorten: bool,
    /// Without it, the reply is greedy.
    pub sampling: Option<Sampling>,
    /// The reply ends before the first of these.
    pub stops: &'a [String],
}

#[derive(Default)]
#[cfg_attr(
    not(feature = "serve"),
    allow(dead_code, reason = "only the service counts tokens")
)]
pub struct Completion {
    /// The reasoning block with its tags, or nothing.
    pub block: String,
    /// What follows the block. `None` if the block never closes.
    pub text: Option<String>,
    pub truncated: bool,
    pub prompt_tokens: usize,
    pub reply_tokens: usize,
}

/// Gets a request's index and its reply's new text, which may be empty, after each token. Returns
/// whether the reply is still wanted.
pub type OnText<'a> = &'a mut dyn FnMut(usize, &str) -> bool;

impl Generator<'_> {
    /// An inner error is for a prompt that cannot be written, or a reply that is no longer wanted.
    pub fn complete(
        &self,
        engine: &mut dyn RunRequests,
        requests: &[CompletionRequest],
        on_text: OnText,
    ) -> Result<Vec<Result<Completion>>> {
        let (mut results, mut submitted, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        for (index, request) in requests.iter().enumerate() {
            let prompt = self.prompt(request.record, &request.record.question);
            results.push(prompt.map_err(Error::from).and_then(|prompt| {
                let tokens = prompt.tokens().to_vec();
                let room = self.checkpoint.config().max_positions - tokens.len();
                if request.max_tokens > room && !request.may_shorten {
                    return Err(Error::Unscorable(format!(
                        "after the prompt, the model's context has room for {room} tokens; ask for no more, or shorten the prompt"
                    )));
                }
                let greedy = Request::generate(tokens, request.max_tokens.min(room));
                submitted.push(request.sampling.into_iter().fold(greedy, Request::sampled));
                rows.push(Streamed {
                    index,
                    stops: request.stops,
                    sent: String::new(),
                    is_wanted: true,
                });
                Ok(prompt.tokens().len())
            }));
        }
        let mut reader = StreamReader {
            generator: self,
            rows,
            on_text,
        };
        let mut outcomes = engine
            .run(&submitted, &mut reader)?
            .into_iter()
            .zip(reader.rows);
        let finish = |prompt: Result<usize>| {
            let prompt_tokens = prompt?;
            let wanted = outcomes.next().filter(|(_, row)| row.is_wanted);
            let abandoned = || Error::Unscorable("the reply is no longer wanted".into());
            let (outcome, row) = wanted.ok_or_else(abandoned)?;
            let whole = self.prompter.tokenizer().decode(&outcome.reply)?;
            let said = self.said(&whole, row.stops);
            Ok(Completion {
                block: whole[..said.as_ref().map_or(whole.len(), |said| said.block)].to_owned(),
                text: said.map(|said| said.text.trim_end().to_owned()),
                truncated: outcome.truncated,
                prompt_tokens,
                reply_tokens: outcome.reply.len(),
            })
        };
        Ok(results.into_iter().map(finish).collect())
    }

    /// `None` while the reasoning block is open.
    fn said<'t>(&self, whole: &'t str, stops: &[String]) -> Option<Said<'t>> {
        let parsed = self.parse(whole, true);
        let (block, text) = (parsed.block?, parsed.said);
        let stop = stops.iter().filter_map(|stop| text.find(stop)).min();
        Some(Said {
            block,
            text: &text[..stop.unwrap_or(text.len())],
            is_stopped: stop.is_some(),
        })
    }
}

/// What a reply says after its reasoning block, and before its end.
struct Said<'t> {
    /// The bytes of the block.
    block: usize,
    text: &'t str,
    is_stopped: bool,
}

/// The start of `text` that later tokens cannot take back. Its end may yet turn out to be half a
/// character, closing white space, or the start of a stop text or of a reasoning block.
fn settled<'t>(text: &'t str, stops: &[String]) -> &'t str {
    let whole = text.trim_end_matches(char::REPLACEMENT_CHARACTER);
    let opens_a_stop = |at: &usize| stops.iter().any(|stop| stop.starts_with(&whole[*at..]));
    let end = whole.char_indices().map(|(at, _)| at).find(opens_a_stop);
    match reasoning::OPEN.starts_with(whole) {
        true => "",
        false => whole[..end.unwrap_or(whole.len())].trim_end(),
    }
}

struct Streamed<'a> {
    index: usize,
    stops: &'a [String],
    sent: String,
    is_wanted: bool,
}

struct StreamReader<'a, 'o> {
    generator: &'a Generator<'a>,
    rows: Vec<Streamed<'a>>,
    on_text: OnText<'o>,
}

impl StreamReader<'_, '_> {
    /// Hands over what is new in the reply, and says whether the reply may go on.
    fn send(&mut self, row: usize, reply: &[u32], is_whole: bool) -> bool {
        let row = &mut self.rows[row];
        // A token that cannot be decoded is reported when the whole reply is decoded.
        let whole = self.generator.prompter.tokenizer().decode(reply);
        let whole = whole.unwrap_or_default();
        let said = self.generator.said(&whole, row.stops);
        let text = said.as_ref().map_or("", |said| match is_whole {
            true => said.text.trim_end(),
            false => settled(said.text, row.stops),
        });
        let new = text.strip_prefix(&row.sent).unwrap_or_default();
        row.is_wanted &= (self.on_text)(row.index, new);
        row.sent += new;
        row.is_wanted && !said.is_some_and(|said| said.is_stopped)
    }
}

impl Reader for StreamReader<'_, '_> {
    fn step(&mut self, row: usize, reply: &[u32]) -> Step {
        let step = stop::step(reply, self.generator.prompter, self.generator.style);
        match step.unwrap_or(Step::StopAfter) {
            Step::Continue if !self.send(row, reply, false) => Step::StopAfter,
            step => step,
        }
    }

    fn reading(&mut self, row: usize, reply: &[u32]) -> Reading {
        self.send(row, reply, true);
        Reading::default()
    }
}

#[cfg(test)]
mod tests {
    use super::settled;

    #[test]
    fn text_that_may_be_taken_back_is_held() {
        let stops = ["\nQ:".to_owned(), "é!".to_owned()];
        for (text, expected) in [
            ("It is Lima.", "It is Lima."),
            ("It is ", "It is"),
            ("Z\u{fffd}", "Z"),
            ("Lima.\nQ", "Lima."),
            ("Lima.\nQuito", "Lima.\nQuito"),
            ("A café", "A caf"),
            ("<thi", ""),
            ("<this", "<this"),
        ] {
            assert_eq!(settled(text, &stops), expected);
        }
    }
}
