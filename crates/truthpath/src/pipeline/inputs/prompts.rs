//! Whether a study's prompt can show its records, and what the user should know about that.

use std::collections::HashSet;

use truthpath_model::{PromptStyle, Prompter, Query};

use super::{Model, Questions};
use crate::base::{At, Error, Events, Result};
use crate::config::Study;
use crate::inference::turn;

/// The text of the study's `system`, from its file if it names one.
pub fn system_prompt(study: &Study) -> Result<Option<String>> {
    let Some(path) = study
        .system
        .as_ref()
        .and_then(|text| text.strip_prefix('@'))
    else {
        return Ok(study.system.clone());
    };
    let text = std::fs::read_to_string(path)
        .at(path.as_ref())?
        .replace("\r\n", "\n");
    let text = text.trim_start_matches('\u{feff}');
    // Editors add the last line end.
    Ok(Some(text.strip_suffix('\n').unwrap_or(text).to_owned()))
}

/// Refuses a template whose `{context}` does not go with the data.
pub fn check_passages(style: &PromptStyle, data: &Questions) -> Result<()> {
    let has_passages = data.records.iter().any(|one| one.context.is_some());
    let name = &data.entry.name;
    match (style.takes_context(), has_passages) {
        (Some(true), false) => Err(Error::Setting(format!(
            "the prompt's template holds `{{context}}`, and no passage is read from {name}; pass --context-field"
        ))),
        (Some(false), true) => Err(Error::Setting(format!(
            "the prompt's template has no place for the passages of {name}; add `{{context}}` to it"
        ))),
        _ => Ok(()),
    }
}

/// Says who writes the replies, and how conversations are shown.
pub fn announce(style: &PromptStyle, datasets: &[Questions], events: &Events) {
    let records = || datasets.iter().flat_map(|data| &data.records);
    let given = || records().filter_map(|record| record.reply.as_deref());
    let empty = match given().filter(|reply| reply.trim().is_empty()).count() {
        0 => String::new(),
        count => format!(" ({count} of them empty)"),
    };
    events.notice(match (given().count(), records().count()) {
        (0, _) => "The model writes the replies".into(),
        (given, all) if given == all => format!("Scoring the supplied replies{empty}"),
        (given, all) => format!(
            "Scoring {given} supplied replies{empty}; the model writes the other {}",
            all - given
        ),
    });
    let conversations = records().filter(|one| !one.history().is_empty()).count();
    if conversations > 0 && *style != PromptStyle::Chat {
        events.notice(format!(
            "{conversations} questions have earlier turns, which this prompt shows as plain text; \
             --prompt chat uses the model's own template"
        ));
    }
}

/// Tries each order of speakers in the model's chat template, before any weights are loaded.
pub fn check_conversations(
    model: &Model,
    datasets: &[Questions],
    system: Option<&str>,
) -> Result<()> {
    let (mut tried, mut prompter) = (HashSet::new(), None);
    for data in datasets {
        for record in &data.records {
            let roles: Vec<_> = record.history().iter().map(|turn| &*turn.role).collect();
            if roles.is_empty() && system.is_none() || !tried.insert(roles) {
                continue;
            }
            let prompter = match &prompter {
                Some(loaded) => loaded,
                None => prompter.insert(Prompter::new(&model.checkpoint, &PromptStyle::Chat)?),
            };
            let mut query = Query::new("?");
            query.system = system;
            query.history = record.history().iter().map(turn).collect();
            if let Err(error) = prompter.prompt_for(&query)
                && !error.is_too_long()
            {
                let reason = format!("question `{}` cannot be asked: {error}", record.id);
                return Err(Error::content(data.entry.source.as_ref(), reason));
            }
        }
    }
    Ok(())
}
