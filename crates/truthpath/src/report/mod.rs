//! What a reader gets: the summary, the tables and figures, and the page.

mod page;
mod questions;
mod settings;
mod summary;

use std::path::Path;

use crate::base::Result;
use crate::experiments::{Findings, Results, Run};
use crate::probing::Probed;
use crate::probing::tables::Tables;
pub use summary::{PairSummary, Summary};

/// Writes the tables, figures and page of these pairs. `notices` say what is not among them.
pub fn present<'a>(
    runs: &[Run],
    pairs: &[Probed],
    notices: &[String],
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
    page::write(into, &results, &summary, &findings, notices)?;
    summary.claims = findings.claims.tally();
    Ok((summary, findings))
}
