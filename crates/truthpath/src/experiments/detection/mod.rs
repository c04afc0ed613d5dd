//! The `detection` experiment: every method, cross-fitted on the same folds.

mod figures;

mod p_true;
mod scores;
mod semantic_entropy;
mod tables;
mod transfer;

use std::path::Path;

use serde_json::json;

use super::steps::{self, Step, StepContext};
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::config::Experiment;
use crate::detector::methods::{FEWEST_STEPS, Fitter, PROBE, QUESTIONS_PER_STEP, ROUND, Stage};
use crate::probing::Probed;
use crate::store::Pair;
use scores::{FITS, FoldFit, MethodScores, write_scores};

pub struct Detection;

/// The most gradient steps that the study's sample allows. With up to a round of them PR is not
/// trained, and they only give the key of what an earlier release stored.
fn gradient_steps(pair: Pair) -> usize {
    match pair.reporting().gradient_sample / QUESTIONS_PER_STEP {
        validated if validated > ROUND => validated,
        steps => steps
            .min(pair.dataset.questions / QUESTIONS_PER_STEP)
            .max(1),
    }
}

fn can_train_pr(pair: Pair) -> bool {
    gradient_steps(pair) >= FEWEST_STEPS
}

/// One step for each stage of the methods. Those at the tuned probe's layer read the first.
fn scoring_steps(pair: Pair) -> [Step; 5] {
    let step = |name: &str, stage: Stage, make: fn(&mut StepContext, &Path) -> Result<()>| Step {
        version: stage.version(),
        every_reply: true,
        ..Step::new(name.into(), 0, make)
    };
    [
        step("detection", Stage::Activations, from_activations),
        Step {
            pass: Some(p_true::pass()),
            ..step("detection-p_true", Stage::PTrue, p_true::judge)
        },
        step("detection-mlp", Stage::Network, with_network),
        Step {
            pass: Some(semantic_entropy::pass(pair)),
            ..step(
                "detection-semantic_entropy",
                Stage::Samples,
                semantic_entropy::judge,
            )
        },
        Step {
            key: match gradient_steps(pair) {
                steps @ ..=ROUND => json!(steps),
                steps => json!({ "at_most": steps }),
            },
            gradients: gradient_steps(pair) * QUESTIONS_PER_STEP,
            ..step("detection-pr", Stage::Gradients, with_gradients)
        },
    ]
}

fn from_activations(context: &mut StepContext, into: &Path) -> Result<()> {
    let fitted = write_scores(context, into, Stage::Activations, |fitter| {
        fitter.sources = fitter.corpus.sources(true);
    })?;
    transfer::save_scorers(into, &fitted)
}

/// The tuned probe's layer for each held-out fold, as the first step stored it.
fn best_layers(probed: &Probed) -> Result<Vec<usize>> {
    let earlier: Vec<FoldFit> = steps::read_rows(probed, &scoring_steps(probed.pair)[0], FITS)?;
    let probes = earlier.into_iter().filter(|fit| fit.method == PROBE);
    Ok(probes.flat_map(|fit| fit.layers).collect())
}

fn with_network(context: &mut StepContext, into: &Path) -> Result<()> {
    let layers = best_layers(context.probed)?;
    let prepare = |fitter: &mut Fitter| fitter.best_layers = Some(layers);
    write_scores(context, into, Stage::Network, prepare).map(drop)
}

fn with_gradients(context: &mut StepContext, into: &Path) -> Result<()> {
    let (loader, probed) = (context.model.loader()?, context.probed);
    let layers = best_layers(probed)?;
    let prepare = |fitter: &mut Fitter| {
        fitter.best_layers = Some(layers);
        fitter.must_finish = true;
        fitter.gradients = Some((loader, gradient_steps(probed.pair)));
    };
    write_scores(context, into, Stage::Gradients, prepare).map(drop)
}

impl Procedure for Detection {
    fn steps(&self, pair: Pair) -> Vec<Step> {
        let mut steps = Vec::from(scoring_steps(pair));
        if !can_train_pr(pair) {
            steps.retain(|step| step.gradients == 0);
        }
        let others =
            (pair.manifest.datasets.iter()).filter(|other| other.name != pair.dataset.name);
        steps.splice(1..1, others.map(transfer::step));
        steps
    }

    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        // Among several runs, some may have no detectors.
        let is_chosen = |pair: Pair| {
            pair.reporting()
                .experiments
                .contains(&Experiment::Detection)
        };
        let chosen = results.pairs.iter().filter(|probed| is_chosen(probed.pair));
        let compared = chosen.map(MethodScores::read);
        let compared = compared.collect::<Result<Vec<_>>>()?;
        let (measured, transfers) = (tables::measure(&compared), transfer::measure(&compared)?);
        let shown = measured.iter().filter(|row| row.is_shown()).cloned();
        out.table("detection", &Vec::from_iter(shown))?;
        out.table("detection_transfer", &transfers)?;

        let mut section = tables::section(results, &measured);
        for (name, figure) in figures::all(results, &compared, &measured, &transfers) {
            section = section.figure(out.figure(name, figure));
        }
        out.sections.push(section);
        Ok(())
    }
}
