//! The experiments' findings in, `figures/` and `report.html` out.

use rayon::prelude::*;
use truthpath_report::{Cell, Report, Section, Table};

use super::tables::Counts;
use crate::Result;
use crate::experiments::{Findings, Results};
use crate::store::manifest::Settings;
use crate::store::{Folder, atomic};
use crate::text::{duration, list};

pub fn write(
    folder: &Folder,
    results: &Results,
    findings: &Findings,
    unfinished: &[String],
) -> Result<()> {
    findings.figures.par_iter().try_for_each(|(name, figure)| {
        let path = folder.root().join("figures").join(name);
        atomic::write(&path.with_extension("svg"), figure.to_svg())?;
        atomic::write(&path.with_extension("png"), figure.to_png()?)?;
        atomic::write(&path.with_extension("pdf"), figure.to_pdf()?)
    })?;

    let summary = results.summary;
    let notices = summary.fallback.iter().chain(unfinished).cloned();
    let overview = notices
        .chain(summary.reasons())
        .fold(Section::new("Summary"), Section::notice)
        .table(summary.table());
    let sections = (findings.claims.section(results).into_iter())
        .chain([overview])
        .chain(findings.sections.iter().cloned())
        .chain([counts(results), settings(results)]);
    let subtitle = format!(
        "{} on {}",
        list(results.models().map(|model| &model.name)),
        list(results.datasets().map(|data| &data.title))
    );
    let report = Report::new("Two Pathways to Truthfulness").subtitle(subtitle);
    atomic::write(
        &summary.page,
        sections.fold(report, Report::section).to_html(),
    )
}

fn counts(results: &Results) -> Section {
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
        "Subject or property not found",
        "Exact answer not found",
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
            row.question_fallback,
            row.answer_fallback,
        ];
        [
            Cell::from(&row.model),
            Cell::from(results.title(&row.dataset)),
        ]
        .into_iter()
        .chain(counts.map(Cell::from))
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

fn settings(results: &Results) -> Section {
    let manifest = results.manifest;
    let Settings {
        extraction,
        probing,
        reporting,
    } = &manifest.settings;
    let models = results.models().map(|model| {
        let dtype = model
            .dtype
            .map(|dtype| format!(", in {dtype}"))
            .unwrap_or_default();
        (
            model.name.clone(),
            format!("{} at revision {:.12}{dtype}", model.source, model.revision),
        )
    });
    let datasets = results.datasets().map(|data| {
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
        ("Repeats of folds and draws", reporting.seeds.to_string()),
        ("Extraction time", duration(manifest.extract_seconds)),
        ("truthpath", manifest.truthpath_version.clone()),
    ];
    Section::new("Settings").settings(
        models
            .chain(datasets)
            .chain(rest.map(|(name, value)| (name.into(), value))),
    )
}
