//! Whether a question's pathway can be read from its clean activation.

use std::path::Path;

use truthpath_probe::{Ranking, for_each_layer};

use super::claims::{Claim, Effect};
use super::shared::charts::{Chart, Curve};
use super::shared::refits::{self, HeldOut, Refits, cross_fit};
use super::steps::{Step, StepContext};
use super::{Findings, Procedure, Results};
use crate::base::{Error, Result, Unit};
use crate::probing::measures::{MIN_GROUP, MeasureRow, Stat, too_few};
use crate::probing::{self, Case, Probed, bytes_per_layer};
use crate::store::Pair;
use crate::store::rows::Capture;

const NAME: &str = "self_awareness";
const PATHWAY_PROBE: &str = "self_awareness_auroc";
const OWN_SCORE: &str = "probe_score_auroc";

const CLAIM: Claim = Claim {
    name: NAME,
    statement: "The activations show which pathway is in use",
    published: "AUROC 75–88 (Llama-3-8B)",
    measure: "The held-out AUROC of a probe that predicts the pathway from the clean activation, times 100.",
    control: "the AUROC of the first probe's own score for the same task",
    null: 0.5,
    in_points: true,
};

pub struct SelfAwareness;

impl Procedure for SelfAwareness {
    fn steps(&self, pair: Pair) -> Vec<Step> {
        pair.repeats()
            .map(|repeat| Step::new(format!("{NAME}-{repeat}"), repeat, fit))
            .collect()
    }

    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let mut rows = Vec::new();
        for probed in results.pairs {
            let Some(refits) = Refits::read(probed, &self.steps(probed.pair))? else {
                continue;
            };
            let n = probed.questions.len();
            for layer in 0..probed.pair.model.layers {
                let names = [PATHWAY_PROBE, OWN_SCORE, "difference"].into_iter();
                for (name, stat) in names.zip(aurocs(probed, &refits, layer)) {
                    rows.push(MeasureRow::new(probed, layer, [name, "all"], n, &stat));
                }
            }
            out.claims.judge(&CLAIM, probed, |layer| {
                Effect::new(n, aurocs(probed, &refits, layer))
            });
        }
        let curves = vec![
            Curve::solid("Pathway probe", [PATHWAY_PROBE, "all"], 0),
            Curve::dashed("The first probe's score", [OWN_SCORE, "all"], 0),
        ];
        let chart = Chart::auroc("Predicting the Pathway from Clean Activations", 0.4, curves);
        let figure = chart.lines(results, &rows).guide(
            "A second probe (solid) and the first probe's own score (dashed) each predict whether the \
             knockout will flip the first. Only solid above dashed shows that the model holds more about \
             the pathway than whether it is right.",
        );
        out.show("Self-awareness", &[], NAME, figure);
        out.table(NAME, &rows)
    }
}

fn aurocs(probed: &Probed, refits: &Refits, layer: usize) -> [Stat; 3] {
    let scores = |name| refits.rankings(name, Some(layer));
    match (scores(PATHWAY_PROBE), scores(OWN_SCORE)) {
        (Ok(probe), Ok(own)) => probe.versus(&own, &probed.bootstrap),
        (Err(why), _) | (_, Err(why)) => [(); 3].map(|()| Err(why.clone())),
    }
}

fn fit(context: &mut StepContext, into: &Path) -> Result<()> {
    let (probed, sample, repeat) = (context.probed, context.sample, context.step.repeat);
    let (pair, (site, position)) = (probed.pair, probed.pair.reading());
    let task = format!("Predicting pathways for {}", pair.label_under(repeat));
    let advance = context
        .events
        .counting(task, Unit::Layers, pair.model.layers);
    let bytes = bytes_per_layer(probed.questions.len(), pair.model.width);
    let fits = for_each_layer(pair.model.layers, bytes, |layer| {
        let mut cases = probed.cases(layer);
        cases.retain(|case| case.repeat == repeat);
        let labels: Vec<_> = cases.iter().map(Case::q_anchored).collect();
        let in_q = labels.iter().filter(|&&q| q).count();
        let fit = match in_q.min(labels.len() - in_q) {
            size if size < MIN_GROUP => Err(probed.reason(layer).unwrap_or_else(|| too_few(size))),
            _ => cross_fit(
                &sample.layer(site, Capture::Clean(position), layer)?,
                &labels,
                &probed.folds(repeat, &labels),
                &probing::params(pair),
            ),
        };
        let own = fit.clone().and_then(|fit| own_score(&cases, fit));
        advance();
        Ok::<_, Error>([
            (PATHWAY_PROBE, Some(layer), fit),
            (OWN_SCORE, Some(layer), own),
        ])
    })?;
    refits::write(into, probed, fits.into_iter().flatten())
}

/// The first probe's probability as a score for "Q-Anchored". High, low or undecided values may be
/// the ones that flip, so each fold takes the reading that does best on the other folds.
fn own_score(cases: &[Case], mut fit: HeldOut) -> Result<HeldOut, String> {
    let readings: [fn(f64) -> f64; 3] = [|p| p, |p| -p, |p| -(p - 0.5).abs()];
    let mut ranked = Vec::new();
    for read in readings {
        let scores: Vec<_> = cases.iter().map(|case| read(case.clean)).collect();
        let ranking =
            Ranking::new(&scores, &fit.labels, &fit.folds).map_err(|why| why.to_string())?;
        ranked.push((ranking, scores));
    }
    for fold in 0..=fit.folds.iter().copied().max().unwrap_or(0) {
        let outside: Vec<_> = fit
            .folds
            .iter()
            .map(|&own| f64::from(own != fold))
            .collect();
        let auroc = |one: &(Ranking, _)| one.0.auroc(&outside).unwrap_or(0.0);
        if let Some((_, best)) = ranked.iter().max_by(|a, b| auroc(a).total_cmp(&auroc(b))) {
            for index in (0..cases.len()).filter(|&index| fit.folds[index] == fold) {
                fit.scores[index] = best[index];
            }
        }
    }
    Ok(fit)
}
