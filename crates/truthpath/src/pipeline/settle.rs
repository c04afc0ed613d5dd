//! Finds the folder that a study runs in.

use std::path::PathBuf;

use super::inputs::Inputs;
use super::resume::merge;
use super::run::{manifest_with_work, open};
use crate::base::{Error, Events, Result};
use crate::config::{Sample, Study};
use crate::detector::training::Demand;
use crate::store::{Folder, Manifest};

/// The study as it will run, with its folder and its inputs.
pub fn settle(study: &Study, events: &Events) -> Result<(Study, Folder, Inputs)> {
    let (first, mut study, mut number) = (study.check()?, study.clone(), 1);
    loop {
        let (folder, inputs) = open(&study, Demand::STUDY, events)?;
        if study.next_free_out.as_deref() != Some(first) {
            return Ok((study, folder, inputs));
        }
        let stored = manifest_with_work(&folder)?;
        let has_all = |run: &Manifest| run.settings.probing.sample == Sample::All;
        let setting = if study.sample.is_none() && stored.as_ref().is_some_and(has_all) {
            "sample".into()
        } else {
            match merge(stored, &study, &inputs) {
                Err(Error::Changed { setting, .. }) => setting,
                _ => return Ok((study, folder, inputs)),
            }
        };
        number += 1;
        let mut next = PathBuf::from_iter(first).into_os_string();
        next.push(format!("-{number}"));
        events.notice(format!(
            "{} holds a study with another `{setting}`, and is left as it is; going on in {}",
            folder.root().display(),
            next.display()
        ));
        study.out = Some(next.into());
    }
}
