//! Training Pathway Reweighting: α by projected Adam on a seeded sample, then the probe on every
//! training row's reweighted activations.

use truthpath_probe::Matrix;

use super::pathways::Pathways;
use super::{BaseLearner, Fitted, Fitter, narrow};
use crate::base::{Error, Result, SeededRng, Unit};
use crate::config::Position;
use crate::detector::corpus::{Corpus, FOLDS};
use crate::detector::features::Features;
use crate::detector::reweighting::{Alpha, Example, activations, gradients};
use crate::detector::scorer::Scorer;
use crate::inference::ModelLoader;

pub const STEPS: usize = 6;
/// A step takes this many right and this many wrong replies from each training fold.
const DRAWN: usize = 2;
pub const QUESTIONS_PER_STEP: usize = 2 * FOLDS * DRAWN;
const LEARNING_RATE: f64 = 0.1;
const ROWS_AT_ONCE: usize = 128;

/// The held-out folds share the model's passes.
pub fn reweighting(fitter: &mut Fitter) -> Result<Vec<Fitted>> {
    let missing = |what| Error::Untrainable(format!("there is no {what} to start from"));
    let (loader, steps) = &fitter.gradients.clone().ok_or_else(|| missing("model"))?;
    let (pathways, steps) = (fitter.pathways()?, *steps);
    let first = pathways.first().ok_or_else(|| missing("probe"))?;
    let (corpus, source) = (first.split.corpus, first.source);
    if source.position() != Some(Position::AnswerLast) {
        let reason = "Pathway Reweighting reads the exact answer's last token; make answer_last the first position";
        return Err(Error::Untrainable(reason.into()));
    }
    let gates: Vec<_> = pathways.iter().map(Pathways::gates).collect();
    let mut alphas: Vec<_> = pathways.iter().map(|p| Alpha::zeros(p.layer + 1)).collect();
    let depth = alphas.iter().map(|alpha| alpha.q.len()).max().unwrap_or(1);
    if steps > 0 {
        train_alphas(&mut alphas, pathways, &gates, loader, depth, steps)?;
    }

    let mut engine = loader.engine(depth, false)?;
    let task = format!("Reweighting {}", corpus.label());
    let total = corpus.answers.len();
    loader.events.progress(&task, Unit::Questions, 0, total);
    let mut matrices = vec![Vec::new(); pathways.len()];
    for start in (0..total).step_by(ROWS_AT_ONCE) {
        let rows = start..total.min(start + ROWS_AT_ONCE);
        let variants: Vec<_> = alphas
            .iter()
            .zip(gates.iter().map(|g| &g[rows.clone()]))
            .collect();
        let answers = &corpus.answers[rows.clone()];
        let read = activations(&mut engine, answers, &variants, source.site, corpus.width())?;
        for (matrix, values) in matrices.iter_mut().zip(read) {
            matrix.extend(values);
        }
        loader
            .events
            .progress(&task, Unit::Questions, rows.end, total);
    }

    let refit = |((pathways, alpha), values): ((&Pathways, Alpha), Vec<f32>)| {
        let x = Matrix::new(&values, corpus.width())?;
        let probes = pathways.split.probes(x, &corpus.labels, None)?;
        let probe = BaseLearner::of_layer(pathways.split, &probes, x, source, pathways.layer)?;
        Ok(Fitted {
            scorer: Scorer::Reweighting {
                gate: pathways.gate.linear.clone(),
                probe: probe.linear,
                alpha,
            },
            scores: probe.logits,
            note: pathways.note.clone(),
        })
    };
    pathways
        .iter()
        .zip(alphas)
        .zip(matrices)
        .map(refit)
        .collect()
}

