//! Writes replies without reading their activations, and hands over their text as it grows.

use truthpath_data::Record;
use truthpath_extract::{Cause, Reader, Reading, Request, Sampling, Step};

use super::workers::{Paused, RunRequests};
use super::{Generator, reasoning, stop};
use crate::base::Result;

/// A reply as far as it has been written.
pub struct Draft {
    prompt: Vec<u32>,
    max_tokens: usize,
    /// Without it, the reply is greedy.
    pub sampling: Option<Sampling>,
    /// The reply ends before the first of these.
    pub stops: Vec<String>,
    tokens: Vec<u32>,
    sent: String,
    truncated: bool,
    pub is_whole: bool,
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

/// Gets a draft's index and its new text, which may be empty, after each token. Returns whether the
/// reply is still wanted.
pub type OnText<'a> = &'a mut dyn FnMut(usize, &str) -> bool;

impl Generator<'_> {
    /// An empty reply, of at most `max_tokens` or as many as the model's context has room for.
    pub fn draft(&self, record: &Record, max_tokens: usize) -> Result<Draft> {
        let prompt = self.prompt(record, &record.question)?.tokens().to_vec();
        let max_tokens = max_tokens.min(self.checkpoint.config().max_positions - prompt.len());
        Ok(Draft {
            prompt,
            max_tokens,
            sampling: None,
            stops: Vec::new(),
            tokens: Vec::new(),
            sent: String::new(),
            truncated: max_tokens == 0,
            is_whole: max_tokens == 0,
        })
    }

    /// Writes on until the drafts are whole, or the engine is paused. None may be whole yet. With
    /// `on_text`, it also pauses once one is whole, whose caller waits for it.
    pub fn write(
        &self,
        engine: &mut dyn RunRequests,
        drafts: &mut [&mut Draft],
        on_text: Option<OnText>,
    ) -> Result<()> {
        let request = |draft: &&mut Draft| {
            let room = draft.max_tokens - draft.tokens.len();
            let greedy = Request::generate([&draft.prompt[..], &draft.tokens].concat(), room);
            draft.sampling.into_iter().fold(greedy, Request::sampled)
        };
        let requests = Vec::from_iter(drafts.iter().map(request));
        let mut reader = StreamReader {
            generator: self,
            drafts,
            on_text,
        };
        engine.run(&requests, &mut reader).map(drop)
    }

    pub fn completion(&self, draft: &Draft) -> Result<Completion> {
        let whole = self.prompter.tokenizer().decode(&draft.tokens)?;
        let said = self.said(&whole, &draft.stops);
        Ok(Completion {
            block: whole[..said.as_ref().map_or(whole.len(), |said| said.block)].to_owned(),
            text: said.map(|said| said.text.trim_end().to_owned()),
            truncated: draft.truncated,
            prompt_tokens: draft.prompt.len(),
            reply_tokens: draft.tokens.len(),
        })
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

struct StreamReader<'a, 'd, 'o> {
    generator: &'a Generator<'a>,
    drafts: &'a mut [&'d mut Draft],
    on_text: Option<OnText<'o>>,
}

impl StreamReader<'_, '_, '_> {
    /// Hands over what is new in the reply, and says whether the reply may go on.
    fn send(&mut self, row: usize) -> bool {
        let draft = &mut *self.drafts[row];
        // A token that cannot be decoded is reported when the whole reply is decoded.
        let whole = self.generator.prompter.tokenizer().decode(&draft.tokens);
        let whole = whole.unwrap_or_default();
        let said = self.generator.said(&whole, &draft.stops);
        let text = said.as_ref().map_or("", |said| match draft.is_whole {
            true => said.text.trim_end(),
            false => settled(said.text, &draft.stops),
        });
        let new = text.strip_prefix(&draft.sent).unwrap_or_default();
        draft.sent += new;
        self.on_text.as_mut().is_none_or(|send| send(row, new))
            && !said.is_some_and(|said| said.is_stopped)
    }
}

impl Reader for StreamReader<'_, '_, '_> {
    fn step(&mut self, row: usize, reply: &[u32]) -> Step {
        self.drafts[row].tokens.extend(reply.last());
        let step = stop::step(
            &self.drafts[row].tokens,
            self.generator.prompter,
            self.generator.style,
        );
        let step = match step.unwrap_or(Step::StopAfter) {
            Step::Continue if !self.send(row) => Step::StopAfter,
            step => step,
        };
        let draft = &mut *self.drafts[row];
        draft.truncated = step == Step::Continue;
        draft.tokens.pop_if(|_| step == Step::StopBefore);
        step
    }

    fn reading(&mut self, row: usize, _: &[u32]) -> Reading {
        self.drafts[row].is_whole = true;
        self.send(row);
        Reading::default()
    }

    fn proceed(&mut self) -> Result<(), Cause> {
        let whole = self.drafts.iter().filter(|draft| draft.is_whole).count();
        match self.on_text.is_some() && (1..self.drafts.len()).contains(&whole) {
            true => Err(Paused.into()),
            false => Ok(()),
        }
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
