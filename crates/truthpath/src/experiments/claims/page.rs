//! The claims as the report's first section.

use truthpath_report::{Cell, Section, Table};

use super::{Claims, Conclusion, Judged, Stat};
use crate::config::Experiment;
use crate::experiments::Results;

impl Claims {
    pub fn section(&self, results: &Results) -> Option<Section> {
        if self.0.is_empty() {
            return None;
        }
        let mut section = Section::new("The paper's claims");
        if results.pairs.len() > 1 {
            section = section.table(self.verdicts(results, |_| true).caption("Verdicts"));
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

    /// Notes the experiment of the claims that have none yet.
    pub fn settle(&mut self, experiment: Experiment) {
        for one in &mut self.0 {
            one.experiment.get_or_insert(experiment);
        }
    }

    /// The verdicts that come from these experiments, if there are any.
    pub fn verdicts_of(&self, experiments: &[Experiment], results: &Results) -> Option<Table> {
        let is_theirs = |one: &Judged| one.experiment.is_some_and(|own| experiments.contains(&own));
        (self.0.iter().any(is_theirs)).then(|| self.verdicts(results, is_theirs))
    }

    fn by_claim(&self) -> impl Iterator<Item = &[Judged]> {
        self.0.chunk_by(|a, b| a.claim.name == b.claim.name)
    }

    /// A column for each dataset.
    fn verdicts(&self, results: &Results, is_shown: impl Fn(&Judged) -> bool) -> Table {
        let several = results.by_model().count() > 1;
        let headings = (["Claim"].into_iter().chain(several.then_some("Model")))
            .map(Cell::from)
            .chain(results.datasets().map(|data| Cell::dataset(&data.title)));
        let mut table = Table::new(headings).stacked();
        for rows in self.by_claim().filter(|rows| is_shown(&rows[0])) {
            for (index, pairs) in results.by_model().enumerate() {
                let name = &pairs[0].pair.model.name;
                let claim = (index == 0).then_some(rows[0].claim.statement);
                let model = several.then(|| Cell::from(name));
                let chosen = &pairs[0].pair.reporting().experiments;
                let was_run = rows[0].experiment.is_some_and(|own| chosen.contains(&own));
                let verdicts = results.datasets().map(|data| {
                    let is_it = |one: &&Judged| one.model == *name && one.dataset == data.name;
                    match rows.iter().find(is_it) {
                        Some(one) => verdict(one).note(winner(one).unwrap_or_default()),
                        None => Cell::from((!was_run).then_some("not run")),
                    }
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
    probe's verdict. A claim holds if both Found and Net lie clearly above no effect. It does not hold \
    if either lies wholly below. Otherwise it does not hold, or is explained by the control, only if \
    the interval also rules out a sizeable effect: 10 points for \
    a gap and 5 otherwise. Between these it is inconclusive. Claims are judged at the layer whose probe \
    has the highest AUROC. Intervals come from 1,000 resamples of subjects, and are not adjusted for the \
    number of claims. The published values are for far larger models, and most are rough readings of \
    the paper's plots.";
