//! Tables in, `figures/` and `report.html` out.

use rayon::prelude::*;
use truthpath_report::{
    AurocRow, Cell, Estimate, Figure, Group, PathwayRow, Report, Section, Table, VerdictRow,
    answer_accuracy, probe_auroc, verdict_split,
};

use super::tables::{AnswerAccuracy, Counts, Tables, VerdictSplit};
use crate::store::manifest::{DatasetEntry, Manifest, ModelEntry, Settings};
use crate::store::{Folder, atomic};
use crate::text::{duration, list};
use crate::{Experiment, Result, Summary};

pub fn write(
    folder: &Folder,
    manifest: &Manifest,
    tables: &Tables,
    summary: &Summary,
    unfinished: &[String],
) -> Result<()> {
    let page = Page { manifest, tables };
    let mut figures = Vec::new();
    for &experiment in &manifest.settings.reporting.experiments {
        figures.extend(page.figure(experiment)?.map(|figure| (experiment, figure)));
    }
    figures.par_iter().try_for_each(|(experiment, figure)| {
        let path = folder.root().join("figures").join(experiment.to_string());
        atomic::write(&path.with_extension("svg"), figure.to_svg())?;
        atomic::write(&path.with_extension("png"), figure.to_png()?)?;
        atomic::write(&path.with_extension("pdf"), figure.to_pdf()?)
    })?;
    let drawn = |wanted| {
        figures
            .iter()
            .find(|(experiment, _)| *experiment == wanted)
            .map(|(_, figure)| figure.clone())
    };

    let notices = summary
        .fallback
        .iter()
        .chain(unfinished)
        .cloned()
        .chain(summary.reasons());
    let overview = notices
        .fold(Section::new("Summary"), Section::notice)
        .table(summary.table());
    let mut report = Report::new("Two Pathways to Truthfulness")
        .subtitle(page.subtitle())
        .section(overview);
    if let Some(control) = drawn(Experiment::VerdictSplit) {
        let section = summary
            .control
            .iter()
            .fold(Section::new("Pathways and their control"), Section::notice);
        report = report.section(match drawn(Experiment::AnswerAccuracy) {
            Some(pathways) => section.side_by_side(pathways, control),
            None => section.figure(control),
        });
    }
    if let Some(figure) = drawn(Experiment::ProbeAuroc) {
        report = report.section(Section::new("Probes").figure(figure));
    }
    report = report.section(page.counts()).section(page.settings());
    atomic::write(&summary.page, report.to_html())
}

struct Page<'a> {
    manifest: &'a Manifest,
    tables: &'a Tables,
}

