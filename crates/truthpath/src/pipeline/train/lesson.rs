//! Gathers what a method learns from.

use std::collections::HashMap;

use truthpath_data::Record;

use super::{METHOD_KEY, TrainJob};
use crate::base::Events;
use crate::detector::LoadOptions;
use crate::detector::corpus::Corpus;
use crate::detector::training::{Lesson, Origin};
use crate::pipeline::inputs::{Inputs, Questions};
use crate::store::DatasetEntry;
use crate::store::output::WORK;

/// The data's own rows, graded where they have a reply.
pub fn of_inputs<'a>(job: &TrainJob, inputs: &Inputs, events: &'a Events) -> Lesson<'a> {
    let settings = inputs.settings(&job.study);
    let grading = settings.probing.grading;
    let graded = |record: &Record| {
        let mut graded = record.clone();
        graded.correct = (record.reply.as_ref()).map(|reply| grading.grade(record, reply).correct);
        graded
    };
    let datasets = inputs.datasets.iter();
    let origin = Origin {
        model: inputs.models[0].entry.clone(),
        extraction: settings.extraction,
        datasets: datasets.clone().map(|data| data.entry.clone()).collect(),
        grading,
        seed: job.study.seed,
    };
    let records = datasets.enumerate().flat_map(|(number, data)| {
        data.records
            .iter()
            .map(graded)
            .zip(std::iter::repeat(number))
    });
    lesson(job, origin, records.unzip(), events)
}

/// A run stores no marks, so the rows that have some are taken from its `inputs`.
pub fn of_run<'a>(
    job: &TrainJob,
    corpus: &'a Corpus<'a>,
    inputs: &[Questions],
    events: &'a Events,
) -> Lesson<'a> {
    let mut marked = HashMap::new();
    for data in inputs {
        let records = data.records.iter().filter(|record| record.spans.is_some());
        marked.extend(records.map(|record| ((&data.entry.source, &record.id), record)));
    }
    let record = |(row, dataset): (usize, &DatasetEntry)| {
        let mut record = corpus.record(row);
        record.correct = Some(corpus.labels[row]);
        let own = marked.get(&(&dataset.source, &record.id));
        let number = corpus
            .datasets
            .iter()
            .position(|one| one.name == dataset.name);
        (
            own.map(|&own| own.clone()).unwrap_or(record),
            number.unwrap_or(0),
        )
    };
    let records = corpus.row_datasets().enumerate().map(record).unzip();
    Lesson {
        corpus: Some(corpus),
        ..lesson(job, Origin::of(corpus), records, events)
    }
}

fn lesson<'a>(
    job: &TrainJob,
    origin: Origin,
    (records, datasets): (Vec<Record>, Vec<usize>),
    events: &'a Events,
) -> Lesson<'a> {
    Lesson {
        method: job.method,
        origin,
        records,
        datasets,
        corpus: None,
        load: LoadOptions {
            device: job.study.device.clone(),
            dtype: job.study.dtype,
            ..LoadOptions::default()
        },
        token_budget: job.study.token_budget,
        target_precision: job.target_precision,
        gradient_steps: job.pr_steps,
        keeps_texts: job.keep_texts,
        makes_contradictions: job.contradictions,
        work: job.out.join(WORK).join(METHOD_KEY),
        events,
    }
}
