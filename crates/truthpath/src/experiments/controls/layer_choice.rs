//! The probe against its rivals. Each fold is scored by the candidate that does best in a
//! cross-validation of the other folds, so neither side gains from having many to choose from.

use std::path::Path;

use truthpath_probe::{Folds, Params, for_each_layer};

use super::fits::{PROMPT_LAST, QUESTION_WORDS, REPLY_LENGTH, text_features};
use crate::base::{Error, Result, Unit};
use crate::experiments::claims::Effect;
use crate::experiments::shared::refits::{self, HeldOut, Refits};
use crate::experiments::steps::{self, Step, StepContext};
use crate::probing::rivals::NestedFit;
use crate::probing::{self, Probed, Rankings, bytes_per_layer};
use crate::store::Pair;
use crate::store::rows::Capture;
use crate::store::table::{self, row};

const CHOICES: &str = "choices.parquet";
const PROBE: &str = "probe";
const RIVAL: &str = "rival";
/// Each with its name in words.
const RIVALS: [(&str, &str); 3] = [
    (PROMPT_LAST, "a probe on the prompt's last token"),
    (QUESTION_WORDS, "a probe on the question's words"),
    (REPLY_LENGTH, "a probe on the reply's length"),
];

row! {
    /// A row of [`CHOICES`]: the candidate that scores one fold for one side.
    Choice {
        probe: String,
        fold: usize,
        candidate: String,
        layer: Option<usize>,
        validation_auroc: f64,
    }
}

struct Candidate {
    name: &'static str,
    layer: Option<usize>,
    /// For each held-out fold, the AUROC on the others, from probes that never saw it.
    validation: Vec<f64>,
    /// Each question's held-out score.
    scores: Vec<f64>,
}

impl Candidate {
    /// The run's own probe at a layer, if probing has validated it along the way.
    fn stored(probed: &Probed, repeat: usize, layer: usize) -> Option<Self> {
        let (scored, place) = (&probed.repeats[repeat], probed.pair.reading());
        let mut probes = scored.probes.iter();
        let probe = probes.find(|one| (one.site, one.position) == place && one.layer == layer)?;
        let scores = scored.at(place).map(|score| *score.p_clean.get(layer)?);
        Some(Self {
            name: PROBE,
            layer: Some(layer),
            validation: Some(probe.validation_aurocs.clone()).filter(|all| !all.is_empty())?,
            scores: scores.collect::<Option<_>>()?,
        })
    }