impl Page<'_> {
    fn figure(&self, experiment: Experiment) -> Result<Option<Figure>> {
        let note = self.data_note();
        Ok(Some(match experiment {
            Experiment::AnswerAccuracy => answer_accuracy(&self.pathway_rows(), &note)?,
            Experiment::VerdictSplit => verdict_split(&self.verdict_rows(), &note)?,
            Experiment::ProbeAuroc => probe_auroc(&self.auroc_rows(), &note)?,
            Experiment::Core | Experiment::All => return Ok(None),
        }))
    }

    fn pathway_rows(&self) -> Vec<PathwayRow> {
        let side = |row: &AnswerAccuracy| group(row.n, [row.accuracy, row.ci_low, row.ci_high]);
        let row = |[q, a]: &[AnswerAccuracy; 2]| PathwayRow {
            model: q.model.clone(),
            dataset: self.title(&q.dataset),
            layer: q.layer,
            q_anchored: side(q),
            a_anchored: side(a),
        };
        self.tables
            .answer_accuracy
            .as_chunks()
            .0
            .iter()
            .map(row)
            .collect()
    }

    fn verdict_rows(&self) -> Vec<VerdictRow> {
        let side = |row: &VerdictSplit| group(row.n, [row.accuracy, row.ci_low, row.ci_high]);
        let row = |[correct, wrong]: &[VerdictSplit; 2]| VerdictRow {
            model: correct.model.clone(),
            dataset: self.title(&correct.dataset),
            layer: correct.layer,
            said_correct: side(correct),
            said_wrong: side(wrong),
            kappa: correct.kappa,
        };
        self.tables
            .verdict_split
            .as_chunks()
            .0
            .iter()
            .map(row)
            .collect()
    }

    /// Each site and position gets a panel of its own.
    fn auroc_rows(&self) -> Vec<AurocRow> {
        let extraction = &self.manifest.settings.extraction;
        let several = extraction.sites.len() * extraction.positions.len() > 1;
        let rows = self.tables.probe_auroc.iter().map(|probe| AurocRow {
            model: if several {
                format!("{}, {}, {}", probe.model, probe.site, probe.position)
            } else {
                probe.model.clone()
            },
            dataset: self.title(&probe.dataset),
            layer: probe.layer,
            n: probe.n,
            auroc: probe.auroc,
            shuffled: None,
        });
        rows.collect()
    }

    fn title(&self, name: &str) -> String {
        let dataset = self
            .manifest
            .datasets
            .iter()
            .find(|dataset| dataset.name == name);
        dataset.map_or(name, |dataset| &dataset.title).to_owned()
    }

    fn datasets(&self) -> impl Iterator<Item = &DatasetEntry> {
        self.manifest.datasets.iter().filter(|dataset| {
            self.tables
                .counts
                .iter()
                .any(|row| row.dataset == dataset.name)
        })
    }

    fn models(&self) -> impl Iterator<Item = &ModelEntry> {
        self.manifest
            .models
            .iter()
            .filter(|model| self.tables.counts.iter().any(|row| row.model == model.name))
    }

    fn subtitle(&self) -> String {
        format!(
            "{} on {}",
            list(self.models().map(|model| &model.name)),
            list(self.datasets().map(|data| &data.title))
        )
    }

    /// Travels with each figure, so that none is mistaken for another dataset's.
    fn data_note(&self) -> String {
        let sizes = list(
            self.datasets()
                .map(|dataset| format!("{} ({})", dataset.title, dataset.questions)),
        );
        let mut note = format!("Questions: {sizes}.");
        if self
            .datasets()
            .any(|dataset| dataset.source.starts_with("starter-"))
        {
            note += " The starter set is model-written, and is not the paper's benchmarks.";
        }
        note
    }

    fn counts(&self) -> Section {
        let headings = [
            "Model",
            "Dataset",
            "Bad rows",
            "Duplicates",
            "Sampled",
            "Example",
            "Too long",
            "No key tokens",
            "Empty reply",
            "Non-finite",
            "Probed",
            "Cut off",
            "Correct",
        ];
        let cells = |row: &Counts| {
            let counts = [
                row.bad_rows,
                row.duplicates,
                row.questions,
                row.example,
                row.too_long,
                row.no_key_tokens,
                row.empty_reply,
                row.non_finite,
                row.probed,
                row.truncated,
                row.correct,
            ];
            [Cell::from(&row.model), Cell::from(self.title(&row.dataset))]
                .into_iter()
                .chain(counts.map(Cell::from))
        };
        Section::new("What was left out")
            .paragraph(
                "Bad rows and duplicates go before sampling. A sampled question is left out of probes and \
                 groups if it is one of the prompt's examples, is too long for the model, has no tokens to \
                 knock out, gets an empty reply, or gives a value that is not finite. A reply cut off at the \
                 token limit stays in, and is graded as it stands. tables/questions.csv has every question.",
            )
            .table(self.tables.counts.iter().map(cells).fold(Table::new(headings), Table::row))
    }

    fn settings(&self) -> Section {
        let manifest = self.manifest;
        let Settings {
            extraction,
            probing,
            reporting,
        } = &manifest.settings;
        let models = self.models().map(|model| {
            let dtype = model
                .dtype
                .map(|dtype| format!(", in {dtype}"))
                .unwrap_or_default();
            (
                model.name.clone(),
                format!("{} at revision {:.12}{dtype}", model.source, model.revision),
            )
        });
        let datasets = self.datasets().map(|data| {
            (
                data.title.clone(),
                format!("{}, hash {:.12}", data.source, data.sha256),
            )
        });
        let weighting = if probing.balanced {
            "balanced"
        } else {
            "unweighted"
        };
        let rest = [
            ("Prompt", extraction.prompt.clone()),
            (
                "Reply",
                format!("greedy, up to {} tokens", extraction.max_new_tokens),
            ),
            ("Grading", probing.grading.to_string()),
            (
                "Pathways read at",
                format!("{}, {}", reporting.site, reporting.position),
            ),
            ("Knockout", extraction.knockout.to_string()),
            (
                "Probes",
                format!("logistic, {} folds, {weighting} classes", probing.folds),
            ),
            ("Seed", manifest.seed.to_string()),
            ("Extraction time", duration(manifest.extract_seconds)),
            ("truthpath", manifest.truthpath_version.clone()),
        ];
        Section::new("Settings").settings(
            models
                .chain(datasets)
                .chain(rest.map(|(name, value)| (name.into(), value))),
        )
    }
}

fn group(n: usize, estimate: [Option<f64>; 3]) -> Group {
    let accuracy = match estimate {
        [Some(value), Some(low), Some(high)] => Some(Estimate { value, low, high }),
        _ => None,
    };
    Group { n, accuracy }
}
