//! The steps that fit the methods.

use std::path::Path;

use truthpath_probe::{CrossFit, Matrix, Params};

use super::scores::{ANY_METHOD, FITS, FoldFit, ScoreWriter};
use super::{LITERATURE, PROBE, gradient_steps, scoring_steps, transfer};
use crate::base::{Error, Result};
use crate::detector::corpus::{Corpus, FOLDS};
use crate::detector::features::TokenStat;
use crate::detector::methods;
use crate::detector::methods::{Ablation, FeatureGroup, Fitted, Pathways, Sweep};
use crate::experiments::controls::bag_of_words;
use crate::experiments::steps;
use crate::experiments::steps::StepContext;

const EVERY_FOLD: [usize; FOLDS] = [0, 1, 2, 3, 4];

pub fn without_model(context: &mut StepContext, into: &Path) -> Result<()> {
    let mut kept = Vec::new();
    ScoreWriter::write(context, into, ANY_METHOD, |corpus, writer| {
        baselines(corpus, writer)?;
        let sweep = |sources: &[_], params| {
            Sweep::all(corpus, &EVERY_FOLD, sources, &params, context.events)
        };
        let unscaled = sweep(&[corpus.primary()], methods::literature_params())?;
        let tuned = sweep(&corpus.sources(FeatureGroup::ALL), Params::default())?;
        for (name, sweeps) in [(LITERATURE, &unscaled), (PROBE, &tuned)] {
            kept.push((
                name,
                writer.add(name, |split| sweeps[split.held_out].single())?,
            ));
        }
        for (name, parts) in [
            ("ensemble_tokens", &[FeatureGroup::Tokens][..]),
            ("ensemble_layers", &[FeatureGroup::Clean]),
            ("ensemble", FeatureGroup::ONE_PASS),
            ("ensemble_knockout", FeatureGroup::ALL),
        ] {
            kept.push((
                name,
                writer.add(name, |split| {
                    methods::ensemble(&tuned[split.held_out], parts)
                })?,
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
                writer.add(name, |split| {
                    methods::mixture(&pathways[split.held_out], ablation)
                })?,
            ));
        }
        Ok(())
    })?;
    transfer::keep(into, &kept)
}

fn baselines(corpus: &Corpus, writer: &mut ScoreWriter) -> Result<()> {
    for (name, stat) in [
        ("logit_mean", TokenStat::LogitMean),
        ("logit_min", TokenStat::LogitMin),
        ("logit_max", TokenStat::LogitMax),
        ("prob_mean", TokenStat::ProbMean),
        ("prob_min", TokenStat::ProbMin),
        ("prob_max", TokenStat::ProbMax),
    ] {
        writer.add(name, |split| Ok(methods::token_stat(split, stat)?.into()))?;
    }
    // Whether long or short replies are the better ones has to be learned.
    writer.add("reply_length", |split| {
        Ok(methods::stack(split, &[methods::token_stat(split, TokenStat::LogLength)?])?.into())
    })?;

    let words = bag_of_words(corpus.answers.iter().map(|answer| answer.question.as_str()));
    let x = Matrix::new(&words, words.len() / corpus.labels.len())?;
    let mut params = Params::default();
    params.standardise = false;
    let fits = CrossFit::nested(x, &corpus.labels, &corpus.folds, &EVERY_FOLD, None, &params);
    writer.add("question_words", |split| {
        let fits = fits.as_ref().map_err(Clone::clone)?;
        Ok(Fitted::unsaved(fits[split.held_out].logits(x)?, None))
    })?;
    Ok(())
}

/// Pathway Reweighting, at the layers that the tuned probes chose.
pub fn with_gradients(context: &mut StepContext, into: &Path) -> Result<()> {
    let loader = context.model.loader()?;
    let earlier = steps::read::<FoldFit>(
        context.probed,
        &scoring_steps(context.probed.pair)[..1],
        FITS,
    )?;
    let probes = earlier
        .iter()
        .flatten()
        .flatten()
        .filter(|fit| fit.method == PROBE);
    let layers: Vec<usize> = probes.flat_map(|fit| fit.layers.clone()).collect();
    ScoreWriter::write(context, into, "pr", |corpus, writer| {
        if layers.len() != FOLDS {
            return Err(Error::Untrainable("there is no probe to start from".into()));
        }
        let pathways = (0..FOLDS).map(|fold| Pathways::new(corpus.split(fold), layers[fold]));
        let pathways = pathways.collect::<Result<Vec<_>>>()?;
        let fitted = methods::reweighting(&pathways, &loader, gradient_steps(corpus.pair))?;
        writer
            .add("pr", |split| Ok(fitted[split.held_out].clone()))
            .map(drop)
    })
}
