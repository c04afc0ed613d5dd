//! Pathway Reweighting's passes: attention from the exact answer to the question's exact tokens is
//! multiplied by `1 + π·αQ[layer] - (1 - π)·αA[layer]`, where π is the gate's value.

use serde::{Deserialize, Serialize};
use truthpath_extract::{Activations, Engine, Intervention, Reading, Readout, Request};
use truthpath_probe::Matrix;
use truthpath_probe::detection::logistic;

use crate::base::{Error, Result};
use crate::config::Site;
use crate::store::rows::Answer;

/// One value for each layer up to the probe's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Alpha {
    pub q: Vec<f64>,
    pub a: Vec<f64>,
}

impl Alpha {
    pub fn zeros(layers: usize) -> Self {
        Self {
            q: vec![0.0; layers],
            a: vec![0.0; layers],
        }
    }

    /// The probe's layer.
    fn last_layer(&self) -> usize {
        self.q.len() - 1
    }

    /// It starts at the answer, so the engine recomputes nothing before that.
    fn intervention(&self, answer: &Answer, gate: f64) -> Intervention {
        let factor = |(q, a): (&f64, &f64)| (1.0 + gate * q - (1.0 - gate) * a) as f32;
        let factors = self.q.iter().zip(&self.a).map(factor).collect();
        let start = answer.answer_positions.first().copied().unwrap_or_default();
        Intervention::scale(answer.key_positions.clone(), factors).queries(start..usize::MAX)
    }

    fn read<'a>(&self, pass: &'a Activations, site: Site, width: usize) -> Result<&'a [f32]> {
        pass.get(site, 0)
            .and_then(|layers| layers.chunks(width).nth(self.last_layer()))
            .ok_or_else(|| Error::Unscorable(format!("the engine returned no {site}")))
    }
}

/// Each row's activations at its answer's last token, under each of its interventions.
fn run<'a>(
    engine: &mut Engine,
    rows: impl Iterator<Item = (&'a Answer, Vec<Intervention>)>,
) -> Result<Vec<Vec<Activations>>> {
    let (mut requests, mut readings) = (Vec::new(), Vec::new());
    for (answer, interventions) in rows {
        let last = answer.answer_positions.last().copied().unwrap_or_default();
        let length = (last + 1).saturating_sub(answer.prompt_tokens.len());
        let reply = answer.reply_tokens.iter().take(length).copied().collect();
        requests.push(Request::given(answer.prompt_tokens.clone(), reply));
        readings.push(Reading::new(vec![last], interventions));
    }
    let outcomes = engine.run(&requests, &mut readings)?;
    Ok(outcomes
        .into_iter()
        .map(|outcome| outcome.intervened)
        .collect())
}

/// For each α with its gate values, the `[answers, width]` activations that its probe reads. All of
/// them share one clean pass.
pub fn activations(
    engine: &mut Engine,
    answers: &[Answer],
    variants: &[(&Alpha, &[f64])],
    site: Site,
    width: usize,
) -> Result<Vec<Vec<f32>>> {
    let rows = answers.iter().enumerate().map(|(row, answer)| {
        let each = variants.iter();
        (
            answer,
            each.map(|(alpha, gates)| alpha.intervention(answer, gates[row]))
                .collect(),
        )
    });
    let mut matrices = vec![Vec::new(); variants.len()];
    for passes in run(engine, rows)? {
        for ((matrix, (alpha, _)), pass) in matrices.iter_mut().zip(variants).zip(&passes) {
            matrix.extend_from_slice(alpha.read(pass, site, width)?);
        }
    }
    Ok(matrices)
}

/// A labelled reply, and the probe whose log-loss on it counts towards one α.
pub struct Example {
    /// Which α.
    pub variant: usize,
    pub gate: f64,
    pub weights: Vec<f32>,
    pub bias: f64,
    pub correct: bool,
    /// Its weight in that α's loss.
    pub share: f64,
}

