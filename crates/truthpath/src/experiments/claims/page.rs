//! The claims as the report's first section.

use truthpath_report::{Cell, Section, Table};

use super::{Claims, Conclusion, Judged, Stat};
use crate::experiments::Results;

impl Claims {
    pub fn section(&self, results: &Results) -> Option<Section> {
        if self.0.is_empty() {
            return None;
        }
        let mut section = Section::new("The paper's claims");
        if results.pairs.len() > 1 {
            section = section.table(self.verdicts(results));
        }
        let meanings = self.by_claim().map(|rows| {
            let claim = rows[0].claim;
            let meaning = format!("{}\nControl: {}", claim.measure, claim.control);
            (claim.statement, meaning)
        });
        Some(
            section
                .table(self.figures(results))
                .paragraph(RULE)
                .settings(meanings),
        )
    }

    fn by_claim(&self) -> impl Iterator<Item = &[Judged]> {
        self.0.chunk_by(|a, b| a.claim.name == b.claim.name)
    }

    /// A column for each dataset.
    fn verdicts(&self, results: &Results) -> Table {
        let several = results.by_model().count() > 1;
        let headings = (["Claim"].into_iter().chain(several.then_some("Model")))
            .map(Cell::from)
            .chain(results.datasets().map(|data| Cell::dataset(&data.title)));
        let mut table = Table::new(headings).caption("Verdicts");
        for rows in self.by_claim() {
            for (index, of_model) in rows.chunk_by(|a, b| a.model == b.model).enumerate() {
                let claim = (index == 0).then_some(rows[0].claim.statement);
                let model = several.then(|| Cell::from(&of_model[0].model));
                let verdicts = results.datasets().map(|data| {
                    let found = of_model.iter().find(|one| one.dataset == data.name);
                    Cell::from(found.map(verdict))
                });
                table = table.row([Cell::from(claim)].into_iter().chain(model).chain(verdicts));
            }
        }
        table
    }

    fn figures(&self, results: &Results) -> Table {
        let several = results.by_model().count() > 1;
        let rest = [
            "Dataset", "Verdict", "Layer", "Q", "A", "Found", "Control", "Net",
        ];
        let headings = several.then_some("Model").into_iter().chain(rest);
        let mut table = Table::new(headings).caption("Figures, with 95% intervals");
        for (index, one) in self.by_claim().flat_map(|rows| rows.iter().enumerate()) {
            if index == 0 {
                let (statement, published) = (one.claim.statement, one.claim.published);
                table = table.subheading(format!("{statement}. Published: {published}."));
            }
            let (scale, decimals) = if one.claim.in_points {
                (100.0, 1)
            } else {
                (1.0, 2)
            };
            let shown = |stat: &Stat| match stat {
                Ok(found) => Cell::interval(
                    [found.value, found.low, found.high].map(|v| scale * v),
                    decimals,
                ),
                Err(_) => Cell::blank(),
            };
            let [q, a] =
                (one.effect.pathways).map(|mean| Cell::number(mean.map(|v| scale * v), decimals));
            let model = several.then(|| Cell::from(&one.model));
            table = table.row(model.into_iter().chain([
                Cell::dataset(results.title(&one.dataset)),
                verdict(one),
                Cell::from(one.layer),
                q,
                a,
                shown(&one.effect.value),
                shown(&one.effect.control),
                shown(&one.effect.net),
            ]));
        }
        table
    }
}

fn verdict(one: &Judged) -> Cell {
    let cell = Cell::from(one.verdict.to_string());
    match one.verdict {
        Conclusion::Holds => cell.strong(),
        _ => cell,
    }
}

const RULE: &str = "Found is what the paper measures, Control is what a simpler cause would give, and \
    Net is what remains. For a gap between the pathways, Net is the gap among questions about which the \
    probe was equally sure; if the pathways hardly overlap there, the claim cannot be told from the \
    probe's verdict. A claim holds if both Found and Net lie clearly above no effect. It does not hold, \
    or is explained by the control, only if the interval also rules out a sizeable effect: 10 points for \
    a gap and 5 otherwise. Between these it is inconclusive. Claims are judged at the layer whose probe \
    has the highest AUROC. Intervals come from 1,000 resamples of subjects, and are not adjusted for the \
    number of claims. The published values are for far larger models, and most are rough readings of \
    the paper's plots.";
