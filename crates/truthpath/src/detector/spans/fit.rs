//! Fits a span detector once for each held-out fold. The regressions learn from the logits that the
//! probes gave to rows that they had not seen.

use truthpath_probe::detection::logistic;
use truthpath_probe::{CrossFit, Matrix, Params, Probe};

use super::labels::Level;
use super::scorer::{Regression, WIDTHS, reply_features, sentence_features, token_features};
use super::{Logits, SpanCorpus, SpanScorer, TokenStore};
use crate::base::{Events, Result, Unit};
use crate::detector::corpus::FOLDS;

/// Bounds one layer's training matrix. Past it, the probes learn from evenly spaced tokens.
const MOST_VALUES: usize = 128 << 20;
/// Neighbouring tokens are much alike, so the probes need far more regularising than their number
/// suggests.
const STRENGTHS: [f64; 5] = [3e-5, 1e-4, 3e-4, 1e-3, 1e-2];
const LAYERS_KEPT: usize = 3;

/// A detector that never saw one fold, with its logits for every reply. Those of the other folds
/// are validation scores.
pub struct SpanFit {
    pub scorer: SpanScorer,
    pub logits: Vec<Logits>,
}

struct LayerFit {
    layer: usize,
    probe: Probe,
    /// One for each token.
    logits: Vec<f64>,
}

/// One for each held-out fold.
pub fn fit(corpus: &SpanCorpus, store: &TokenStore, events: &Events) -> Result<Vec<SpanFit>> {
    let advance = events.counting(
        "Fitting token probes".into(),
        Unit::Layers,
        store.layers.len(),
    );
    let mut by_fold = Vec::from_iter((0..FOLDS).map(|_| Vec::new()));
    for number in 0..store.layers.len() {
        for (fits, fit) in by_fold
            .iter_mut()
            .zip(fit_layer(&corpus.tokens, store, number)?)
        {
            fits.push(fit);
        }
        advance();
    }
    let stacked = by_fold.into_iter().enumerate();
    stacked
        .map(|(fold, layers)| stack(corpus, layers, fold))
        .collect()
}

fn fit_layer(tokens: &Level, store: &TokenStore, number: usize) -> Result<Vec<LayerFit>> {
    let (width, count) = (store.width, tokens.owners.len());
    let stride = (count * width).div_ceil(MOST_VALUES);
    let is_drawn = |token: usize| token.is_multiple_of(stride) && tokens.trains[token];
    let drawn = Vec::from_iter((0..count).filter(|&token| is_drawn(token)));

    let (mut values, mut next) = (Vec::with_capacity(drawn.len() * width), 0..);
    for batch in store.layer(number) {
        for (row, _) in (batch?.chunks(width).zip(&mut next)).filter(|(_, token)| is_drawn(*token))
        {
            values.extend_from_slice(row);
        }
    }
    let mut params = Params::default();
    params.strengths = STRENGTHS.into();
    let labels = Vec::from_iter(drawn.iter().map(|&token| tokens.correct[token]));
    let (folds, held_out) = (tokens.folds.of_parts(&drawn), Vec::from_iter(0..FOLDS));
    let fits = CrossFit::nested(
        Matrix::new(&values, width)?,
        &labels,
        &folds,
        &held_out,
        None,
        &params,
    )?;
    drop(values);

    let (mut logits, mut start) = (vec![Vec::new(); FOLDS], 0);
    for batch in store.layer(number) {
        let batch = batch?;
        let x = Matrix::new(&batch, width)?;
        let folds = tokens
            .folds
            .of_parts(&Vec::from_iter(start..start + x.rows()));
        for (logits, fit) in logits.iter_mut().zip(&fits) {
            logits.extend(fit.logits_of(x, &folds)?);
        }
        start += x.rows();
    }
    let of_fold = |(fold, logits): (usize, _)| LayerFit {
        layer: store.layers[number],
        probe: fits[fold].probes()[fold].clone(),
        logits,
    };
    Ok(logits.into_iter().enumerate().map(of_fold).collect())
}

