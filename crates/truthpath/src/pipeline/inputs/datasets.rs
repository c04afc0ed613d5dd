use std::path::{Path, PathBuf};

use serde_json::json;
use sha2::{Digest, Sha256};
use truthpath_data::{Benchmark, Dataset, ReadOptions, Record};
use truthpath_model::Hub;

use super::identify;
use crate::base::{Error, Event, Events, Result, hex, list};
use crate::config::Study;
use crate::detector::training::Demand;
use crate::store::{DatasetEntry, Selection};

const STARTER: &str = "starter";
const BAD_ROWS_SHOWN: usize = 5;

/// The records of the study's `data`, duplicates included. Where the study has a `limit`, they are
/// instead the sample that a run would draw. A file without any gold answer is read, with a notice.
pub fn read_datasets(
    study: &Study,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<Vec<Dataset>> {
    let events = Events::new(on_event);
    let mut datasets = Vec::new();
    let mut options = study.read_options();
    options.accept_test_split = study.answer_field.is_none();
    for source in &study.data {
        datasets.extend(read(source, study, &options, &events)?);
    }
    for dataset in &mut datasets {
        if study.limit.is_some() {
            select(dataset, study, &events);
        } else {
            report_duplicates(dataset, &events);
        }
    }
    Ok(datasets)
}

/// The questions that a run asks of one dataset.
pub struct Questions {
    pub entry: DatasetEntry,
    pub records: Vec<Record>,
}

impl Questions {
    pub fn load(
        study: &Study,
        demand: Demand,
        stand_in: bool,
        events: &Events,
    ) -> Result<Vec<Self>> {
        let (mut loaded, options) = (Vec::new(), study.read_options());
        for source in if stand_in {
            &study.fallback
        } else {
            &study.data
        } {
            let benchmark = Benchmark::from_name(source);
            let built_in = benchmark.is_some() || !starter_topics(source).is_empty();
            for mut dataset in read(source, study, &options, events)? {
                let duplicates = select(&mut dataset, study, events);
                if duplicates > 0 && demand.marks {
                    events.notice(
                        "A wrong reply that stands in several rows gets the marks of them all",
                    );
                }
                if dataset.records.is_empty() {
                    return Err(Error::content(
                        Path::new(source),
                        "it holds no questions, or only replies whose labels are tied",
                    ));
                }
                let entry = DatasetEntry {
                    title: benchmark
                        .map_or(dataset.name.as_str(), |known| known.title())
                        .to_owned(),
                    source: if built_in {
                        dataset.name.clone()
                    } else {
                        identify(source)
                    },
                    sha256: fingerprint(&dataset.records),
                    questions: dataset.records.len(),
                    duplicates,
                    bad_rows: dataset.skipped.len(),
                    selection: Selection {
                        limit: study.limit,
                        question_field: study.question_field.clone(),
                        answer_field: study.answer_field.clone(),
                        answer_separator: study.answer_separator.clone(),
                        // The starter set has no passages, whatever the study says.
                        context_field: (study.context_field.clone())
                            .filter(|_| dataset.records[0].context.is_some()),
                        reply_field: study.reply_field.clone(),
                        label_field: study.label_field.clone(),
                    },
                    stand_in,
                    name: dataset.name,
                };
                loaded.push(Self {
                    entry,
                    records: dataset.records,
                });
            }
        }
        Ok(loaded)
    }
}

/// Keeps the study's sample of distinct questions, and returns how many were duplicates.
fn select(dataset: &mut Dataset, study: &Study, events: &Events) -> usize {
    report_duplicates(dataset, events);
    let duplicates = dataset.remove_duplicates();
    if let Some(limit) = study.limit {
        dataset.sample(limit, study.seed);
    }
    duplicates
}

fn report_duplicates(dataset: &Dataset, events: &Events) {
    let (name, duplicates, rows) = (&dataset.name, dataset.duplicates(), dataset.records.len());
    if duplicates == 0 {
        return;
    }
    events.notice(format!(
        "{name}: {duplicates} of {rows} rows are duplicates; a study asks each question once, and accepts the gold answers of all its rows"
    ));
    let disputes = dataset.disputes();
    let ties = disputes
        .iter()
        .filter(|[wrong, right]| wrong == right)
        .count();
    if !disputes.is_empty() {
        events.notice(format!(
            "{name}: the labels of {} replies disagree; the majority settles {}, and {ties} are tied and left out",
            disputes.len(),
            disputes.len() - ties
        ));
    }
}

/// The parts of the starter set that `source` names.
fn starter_topics(source: &str) -> Vec<Dataset> {
    if !source.starts_with(STARTER) {
        return Vec::new();
    }
    let mut topics = truthpath_data::starter();
    topics.retain(|topic| source == STARTER || source == topic.name);
    topics
}

fn read(
    source: &str,
    study: &Study,
    options: &ReadOptions,
    events: &Events,
) -> Result<Vec<Dataset>> {
    let topics = starter_topics(source);
    if !topics.is_empty() {
        return Ok(topics);
    }
    let dataset = if let Some(benchmark) = Benchmark::from_name(source) {
        benchmark.read(locate(benchmark, study, &events.hub())?, options)?
    } else if let Some(address) = source.strip_prefix("hf://") {
        let (repository, revision, file) = parse_address(address).ok_or_else(|| {
            Error::Setting(format!(
                "`{source}` should read hf://datasets/OWNER/NAME[@REVISION]/FILE"
            ))
        })?;
        Dataset::read(
            events.hub().dataset_file(&repository, revision, file)?,
            options,
        )?
    } else if source == "-" || Path::new(source).exists() {
        Dataset::read(source, options)?
    } else {
        let known = list(Benchmark::ALL.iter().map(|known| known.name()));
        let reason = format!("no such file; name a question file, or one of {known}, {STARTER}");
        return Err(Error::content(Path::new(source), reason));
    };
    events.notice(format!(
        "{}: {} rows; {}",
        dataset.name,
        dataset.records.len(),
        dataset.fields
    ));
    if let Some(labels) = dataset.fields.labels() {
        events.notice(format!("{}: {labels}", dataset.name));
    }
    for row in dataset.skipped.iter().take(BAD_ROWS_SHOWN) {
        events.notice(format!("Skipped {row}"));
    }
    if dataset.skipped.len() > BAD_ROWS_SHOWN {
        events.notice(format!("Skipped {} bad rows in all", dataset.skipped.len()));
    }
    Ok(vec![dataset])
}

fn locate(benchmark: Benchmark, study: &Study, hub: &Hub) -> Result<PathBuf> {
    if let Some(folder) = &study.data_dir {
        return Ok(benchmark.find_in(folder)?);
    }
    let (repository, file) = benchmark.hub_file();
    hub.dataset_file(repository, "main", file)
        .map_err(|cause| Error::Unavailable {
            name: benchmark.title().into(),
            cause: Box::new(cause),
        })
}

/// Splits `datasets/OWNER/NAME[@REVISION]/FILE` into repository, revision and file.
fn parse_address(address: &str) -> Option<(String, &str, &str)> {
    let (owner, rest) = address.strip_prefix("datasets/")?.split_once('/')?;
    let (name, file) = rest.split_once('/')?;
    let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
    let complete = ![owner, name, revision, file].contains(&"");
    complete.then(|| (format!("{owner}/{name}"), revision, file))
}

/// Names its fields one by one, so that a field added to `Record` leaves old runs valid.
fn fingerprint(records: &[Record]) -> String {
    let mut hash = Sha256::new();
    for r in records {
        let given = (&r.reply, &r.exact_answer, r.correct);
        hash.update(
            json!([
                r.id,
                r.question,
                r.answers,
                r.subject,
                r.property,
                r.popularity,
                given
            ])
            .to_string(),
        );
        hash.update(r.setting().unwrap_or_default());
    }
    hex(&hash.finalize())
}

#[cfg(test)]
mod tests {
    use super::parse_address;

    #[test]
    fn hub_addresses_are_split() {
        assert_eq!(
            parse_address("datasets/a/b/c/d.csv"),
            Some(("a/b".into(), "main", "c/d.csv"))
        );
        assert_eq!(
            parse_address("datasets/a/b@v1/d.csv"),
            Some(("a/b".into(), "v1", "d.csv"))
        );
        assert_eq!(parse_address("datasets/a/b"), None);
        assert_eq!(parse_address("models/a/b/c"), None);
    }
}
