//! Pathway Reweighting as a method: it starts from the tuned probe, where every α is 0.

mod adam;
#[cfg(test)]
mod tests;
mod trainer;

use truthpath_probe::Matrix;

use super::pathways::Pathways;
use super::{BaseLearner, Fitted, Fitter};
use crate::base::{Error, Result};
use crate::config::Position;
use crate::detector::features::Features;
use crate::detector::scorer::Scorer;
pub use trainer::{FEWEST_STEPS, QUESTIONS_PER_STEP, ROUND};
use trainer::{Learner, Trainer};

/// The most steps that `train` takes, unless it is told otherwise.
pub const STEPS: usize = 400;

/// The held-out folds share the model's passes.
pub fn reweighting(fitter: &mut Fitter) -> Result<Vec<Fitted>> {
    let missing = |what| Error::Untrainable(format!("there is no {what} to start from"));
    let (loader, steps) = &fitter.gradients.clone().ok_or_else(|| missing("model"))?;
    let (must_finish, steps) = (fitter.must_finish, *steps);
    let pathways = fitter.pathways()?;
    let first = pathways.first().ok_or_else(|| missing("probe"))?;
    let (corpus, source) = (first.split.corpus, first.source);
    if source.position() != Some(Position::AnswerLast) {
        let reason = "Pathway Reweighting reads the exact answer's last token; make answer_last the first position";
        return Err(Error::Untrainable(reason.into()));
    }
    let start = |one: &Pathways| {
        let (values, probes) = (corpus.layer(source, one.layer)?, one.probes.clone());
        Ok(Learner::new(
            one.split.held_out,
            one.gates(),
            one.layer,
            values,
            probes,
        ))
    };
    let mut learners = pathways.iter().map(start).collect::<Result<Vec<_>>>()?;
    let trainer = Trainer {
        loader,
        label: corpus.label(),
        answers: &corpus.answers,
        labels: &corpus.labels,
        folds: &corpus.folds,
        site: source.site,
        width: corpus.width(),
        seed: corpus.seed(),
    };
    trainer.train(&mut learners, steps)?;
    if must_finish && !learners.iter().all(Learner::has_converged) {
        return Err(Error::Untrainable(format!(
            "its validation loss was still falling after {steps} steps; raise --gradient-sample"
        )));
    }

    let fitted = |(pathways, learner): (&Pathways, Learner)| {
        let unfinished = (!learner.has_converged()).then(|| {
            format!(
                "α stopped after {steps} steps, before the validation loss was seen to stop falling"
            )
        });
        let notes = Vec::from_iter(pathways.note.clone().into_iter().chain(unfinished));
        let best = learner.best;
        let x = Matrix::new(&best.values, corpus.width())?;
        let probe = BaseLearner::of_layer(pathways.split, &best.probes, x, source, pathways.layer)?;
        Ok(Fitted {
            scorer: Scorer::Reweighting {
                gate: pathways.gate.linear.clone(),
                probe: probe.linear,
                alpha: best.alpha,
            },
            scores: probe.logits,
            note: (!notes.is_empty()).then(|| notes.join("; ")),
        })
    };
    pathways.iter().zip(learners).map(fitted).collect()
}
