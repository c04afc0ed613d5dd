//! What the experiments are given to present, and where their presentation goes.

use std::collections::BTreeSet;
use std::mem::take;
use std::path::Path;

use truthpath_report::{Figure, Section, fixed};

use super::claims::Claims;
use crate::base::{Result, either, list};
use crate::config::{Experiment, Reporting, Target};
use crate::probing::Probed;
use crate::probing::tables::Tables;
use crate::store::table::{self, Row};
use crate::store::{DatasetEntry, Manifest, Pair};

/// One of the runs that a page shows.
pub struct Run<'r> {
    /// Tells it from the others. A lone run needs none.
    pub name: &'r str,
    pub manifest: &'r Manifest,
}

impl Run<'_> {
    /// Those that any of the runs has, in the report's order.
    pub fn experiments(runs: &[Self]) -> BTreeSet<Experiment> {
        let chosen = runs
            .iter()
            .map(|run| &run.manifest.settings.reporting.experiments);
        chosen.flatten().copied().collect()
    }
}

/// The finished part of a run, or of several whose models all have different names.
pub struct Results<'r, 'a> {
    pub runs: &'r [Run<'r>],
    /// By model, then by dataset.
    pub pairs: &'r [Probed<'a>],
    pub tables: &'r Tables,
}

impl<'r, 'a> Results<'r, 'a> {
    pub fn by_model(&self) -> impl Iterator<Item = &'r [Probed<'a>]> + use<'r, 'a> {
        (self.pairs).chunk_by(|a, b| a.pair.model.name == b.pair.model.name)
    }

    /// A setting in words: its value, or the runs' values if they differ.
    pub fn setting<T: ToString>(&self, value: impl Fn(&Reporting) -> T) -> String {
        either(
            self.runs
                .iter()
                .map(|run| value(&run.manifest.settings.reporting)),
        )
    }

    /// In the order of their colours.
    pub fn datasets(&self) -> impl Iterator<Item = &DatasetEntry> {
        let all = self.pairs.iter().map(|probed| probed.pair.dataset);
        let is_first = |&(index, data): &(usize, &DatasetEntry)| {
            (self.pairs[..index].iter()).all(|earlier| earlier.pair.dataset.name != data.name)
        };
        all.enumerate().filter(is_first).map(|(_, data)| data)
    }

    pub fn colour(&self, dataset: &DatasetEntry) -> usize {
        self.datasets()
            .take_while(|d| d.name != dataset.name)
            .count()
    }

    pub fn title(&self, name: &str) -> String {
        let dataset = self.datasets().find(|dataset| dataset.name == name);
        dataset.map_or(name, |dataset| &dataset.title).to_owned()
    }

    /// A note that names a figure's data, so that a copied figure is not misread.
    pub fn data_note(&self, shows: impl Fn(&DatasetEntry) -> bool) -> String {
        let note = self.note_on_data("Pooled over", &shows);
        let of_model = |pairs: &[Probed]| {
            let balanced = pairs
                .iter()
                .filter(|one| one.is_balanced() && shows(one.pair.dataset));
            let each = Vec::from_iter(balanced.map(|probed| {
                let right = probed.graded().filter(|one| one.correct == Some(true));
                let accuracy = 100.0 * (right.count() as f64 / probed.graded().count() as f64);
                let (title, size) = (&probed.pair.dataset.title, probed.questions.len());
                format!("{title}\u{a0}{}% ({size}\u{a0}kept)", fixed(accuracy, 0))
            }));
            (!each.is_empty()).then(|| {
                format!(
                    " Real accuracy of {}: {}.",
                    pairs[0].pair.model.name,
                    list(each)
                )
            })
        };
        match String::from_iter(self.by_model().filter_map(of_model)) {
            real if real.is_empty() => note,
            real => {
                format!("{note} Replies are left out until half of each sample is right.{real}")
            }
        }
    }

    /// For the detectors, which get every reply and one seed.
    pub fn every_reply_note(&self) -> String {
        self.note_on_data("Under the first of", &|_| true)
    }

    /// Names the models whose runs lack an experiment that another run has.
    fn not_run_note(&self, experiment: Experiment) -> Option<String> {
        let lacks = |pair: &Pair| !pair.reporting().experiments.contains(&experiment);
        let lacking = self.by_model().map(|pairs| pairs[0].pair).filter(lacks);
        let names = list(lacking.map(|pair| &pair.model.name));
        (!names.is_empty()).then(|| format!("This experiment was not run for {names}."))
    }

    /// What the knockout reaches, unless it is the paper's in every run.
    pub fn target_note(&self) -> Option<String> {
        let targets = (self.runs.iter()).map(|run| &run.manifest.settings.extraction.target);
        (!targets.clone().all(Target::is_default))
            .then(|| format!("The knockout blocks {}.", either(targets)))
    }

    fn note_on_data(&self, use_of_seeds: &str, shows: &dyn Fn(&DatasetEntry) -> bool) -> String {
        let shown = Vec::from_iter(self.datasets().filter(|data| shows(data)));
        if shown.is_empty() {
            return String::new();
        }
        let sizes = shown.iter().map(|data| {
            let samples = self.pairs.iter().map(|probed| probed.pair.dataset);
            let sizes = samples
                .filter(|one| one.name == data.name)
                .map(|one| one.questions);
            format!("{} ({})", data.title, either(sizes))
        });
        let mut note = format!("Questions: {}.", list(sizes));
        let seeds = self.setting(|reporting| reporting.seeds);
        if seeds != "1" {
            note += &format!(" {use_of_seeds} {seeds} seeds.");
        }
        if let Some(target) = self.target_note() {
            note += &format!(" {target}");
        }
        if shown.iter().any(|data| data.source.starts_with("starter-")) {
            note += " The starter set is model-written, and is not the paper's benchmarks.";
        }
        note
    }
}

