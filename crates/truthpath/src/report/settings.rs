//! What the results were made with, and where several runs differ.

use std::ffi::OsStr;
use std::path::Path;

use truthpath_report::{Section, Table};

use crate::base::{distinct, duration, list};
use crate::experiments::{Results, Run};
use crate::probing::Probed;
use crate::store::{Manifest, Pair};

/// One setting's value in each run.
struct Setting {
    name: String,
    values: Vec<String>,
}

impl Setting {
    fn new(name: &str, results: &Results, value: impl Fn(&Run) -> String) -> Self {
        Self {
            name: name.into(),
            values: results.runs.iter().map(value).collect(),
        }
    }

    fn is_shared(&self) -> bool {
        self.values.iter().all(|value| *value == self.values[0])
    }
}

pub fn section(results: &Results) -> Section {
    let experiments = |run: &Run| list(&run.manifest.settings.reporting.experiments);
    let time = |run: &Run| duration(run.manifest.extract_seconds);
    let all = [
        Setting::new("Models", results, |run| lines(results, run, model)),
        Setting::new("Data", results, |run| lines(results, run, source)),
    ]
    .into_iter()
    .chain(chosen(results))
    .chain([
        Setting::new("Experiments", results, experiments),
        Setting::new("Extraction time", results, time),
    ]);
    let (shared, own): (Vec<_>, Vec<_>) = all.partition(Setting::is_shared);
    let mut section = Section::new("Settings");
    if !own.is_empty() {
        let headings = ["Setting"]
            .into_iter()
            .chain(results.runs.iter().map(|run| run.name));
        let rows = own
            .into_iter()
            .map(|one| [one.name].into_iter().chain(one.values));
        let table = Table::new(headings).caption("Where the runs differ");
        section = section
            .table(rows.fold(table, Table::row))
            .paragraph("All runs share the rest.");
    }
    section.settings(
        shared
            .into_iter()
            .map(|mut one| (one.name, one.values.remove(0))),
    )
}

/// What each of several runs is, for the top of a comparison.
pub fn overview(results: &Results) -> Option<Table> {
    let cells = |run: &Run| {
        let own = || pairs(results, run);
        [
            run.name.to_owned(),
            list(distinct(own().map(|pair| shown_source(&pair.model.source)))),
            run.manifest.settings.extraction.prompt.clone(),
            list(distinct(own().map(|pair| &pair.dataset.title))),
        ]
    };
    let table = Table::new(["Run", "Model", "Prompt", "Data"]).stacked();
    (results.runs.len() > 1).then(|| results.runs.iter().map(cells).fold(table, Table::row))
}

/// A warning, if the runs differ in more than their models.
pub fn differences(results: &Results) -> Option<String> {
    let own: Vec<_> = chosen(results)
        .filter(|one| !one.is_shared())
        .map(|one| one.name)
        .collect();
    (!own.is_empty()).then(|| {
        format!(
            "The runs differ in: {}. Any of these may explain a difference in their results. The \
             settings at the end of the page have the values.",
            list(own)
        )
    })
}

fn pairs<'r, 'a>(results: &Results<'r, 'a>, run: &Run<'r>) -> impl Iterator<Item = Pair<'a>> {
    let pairs = results.pairs.iter().map(|probed: &Probed<'a>| probed.pair);
    pairs.filter(|pair| std::ptr::eq(pair.manifest, run.manifest))
}

/// A line for each distinct description of the run's pairs.
fn lines(results: &Results, run: &Run, describe: fn(Pair) -> String) -> String {
    distinct(pairs(results, run).map(describe)).join("\n")
}

fn model(Pair { model, .. }: Pair) -> String {
    let dtype = model
        .dtype
        .map(|dtype| format!(", in {dtype}"))
        .unwrap_or_default();
    format!(
        "{}: {} at revision {:.12}{dtype}",
        model.name,
        shown_source(&model.source),
        model.revision
    )
}

fn source(Pair { dataset, .. }: Pair) -> String {
    format!("{}: {}", dataset.title, shown_source(&dataset.source))
}

/// Of an absolute path only the last part, since the rest says who and where its author is.
pub fn shown_source(source: &str) -> &str {
    let path = Path::new(source);
    let name = path.file_name().filter(|_| path.is_absolute());
    name.and_then(OsStr::to_str).unwrap_or(source)
}

/// The samples and the settings: what should be equal where models are compared.
fn chosen(results: &Results) -> impl Iterator<Item = Setting> {
    let datasets = results.datasets().map(|data| {
        Setting::new(&format!("Sample of {}", data.title), results, |run| {
            let own = pairs(results, run).find(|pair| pair.dataset.name == data.name);
            own.map_or("not in this run".into(), |Pair { dataset, .. }| {
                format!(
                    "{} questions, hash {:.12}",
                    dataset.questions, dataset.sha256
                )
            })
        })
    });
    let first = described(results.runs[0].manifest);
    let rest = first.into_iter().enumerate().map(|(index, (name, _))| {
        Setting::new(name, results, |run| {
            described(run.manifest)[index].1.clone()
        })
    });
    datasets.chain(rest)
}

fn described(manifest: &Manifest) -> Vec<(&'static str, String)> {
    let mut rows = manifest.settings.describe();
    rows.push(("Seed", manifest.seed.to_string()));
    rows.push(("truthpath", manifest.truthpath_version.clone()));
    rows
}
