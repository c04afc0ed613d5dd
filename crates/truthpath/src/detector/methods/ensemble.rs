//! The best layers' probes and the token probabilities, merged into one linear detector.

use truthpath_probe::Matrix;

use super::sweep::Sweep;
use super::{BaseLearner, Fitted, Fitter, narrow};
use crate::base::{Error, Result};
use crate::detector::corpus::Split;
use crate::detector::features::{Source, TokenStat};
use crate::detector::scorer::Linear;

/// One probe is averaged in for this many layers of the model.
const LAYERS_PER_PROBE: usize = 8;
const TOKEN_STATS: [TokenStat; 3] = [
    TokenStat::LogProbMean,
    TokenStat::LogProbMin,
    TokenStat::LogProbSum,
];

/// What an ensemble may read.
#[derive(Clone, Copy, PartialEq)]
pub enum FeatureGroup {
    Clean,
    KnockedOut,
    Tokens,
}

impl FeatureGroup {
    pub const ONE_PASS: &[Self] = &[Self::Clean, Self::Tokens];
    pub const ALL: &[Self] = &[Self::Clean, Self::KnockedOut, Self::Tokens];

    fn includes(self, source: Source) -> bool {
        source.position().is_some() && source.is_knocked_out() == (self == Self::KnockedOut)
    }
}

pub fn ensemble(fitter: &mut Fitter, groups: &[FeatureGroup]) -> Result<Vec<Fitted>> {
    let fit = |sweep| fit_split(sweep, groups);
    fitter.tuned()?.iter().map(fit).collect()
}

fn fit_split(sweep: &Sweep, groups: &[FeatureGroup]) -> Result<Fitted> {
    let (mut learners, mut note) = (Vec::new(), None);
    for &group in groups {
        match group {
            FeatureGroup::Tokens => match TOKEN_STATS.map(|stat| token_stat(sweep.split, stat)) {
                [Ok(mean), Ok(least), Ok(sum)] => learners.extend([mean, least, sum]),
                [Err(missing), ..] if groups == [group] => return Err(missing),
                _ => note = Some("the run holds no token probabilities, so it does without".into()),
            },
            _ => learners.push(best_layers(sweep, group)),
        }
    }
    Ok(Fitted {
        note,
        ..stack(sweep.split, &learners)?.into()
    })
}

/// The mean logit of the probes with the least validation loss, from any site and position.
fn best_layers(sweep: &Sweep, group: FeatureGroup) -> BaseLearner {
    let (split, corpus) = (sweep.split, sweep.split.corpus);
    let mut ranked: Vec<_> = (sweep.candidates.iter())
        .filter(|candidate| group.includes(candidate.source))
        .map(|candidate| (split.validation_loss(&candidate.learner.logits), candidate))
        .collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked.truncate(corpus.pair.model.layers.div_ceil(LAYERS_PER_PROBE));
    ranked.sort_by_key(|(_, candidate)| candidate.layer);
    let mut mean = BaseLearner::constant(0.0, corpus.labels.len());
    for (_, candidate) in &ranked {
        mean.add(1.0 / ranked.len() as f64, &candidate.learner);
    }
    mean
}

pub fn token_stat(split: Split, stat: TokenStat) -> Result<BaseLearner> {
    let answers = split.corpus.answers.iter();
    let logits: Vec<_> = answers.map(|answer| stat.of(answer)).collect();
    if !logits.iter().all(|value| value.is_finite()) {
        return Err(Error::Untrainable(
            "the run holds no token probabilities".into(),
        ));
    }
    let linear = Linear {
        tokens: [(stat, 1.0)].into(),
        ..Linear::default()
    };
    Ok(BaseLearner { linear, logits })
}

/// A tuned probe on the base learners' logits, which is linear in all that they read.
pub fn stack(split: Split, learners: &[BaseLearner]) -> Result<BaseLearner> {
    let rows = split.corpus.labels.len();
    let of_row = |row| learners.iter().map(move |learner| learner.logits[row]);
    let values = narrow(&(0..rows).flat_map(of_row).collect::<Vec<_>>());
    let x = Matrix::new(&values, learners.len())?;
    let probes = split.probes(x, &split.corpus.labels, None)?;
    let probe = &probes.probes()[split.held_out];
    let mut merged = BaseLearner::constant(probe.bias(), rows);
    for (&weight, learner) in probe.weights().iter().zip(learners) {
        merged.add(weight, learner);
    }
    merged.logits = probes.logits(x)?;
    Ok(merged)
}