pub struct Findings<'a> {
    into: &'a Path,
    pub claims: Claims,
    /// The names of those written.
    pub tables: Vec<&'static str>,
    /// With the names of their files.
    pub figures: Vec<(&'static str, Figure)>,
    pub sections: Vec<Section>,
}

impl<'a> Findings<'a> {
    /// Writes every table, and collects the rest for the page.
    pub fn gather(results: &Results, into: &'a Path) -> Result<Self> {
        let mut findings = Self {
            into,
            tables: Vec::new(),
            claims: Claims::default(),
            figures: Vec::new(),
            sections: Vec::new(),
        };
        findings.table("counts", &results.tables.counts)?;
        findings.table("questions", &results.tables.questions)?;
        // The main figure has no section of its own, so its verdict waits for the next.
        let mut waiting = Vec::new();
        for experiment in Run::experiments(results.runs) {
            let first = findings.sections.len();
            if let Some(procedure) = super::procedure(experiment) {
                procedure.present(results, &mut findings)?;
            }
            findings.claims.settle(experiment);
            waiting.push(experiment);
            if first < findings.sections.len() {
                let verdicts = findings.claims.verdicts_of(&take(&mut waiting), results);
                let section = findings.sections.remove(first);
                let section = verdicts.into_iter().fold(section, Section::table);
                let lacking = results.not_run_note(experiment).into_iter();
                findings
                    .sections
                    .insert(first, lacking.fold(section, Section::notice));
            }
        }
        findings.table("claims", &findings.claims.rows())?;
        Ok(findings)
    }

    /// Writes `tables/NAME` as Parquet and CSV.
    pub fn table<R: Row>(&mut self, name: &'static str, rows: &[R]) -> Result<()> {
        self.tables.push(name);
        let path = self.into.join("tables").join(name);
        table::write_parquet(&path.with_extension("parquet"), rows)?;
        table::write_csv(&path.with_extension("csv"), rows)
    }

    /// Keeps the figure for `figures/NAME`, and gives it back for a section.
    pub fn figure(&mut self, name: &'static str, figure: Figure) -> Figure {
        self.figures.push((name, figure.clone()));
        figure
    }

    /// Adds a section of notices and one figure.
    pub fn show(&mut self, heading: &str, notices: &[String], name: &'static str, figure: Figure) {
        let section = notices.iter().fold(Section::new(heading), Section::notice);
        let figure = self.figure(name, figure);
        self.sections.push(section.figure(figure));
    }
}