fn train_alphas(
    alphas: &mut [Alpha],
    pathways: &[Pathways],
    gates: &[Vec<f64>],
    loader: &ModelLoader,
    depth: usize,
    steps: usize,
) -> Result<()> {
    let (corpus, site) = (pathways[0].split.corpus, pathways[0].source.site);
    let mut engine = loader.engine(depth, true)?;
    let strata = strata(corpus);
    let mut optimisers = vec![Adam::default(); alphas.len()];
    let task = format!("Learning the reweighting for {}", corpus.label());
    loader.events.progress(&task, Unit::Steps, 0, steps);
    for step in 0..steps {
        let mut batch = Vec::new();
        for rows in &strata {
            for &row in rows
                .iter()
                .cycle()
                .skip(step * DRAWN % rows.len())
                .take(DRAWN)
            {
                let variants =
                    (0..pathways.len()).filter(|&variant| pathways[variant].split.trains_on(row));
                // The probe that left out the row's fold: one trained on the row has almost no loss on it.
                let example = |variant: usize| {
                    let probe = &pathways[variant].probes.probes()[corpus.folds.of(row)];
                    Example {
                        variant,
                        gate: gates[variant][row],
                        weights: narrow(probe.weights()),
                        bias: probe.bias(),
                        correct: corpus.labels[row],
                        share: rows.len() as f64 / (DRAWN * corpus.labels.len()) as f64,
                    }
                };
                batch.push((
                    &corpus.answers[row],
                    variants.map(example).collect::<Vec<_>>(),
                ));
            }
        }
        batch.retain(|(_, examples)| !examples.is_empty());
        let found = gradients(&mut engine, &batch, alphas, site)?;
        for ((alpha, optimiser), gradient) in alphas.iter_mut().zip(&mut optimisers).zip(found) {
            optimiser.step(alpha, &gradient);
        }
        loader.events.progress(&task, Unit::Steps, step + 1, steps);
    }
    Ok(())
}

/// The rows of each class in each fold. Each stratum is shuffled separately, so that the held-out
/// fold's labels cannot change which training rows are drawn.
fn strata(corpus: &Corpus) -> Vec<Vec<usize>> {
    let mut strata = vec![Vec::new(); 2 * FOLDS];
    for (row, &label) in corpus.labels.iter().enumerate() {
        strata[2 * corpus.folds.of(row) + usize::from(label)].push(row);
    }
    let shuffled = |(stratum, rows)| {
        SeededRng::new("reweighting", corpus.seed(), stratum).pick(rows, usize::MAX)
    };
    strata.into_iter().enumerate().map(shuffled).collect()
}

#[derive(Clone, Default)]
struct Adam {
    steps: i32,
    /// The running mean of each gradient, and of its square.
    moments: Vec<[f64; 2]>,
}

impl Adam {
    const DECAY: [f64; 2] = [0.9, 0.999];

    /// Clamps α to at least 0, and αA to at most 1, so that no attention weight becomes negative.
    fn step(&mut self, alpha: &mut Alpha, gradient: &Alpha) {
        self.steps += 1;
        self.moments.resize(2 * alpha.q.len(), [0.0; 2]);
        let values = alpha.q.iter_mut().map(|value| (value, f64::INFINITY));
        let values = values.chain(alpha.a.iter_mut().map(|value| (value, 1.0)));
        let slopes = gradient.q.iter().chain(&gradient.a);
        for (((value, most), &slope), moments) in values.zip(slopes).zip(&mut self.moments) {
            let [mean, square] = [0, 1].map(|i| {
                let decay = Self::DECAY[i];
                moments[i] = decay * moments[i] + (1.0 - decay) * [slope, slope * slope][i];
                moments[i] / (1.0 - decay.powi(self.steps))
            });
            *value = (*value - LEARNING_RATE * mean / (square.sqrt() + 1e-8)).clamp(0.0, most);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_gradient_moves_alpha_by_the_learning_rate_within_its_bounds() {
        let gradient = Alpha {
            q: vec![-0.01, 3.0],
            a: vec![-5.0, 0.0],
        };
        let (mut alpha, mut adam) = (Alpha::zeros(2), Adam::default());
        (0..15).for_each(|_| adam.step(&mut alpha, &gradient));
        assert!((alpha.q[0] - 15.0 * LEARNING_RATE).abs() < 1e-4);
        assert_eq!([alpha.q[1], alpha.a[0], alpha.a[1]], [0.0, 1.0, 0.0]);
    }
}
