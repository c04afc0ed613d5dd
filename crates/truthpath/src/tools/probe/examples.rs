//! Labelled texts as two classes, in groups and folds.

use std::collections::{BTreeMap, BTreeSet};

use truthpath_data::{Record, TextOptions, fold_groups};
use truthpath_extract::Input;
use truthpath_model::Checkpoint;

use super::ProbeJob;
use crate::base::{Events, Result, SeededRng, list};
use crate::probing::layer_probe::Classes;
use crate::tools::texts::{TextJob, other_text};

const LABELS_SHOWN: usize = 8;

pub struct Example {
    /// The text is its question, and the group its subject.
    pub record: Record,
    pub input: Input,
    label: String,
    truth: Option<bool>,
}

pub struct Examples {
    pub name: String,
    /// Which fields were used, as a sentence.
    pub fields: String,
    pub rows: Vec<Example>,
    /// The label that counts as true, in each of its spellings.
    pub positive: String,
    /// Whether the labels say true and false, in any spelling.
    pub are_verdicts: bool,
    pub classes: Classes,
}

impl Examples {
    pub fn read(
        job: &ProbeJob,
        file: &TextJob,
        checkpoint: &Checkpoint,
        events: &Events,
    ) -> Result<Self> {
        let refuse = |reason: String| file.refusal(reason);
        let mut options = TextOptions::default();
        options.label_field.clone_from(&job.label_field);
        options.other_fields = Vec::from_iter(job.group_field.clone());
        let texts = file.read(options, events)?;
        if texts.rows.iter().all(|row| row.label.is_none()) {
            return Err(refuse(
                "no row has a label; name its field with --label-field".into(),
            ));
        }
        if let Some(field) = &job.group_field
            && texts
                .rows
                .iter()
                .all(|row| other_text(row, field).is_none())
        {
            return Err(refuse(format!(
                "no row has `{field}`, which --group-field names; add it to every file, or leave the flag out"
            )));
        }
        let tokenizer = checkpoint.tokenizer()?;
        let mut rows = file.convert(&texts, events, |row| {
            let text = row.text.as_deref().ok_or("it has no text")?;
            let tokens = tokenizer
                .encode_raw(text)
                .map_err(|why| why.to_string())?
                .tokens;
            let mut record = Record::new(row.id.clone(), text, Vec::new());
            if let Some(field) = &job.group_field {
                let lacks = || format!("it has no `{field}`, which --group-field names");
                record.subject = Some(other_text(row, field).ok_or_else(lacks)?);
            }
            Ok(Example {
                record,
                input: Input::checked(tokens, checkpoint.config())?,
                label: row
                    .label
                    .as_deref()
                    .ok_or("it has no label")?
                    .trim()
                    .to_lowercase(),
                truth: row.truth(),
            })
        })?;
        let positive = positive(&rows, job.positive.as_deref()).map_err(refuse)?;
        if let Some(limit) = job.limit {
            let mut rng = SeededRng::new("probed texts", job.seed, 0);
            let mut sample = rng.pick(rows.into_iter().enumerate().collect(), limit);
            sample.sort_by_key(|&(number, _)| number);
            rows = sample.into_iter().map(|(_, row)| row).collect();
        }

        let labels: Vec<_> = rows
            .iter()
            .map(|row| positive.contains(&row.label))
            .collect();
        let of_class = |class| {
            let rows = rows.iter().zip(&labels);
            tally(rows.filter_map(|(row, &label)| (label == class).then_some(row)))
        };
        let classes = format!(
            "{} of {} texts are positive, with the labels {}, and the others have {}",
            labels.iter().filter(|&&label| label).count(),
            rows.len(),
            of_class(true),
            of_class(false)
        );
        let groups = fold_groups(&Vec::from_iter(rows.iter().map(|row| row.record.clone())));
        let found = Classes::new(labels, groups, job.folds, job.seed).map_err(|_| {
            refuse(format!(
                "{classes}; {0} folds need {0} different texts or groups of each class, so give more texts",
                job.folds
            ))
        })?;
        events.notice(classes);
        Ok(Self {
            name: texts.name.clone(),
            fields: texts.fields.to_string(),
            are_verdicts: rows.iter().all(|row| row.truth.is_some()),
            rows,
            positive: list(positive),
            classes: found,
        })
    }

    /// For each of the `other` rows, the fold of this set that has its text or its group.
    pub fn folds_of(&self, other: &Self) -> Vec<Option<usize>> {
        let rows = self.rows.iter().chain(&other.rows);
        let groups = fold_groups(&Vec::from_iter(rows.map(|row| row.record.clone())));
        let (own, others) = groups.split_at(self.rows.len());
        let folds = BTreeMap::from_iter(own.iter().zip(self.classes.folds.by_row()));
        Vec::from_iter(
            others
                .iter()
                .map(|group| folds.get(group).map(|&&fold| fold)),
        )
    }
}

/// The labels that count as true.
fn positive(rows: &[Example], wanted: Option<&str>) -> Result<BTreeSet<String>, String> {
    let labels: BTreeSet<_> = rows.iter().map(|row| &row.label).collect();
    let found = tally(rows.iter());
    match (
        wanted.map(|label| label.trim().to_lowercase()),
        labels.last(),
    ) {
        (Some(label), _) if labels.contains(&label) => Ok([label].into()),
        (Some(label), _) => Err(format!(
            "no row has the label `{label}`; pass --positive with one of {found}"
        )),
        (None, _) if rows.iter().all(|row| row.truth.is_some()) => {
            let true_rows = rows.iter().filter(|row| row.truth == Some(true));
            Ok(true_rows.map(|row| row.label.clone()).collect())
        }
        (None, Some(&later)) if labels.len() <= 2 => Ok([later.clone()].into()),
        (None, _) => Err(format!(
            "a probe tells two classes apart, and the labels are {found}; pass --positive with the one to tell from the others"
        )),
    }
}

/// The rows' labels, each with its count.
fn tally<'a>(rows: impl Iterator<Item = &'a Example>) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for row in rows {
        *counts.entry(&row.label).or_default() += 1;
    }
    let shown = counts.iter().take(LABELS_SHOWN);
    let shown = shown.map(|(label, count)| format!("`{label:.40}` ({count})"));
    match counts.len() {
        0 => "none".into(),
        count => list(shown.chain((count > LABELS_SHOWN).then(|| "and more".into()))),
    }
}
