//! The probe's gradients on attention to the exact tokens, for a sample of the questions.

use std::ops::Range;
use std::path::Path;

use truthpath_extract::{Intervention, Reading, Readout, Request};

use crate::base::{Result, SeededRng, Unit};
use crate::experiments::steps::StepContext;
use crate::inference::passes::reply_as_read;
use crate::store::table::{self, row};

pub const SALIENCY: &str = "saliency.parquet";

row! {
    /// A row of [`SALIENCY`]. Each saliency is a sum over edges, and a mean over heads and over the
    /// layers up to the probe's; null if it is not finite.
    QuestionSaliency {
        row: usize,
        id: String,
        layer: usize,
        correct: bool,
        /// The probe's probability of "correct" in the pass that was differentiated.
        p: Option<f64>,
        loss_to_answer: Option<f64>,
        loss_to_all: Option<f64>,
        logit_to_answer: Option<f64>,
        logit_to_all: Option<f64>,
    }
}

/// Writes the saliency of the questions at these places of the sample.
pub fn make(context: &mut StepContext, into: &Path, places: Range<usize>) -> Result<()> {
    let (probed, sample, events) = (context.probed, context.sample, context.events);
    let (pair, (site, position)) = (probed.pair, probed.pair.reading());
    let all = (0..probed.questions.len()).collect();
    let mut indices = SeededRng::new("saliency", pair.seed(0), 0).pick(all, places.end);
    let indices = indices.split_off(places.start.min(indices.len()));
    let layer = probed.layer.filter(|_| !indices.is_empty());
    let weights = layer.map(|layer| probed.weights(0, layer)).transpose()?;
    let Some((layer, weights)) = layer.zip(weights.flatten()) else {
        return table::write_parquet::<QuestionSaliency>(&into.join(SALIENCY), &[]);
    };

    let (engine, tokenizer) = context.model.engine(layer + 1)?;
    let task = format!("Gradients for {}", pair.label());
    let total = pair.reporting().gradient_sample.min(probed.questions.len());
    events.progress(&task, Unit::Questions, places.start, total);
    let (mut requests, mut readings, mut asked) = (Vec::new(), Vec::new(), Vec::new());
    for index in indices {
        let answer = &sample.answers[probed.questions[index].row];
        let fold = probed.fold(0, index).unwrap_or(0);
        let reply = reply_as_read(answer, position, tokenizer)?;
        let readout = Readout::new(site, layer, 0, weights.direction(fold).to_vec());
        let unchanged = Intervention::scale(answer.key_positions.clone(), Vec::new());
        let last = answer.prompt_tokens.len() + reply.len() - 1;
        readings.push(Reading::new(
            vec![last],
            vec![unchanged.differentiate(readout)],
        ));
        requests.push(Request::given(answer.prompt_tokens.clone(), reply.to_vec()));
        asked.push((index, fold, answer));
    }

    let mut rows = Vec::new();
    for ((index, fold, answer), outcome) in
        asked.into_iter().zip(engine.run(&requests, &mut readings)?)
    {
        let correct = probed.labels[index];
        let activation = outcome
            .clean
            .get(site, 0)
            .and_then(|layers| layers.chunks(pair.model.width).nth(layer));
        let p = activation.map(|activation| weights.probability(fold, activation));
        let of_logit = |queries: Range<usize>| {
            let gradients = outcome.intervened.first()?.gradients()?;
            let sum: f64 = (0..=layer)
                .map(|at| gradients.saliency(at, queries.clone()))
                .sum();
            Some(sum / (layer + 1) as f64 + 0.0).filter(|mean| mean.is_finite())
        };
        // The log-loss's gradient is the logit's times p - y.
        let of_loss = |logit: Option<f64>| Some(logit? * (p? - f64::from(correct)).abs());
        let first = answer.answer_positions.first().copied().unwrap_or(0);
        let to_answer = of_logit(first..first + answer.answer_positions.len());
        let to_all = of_logit(0..usize::MAX);
        rows.push(QuestionSaliency {
            row: probed.questions[index].row,
            id: answer.id.clone(),
            layer,
            correct,
            p,
            loss_to_answer: of_loss(to_answer),
            loss_to_all: of_loss(to_all),
            logit_to_answer: to_answer,
            logit_to_all: to_all,
        });
    }
    events.progress(&task, Unit::Questions, places.start + rows.len(), total);
    table::write_parquet(&into.join(SALIENCY), &rows)
}
