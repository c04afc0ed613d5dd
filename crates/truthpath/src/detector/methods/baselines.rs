//! The methods that read no activations.

use truthpath_probe::{CrossFit, Matrix, Params};

use super::ensemble::{stack, token_stat};
use super::{Fitted, Fitter};
use crate::base::{Error, Result};
use crate::detector::features::TokenStat;
use crate::probing::bag_of_words;

pub fn p_true(fitter: &mut Fitter) -> Result<Vec<Fitted>> {
    let missing = || Error::Untrainable("the model has not judged its replies".into());
    let judged = fitter.p_true.clone().ok_or_else(missing)?;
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
