//! The experiments' findings in, `figures/` and `report.html` out.

use std::path::Path;

use rayon::prelude::*;
use truthpath_report::{Cell, Report, Section, Table};

use super::{Summary, questions, settings};
use crate::base::{Result, list};
use crate::experiments::{Findings, Results};
use crate::probing::tables::Counts;
use crate::store::atomic;

/// `notices` say what is not in the results.
pub fn write(
    into: &Path,
    results: &Results,
    summary: &Summary,
    findings: &Findings,
    notices: &[String],
) -> Result<()> {
    findings.figures.par_iter().try_for_each(|(name, figure)| {
        let path = into.join("figures").join(name);
        atomic::write(&path.with_extension("svg"), figure.to_svg())?;
        atomic::write(&path.with_extension("png"), figure.to_png()?)?;
        atomic::write(&path.with_extension("pdf"), figure.to_pdf()?)
    })?;

    let sections = [warnings(results, summary, notices)]
        .into_iter()
        .chain(findings.claims.section(results))
        .chain([overview(results, summary.clone())])
        .chain(findings.sections.iter().cloned())
        .chain([
            questions::section(results),
            counts(results),
            settings::section(results),
        ]);
    let subtitle = format!(
        "{} on {}",
        list(results.by_model().map(|pairs| &pairs[0].pair.model.name)),
        list(results.datasets().map(|data| &data.title))
    );
    let report = Report::new("Two Pathways to Truthfulness").subtitle(subtitle);
    atomic::write(
        &summary.page,
        sections.fold(report, Report::section).to_html(),
    )
}

/// What a reader must know before any figure.
fn warnings(results: &Results, summary: &Summary, notices: &[String]) -> Section {
    (summary.fallback.iter().cloned())
        .chain(settings::differences(results))
        .chain(notices.iter().cloned())
        .fold(Section::new(""), Section::notice)
}

fn overview(results: &Results, mut summary: Summary) -> Section {
    for row in &mut summary.results {
        row.dataset = results.title(&row.dataset);
    }
    (summary.reasons())
        .fold(Section::new("Summary"), Section::notice)
        .table(summary.table())
}

fn counts(results: &Results) -> Section {
    type Count = fn(&Counts) -> usize;
    let columns: [(&str, Count); 13] = [
        ("Bad rows", |row| row.bad_rows),
        ("Duplicates", |row| row.duplicates),
        ("Sampled", |row| row.questions),
        ("Example", |row| row.example),
        ("Too long", |row| row.too_long),
        ("No key tokens", |row| row.no_key_tokens),
        ("Empty reply", |row| row.empty_reply),
        ("Non-finite", |row| row.non_finite),
        ("Probed", |row| row.probed),
        ("Cut off", |row| row.truncated),
        ("Correct", |row| row.correct),
        ("Subject or property not found", |row| row.question_fallback),
        ("Exact answer not found", |row| row.answer_fallback),
    ];
    let headings = ["Model", "Dataset"]
        .into_iter()
        .chain(columns.map(|(heading, _)| heading));
    let cells = |row: &Counts| {
        let dataset = Cell::dataset(results.title(&row.dataset));
        let counts = columns.map(|(_, count)| Cell::from(count(row)));
        [Cell::from(&row.model), dataset].into_iter().chain(counts)
    };
    Section::new("What was left out")
            .paragraph(
                "Bad rows and duplicates go before sampling. A sampled question is left out of probes and \
                 groups if it is one of the prompt's examples, is too long for the model, has no tokens to \
                 knock out, gets an empty reply, or gives a value that is not finite. A reply cut off at the \
                 token limit stays in, and is graded as it stands. Where the data marks words that are not \
                 in the text, the rule marks others in their place. tables/questions.csv has every question.",
            )
            .table(results.tables.counts.iter().map(cells).fold(Table::new(headings), Table::row))
}
