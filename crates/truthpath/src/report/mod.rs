//! What a reader gets: the summary, the tables and figures, and the page.

mod figures;
mod opening;
mod page;
mod questions;
mod settings;
mod summary;

use std::path::Path;

use crate::base::Result;
use crate::experiments::{Findings, Results, Run};
use crate::probing::Probed;
use crate::probing::tables::Tables;
pub use figures::FigureStyle;
pub use summary::{PairSummary, Summary};

/// Writes the tables, figures and page of these pairs. `notices` say what is not among them.
pub fn present<'a>(
    runs: &[Run],
    pairs: &[Probed],
    notices: &[String],
    style: FigureStyle,
    into: &'a Path,
) -> Result<(Summary, Findings<'a>)> {
    let tables = Tables::new(pairs);
    let mut summary = summary::summarise(pairs, &tables, into.join("report.html"));
    let results = Results {
        runs,
        pairs,
        tables: &tables,
    };
    let findings = Findings::gather(&results, into)?;
    summary.claims = findings.claims.tally();
    summary.opening = opening::Opening::new(&results, &summary.results, &findings.claims);
    style.write(into, &findings.figures)?;
    page::write(&results, &summary, &findings, notices)?;
    Ok((summary, findings))
}
