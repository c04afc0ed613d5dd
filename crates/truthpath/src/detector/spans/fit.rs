//! Fits a span detector once for each held-out fold. The regressions learn from the logits that the
//! probes gave to rows that they had not seen.

use truthpath_probe::detection::{Mlp, logistic};
use truthpath_probe::{CrossFit, Matrix, Params, Probe};

use super::labels::Level;
use super::measures::best_word_threshold;
use super::scorer::{Regression, WIDTHS, reply_features, sentence_features, token_features};
use super::{Logits, SpanCorpus, SpanScorer, TokenStore};
use crate::base::{Events, Result, Unit};
use crate::detector::corpus::FOLDS;

/// Bounds one layer's training matrix. Past it, the probes learn from evenly spaced rows.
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
pub fn fit(
    corpus: &SpanCorpus,
    store: &TokenStore,
    seed: u64,
    events: &Events,
) -> Result<Vec<SpanFit>> {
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
    let advance = events.counting("Fitting sentence networks".into(), Unit::Probes, FOLDS);
    let of_fold = |(held_out, layers)| {
        let layers = best_layers(&corpus.tokens, layers, held_out);
        let numbers = Vec::from_iter(layers.iter().map(|fit| fit.layer));
        let network = fit_network(&corpus.sentences, store, &numbers, held_out, seed)?;
        advance();
        stack(corpus, &layers, network, held_out)
    };
    by_fold.into_iter().enumerate().map(of_fold).collect()
}

/// The network, and its logit for each sentence.
fn fit_network(
    level: &Level,
    store: &TokenStore,
    layers: &[usize],
    held_out: usize,
    seed: u64,
) -> Result<(Mlp, Vec<f64>)> {
    let (drawn, values) = draw(level, store.sentences(layers), 2 * store.width)?;
    let labels = Vec::from_iter(drawn.iter().map(|&at| level.correct[at]));
    let (x, folds) = (
        Matrix::new(&values, 2 * store.width)?,
        level.folds.of_parts(&drawn),
    );
    let (network, validated) = Mlp::with_dropout(x, &labels, &folds, held_out, seed)?;
    let mut logits = Vec::new();
    for batch in store.sentences(layers) {
        for sentence in batch?.chunks(2 * store.width) {
            let place = drawn.binary_search(&logits.len());
            logits.push(place.map_or_else(|_| network.logit(sentence), |at| validated[at]));
        }
    }
    Ok((network, logits))
}

/// The members that are trained on, and their rows of the `batches`.
fn draw(
    level: &Level,
    batches: impl Iterator<Item = Result<Vec<f32>>>,
    width: usize,
) -> Result<(Vec<usize>, Vec<f32>)> {
    let stride = (level.owners.len() * width).div_ceil(MOST_VALUES);
    let is_drawn = |at: usize| at.is_multiple_of(stride) && level.trains[at];
    let drawn = Vec::from_iter((0..level.owners.len()).filter(|&at| is_drawn(at)));
    let (mut values, mut next) = (Vec::with_capacity(drawn.len() * width), 0..);
    for batch in batches {
        for (row, _) in (batch?.chunks(width).zip(&mut next)).filter(|(_, at)| is_drawn(*at)) {
            values.extend_from_slice(row);
        }
    }
    Ok((drawn, values))
}

fn fit_layer(tokens: &Level, store: &TokenStore, number: usize) -> Result<Vec<LayerFit>> {
    let width = store.width;
    let (drawn, values) = draw(tokens, store.layer(number), width)?;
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

fn best_layers(level: &Level, mut layers: Vec<LayerFit>, held_out: usize) -> Vec<LayerFit> {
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
    layers
}

fn stack(
    corpus: &SpanCorpus,
    layers: &[LayerFit],
    (network, read): (Mlp, Vec<f64>),
    held_out: usize,
) -> Result<SpanFit> {
    let (level, read) = (&corpus.tokens, corpus.sentences.by_reply(&read));
    let share = 1.0 / layers.len() as f64;
    let mean = |token: usize| {
        layers
            .iter()
            .map(|fit| share * fit.logits[token])
            .sum::<f64>()
    };
    let probed = Vec::from_iter((0..level.owners.len()).map(mean));

    let replies = || corpus.rows.iter().map(|row| &row.reply).zip(&read);
    let features = level.by_reply(&probed).into_iter().zip(replies());
    let features = features.flat_map(|(probed, (reply, read))| {
        token_features(probed, read, &reply.sentences, &reply.novelty, read.len())
    });
    // Regressions this small cannot learn rows by heart, so the next one reads their own logits. Those
    // of the validation fits would add the differences between the folds as noise.
    let features = Vec::from_iter(features);
    let (token, _) = regress(level, &features, WIDTHS[0], held_out)?;
    let of_tokens = token.logits(&features, WIDTHS[0]);
    let of_tokens = level.by_reply(&of_tokens);

    let features = of_tokens.iter().zip(replies());
    let features = features.flat_map(|(tokens, (reply, read))| {
        sentence_features(tokens, read, &reply.sentences, read.len())
    });
    let features = Vec::from_iter(features);
    let (sentence, _) = regress(&corpus.sentences, &features, WIDTHS[1], held_out)?;
    let of_sentences = sentence.logits(&features, WIDTHS[1]);
    let parts = || {
        of_tokens
            .iter()
            .zip(corpus.sentences.by_reply(&of_sentences))
    };

    let features = parts()
        .zip(replies())
        .flat_map(|((tokens, sentences), (reply, read))| {
            reply_features(tokens, sentences, read, &reply.novelty, read.len())
        });
    let features = Vec::from_iter(features);
    let (reply, of_replies) = if corpus.has_both_grades {
        regress(&corpus.replies, &features, WIDTHS[2], held_out)?
    } else {
        let worst = Regression::worst_sentence();
        let logits = worst.logits(&features, WIDTHS[2]);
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
    let (logits, lengths) = (Vec::from_iter(logits), read.iter().map(|own| own.len()));
    Ok(SpanFit {
        scorer: SpanScorer {
            layers: layers.iter().map(|fit| fit.layer).collect(),
            weights: weights.map(|weight| (share * weight) as f32).collect(),
            bias: layers.iter().map(|fit| share * fit.probe.bias()).sum(),
            token,
            sentence,
            reply,
            network: Some(network),
            lengths: [lengths.clone().min(), lengths.max()].map(|length| length.unwrap_or(1)),
            word_threshold: best_word_threshold(corpus, &logits, held_out),
        },
        logits,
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
