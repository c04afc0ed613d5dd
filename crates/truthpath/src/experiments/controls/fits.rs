//! The controls' own probes.

use std::collections::BTreeSet;
use std::path::Path;

use truthpath_probe::{Params, for_each_layer};

use crate::base::{Error, Result, SeededRng, Unit};
use crate::experiments::shared::refits::{self, cross_fit};
use crate::experiments::steps::StepContext;
use crate::probing::rivals::{SHUFFLES, control_layers};
use crate::probing::{self, Probed, Sample, bag_of_words, bytes_per_layer};
use crate::store::rows::Capture;

pub const KNOCKOUT_REFIT: &str = "knockout_refit_auroc";
pub const PROMPT_LAST: &str = "prompt_last_auroc";
pub const SHUFFLED: &str = "shuffled_auroc";
pub const QUESTION_WORDS: &str = "question_words_auroc";
pub const REPLY_LENGTH: &str = "reply_length_auroc";

pub fn layers(probed: &Probed) -> BTreeSet<usize> {
    let pair = probed.pair;
    control_layers(
        pair.model.layers,
        pair.reporting().control_layers,
        probed.layer,
    )
}

pub fn make(context: &mut StepContext, into: &Path) -> Result<()> {
    let (probed, sample, repeat) = (context.probed, context.sample, context.step.repeat);
    let (pair, labels) = (probed.pair, &probed.labels);
    let ((site, position), params) = (pair.reading(), probing::params(pair));
    let folds = probed.folds(repeat, labels);
    let shuffle = |number| {
        let mut rng = SeededRng::new("shuffled labels", pair.seed(repeat), number);
        let shuffled = rng.pick(labels.clone(), labels.len());
        // The real folds are balanced for the real labels, and one may lack a shuffled class.
        let folds = probed.folds(repeat, &shuffled);
        (shuffled, folds)
    };
    let shuffles: Vec<_> = (0..SHUFFLES).map(shuffle).collect();

    let mut kinds = vec![
        (KNOCKOUT_REFIT, Capture::Knockout(position), labels, &folds),
        (PROMPT_LAST, Capture::Prompt, labels, &folds),
    ];
    let clean = Capture::Clean(position);
    kinds.extend(
        shuffles
            .iter()
            .map(|(labels, folds)| (SHUFFLED, clean, labels, folds)),
    );
    let at_layer = |layer| kinds.iter().map(move |&kind| (layer, kind));
    let wanted: Vec<_> = layers(probed).into_iter().flat_map(at_layer).collect();
    let task = format!("Controls for {}", pair.label_under(repeat));
    let advance = context.events.counting(task, Unit::Probes, wanted.len());
    let bytes = bytes_per_layer(labels.len(), pair.model.width);
    let mut fits = for_each_layer(wanted.len(), bytes, |number| {
        let (layer, (name, capture, labels, folds)) = wanted[number];
        let fit = cross_fit(&sample.layer(site, capture, layer)?, labels, folds, &params);
        advance();
        Ok::<_, Error>((name, Some(layer), fit))
    })?;

    for (name, values, params) in text_features(probed, sample) {
        fits.push((name, None, cross_fit(&values, labels, &folds, &params)));
    }
    refits::write(into, probed, fits)
}

/// The controls that read no activations: each one's name, features and way of fitting.
pub fn text_features(probed: &Probed, sample: &Sample) -> [(&'static str, Vec<f32>, Params); 2] {
    let lengths = sample
        .kept()
        .map(|one| (one.reply_tokens.len() as f32).ln_1p());
    let words = bag_of_words(sample.kept().map(|one| one.question.as_str()));
    let (scaled, mut unscaled) = (probing::params(probed.pair), probing::params(probed.pair));
    // Scaling would blow up the rarest words.
    unscaled.standardise = false;
    [
        (REPLY_LENGTH, lengths.collect(), scaled),
        (QUESTION_WORDS, words, unscaled),
    ]
}
