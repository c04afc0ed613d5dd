//! The steps that fit the methods.

use std::path::Path;

use truthpath_probe::{CrossFit, Matrix, Params};

use super::scores::{ANY_METHOD, FITS, FoldFit, Sheet};
use super::{LITERATURE, PROBE, gradient_steps, scoring_steps, transfer};
use crate::detect::corpus::{Corpus, FOLDS};
use crate::detect::evidence::TokenStat;
use crate::detect::fit::{self, Ablation, Fitted, Part, Pathways, Sweep};
use crate::experiments::controls::bag_of_words;
use crate::stages::steps::{self, Workshop};
use crate::{Error, Result};

const EVERY_FOLD: [usize; FOLDS] = [0, 1, 2, 3, 4];

pub fn without_model(shop: &mut Workshop, into: &Path) -> Result<()> {
    let mut kept = Vec::new();
    Sheet::write(shop, into, ANY_METHOD, |corpus, sheet| {
        baselines(corpus, sheet)?;
        let sweep =
            |sources: &[_], params| Sweep::all(corpus, &EVERY_FOLD, sources, &params, shop.events);
        let unscaled = sweep(&[corpus.primary()], fit::literature_params())?;
        let tuned = sweep(&corpus.sources(Part::ALL), Params::default())?;
        for (name, sweeps) in [(LITERATURE, &unscaled), (PROBE, &tuned)] {
            kept.push((
                name,
                sheet.add(name, |split| sweeps[split.held_out].single())?,
            ));
        }
        for (name, parts) in [
            ("ensemble_tokens", &[Part::Tokens][..]),
            ("ensemble_layers", &[Part::Clean]),
            ("ensemble", Part::ONE_PASS),
            ("ensemble_knockout", Part::ALL),
        ] {
            kept.push((
                name,
                sheet.add(name, |split| fit::ensemble(&tuned[split.held_out], parts))?,
            ));
        }
        let pathways = tuned
            .iter()
            .map(|sweep| Pathways::new(sweep.split, sweep.best()?.layer));
        let pathways = pathways.collect::<Result<Vec<_>>>()?;
        for (name, ablation) in [
            ("mop_random_gate", Some(Ablation::RandomGate)),
            ("mop_plain_experts", Some(Ablation::PlainExperts)),
            ("mop", None),
        ] {
            kept.push((
                name,
                sheet.add(name, |split| {
                    fit::mixture(&pathways[split.held_out], ablation)
                })?,
            ));
        }
        Ok(())
    })?;
    transfer::keep(into, &kept)
}

fn baselines(corpus: &Corpus, sheet: &mut Sheet) -> Result<()> {
    for (name, stat) in [
        ("logit_mean", TokenStat::LogitMean),
        ("logit_min", TokenStat::LogitMin),
        ("logit_max", TokenStat::LogitMax),
        ("prob_mean", TokenStat::ProbMean),
        ("prob_min", TokenStat::ProbMin),
        ("prob_max", TokenStat::ProbMax),
    ] {
        sheet.add(name, |split| Ok(fit::token_stat(split, stat)?.into()))?;
    }
    // Whether long or short replies are the better ones has to be learned.
    sheet.add("reply_length", |split| {
        Ok(fit::stack(split, &[fit::token_stat(split, TokenStat::LogLength)?])?.into())
    })?;

    let words = bag_of_words(corpus.answers.iter().map(|answer| answer.question.as_str()));
    let x = Matrix::new(&words, words.len() / corpus.labels.len())?;
    let mut params = Params::default();
    params.standardise = false;
    let fits = CrossFit::nested(x, &corpus.labels, &corpus.folds, &EVERY_FOLD, None, &params);
    sheet.add("question_words", |split| {
        let fits = fits.as_ref().map_err(Clone::clone)?;
        Ok(Fitted::unsaved(fits[split.held_out].logits(x)?, None))
    })?;
    Ok(())
}

/// Pathway Reweighting, at the layers that the tuned probes chose.
pub fn with_gradients(shop: &mut Workshop, into: &Path) -> Result<()> {
    let runner = shop.runner()?;
    let earlier = steps::read::<FoldFit>(shop.probed, &scoring_steps(shop.probed.pair)[..1], FITS)?;
    let probes = earlier
        .iter()
        .flatten()
        .flatten()
        .filter(|fit| fit.method == PROBE);
    let layers: Vec<usize> = probes.flat_map(|fit| fit.layers.clone()).collect();
    Sheet::write(shop, into, "pr", |corpus, sheet| {
        if layers.len() != FOLDS {
            return Err(Error::Untrainable("there is no probe to start from".into()));
        }
        let pathways = (0..FOLDS).map(|fold| Pathways::new(corpus.split(fold), layers[fold]));
        let pathways = pathways.collect::<Result<Vec<_>>>()?;
        let fitted = fit::reweighting(&pathways, &runner, gradient_steps(corpus.pair))?;
        sheet
            .add("pr", |split| Ok(fitted[split.held_out].clone()))
            .map(drop)
    })
}
