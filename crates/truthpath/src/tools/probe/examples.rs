//! Labelled texts as two classes, in groups and folds.

use std::collections::BTreeMap;

use serde_json::Value;
use truthpath_data::{Record, TextOptions, TextRow, fold_groups};
use truthpath_model::Checkpoint;
use truthpath_probe::Folds;

use super::ProbeJob;
use crate::base::{Error, Events, Result, SeededRng, list};
use crate::tools::texts::Sequence;

const LABELS_SHOWN: usize = 8;

pub struct Example {
    /// The text is its question, and the group its subject.
    pub record: Record,
    pub sequence: Sequence,
    label: String,
    truth: Option<bool>,
}

pub struct Examples {
    pub name: String,
    /// Which fields were used, as a sentence.
    pub fields: String,
    pub rows: Vec<Example>,
    /// The label that counts as true.
    pub positive: String,
    pub labels: Vec<bool>,
    pub groups: Vec<usize>,
    pub folds: Folds,
}

impl Examples {
    pub fn read(job: &ProbeJob, checkpoint: &Checkpoint, events: &Events) -> Result<Self> {
        let refuse = |reason: String| Error::content(&job.texts.input, reason);
        let mut options = TextOptions::default();
        options.label_field.clone_from(&job.label_field);
        options.other_fields = Vec::from_iter(job.group_field.clone());
        let texts = job.texts.read(options, events)?;
        if texts.rows.iter().all(|row| row.label.is_none()) {
            return Err(refuse(
                "no row has a label; name its field with --label-field".into(),
            ));
        }
        let tokenizer = checkpoint.tokenizer()?;
        let mut rows = job.texts.convert(&texts, events, |row| {
            let text = row.text.as_deref().ok_or("it has no text")?;
            let tokens = tokenizer.encode(text).map_err(|error| error.to_string())?;
            let mut record = Record::new(row.id.clone(), text, Vec::new());
            record.subject = job
                .group_field
                .as_ref()
                .map(|field| group(row, field))
                .transpose()?;
            Ok(Example {
                record,
                sequence: Sequence::new(tokens, checkpoint.config())?,
                label: row
                    .label
                    .as_deref()
                    .ok_or("it has no label")?
                    .trim()
                    .to_lowercase(),
                truth: row.truth(),
            })
        })?;
        let positive = positive(&mut rows, job.positive.as_deref()).map_err(refuse)?;
        if let Some(limit) = job.limit {
            let mut rng = SeededRng::new("probed texts", job.seed, 0);
            let mut sample = rng.pick(rows.into_iter().enumerate().collect(), limit);
            sample.sort_by_key(|&(number, _)| number);
            rows = sample.into_iter().map(|(_, row)| row).collect();
        }

        let labels: Vec<_> = rows.iter().map(|row| row.label == positive).collect();
        let count = labels.iter().filter(|&&label| label).count();
        let classes = format!(
            "{count} of {} texts have the label `{positive}`",
            rows.len()
        );
        let groups = fold_groups(&Vec::from_iter(rows.iter().map(|row| row.record.clone())));
        let folds = Folds::stratified(&labels, &groups, job.folds, job.seed).map_err(|_| {
            refuse(format!(
                "{classes}, and {0} folds need {0} different texts or groups of each class; give more texts",
                job.folds
            ))
        })?;
        events.notice(classes);
        Ok(Self {
            name: texts.name.clone(),
            fields: texts.fields.to_string(),
            rows,
            positive,
            labels,
            groups,
            folds,
        })
    }
}

fn group(row: &TextRow, field: &str) -> Result<String, String> {
    match row.others.get(field) {
        None | Some(Value::Null) => Err(format!("it has no `{field}`, which --group-field names")),
        Some(Value::String(text)) => Ok(text.clone()),
        Some(other) => Ok(other.to_string()),
    }
}

/// The label that counts as true. Where all are spellings of true and false, they become those two.
fn positive(rows: &mut [Example], wanted: Option<&str>) -> Result<String, String> {
    let wanted = wanted.map(|label| label.trim().to_lowercase());
    let mut counts = BTreeMap::<String, usize>::new();
    for row in rows.iter() {
        *counts.entry(row.label.clone()).or_default() += 1;
    }
    if wanted.is_none() && rows.iter().all(|row| row.truth.is_some()) {
        for row in rows {
            row.label = (row.truth == Some(true)).to_string();
        }
        return Ok(true.to_string());
    }
    let shown = counts
        .iter()
        .take(LABELS_SHOWN)
        .map(|(label, count)| format!("`{label:.40}` ({count})"));
    let found = list(shown.chain((counts.len() > LABELS_SHOWN).then(|| "and more".into())));
    match (wanted, counts.keys().next_back()) {
        (Some(label), _) if counts.contains_key(&label) => Ok(label),
        (Some(label), _) => Err(format!(
            "no row has the label `{label}`; pass --positive with one of {found}"
        )),
        (None, Some(later)) if counts.len() <= 2 => Ok(later.clone()),
        (None, _) => Err(format!(
            "a probe tells two classes apart, and the labels are {found}; pass --positive with the one to tell from the others"
        )),
    }
}
