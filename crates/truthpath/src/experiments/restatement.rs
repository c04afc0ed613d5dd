//! The pathways and their κ, apart for the replies that restate their subject and those that do not.

use truthpath_report::{Cell, Section, Table};

use super::{Findings, Results};
use crate::base::Result;
use crate::probing::measures::{MIN_GROUP, compare, kappa, parts};
use crate::probing::{Case, Probed};
use crate::store::table::row;

row! {
    /// One pathway at one layer, among one kind of reply.
    RestatementRow {
        model: String,
        dataset: String,
        layer: usize,
        restates_subject: bool,
        pathway: String,
        n: usize,
        accuracy: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        /// As in `verdict_split`; the same for both pathways.
        kappa: Option<f64>,
        mirror_kappa: Option<f64>,
        /// Stands in place of `kappa`.
        reason: Option<String>,
    }
}

pub fn present(results: &Results, out: &mut Findings) -> Result<()> {
    let several = results.by_model().count() > 1;
    let headings = [
        "Dataset", "Restates", "Replies", "Layer", "Q", "Q right", "A", "A right", "κ",
    ];
    let mut table = Table::new(several.then_some("Model").into_iter().chain(headings));
    let mut rows = Vec::new();
    for probed in results.pairs {
        for layer in 0..probed.pair.model.layers {
            for restates in [true, false] {
                let [q, a] = pathways(probed, layer, restates);
                let kind = probed.questions.iter();
                let replies = kind
                    .filter(|one| one.restates_subject == Some(restates))
                    .count();
                if probed.layer == Some(layer) && replies > 0 {
                    table = table.row(several.then(|| Cell::from(&q.model)).into_iter().chain([
                        Cell::dataset(&probed.pair.dataset.title),
                        Cell::from(if restates { "yes" } else { "no" }),
                        Cell::from(replies),
                        Cell::from(layer),
                        Cell::from(q.n),
                        Cell::percent(q.accuracy),
                        Cell::from(a.n),
                        Cell::percent(a.accuracy),
                        Cell::number(q.kappa, 2),
                    ]));
                }
                rows.extend([q, a]);
            }
        }
    }
    if results.pairs.iter().any(|probed| probed.layer.is_some()) {
        let section = Section::new("Replies that restate the subject").paragraph(format!(
            "A bare answer holds no subject, so once the question is blocked the model has nothing to \
             check it against. A reply such as \"The capital of Peru is Lima\" has its own copy. The \
             table gives each pathway's size and accuracy at the best layer for both kinds, and κ with \
             the probe's verdict. A cell is blank where a pathway has fewer than {MIN_GROUP} questions."
        ));
        out.sections.push(section.table(table));
    }
    out.table("restatement", &rows)
}

fn pathways(probed: &Probed, layer: usize, restates: bool) -> [RestatementRow; 2] {
    let is_member = |case: &Case| probed.questions[case.index].restates_subject == Some(restates);
    let means = compare(probed, layer, |case| {
        is_member(case).then_some(f64::from(case.correct))
    });
    let mut cases = probed.cases(layer);
    cases.retain(is_member);
    // The gap is missing where there is no probe, or a pathway is too small.
    let [plain, mirror] = [true, false].map(|said| means.gap.clone().and(kappa(&cases, said)));
    [
        ("Q", means.sizes[0], &means.q),
        ("A", means.sizes[1], &means.a),
    ]
    .map(|(pathway, n, mean)| {
        let [accuracy, ci_low, ci_high] = parts(mean);
        RestatementRow {
            model: probed.pair.model.name.clone(),
            dataset: probed.pair.dataset.name.clone(),
            layer,
            restates_subject: restates,
            pathway: pathway.into(),
            n,
            accuracy,
            ci_low,
            ci_high,
            kappa: plain.clone().ok(),
            mirror_kappa: mirror.clone().ok(),
            reason: plain.clone().err(),
        }
    })
}
