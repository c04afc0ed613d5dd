//! The experiments' findings in, `report.html` out.

use truthpath_report::{Cell, Report, Section, Table};

use super::{Summary, questions, settings};
use crate::base::{Result, list};
use crate::config::Experiment;
use crate::experiments::{Findings, Results, Run};
use crate::probing::tables::Counts;
use crate::store::atomic;

/// `notices` say what is not in the results.
pub fn write(
    results: &Results,
    summary: &Summary,
    findings: &Findings,
    notices: &[String],
) -> Result<()> {
    let sections = [warnings(results, summary, notices)]
        .into_iter()
        .chain(findings.claims.section(results))
        .chain([overview(results, summary.clone())])
        .chain(findings.sections.iter().cloned())
        .chain(not_run(results))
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
    let report = Report::new("Two Pathways to Truthfulness")
        .subtitle(subtitle)
        .opening(&summary.opening.conclusion, &summary.opening.paragraphs);
    atomic::write(
        &summary.page,
        sections.fold(report, Report::section).to_html(),
    )
}

/// What a reader must know before any figure.
fn warnings(results: &Results, summary: &Summary, notices: &[String]) -> Section {
    let differences = settings::differences(results);
    let runs = settings::overview(results).into_iter();
    (summary.fallback.iter().chain(&differences).chain(notices))
        .map(|notice| without_folders(notice))
        .fold(runs.fold(Section::new(""), Section::table), Section::notice)
        .paragraph(&summary.opening.caveats)
}

/// The page gets shared, so an absolute path that an error quotes keeps only its last part.
fn without_folders(text: &str) -> String {
    let words = text.split(' ').map(|word| {
        let (before, path) = word.split_at(word.len() - word.trim_start_matches(['(', '`']).len());
        format!("{before}{}", settings::shown_source(path))
    });
    Vec::from_iter(words).join(" ")
}

fn overview(results: &Results, mut summary: Summary) -> Section {
    for row in &mut summary.results {
        row.dataset = results.title(&row.dataset);
    }
    (summary.reasons())
        .fold(Section::new("Summary"), Section::notice)
        .table(summary.table().stacked())
}

fn not_run(results: &Results) -> Option<Section> {
    let chosen = Run::experiments(results.runs);
    let mut missing = Experiment::members_of(Experiment::ALL);
    missing.retain(|one| !chosen.contains(one));
    (!missing.is_empty()).then(|| {
        Section::new("Not run").paragraph(format!(
            "These experiments were not run, so this page says nothing about their claims: {}. To add \
             some, run the study again and name them in --experiments.",
            list(missing)
        ))
    })
}

fn counts(results: &Results) -> Section {
    type Count = fn(&Counts) -> usize;
    let columns: [(&str, Count); 16] = [
        ("Bad rows", |row| row.bad_rows),
        ("Duplicates", |row| row.duplicates),
        ("Sampled", |row| row.questions),
        ("Example", |row| row.example),
        ("Too long", |row| row.too_long),
        ("No key tokens", |row| row.no_key_tokens),
        ("Empty reply", |row| row.empty_reply),
        ("Unclosed reasoning", |row| row.unclosed_reasoning),
        ("Non-finite", |row| row.non_finite),
        ("Surplus", |row| row.surplus),
        ("Probed", |row| row.probed),
        ("Cut off", |row| row.truncated),
        ("Correct", |row| row.correct),
        ("Graded by the data", |row| row.labelled),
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
                 knock out, gets an empty reply or one that never closes its reasoning, or gives a value \
                 that is not finite. A balanced sample also leaves out the surplus of the commoner grade, which \
                 still counts in the columns after Probed. A reply cut off at the token limit stays in, and is graded as it stands. Where the data marks words that are not \
                 in the text, the rule marks others in their place. tables/questions.csv has every question.",
            )
            .table(results.tables.counts.iter().map(cells).fold(Table::new(headings), Table::row))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_quoted_path_loses_its_folders() {
        let notice =
            "no PopQA (/home/ada/.cache/popqa.tsv: denied) from https://a.b/c, see tables/x";
        assert_eq!(
            super::without_folders(notice),
            "no PopQA (popqa.tsv: denied) from https://a.b/c, see tables/x"
        );
    }
}
