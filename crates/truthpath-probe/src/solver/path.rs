//! Chooses each probe's strength along a path from strong regularisation to weak, then fits it.

use super::design::{Design, Operand};
use super::lbfgs::{Fit, Solver, Start};
use super::problem::{Problem, logits};
use super::vector::add_scaled;
use crate::{Error, Params, Probe, Result};

/// The path ends once the validation loss is this many times its best. A first small rise is not
/// enough: noise in the strong directions is fitted before a signal in a weak one.
const GIVE_UP: f64 = 1.1;

/// A probe to fit. Both lists of blocks ascend.
pub(super) struct Target {
    pub(super) training: Vec<usize>,
    /// The training blocks that are left out in turn to choose the strength.
    pub(super) validation: Vec<usize>,
}

/// A regression that leaves out `block`, and is judged on it.
struct Trial {
    fit: usize,
    block: usize,
}

/// One target's search. It reads only its own trials, none of which saw its held-out rows.
struct Search<'a> {
    /// The best strength so far, and the mean of the trials' coefficients there.
    best: Start<'a>,
    best_loss: f64,
    trials: Vec<Trial>,
    /// Each trial's regression at the best strength.
    best_trials: Result<Vec<Probe>>,
}

impl Search<'_> {
    /// Notes the trials' summed loss at `strength`; returns whether to go on.
    fn observe(&mut self, strength: f64, loss: f64, fits: &[Fit<'_>], params: &Params) -> bool {
        if loss < self.best_loss {
            (self.best.strength, self.best_loss) = (strength, loss);
            let probe = |trial: &Trial| fits[trial.fit].to_probe(params);
            self.best_trials = self.trials.iter().map(probe).collect();
            self.best.coefficients.fill(0.0);
            let share = (self.trials.len() as f32).recip();
            for trial in &self.trials {
                add_scaled(
                    &mut self.best.coefficients,
                    share,
                    &fits[trial.fit].coefficients,
                );
            }
        }
        loss <= GIVE_UP * self.best_loss
    }
}

/// One probe a target. The strengths in `params` ascend.
pub(super) fn fit(design: &Design, targets: &[Target], params: &Params) -> Result<Vec<Probe>> {
    Ok(search(design, targets, params, params.strengths.len() > 1)?.0)
}

/// Each target's probe, and its trials' regressions in the order of its `validation`.
pub(crate) type Found = (Vec<Probe>, Vec<Result<Vec<Probe>>>);

pub(super) fn search(
    design: &Design,
    targets: &[Target],
    params: &Params,
    validate: bool,
) -> Result<Found> {
    let mut searches = Vec::new();
    for target in targets {
        let best = cold_start(design, &target.training, params)?;
        best.problem.check_features()?;
        searches.push(Search {
            best,
            best_loss: f64::INFINITY,
            trials: Vec::new(),
            best_trials: Err(Error::Overflow),
        });
    }
    let mut solver = Solver::new(design, params);
    if validate {
        let fits = solver.begin(plan_trials(design, targets, params, &mut searches)?);
        walk(design, &mut solver, params, fits, &mut searches);
    }
    let (starts, trials) = searches
        .into_iter()
        .map(|search| (search.best, search.best_trials))
        .unzip();
    let mut fits = solver.begin(starts);
    solver.solve(fits.iter_mut().collect());
    // Logits that are updated step by step gather rounding error, which can fake convergence.
    solver.evaluate(&mut fits);
    solver.solve(fits.iter_mut().collect());
    let probes = fits.iter().map(|fit| fit.to_probe(params));
    Ok((probes.collect::<Result<_>>()?, trials))
}

fn cold_start<'a>(design: &'a Design, blocks: &[usize], params: &Params) -> Result<Start<'a>> {
    let problem = Problem::new(design, blocks, params)?;
    Ok(Start {
        coefficients: problem.baseline(),
        problem,
        strength: params.strengths[0],
    })
}

/// Gives each search its trials, and returns the distinct regressions that they need.
fn plan_trials<'a>(
    design: &'a Design,
    targets: &[Target],
    params: &Params,
    searches: &mut [Search<'a>],
) -> Result<Vec<Start<'a>>> {
    let mut starts: Vec<Start<'a>> = Vec::new();
    for (target, search) in targets.iter().zip(searches) {
        for &block in &target.validation {
            let mut blocks = target.training.clone();
            blocks.retain(|&other| other != block);
            let fit = starts
                .iter()
                .take_while(|start| start.problem.blocks != blocks)
                .count();
            if fit == starts.len() {
                starts.push(cold_start(design, &blocks, params)?);
            }
            search.trials.push(Trial { fit, block });
        }
    }
    Ok(starts)
}

/// Solves the trials at one strength after another, each from its solution at the last.
fn walk<'a>(
    design: &Design,
    solver: &mut Solver<'a>,
    params: &Params,
    mut fits: Vec<Fit<'a>>,
    searches: &mut [Search<'a>],
) {
    let mut open: Vec<&mut Search<'a>> = searches.iter_mut().collect();
    for &strength in &params.strengths {
        if open.is_empty() {
            break;
        }
        let trials = || open.iter().flat_map(|search| &search.trials);
        fits.iter_mut().for_each(|fit| fit.set_strength(strength));
        let needed = fits
            .iter_mut()
            .enumerate()
            .filter(|(index, _)| trials().any(|t| t.fit == *index));
        solver.solve(needed.map(|(_, fit)| fit).collect());

        let mut losses =
            validation_losses(design, &trials().collect::<Vec<_>>(), &fits).into_iter();
        open.retain_mut(|search| {
            let loss = losses.by_ref().take(search.trials.len()).sum();
            search.observe(strength, loss, &fits, params)
        });
    }
}

fn validation_losses(design: &Design, trials: &[&Trial], fits: &[Fit<'_>]) -> Vec<f64> {
    let mut batch = Vec::new();
    for trial in trials {
        let (fit, blocks) = (&fits[trial.fit], std::slice::from_ref(&trial.block));
        batch.push((
            &fit.problem,
            Operand {
                blocks,
                vector: &fit.coefficients,
            },
        ));
    }
    let loss = |(trial, logits): (&&Trial, Vec<f32>)| {
        fits[trial.fit].problem.loss_of(trial.block).value(&logits)
    };
    trials
        .iter()
        .zip(logits(design, &batch))
        .map(loss)
        .collect()
}