fn stack(corpus: &SpanCorpus, mut layers: Vec<LayerFit>, held_out: usize) -> Result<SpanFit> {
    let level = &corpus.tokens;
    let loss = |fit: &LayerFit| -> f64 {
        let validating = (0..fit.logits.len())
            .filter(|&token| level.trains[token] && level.folds.of(token) != held_out);
        let sign = |token: usize| if level.correct[token] { 1.0 } else { -1.0 };
        validating
            .map(|token| -logistic(sign(token) * fit.logits[token]).ln())
            .sum()
    };
    let mut ranked = Vec::from_iter(layers.drain(..).map(|fit| (loss(&fit), fit)));
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    layers.extend(ranked.into_iter().take(LAYERS_KEPT).map(|(_, fit)| fit));
    layers.sort_by_key(|fit| fit.layer);
    let share = 1.0 / layers.len() as f64;
    let mean = |token: usize| {
        layers
            .iter()
            .map(|fit| share * fit.logits[token])
            .sum::<f64>()
    };
    let probed = Vec::from_iter((0..level.owners.len()).map(mean));

    let replies = || corpus.rows.iter().map(|row| &row.reply);
    let features = level.by_reply(&probed).into_iter().zip(replies());
    let features = features
        .flat_map(|(probed, reply)| token_features(probed, &reply.sentences, &reply.novelty));
    // Regressions this small cannot learn rows by heart, so the next one reads their own logits. Those
    // of the validation fits would add the differences between the folds as noise.
    let features = Vec::from_iter(features);
    let (token, _) = regress(level, &features, WIDTHS[0], held_out)?;
    let of_tokens = token.logits(&features);
    let of_tokens = level.by_reply(&of_tokens);

    let features = of_tokens.iter().zip(replies());
    let features = features.flat_map(|(tokens, reply)| sentence_features(tokens, &reply.sentences));
    let features = Vec::from_iter(features);
    let (sentence, _) = regress(&corpus.sentences, &features, WIDTHS[1], held_out)?;
    let of_sentences = sentence.logits(&features);
    let parts = || {
        of_tokens
            .iter()
            .zip(corpus.sentences.by_reply(&of_sentences))
    };

    let features = parts()
        .zip(replies())
        .flat_map(|((tokens, sentences), reply)| reply_features(tokens, sentences, &reply.novelty));
    let features = Vec::from_iter(features);
    let (reply, of_replies) = if corpus.has_both_grades {
        regress(&corpus.replies, &features, WIDTHS[2], held_out)?
    } else {
        let worst = Regression::worst_sentence();
        let logits = worst.logits(&features);
        (worst, logits)
    };

    let weights = layers.iter().flat_map(|fit| fit.probe.weights());
    let logits = parts()
        .zip(of_replies)
        .map(|((tokens, sentences), reply)| Logits {
            tokens: tokens.to_vec(),
            sentences: sentences.to_vec(),
            reply,
        });
    Ok(SpanFit {
        scorer: SpanScorer {
            layers: layers.iter().map(|fit| fit.layer).collect(),
            weights: weights.map(|weight| (share * weight) as f32).collect(),
            bias: layers.iter().map(|fit| share * fit.probe.bias()).sum(),
            token,
            sentence,
            reply,
        },
        logits: logits.collect(),
    })
}

/// A tuned logistic regression, and a logit for each of the level's members from a fit without its fold.
fn regress(
    level: &Level,
    features: &[f32],
    width: usize,
    held_out: usize,
) -> Result<(Regression, Vec<f64>)> {
    let (x, params) = (Matrix::new(features, width)?, Params::default());
    let among = Some(&level.trains[..]);
    let fit =
        CrossFit::nested(x, &level.correct, &level.folds, &[held_out], among, &params)?.remove(0);
    let probe = &fit.probes()[held_out];
    let regression = Regression {
        bias: probe.bias(),
        weights: probe.weights().to_vec(),
    };
    Ok((regression, fit.logits(x)?))
}
