//! Having a detector's model write replies, which are then judged as if they had been supplied.

use truthpath_data::Record;

use super::{Detector, Verdict};
use crate::base::{Error, Result};
use crate::inference::{Completion, Draft, OnText};

impl Detector {
    /// See [`Generator::write`](crate::inference::Generator::write).
    pub(crate) fn write(
        &mut self,
        drafts: &mut [&mut Draft],
        on_text: Option<OnText>,
    ) -> Result<()> {
        self.with_engine(self.card.model.layers, |this, engine| {
            this.generator().write(engine, drafts, on_text)
        })
    }

    /// A reply for each record. An inner error is for a prompt that cannot be written.
    pub(super) fn complete(&mut self, records: &[&Record]) -> Result<Vec<Result<Completion>>> {
        let draft = |record: &&Record| {
            self.intake.grounded(record)?;
            self.generator()
                .draft(record, self.intake.settings.max_new_tokens)
        };
        let mut drafts = Vec::from_iter(records.iter().map(draft));
        let mut open = Vec::from_iter(drafts.iter_mut().flatten().filter(|draft| !draft.is_whole));
        if !open.is_empty() {
            self.write(&mut open, None)?;
        }
        let completion = |draft: Result<Draft>| self.generator().completion(&draft?);
        Ok(drafts.into_iter().map(completion).collect())
    }

    /// A verdict for each record, on the reply that was written for it if there is one.
    pub(crate) fn judge_written(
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
