//! Whether the models' prompts do what `--thinking` asks.

use truthpath_model::{PromptStyle, Prompter};

use super::Model;
use crate::base::{Events, Result};
use crate::config::Study;

/// Gives a notice for each model whose prompt does otherwise. Returns whether some prompt opens a
/// reasoning block by itself.
pub fn check(
    study: &Study,
    style: &PromptStyle,
    models: &[Model],
    events: &Events,
) -> Result<bool> {
    let thinks = !study.thinking.is_off();
    if !thinks && !matches!(style, PromptStyle::Chat | PromptStyle::Template(_)) {
        return Ok(false);
    }
    let mut any_opens = false;
    for Model { checkpoint, entry } in models {
        let prompter = Prompter::with_thinking(checkpoint, style, thinks)?;
        let (name, opens) = (&entry.name, prompter.opens_reasoning());
        any_opens |= opens;
        if opens && !thinks {
            events.notice(format!(
                "{name}: the prompt opens a <think> block although thinking is off, so a reply is \
                 read as reasoning up to </think>"
            ));
        } else if thinks && !opens {
            let without = Prompter::new(checkpoint, style)?;
            if prompter.prompt("?").ok() == without.prompt("?").ok() {
                events.notice(format!(
                    "{name}: --thinking on does not change the prompt; that takes --prompt chat and \
                     a template that reads `enable_thinking`"
                ));
            }
        }
    }
    Ok(any_opens)
}
