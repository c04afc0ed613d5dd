//! A run's headline figures.

use std::fmt;
use std::path::PathBuf;

use truthpath_report::{Cell, Table, printable};

use super::opening::Opening;
use crate::probing::tables::{Counts, Tables};
use crate::probing::{Probed, agreement};

/// A finished run in brief. Its `Display` is the summary for a terminal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The run's `report.html`.
    pub page: PathBuf,
    /// One for each model on each dataset.
    pub results: Vec<PairSummary>,
    /// For each model, in words, whether its pathways are more than its probes' verdicts.
    pub control: Vec<String>,
    /// In words, how many of the paper's claims got each verdict, if any was judged.
    pub claims: Option<String>,
    /// Why the results are on the study's stand-in data, if they are.
    pub fallback: Option<String>,
    pub(super) opening: Opening,
}

/// One model on one dataset. Accuracies run from 0 to 1.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PairSummary {
    /// The model's name in the tables.
    pub model: String,
    /// The dataset's name in the tables.
    pub dataset: String,
    /// How many questions were sampled.
    pub questions: usize,
    /// How many of them were not left out. In a balanced sample, half of these are right.
    pub probed: usize,
    /// The share of all graded replies that are right, in the sample or not.
    pub accuracy: Option<f64>,
    /// The layer with the first seed's highest AUROC, to which the figures below belong. It is picked after
    /// looking, so its AUROC leans high.
    pub layer: Option<usize>,
    /// That layer's held-out AUROC.
    pub auroc: Option<f64>,
    /// The model's accuracy on Q-Anchored questions, if there are enough.
    pub q_accuracy: Option<f64>,
    /// The same on A-Anchored questions.
    pub a_accuracy: Option<f64>,
    /// Cohen's κ between "Q-Anchored" and "the probe said correct".
    pub kappa: Option<f64>,
    /// Why no layer has a probe, if none has.
    pub reason: Option<String>,
    /// Why a pathway's accuracy or κ is missing at that layer, if one is.
    missing: Option<String>,
}

impl Summary {
    pub(crate) fn table(&self) -> Table {
        let headings = [
            "Model", "Dataset", "Probed", "Right", "Layer", "AUROC", "Q right", "A right", "κ",
        ];
        let table = Table::new(headings).caption(
            "Right: of all replies. Q and A right: of the probed, at the best layer (picked after looking, so its AUROC leans high)",
        );
        self.results.iter().fold(table, |table, row| {
            table.row([
                Cell::from(&row.model),
                Cell::dataset(&row.dataset),
                Cell::from(row.probed),
                Cell::percent(row.accuracy),
                Cell::from(row.layer),
                Cell::number(row.auroc, 3),
                Cell::percent(row.q_accuracy),
                Cell::percent(row.a_accuracy),
                Cell::number(row.kappa, 2),
            ])
        })
    }

    /// Why some cells of the table are blank.
    pub(crate) fn reasons(&self) -> impl Iterator<Item = String> {
        self.results.iter().filter_map(|row| {
            let pair = format!("{} on {}", row.model, row.dataset);
            let no_probe = (row.reason.as_ref()).map(|why| format!("No probe for {pair}: {why}."));
            no_probe.or_else(|| Some(format!("Blank for {pair}: {}.", row.missing.as_ref()?)))
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let opening = &self.opening;
        for line in self.fallback.iter().chain(&opening.paragraphs) {
            writeln!(f, "{}", printable(line))?;
        }
        write!(f, "\n{}", self.table().to_text())?;
        // Few lines, and the conclusion last: the end is what stays in view.
        let caveats = Vec::from_iter(self.reasons().chain([opening.caveats.clone()]));
        writeln!(f, "{}", printable(&caveats.join(" ")))?;
        if let Some(claims) = &self.claims {
            writeln!(f, "{}", format!("{} {claims}", opening.conclusion).trim())?;
        }
        write!(f, "Report: {}", printable(&self.page.display().to_string()))
    }
}

pub fn summarise(pairs: &[Probed], tables: &Tables, page: PathBuf) -> Summary {
    let results = pairs.iter().zip(&tables.counts);
    Summary {
        page,
        results: results
            .map(|(probed, counts)| headline(probed, counts, tables))
            .collect(),
        control: agreement::sentences(tables),
        claims: None,
        opening: Opening::default(),
        fallback: pairs
            .iter()
            .find_map(|one| one.pair.manifest.fallback.clone()),
    }
}

fn headline(probed: &Probed, counts: &Counts, tables: &Tables) -> PairSummary {
    let ours = |model: &str, dataset: &str| model == counts.model && dataset == counts.dataset;
    let (layer, place) = (probed.layer, probed.pair.reading());
    let rankings = layer.and_then(|layer| probed.rankings(place, layer).ok());
    let auroc = rankings.and_then(|scores| scores.auroc(&vec![1.0; counts.probed]));
    let at = tables
        .answer_accuracy
        .iter()
        .position(|row| ours(&row.model, &row.dataset) && Some(row.layer) == layer);
    PairSummary {
        model: counts.model.clone(),
        dataset: counts.dataset.clone(),
        questions: counts.questions,
        probed: counts.probed,
        accuracy: counts.accuracy,
        layer,
        auroc,
        q_accuracy: at.and_then(|q| tables.answer_accuracy[q].accuracy),
        a_accuracy: at.and_then(|q| tables.answer_accuracy[q + 1].accuracy),
        kappa: at.and_then(|row| tables.verdict_split[row].kappa),
        reason: probed.reason(0).filter(|_| layer.is_none()),
        missing: at.and_then(|row| tables.verdict_split[row].reason.clone()),
    }
}
