//! Verdicts stay in the output folder until it is written, so an interrupted evaluation continues.

use std::path::Path;

use serde_json::{Value, json};

use crate::base::{At, Events, Result};
use crate::detector::lines::{Row, judge_rows};
use crate::detector::{Detector, Verdict};
use crate::store::output::work_folder;
use crate::store::{FORMAT_VERSION, Sealed, atomic};

const VERDICTS: &str = "verdicts.json";

/// As [`judge_rows`]. `key` is [`Detector::key`].
pub fn verdicts(
    detector: &mut Detector,
    key: &Value,
    batch: &[Row],
    out: &Path,
    events: &Events,
) -> Result<Vec<Result<Verdict, String>>> {
    // The folder's name is its key.
    let folder = work_folder(out, &json!([key, batch]).to_string());
    let sealed = Sealed::new(folder, String::new(), FORMAT_VERSION);
    let path = sealed.path().join(VERDICTS);
    if sealed.check(events)
        && let Ok(kept) = serde_json::from_slice(&std::fs::read(&path).at(&path)?)
    {
        return Ok(kept);
    }
    let found = judge_rows(detector, batch)?;
    sealed.make(|folder| atomic::write_json(&folder.join(VERDICTS), &found))?;
    Ok(found)
}
