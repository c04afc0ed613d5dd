//! A preset may change between releases. A folder that it began keeps the settings that it began with.

use serde_json::json;
use truthpath_model::PromptStyle;

use super::run::manifest_with_work;
use crate::base::{Events, Result};
use crate::config::Study;
use crate::store::Folder;

/// The study with its folder's own prompt, reply limit and sample size, where only its preset asks
/// for others.
pub fn with_stored_settings(study: &Study, events: &Events) -> Result<Study> {
    let mut study = study.clone();
    let Some(name) = study.origin.preset else {
        return Ok(study);
    };
    let folder = Folder::at(study.check()?)?;
    let Some(stored) = manifest_with_work(&folder)? else {
        return Ok(study);
    };
    let (preset, extraction) = (Study::preset(name)?, &stored.settings.extraction);
    let given = study.origin.given.clone();
    let is_open = |key, is_unchanged| is_unchanged && !given.contains(&key);
    let mut kept = Vec::new();

    // A template is stored as its text, which no study can name.
    let style = |name: &str| serde_json::from_value::<PromptStyle>(json!(name)).ok();
    if is_open("prompt", study.prompt == preset.prompt)
        && extraction.prompt != study.prompt
        && style(&extraction.prompt).is_some()
    {
        study.prompt = extraction.prompt.clone();
        kept.push(format!("the prompt `{}`", study.prompt));
    }
    let by_style = style(&study.prompt).map(|style| style.max_new_tokens());
    if is_open(
        "max_new_tokens",
        study.max_new_tokens == preset.max_new_tokens,
    ) && (study.max_new_tokens.or(by_style))
        .is_some_and(|most| most != extraction.max_new_tokens)
    {
        study.max_new_tokens = Some(extraction.max_new_tokens);
        kept.push(format!(
            "replies of up to {} tokens",
            extraction.max_new_tokens
        ));
    }
    let limit = stored.datasets.last().and_then(|data| data.selection.limit);
    if let Some(limit) = limit.filter(|&limit| Some(limit) != study.limit)
        && is_open("limit", study.limit == preset.limit)
    {
        study.limit = Some(limit);
        kept.push(format!("{limit} questions a dataset"));
    }

    if !kept.is_empty() {
        events.notice(format!(
            "{} keeps what it was made with: {}. For the preset `{name}` as it is now, choose \
             another --out.",
            folder.root().display(),
            kept.join(" and "),
        ));
    }
    Ok(study)
}
