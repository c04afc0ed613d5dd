//! Having a detector's model write replies, which are then scored as if they had been supplied.

use truthpath_data::Record;

use super::{Detector, Verdict};
use crate::base::{Error, Result};
use crate::inference::workers::Scoped;
use crate::inference::{Completion, CompletionRequest, OnText};

/// A reply, and its verdict or why it has none.
pub type Answered = (Completion, Result<Verdict>);

impl Detector {
    /// The outer error is the model's, and an inner one is for a request that got no reply.
    pub(crate) fn answer(
        &mut self,
        requests: &[CompletionRequest],
        on_text: OnText,
    ) -> Result<Vec<Result<Answered>>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let layers = self.card.model.layers;
        let completions = self.with_engine(layers, |this, engine| {
            let scope = Self::scope(layers);
            (this.generator()).complete(&mut Scoped { engine, scope }, requests, on_text)
        })?;
        let written = |(request, completion): (&CompletionRequest, &Result<Completion>)| {
            let (completion, mut record) = (completion.as_ref().ok()?, request.record.clone());
            record.reply = Some(format!("{}{}", completion.block, completion.text.as_ref()?));
            record.exact_answer = None;
            Some(record)
        };
        let records = Vec::from_iter(requests.iter().zip(&completions).filter_map(written));
        let mut verdicts = self.score(&records)?.into_iter();
        let mut answered = |completion: Completion| {
            let verdict = completion.text.as_ref().and_then(|_| verdicts.next());
            let verdict = verdict.unwrap_or_else(|| {
                let reason =
                    "the reasoning block never closes, so there is no answer; allow more tokens";
                Err(Error::Unscorable(reason.into()))
            });
            let verdict = verdict.map(|mut verdict| {
                verdict.drop_block(completion.block.len());
                verdict.truncated = completion.truncated;
                verdict
            });
            (completion, verdict)
        };
        Ok(completions
            .into_iter()
            .map(|one| one.map(&mut answered))
            .collect())
    }

    /// For a detector that cannot score a reply while it is written. Some record has no reply.
    pub(super) fn write_and_score(&mut self, records: &[Record]) -> Result<Vec<Result<Verdict>>> {
        let (supplied, open): (Vec<_>, Vec<_>) =
            records.iter().partition(|one| one.reply.is_some());
        let requests = open.into_iter().map(|record| CompletionRequest {
            record,
            max_tokens: self.settings.max_new_tokens,
            may_shorten: true,
            sampling: None,
            stops: &[],
        });
        let requests = Vec::from_iter(requests);
        let mut written = self.answer(&requests, &mut |_, _| true)?.into_iter();
        let supplied = Vec::from_iter(supplied.into_iter().cloned());
        let mut supplied = self.score(&supplied)?.into_iter();
        let verdict = |record: &Record| match record.reply {
            Some(_) => supplied.next(),
            None => Some(written.next()?.and_then(|(_, verdict)| verdict)),
        };
        Ok(records.iter().filter_map(verdict).collect())
    }
}
