//! What the experiments are given to present, and where their presentation goes.

use std::collections::BTreeSet;
use std::path::Path;

use truthpath_report::{Figure, Section};

use super::claims::Claims;
use crate::base::{Result, either, list};
use crate::config::{Experiment, Reporting, Target};
use crate::probing::Probed;
use crate::probing::tables::Tables;
use crate::store::table::{self, Row};
use crate::store::{DatasetEntry, Manifest};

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

    /// A note for each figure that names its data, so that a copied figure is not misread.
    pub fn data_note(&self) -> String {
        self.note_on_data("Pooled over")
    }

    /// For an experiment that is not repeated.
    pub fn first_seed_note(&self) -> String {
        self.note_on_data("Under the first of")
    }

    /// What the knockout reaches, unless it is the paper's in every run.
    pub fn target_note(&self) -> Option<String> {
        let targets = (self.runs.iter()).map(|run| &run.manifest.settings.extraction.target);
        (!targets.clone().all(Target::is_default))
            .then(|| format!("The knockout blocks {}.", either(targets)))
    }

    fn note_on_data(&self, use_of_seeds: &str) -> String {
        let sizes = self.datasets().map(|data| {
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
        if self
            .datasets()
            .any(|data| data.source.starts_with("starter-"))
        {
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
        let chosen = Run::experiments(results.runs);
        for procedure in chosen.into_iter().filter_map(super::procedure) {
            procedure.present(results, &mut findings)?;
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
