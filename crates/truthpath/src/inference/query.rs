//! All that the model is shown of a record.

use truthpath_data::Record;
use truthpath_model::{Prompt, Prompter, Query, Result};

use super::Generator;
use crate::config::Extraction;

/// `text` as the user's last turn, after the system prompt and the record's passage and earlier turns.
pub fn query<'a>(record: &'a Record, text: &'a str, settings: &'a Extraction) -> Query<'a> {
    let mut query = Query::new(text);
    query.context = record.context.as_deref();
    query.system = settings.system.as_deref();
    let turns = record.history().iter();
    query.history = turns.map(|turn| (&*turn.role, &*turn.content)).collect();
    query
}

/// The record's prompt, with `question` in place of its own. Its options follow the question.
pub fn whole_prompt(
    prompter: &Prompter,
    record: &Record,
    question: &str,
    settings: &Extraction,
) -> Result<Prompt> {
    let text = format!("{question}{}", record.listed_choices());
    prompter.prompt_for(&query(record, &text, settings))
}

impl Generator<'_> {
    /// [`whole_prompt`] with this generator's prompter and settings.
    pub fn prompt(&self, record: &Record, question: &str) -> Result<Prompt> {
        whole_prompt(self.prompter, record, question, self.settings)
    }
}
