//! Mixture-of-Probes, and its two ablations.

use truthpath_probe::Matrix;

use super::pathways::Pathways;
use super::{BaseLearner, Fitted, Fitter};
use crate::base::{Result, SeededRng};
use crate::detector::features::Features;
use crate::detector::scorer::{Scorer, mix};

/// The part of the method that is replaced by random draws.
#[derive(Clone, Copy, PartialEq)]
pub enum Ablation {
    /// The gate's value is uniform noise. Only the scores then mean anything, not the scorer.
    RandomGate,
    /// Each expert trains on a random half of the rows.
    PlainExperts,
}

pub fn mixture(fitter: &mut Fitter, ablation: Option<Ablation>) -> Result<Vec<Fitted>> {
    let fit = |pathways| fit_split(pathways, ablation);
    fitter.pathways()?.iter().map(fit).collect()
}

fn fit_split(pathways: &Pathways, ablation: Option<Ablation>) -> Result<Fitted> {
    let (split, source, layer) = (pathways.split, pathways.source, pathways.layer);
    let corpus = split.corpus;
    let (mut gates, mut sides) = (pathways.gates(), pathways.q_anchored.clone());
    let mut rng = SeededRng::new("mixture", corpus.seed(), split.held_out);
    match ablation {
        Some(Ablation::RandomGate) => gates.fill_with(|| (rng.below(1000) as f64 + 0.5) / 1000.0),
        Some(Ablation::PlainExperts) => sides.fill_with(|| rng.below(2) == 0),
        None => {}
    }

    let values = corpus.layer(source, layer)?;
    let x = Matrix::new(&values, corpus.width())?;
    let mut note = pathways.note.clone();
    let mut expert = |side: bool| {
        let among: Vec<_> = sides.iter().map(|&own| own == side).collect();
        let own = split.probes(x, &corpus.labels, Some(&among));
        if own.is_err() {
            note.get_or_insert(
                "a group lacks right or wrong replies, so its expert is the plain probe".into(),
            );
        }
        let probes = own.as_ref().unwrap_or(&pathways.probes);
        BaseLearner::of_layer(split, probes, x, source, layer)
    };
    let (q, a) = (expert(true)?, expert(false)?);
    let score = |row: usize| mix(gates[row], q.logits[row], a.logits[row]);
    Ok(Fitted {
        scores: (0..gates.len()).map(score).collect(),
        scorer: Scorer::Mixture {
            gate: pathways.gate.linear.clone(),
            q_expert: q.linear,
            a_expert: a.linear,
        },
        note,
    })
}
