//! The methods that are only compared, and cannot be saved.

use truthpath_probe::detection::mlp_logits;
use truthpath_probe::{CrossFit, Matrix, Params};

use super::ensemble::{stack, token_stat};
use super::{Fitted, Fitter};
use crate::base::{Error, Result, Unit};
use crate::detector::features::{Features, TokenStat};
use crate::probing::bag_of_words;

/// Scores that a further pass gave.
pub fn from_pass(fitter: &mut Fitter) -> Result<Vec<Fitted>> {
    let missing = || Error::Untrainable("the model has not judged its replies".into());
    let judged = fitter.from_pass.clone().ok_or_else(missing)?;
    Ok(vec![judged; fitter.held_out.len()])
}

pub fn token(fitter: &mut Fitter, stat: TokenStat) -> Result<Vec<Fitted>> {
    let fit = |split| Ok(token_stat(split, stat)?.into());
    fitter.splits().map(fit).collect()
}

/// Fitted, since either long or short replies may be the better ones.
pub fn reply_length(fitter: &mut Fitter) -> Result<Vec<Fitted>> {
    let fit = |split| Ok(stack(split, &[token_stat(split, TokenStat::LogLength)?])?.into());
    fitter.splits().map(fit).collect()
}

/// A small network in place of the tuned probe, on the same activations.
pub fn mlp(fitter: &mut Fitter) -> Result<Vec<Fitted>> {
    let (layers, corpus) = (fitter.best_layers()?, fitter.corpus);
    let task = format!("Fitting MLP probes for {}", corpus.label());
    let advance = fitter.events.counting(task, Unit::Probes, layers.len());
    let fit = |(&fold, layer)| {
        let values = corpus.layer(corpus.primary(), layer)?;
        let x = Matrix::new(&values, corpus.width())?;
        let logits = mlp_logits(x, &corpus.labels, &corpus.folds, fold, corpus.seed())?;
        advance();
        Ok(Fitted::unsaved(logits, None))
    };
    fitter.held_out.iter().zip(layers).map(fit).collect()
}

/// A probe on the question's bag of words.
pub fn words(fitter: &mut Fitter) -> Result<Vec<Fitted>> {
    let (corpus, mut params) = (fitter.corpus, Params::default());
    params.standardise = false;
    let words = bag_of_words(corpus.answers.iter().map(|answer| answer.question.as_str()));
    let x = Matrix::new(&words, words.len() / corpus.labels.len())?;
    let (labels, folds) = (&corpus.labels, &corpus.folds);
    let fits = CrossFit::nested(x, labels, folds, fitter.held_out, None, &params)?;
    let scores = |probes: &CrossFit| Ok(Fitted::unsaved(probes.logits(x)?, None));
    fits.iter().map(scores).collect()
}
