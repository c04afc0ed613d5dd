//! Reads a sample of the replies again, with a direction added to the activation that is probed.

use std::path::Path;

use truthpath_extract::{Edit, Input, Read, Vectors};

use crate::base::{Result, SeededRng, Unit};
use crate::experiments::steps::StepContext;
use crate::inference::passes::reply_as_read;
use crate::store::table::{self, row};

pub const PUSHES: &str = "pushes.parquet";
/// The direction of each variant, and its sign.
pub const VARIANTS: [(&str, f64); 5] = [
    ("none", 0.0),
    ("probe", 1.0),
    ("probe", -1.0),
    ("random", 1.0),
    ("random", -1.0),
];

row! {
    /// A row of [`PUSHES`]: one question under one of the [`VARIANTS`].
    Pushed {
        row: usize,
        id: String,
        layer: usize,
        direction: String,
        /// The length that was added. It is negative where the direction was subtracted.
        push: f64,
        /// The probability of "correct" from the probe of `layer`, and from those of the later layers.
        p: Vec<Option<f64>>,
        /// Of the whole reply.
        log_prob: Option<f64>,
    }
}

pub fn make(context: &mut StepContext, into: &Path) -> Result<()> {
    let (probed, sample, events) = (context.probed, context.sample, context.events);
    let (pair, (site, position)) = (probed.pair, probed.pair.reading());
    let later = probed.layer.unwrap_or(pair.model.layers)..pair.model.layers;
    let probes = later.clone().map(|layer| probed.weights(0, layer));
    let probes = probes.collect::<Result<Vec<_>>>()?;
    let Some(Some(own)) = probes.first() else {
        return table::write_parquet::<Pushed>(&into.join(PUSHES), &[]);
    };
    let (layer, loader) = (later.start, context.model.loader()?);
    let (mut model, tokenizer) = (loader.model()?, loader.checkpoint.tokenizer()?);

    let all = (0..probed.questions.len()).collect();
    let indices =
        SeededRng::new("steering", pair.seed(0), 0).pick(all, pair.reporting().gradient_sample);
    let mut texts = Vec::new();
    for &index in &indices {
        let answer = &sample.answers[probed.questions[index].row];
        let ids = [&answer.prompt_tokens[..], &answer.reply_tokens].concat();
        // From the token that predicts the reply's first, to its last.
        let span = answer.prompt_tokens.len() as isize - 1..ids.len() as isize;
        let probed_at = span.start + reply_as_read(answer, position, &tokenizer)?.len() as isize;
        texts.push((
            Input::ids(ids).positions([span.start, span.end - 1, probed_at]),
            span,
        ));
    }
    let task = format!("Steering {}", pair.label());
    let mut read = |inputs: Vec<Input>, before: usize| {
        let read = Read::default().sites([site]).layers(later.clone()).scored();
        let found = model.activations(inputs, read).watched(|done| {
            events.progress(
                &task,
                Unit::Texts,
                before + done,
                VARIANTS.len() * texts.len(),
            );
            Ok(())
        });
        found.all()
    };

    let clean = read(texts.iter().map(|text| text.0.clone()).collect(), 0)?;
    let length = spread(&Vec::from_iter(
        clean.iter().filter_map(|one| one.get(site, layer)),
    ));
    let fold = |index| probed.fold(0, index).unwrap_or(0);
    let mut inputs = Vec::new();
    for (&index, (text, span)) in indices.iter().zip(&texts) {
        let mut rng = SeededRng::new(
            "random direction",
            pair.seed(0),
            probed.questions[index].row,
        );
        let random = Vec::from_iter((0..pair.model.width).map(|_| [-1.0, 1.0][rng.below(2)]));
        for &(name, sign) in &VARIANTS[1..] {
            let direction = if name == "probe" {
                own.direction(fold(index))
            } else {
                &random
            };
            let edit = Edit::add(scaled(direction, sign * length), layer);
            inputs.push(
                text.clone()
                    .edits([edit.site(site).positions(span.clone())]),
            );
        }
    }
    let pushed = read(inputs, texts.len())?;

    let mut rows = Vec::new();
    for ((&index, clean), pushed) in indices
        .iter()
        .zip(&clean)
        .zip(pushed.chunks(VARIANTS.len() - 1))
    {
        let row = |(found, (direction, sign)): (&Vectors, (&str, f64))| {
            let p = later.clone().zip(&probes).map(|(layer, probe)| {
                let p = probe
                    .as_ref()?
                    .probability(fold(index), found.get(site, layer)?);
                p.is_finite().then_some(p)
            });
            let log_prob: f64 = found.scores.iter().map(|it| f64::from(it.log_prob)).sum();
            Pushed {
                row: probed.questions[index].row,
                id: probed.questions[index].id.clone(),
                layer,
                direction: direction.into(),
                push: sign * length,
                p: p.collect(),
                log_prob: log_prob.is_finite().then_some(log_prob),
            }
        };
        rows.extend(std::iter::once(clean).chain(pushed).zip(VARIANTS).map(row));
    }
    table::write_parquet(&into.join(PUSHES), &rows)
}

/// The root of the vectors' mean squared distance from their mean.
fn spread(vectors: &[&[f32]]) -> f64 {
    let count = vectors.len() as f64;
    let variance = |at: usize| {
        let values = vectors.iter().map(|vector| f64::from(vector[at]));
        let mean = values.clone().sum::<f64>() / count;
        values.map(|value| (value - mean).powi(2)).sum::<f64>() / count
    };
    (0..vectors.first().map_or(0, |first| first.len()))
        .map(variance)
        .sum::<f64>()
        .sqrt()
}

/// A direction without a length, as of a probe that learnt nothing, stays 0.
fn scaled(direction: &[f32], length: f64) -> Vec<f32> {
    let values = direction.iter().copied().map(f64::from);
    let own = values
        .clone()
        .map(|value| value * value)
        .sum::<f64>()
        .sqrt();
    values
        .map(|value| (value * length / own.max(f64::MIN_POSITIVE)) as f32)
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn lengths_match_arithmetic_by_hand() {
        assert_eq!(super::spread(&[&[1.0, 10.0], &[7.0, 2.0]]), 5.0);
        assert_eq!(super::scaled(&[3.0, 4.0], -10.0), [-6.0, -8.0]);
    }
}