/// The gradient of each α's loss, by backpropagation through the frozen decoder.
pub fn gradients(
    engine: &mut Engine,
    batch: &[(&Answer, Vec<Example>)],
    alphas: &[Alpha],
    site: Site,
) -> Result<Vec<Alpha>> {
    let rows = batch.iter().map(|(answer, examples)| {
        let differentiated = |example: &Example| {
            let alpha = &alphas[example.variant];
            let logit = Readout::new(site, alpha.last_layer(), 0, example.weights.clone());
            alpha
                .intervention(answer, example.gate)
                .differentiate(logit)
        };
        (*answer, examples.iter().map(differentiated).collect())
    });
    let passes = run(engine, rows)?;
    let mut sums: Vec<_> = alphas
        .iter()
        .map(|alpha| Alpha::zeros(alpha.q.len()))
        .collect();
    let examples = batch.iter().flat_map(|(_, examples)| examples);
    for (example, pass) in examples.zip(passes.iter().flatten()) {
        let (sum, width) = (&mut sums[example.variant], example.weights.len());
        let read = Matrix::new(sum.read(pass, site, width)?, width)?;
        let p = logistic(read.dots(&example.weights)?[0] + example.bias);
        let by_logit = example.share * (p - f64::from(example.correct));
        for layer in 0..sum.q.len() {
            let by_factor = by_logit * pass.gradients().map_or(f64::NAN, |g| g.factor(layer));
            if !by_factor.is_finite() {
                return Err(Error::Untrainable(
                    "a gradient is not a finite number".into(),
                ));
            }
            sum.q[layer] += example.gate * by_factor;
            sum.a[layer] -= (1.0 - example.gate) * by_factor;
        }
    }
    Ok(sums)
}

#[cfg(test)]
mod tests {
    use truthpath_extract::{Options, Plan};
    use truthpath_model::{Checkpoint, Hub};

    use super::*;

    /// From `scripts/make_detector_fixtures.py`.
    #[derive(Deserialize)]
    struct Fixture {
        alpha: (Vec<f64>, Vec<f64>),
        weights: Vec<f32>,
        bias: f64,
        rows: Vec<Row>,
        gradient: (Vec<f64>, Vec<f64>),
    }

    #[derive(Deserialize)]
    struct Row {
        prompt: Vec<u32>,
        reply: Vec<u32>,
        keys: Vec<usize>,
        answer: Vec<usize>,
        gate: f64,
        correct: bool,
        share: f64,
        logit: f64,
    }

    #[test]
    fn logits_and_gradients_match_pytorch_and_only_answers_are_recomputed() {
        let json = include_str!("../../tests/fixtures/reweighting.json");
        let fixture: Fixture = serde_json::from_str(json).unwrap();
        let folder = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../truthpath-model/tests/fixtures/llama"
        );
        let checkpoint = Checkpoint::open(folder, &Hub::from_vars(|_| None)).unwrap();
        let mut options = Options::default();
        options.gradients = true;
        let plan = Plan::new(checkpoint.config(), &options).unwrap();
        let mut engine = Engine::load(&checkpoint.weights().unwrap(), &plan).unwrap();

        let answer = |row: &Row| Answer {
            prompt_tokens: row.prompt.clone(),
            reply_tokens: row.reply.clone(),
            key_positions: row.keys.clone(),
            answer_positions: row.answer.clone(),
            ..Answer::default()
        };
        let answers: Vec<_> = fixture.rows.iter().map(answer).collect();
        let (q, a) = fixture.alpha;
        let alphas = [Alpha::zeros(2), Alpha { q, a }];
        let gates: Vec<_> = fixture.rows.iter().map(|row| row.gate).collect();
        let (site, width) = (Site::MlpOut, fixture.weights.len());
        let read =
            activations(&mut engine, &answers, &[(&alphas[1], &gates)], site, width).unwrap();
        let dots = Matrix::new(&read[0], width)
            .unwrap()
            .dots(&fixture.weights)
            .unwrap();
        for (dot, row) in dots.iter().zip(&fixture.rows) {
            assert!((dot + fixture.bias - row.logit).abs() < 1e-4);
        }
        assert_eq!(engine.work().intervention.tokens, 3 + 2 + 1);

        // A shallower α in the same pass must not disturb the one that is checked.
        let examples = |row: &Row| {
            let example = |variant| Example {
                variant,
                gate: row.gate,
                weights: fixture.weights.clone(),
                bias: fixture.bias,
                correct: row.correct,
                share: row.share,
            };
            vec![example(0), example(1)]
        };
        let batch: Vec<_> = answers
            .iter()
            .zip(fixture.rows.iter().map(examples))
            .collect();
        let found = &gradients(&mut engine, &batch, &alphas, site).unwrap()[1];
        let expected = [fixture.gradient.0, fixture.gradient.1].concat();
        for (found, expected) in found.q.iter().chain(&found.a).zip(expected) {
            assert!(
                (found / expected - 1.0).abs() < 1e-3,
                "{found}, not {expected}"
            );
        }
    }
}
