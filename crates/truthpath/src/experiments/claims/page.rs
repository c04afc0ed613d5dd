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
        let mut table = Table::new(headings).caption("Verdicts").stacked();
        for rows in self.by_claim() {
            for (index, of_model) in rows.chunk_by(|a, b| a.model == b.model).enumerate() {
                let claim = (index == 0).then_some(rows[0].claim.statement);
                let model = several.then(|| Cell::from(&of_model[0].model));
                let verdicts = results.datasets().map(|data| {
                    let found = of_model.iter().find(|one| one.dataset == data.name);
                    Cell::from(found.map(|one| verdict(one).note(winner(one).unwrap_or_default())))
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
        let mut table = Table::new(headings)
            .caption("Figures, with 95% intervals")
            .stacked();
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
                verdict(one).note(remarks(one).join(" ")),
                match one.layer {
                    None if one.effect.layer_by_fold => Cell::from("by fold"),
                    layer => Cell::from(layer),
                },
                q,
                a,
                shown(&one.effect.value),
                shown(&one.effect.control),
                match (one.effect.within_band_n, &one.effect.net) {
                    (Some(n), net @ Ok(_)) => shown(net).note(format!("from {n} questions")),
                    (_, net) => shown(net),
                },
            ]));
        }
        table
    }
}

fn verdict(one: &Judged) -> Cell {
    Cell::from(one.verdict.to_string()).strong()
}

/// The control's name, where it wins or is one of several.
fn winner(one: &Judged) -> Option<String> {
    (one.verdict == Conclusion::Explained || one.effect.control_name.is_some())
        .then(|| format!("Control: {}.", one.control_name()))
}

fn remarks(one: &Judged) -> Vec<String> {
    let blank = one.reason().map(|why| format!("Blank: {why}."));
    let note = (one.effect.note.as_ref()).map(|note| format!("Measured {note}."));
    [winner(one), blank, note].into_iter().flatten().collect()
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
