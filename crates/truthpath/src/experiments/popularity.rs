//! How well known each pathway's subjects are.

use truthpath_report::Axis;

use super::claims::{Claim, Effect, MATCHED};
use super::shared::charts::{Chart, Curve};
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::probing::Case;
use crate::probing::measures::by_layer;

const NAME: &str = "popularity";

const CLAIM: Claim = Claim {
    name: NAME,
    statement: "Q-Anchored questions are about better-known subjects",
    published: "Q 63k, A 18k (Llama-3-8B, PopQA)",
    measure: "The mean of log10(1 + popularity) in Q minus that in A. A few subjects would decide a plain mean.",
    control: MATCHED,
    null: 0.0,
    in_points: false,
};

pub struct Popularity;

impl Procedure for Popularity {
    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let mut rows = Vec::new();
        for probed in results.pairs {
            if probed.questions.iter().all(|one| one.popularity.is_none()) {
                continue;
            }
            let popularity = |case: &Case| probed.questions[case.index].popularity;
            let logarithm = |case: &Case| Some((1.0 + popularity(case)?.max(0.0)).log10());
            rows.extend(by_layer(probed, "popularity", popularity));
            rows.extend(by_layer(probed, "log10_popularity", logarithm));
            out.claims.judge(&CLAIM, probed, |layer| {
                Effect::gap(probed, layer, logarithm)
            });
        }
        let chart = Chart {
            title: "Popularity by Pathway",
            y: Axis::new("Mean Popularity"),
            scale: 1.0,
            reference: 0.0,
            curves: Curve::pathways("popularity"),
        };
        let figure = chart
            .bars(results, &rows)
            .note("Only data with a popularity column is shown. In PopQA it is the monthly views of the subject's Wikipedia page.")
            .guide(
                "A taller bar means that a pathway's questions are about better-known subjects. Those are \
                 also answered correctly more often, so any split that follows the probe's verdict shows this gap.",
            );
        let notice = rows
            .is_empty()
            .then(|| "None of the data has a popularity column.".to_owned());
        out.show("Popularity", notice.as_slice(), NAME, figure);
        out.table(NAME, &rows)
    }
}