    fn fit(
        (name, layer): (&'static str, Option<usize>),
        values: &[f32],
        labels: &[bool],
        folds: &Folds,
        params: &Params,
    ) -> truthpath_probe::Result<Self> {
        let NestedFit { validation, scores } = NestedFit::new(values, labels, folds, params)?;
        Ok(Self {
            name,
            layer,
            validation,
            scores,
        })
    }
}

pub fn steps(pair: Pair) -> Vec<Step> {
    let step = |repeat| Step::new(format!("layer_choice-{repeat}"), repeat, make);
    pair.repeats().map(step).collect()
}

fn make(context: &mut StepContext, into: &Path) -> Result<()> {
    let probed = context.probed;
    let (mut choices, mut sides) = (Vec::new(), Vec::new());
    match probed.folds(context.step.repeat, &probed.labels) {
        Ok(folds) => {
            for (side, fits) in [PROBE, RIVAL].into_iter().zip(candidates(context, &folds)?) {
                let scores = choose(side, &fits, &probed.labels, &folds, &mut choices);
                sides.push((side, None, scores));
            }
        }
        Err(why) => sides.push((PROBE, None, Err(why))),
    }
    table::write_parquet(&into.join(CHOICES), &choices)?;
    refits::write(into, probed, sides)
}

type Fits = Vec<truthpath_probe::Result<Candidate>>;

/// The probe's candidates, and its rivals'.
fn candidates(context: &StepContext, folds: &Folds) -> Result<[Fits; 2]> {
    let (probed, sample, repeat) = (context.probed, context.sample, context.step.repeat);
    let (pair, labels, layers) = (probed.pair, &probed.labels, probed.pair.model.layers);
    let ((site, position), params) = (pair.reading(), probing::params(pair));
    let kinds = [
        (PROBE, Capture::Clean(position)),
        (PROMPT_LAST, Capture::Prompt),
    ];
    let task = format!("Choosing layers for {}", pair.label_under(repeat));
    let advance = context.events.counting(task, Unit::Probes, 2 * layers);
    let bytes = bytes_per_layer(labels.len(), pair.model.width);
    let mut own = for_each_layer(2 * layers, bytes, |number| {
        let ((name, capture), layer) = (kinds[number / layers], number % layers);
        let stored = (name == PROBE).then(|| Candidate::stored(probed, repeat, layer));
        let fit = match stored.flatten() {
            Some(stored) => Ok(stored),
            None => {
                let values = sample.layer(site, capture, layer)?;
                Candidate::fit((name, Some(layer)), &values, labels, folds, &params)
            }
        };
        advance();
        Ok::<_, Error>(fit)
    })?;
    let mut rivals = own.split_off(layers);
    for (name, values, params) in text_features(probed, sample) {
        rivals.push(Candidate::fit(
            (name, None),
            &values,
            labels,
            folds,
            &params,
        ));
    }
    Ok([own, rivals])
}

/// Gives each fold the scores of its best candidate. One that could not be fitted is passed over.
fn choose(
    side: &str,
    fits: &Fits,
    labels: &[bool],
    folds: &Folds,
    choices: &mut Vec<Choice>,
) -> Result<HeldOut, String> {
    let mut chosen = Vec::new();
    for fold in 0..folds.count() {
        let fitted = fits.iter().flatten();
        let Some(best) = fitted.max_by(|a, b| a.validation[fold].total_cmp(&b.validation[fold]))
        else {
            let fault = fits.iter().find_map(|fit| fit.as_ref().err());
            return Err(fault.map(ToString::to_string).unwrap_or_default());
        };
        choices.push(Choice {
            probe: side.into(),
            fold,
            candidate: best.name.into(),
            layer: best.layer,
            validation_auroc: best.validation[fold],
        });
        chosen.push(best);
    }
    let rows = folds.by_row().iter().enumerate();
    Ok(HeldOut {
        labels: labels.to_vec(),
        folds: folds.by_row().to_vec(),
        scores: rows.map(|(row, &fold)| chosen[fold].scores[row]).collect(),
    })
}

/// The inner error says why there is no nested choice.
pub fn effect(probed: &Probed) -> Result<Result<Effect, String>> {
    let steps = steps(probed.pair);
    let choices = steps::read::<Choice>(probed, &steps, CHOICES)?;
    let Some((refits, choices)) = Refits::read(probed, &steps)?.zip(choices) else {
        return Ok(Err("it has not been computed".into()));
    };
    let wins = |name| {
        let all = choices.iter().flatten();
        all.filter(|choice| choice.candidate == name).count()
    };
    let commonest = RIVALS.into_iter().max_by_key(|&(name, _)| wins(name));
    Ok(refits.rankings(PROBE, None).and_then(|probe| {
        let rival = refits.rankings(RIVAL, None)?;
        Ok(Effect {
            layer_by_fold: true,
            ..versus(probed, &probe, &rival, commonest.map(|one| one.1))
        })
    }))
}

/// The comparison at the probe's best layer, for a run that has no nested choice.
pub fn unnested(
    probed: &Probed,
    refits: &Refits,
    layer: usize,
    why: &str,
) -> Result<Effect, String> {
    let probe = probed.rankings(probed.pair.reading(), layer)?;
    let whole = vec![1.0; probed.questions.len()];
    // A control that cannot be fitted, as when all replies are equally long, is skipped.
    let rivals = RIVALS.into_iter().filter_map(|(name, words)| {
        let at = (name == PROMPT_LAST).then_some(layer);
        let rival = refits.rankings(name, at).ok()?;
        Some((rival.auroc(&whole)?, rival, words))
    });
    let (_, rival, words) = rivals
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .ok_or("no control could be fitted")?;
    Ok(Effect {
        note: Some(format!(
            "at the probe's best layer, which favours it, since there is no nested choice: {why}"
        )),
        ..versus(probed, &probe, &rival, Some(words))
    })
}

fn versus(probed: &Probed, probe: &Rankings, rival: &Rankings, name: Option<&str>) -> Effect {
    let found = probe.versus(rival, &probed.bootstrap);
    Effect {
        control_name: name.map(Into::into),
        ..Effect::new(probed.questions.len(), found)
    }
}
