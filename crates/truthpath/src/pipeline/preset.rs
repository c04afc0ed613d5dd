//! Presets and the set `all` change between releases. A folder keeps what they were when it began.

use serde_json::json;
use truthpath_model::PromptStyle;

use super::inputs::Inputs;
use super::resume::merge;
use super::run::{manifest_with_work, open};
use crate::base::{Error, Events, Result};
use crate::config::{Experiment, Sample, Study};
use crate::store::{Folder, Manifest};

const QUICK: &str = "quick";
/// These joined `all` after the first release.
const ADDED: [Experiment; 1] = [Experiment::EchoKnockout];

/// The study as it will run, with its folder and its inputs.
pub fn settle(study: &Study, events: &Events) -> Result<(Study, Folder, Inputs)> {
    let mut study = study.clone();
    let usual = Study::preset(QUICK)?.out;
    if study.origin.preset != Some(QUICK) || study.out != usual {
        let study = with_stored_settings(&study, events)?;
        let (folder, inputs) = open(&study, events)?;
        return Ok((study, folder, inputs));
    }
    // The first command of a new user should always give today's figure.
    let mut number = 1;
    loop {
        let folder = Folder::at(study.check()?)?;
        let stored = manifest_with_work(&folder)?;
        let has_all = |run: &Manifest| run.settings.probing.sample == Sample::All;
        let setting = if study.sample.is_none() && stored.as_ref().is_some_and(has_all) {
            "sample".into()
        } else {
            let (folder, inputs) = open(&study, events)?;
            match merge(stored, &study, &inputs) {
                Err(Error::Changed { setting, .. }) => setting,
                _ => return Ok((study, folder, inputs)),
            }
        };
        number += 1;
        let next = folder.root().with_file_name(format!("{QUICK}-{number}"));
        events.notice(format!(
            "{} holds a study with another `{setting}`, and is left as it is; going on in {}",
            folder.root().display(),
            next.display()
        ));
        study.out = Some(next);
    }
}

/// The study with its folder's own settings, where only a preset or `all` asks for others.
fn with_stored_settings(study: &Study, events: &Events) -> Result<Study> {
    let mut study = study.clone();
    let folder = Folder::at(study.check()?)?;
    let Some(stored) = manifest_with_work(&folder)? else {
        return Ok(study);
    };
    keep_experiments(&mut study, &stored, events);
    if let Some(name) = study.origin.preset {
        keep_preset(&mut study, name, &stored, events)?;
    }
    Ok(study)
}

fn keep_experiments(study: &mut Study, stored: &Manifest, events: &Events) {
    let mut missing = Experiment::members_of(&[Experiment::All]);
    missing.retain(|one| !stored.settings.reporting.experiments.contains(one));
    if study.experiments.contains(&Experiment::All) && missing.iter().all(|one| ADDED.contains(one))
    {
        missing.retain(|one| !study.experiments.contains(one));
        for one in &missing {
            events.notice(format!(
                "This folder has every experiment but `{one}`. To add it, pass `--experiments {one}`."
            ));
        }
        study.origin.left_out = missing;
    }
}

fn keep_preset(study: &mut Study, name: &str, stored: &Manifest, events: &Events) -> Result<()> {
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
            study.check()?.display(),
            kept.join(" and "),
        ));
    }
    Ok(())
}
