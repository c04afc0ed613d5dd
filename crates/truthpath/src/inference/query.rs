//! All that the model is shown of a record.

use truthpath_data::{Message, Record, ToolCall};
use truthpath_model::{Call, Prompt, Prompter, Query, Result, Turn};

use super::Generator;
use crate::config::Extraction;

/// `text` as the user's last turn, after the system prompt and the record's passage and earlier turns.
pub fn query<'a>(record: &'a Record, text: &'a str, settings: &'a Extraction) -> Query<'a> {
    let mut query = Query::new(text);
    query.context = record.context.as_deref();
    query.system = settings.system.as_deref();
    query.history = record.history().iter().map(turn).collect();
    query.tool_turns = record.tool_turns().iter().map(turn).collect();
    query
}

pub fn turn<'a>(message: &'a Message) -> Turn<'a> {
    let call = |call: &'a ToolCall| Call {
        id: &call.id,
        name: &call.name,
        arguments: &call.arguments,
    };
    let mut turn = Turn::new(&message.role, &message.content);
    (turn.calls, turn.call_id) = (
        message.tool_calls.iter().map(call).collect(),
        &message.tool_call_id,
    );
    turn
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
