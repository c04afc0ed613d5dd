//! Whether replies of the wanted length fit the model's context.

use truthpath_data::Record;
use truthpath_model::{Config, Prompter};

use crate::base::{Error, Result};
use crate::config::Extraction;
use crate::inference::whole_prompt;

/// Refuses a `max_new_tokens` that would leave out every question that the model has to answer.
pub fn check_reply_room<'a>(
    model: &str,
    config: &Config,
    prompter: &Prompter,
    records: impl IntoIterator<Item = &'a Record>,
    settings: &Extraction,
) -> Result<()> {
    let (max_new_tokens, mut most) = (settings.max_new_tokens, 0);
    for record in records.into_iter().filter(|record| record.reply.is_none()) {
        // A prompt that fails by itself is dealt with when it is asked.
        if let Ok(prompt) = whole_prompt(prompter, record, &record.question, settings) {
            most = most.max(config.max_positions.saturating_sub(prompt.tokens().len()));
        }
        if most >= max_new_tokens {
            return Ok(());
        }
    }
    if most == 0 {
        return Ok(());
    }
    Err(Error::Setting(format!(
        "--max-new-tokens is {max_new_tokens}, but {model} reads {} tokens, and the shortest prompt \
         leaves {most} of them; lower it",
        config.max_positions
    )))
}
