//! Having a detector's model write replies, which are then judged as if they had been supplied.

use truthpath_data::Record;

use super::{Detector, Verdict};
use crate::base::{Error, Result};
use crate::inference::workers::Scoped;
use crate::inference::{Completion, CompletionRequest, OnText};

/// A reply, and its verdict or why it has none.
#[cfg(feature = "serve")]
type Answered = (Completion, Result<Verdict>);

impl Detector {
    /// The outer error is the model's, and an inner one is for a request that got no reply.
    #[cfg(feature = "serve")]
    pub(crate) fn answer(
        &mut self,
        requests: &[CompletionRequest],
        on_text: OnText,
    ) -> Result<Vec<Result<Answered>>> {
        let written = self.write(requests, on_text)?;
        let rows = (requests.iter().zip(&written))
            .filter_map(|(request, written)| Some((request.record, Some(written.as_ref().ok()?))));
        let mut verdicts = self.judge_written(&Vec::from_iter(rows))?.into_iter();
        let answered =
            |written: Result<_>| written.map(|one| Some((one, verdicts.next()?))).transpose();
        Ok(written.into_iter().filter_map(answered).collect())
    }

    pub(super) fn write(
        &mut self,
        requests: &[CompletionRequest],
        on_text: OnText,
    ) -> Result<Vec<Result<Completion>>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let layers = self.card.model.layers;
        self.with_engine(layers, |this, engine| {
            let scope = Self::scope(layers);
            (this.generator()).complete(&mut Scoped { engine, scope }, requests, on_text)
        })
    }

    /// A verdict for each record, on the reply that was written for it if there is one.
    pub(super) fn judge_written(
        &mut self,
        rows: &[(&Record, Option<&Completion>)],
    ) -> Result<Vec<Result<Verdict>>> {
        let replied = |&(record, written): &(&Record, Option<&Completion>)| {
            let mut record = record.clone();
            if let Some(Completion { block, text, .. }) = written {
                record.reply = Some(format!("{block}{}", text.as_ref()?));
                record.exact_answer = None;
            }
            Some(record)
        };
        let records = Vec::from_iter(rows.iter().filter_map(replied));
        let mut verdicts = self.judge(&records)?.into_iter();
        let verdict = |&(_, written): &(&Record, Option<&Completion>)| match written {
            None => verdicts.next(),
            Some(Completion { text: None, .. }) => Some(Err(Error::Unscorable(
                "the reasoning block never closes, so there is no answer; allow more tokens".into(),
            ))),
            Some(written) => Some(verdicts.next()?.map(|mut verdict| {
                verdict.drop_block(written.block.len());
                verdict.truncated = written.truncated;
                verdict
            })),
        };
        Ok(rows.iter().filter_map(verdict).collect())
    }
}
