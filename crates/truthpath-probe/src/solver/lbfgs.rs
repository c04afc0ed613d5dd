//! Preconditioned L-BFGS on several regressions in lockstep.
//!
//! Logits are linear in the coefficients, so a line search needs no pass over the data. A step
//! takes two passes: one for the direction's logits, one for the new gradient.

use std::collections::VecDeque;

use super::design::{Design, Operand};
use super::loss::Derivatives;
use super::precondition::Preconditioner;
use super::problem::{Problem, gradients, logits};
use super::vector::{add_scaled, all_within, dot, sum, weighted_squares};
use crate::{Error, Params, Probe, Result};

/// How many past steps shape a direction.
const MEMORY: usize = 10;
/// A line search ends when the slope has shrunk to this share of its first value.
const FLAT_ENOUGH: f32 = 0.05;
const LINE_SEARCH_TRIALS: usize = 40;

/// A past step, and what it did to the gradient.
struct Secant {
    step: Vec<f32>,
    change: Vec<f32>,
    product: f32,
}

/// A regression on its way to the optimum.
pub(super) struct Fit<'a> {
    pub(super) problem: Problem<'a>,
    pub(super) coefficients: Vec<f32>,
    strength: f64,
    iterations: usize,
    logits: Vec<f32>,
    derivatives: Derivatives,
    /// Of the loss alone, so that it outlasts a change of strength.
    loss_gradient: Vec<f32>,
    history: VecDeque<Secant>,
}

impl<'a> Fit<'a> {
    /// Starts a new fit from where this one stands.
    pub(super) fn set_strength(&mut self, strength: f64) {
        (self.strength, self.iterations) = (strength, 0);
        self.history.clear();
    }

    /// The objective is the mean loss plus `penalty / 2` times the squared weights.
    fn penalty(&self) -> f32 {
        (self.strength * self.problem.rows as f64).recip() as f32
    }

    fn gradient(&self) -> Vec<f32> {
        let mut gradient = self.loss_gradient.clone();
        add_scaled(&mut gradient, self.penalty(), weights(&self.coefficients));
        gradient
    }

    fn has_converged(&self, params: &Params) -> bool {
        all_within(&self.gradient(), params.tolerance as f32)
    }

    fn on_training_rows<'s>(&'s self, vector: &'s [f32]) -> (&'s Problem<'a>, Operand<'s>) {
        (
            &self.problem,
            Operand {
                blocks: &self.problem.blocks,
                vector,
            },
        )
    }

    /// The two-loop recursion, with the preconditioner as the first guess at the inverse Hessian.
    fn direction(&self, preconditioner: &mut Preconditioner) -> Vec<f32> {
        let mut direction = self.gradient();
        direction.iter_mut().for_each(|value| *value = -*value);
        let mut shares = Vec::with_capacity(MEMORY);
        for secant in self.history.iter().rev() {
            let share = dot(&secant.step, &direction) / secant.product;
            add_scaled(&mut direction, -share, &secant.change);
            shares.push(share);
        }
        preconditioner.apply(
            &mut direction,
            sum(&self.derivatives.second),
            self.penalty(),
        );
        for (secant, share) in self.history.iter().zip(shares.iter().rev()) {
            let excess = dot(&secant.change, &direction) / secant.product;
            add_scaled(&mut direction, share - excess, &secant.step);
        }
        direction
    }

    /// Moves to about the lowest point along `direction`, whose own logits are `rates`, by
    /// Newton's method within a bracket. Returns the step, or `None` if no descent is found.
    fn advance(&mut self, mut direction: Vec<f32>, rates: &[f32]) -> Option<Vec<f32>> {
        let penalty_slope = self.penalty() * dot(weights(&direction), weights(&self.coefficients));
        let penalty_bend = self.penalty() * dot(weights(&direction), weights(&direction));
        let slope_and_bend = |at: &Derivatives, length: f32| {
            let slope = dot(&at.first, rates) + penalty_slope + length * penalty_bend;
            (slope, weighted_squares(&at.second, rates) + penalty_bend)
        };
        let (first_slope, first_bend) = slope_and_bend(&self.derivatives, 0.0);
        let mut length = -first_slope / first_bend;
        if !(length > 0.0 && length.is_finite()) {
            return None;
        }
        let (mut low, mut high) = (0.0, f32::INFINITY);
        let mut derivatives = Derivatives::default();
        for _ in 0..LINE_SEARCH_TRIALS {
            let mut logits = self.logits.clone();
            add_scaled(&mut logits, length, rates);
            self.problem.loss.differentiate(&logits, &mut derivatives);
            let (slope, bend) = slope_and_bend(&derivatives, length);
            if slope.abs() <= -FLAT_ENOUGH * first_slope {
                direction.iter_mut().for_each(|value| *value *= length);
                add_scaled(&mut self.coefficients, 1.0, &direction);
                (self.logits, self.derivatives) = (logits, derivatives);
                return Some(direction);
            }
            *(if slope < 0.0 { &mut low } else { &mut high }) = length;
            let newton = (length - slope / bend).min(4.0 * length);
            length = if low < newton && newton < high {
                newton
            } else {
                low.midpoint(high)
            };
        }
        None
    }

    fn remember(&mut self, step: Vec<f32>, loss_gradient: Vec<f32>) {
        let mut change = loss_gradient.clone();
        add_scaled(&mut change, -1.0, &self.loss_gradient);
        add_scaled(&mut change, self.penalty(), weights(&step));
        self.loss_gradient = loss_gradient;
        let product = dot(&step, &change);
        if product > 0.0 {
            if self.history.len() == MEMORY {
                self.history.pop_front();
            }
            self.history.push_back(Secant {
                step,
                change,
                product,
            });
        }
    }

    pub(super) fn to_probe(&self, params: &Params) -> Result<Probe> {
        let gradient = self.gradient();
        if !dot(&gradient, &gradient).is_finite() {
            return Err(Error::Overflow);
        }
        let (weights, bias) = self.problem.raw(&self.coefficients)?;
        Ok(Probe {
            weights,
            bias,
            strength: self.strength,
            converged: self.has_converged(params),
        })
    }
}

/// The coefficients without the intercept.
fn weights(coefficients: &[f32]) -> &[f32] {
    &coefficients[..coefficients.len() - 1]
}

/// Where a fit begins.
pub(super) struct Start<'a> {
    pub(super) problem: Problem<'a>,
    pub(super) coefficients: Vec<f32>,
    pub(super) strength: f64,
}

pub(super) struct Solver<'a> {
    design: &'a Design,
    params: &'a Params,
    preconditioner: Preconditioner,
}

impl<'a> Solver<'a> {
    pub(super) fn new(design: &'a Design, params: &'a Params) -> Self {
        Self {
            design,
            params,
            preconditioner: Preconditioner::new(design, params.standardise),
        }
    }

    pub(super) fn begin(&self, starts: Vec<Start<'a>>) -> Vec<Fit<'a>> {
        let blank = |Start {
                         problem,
                         coefficients,
                         strength,
                     }| Fit {
            problem,
            coefficients,
            strength,
            iterations: 0,
            logits: Vec::new(),
            derivatives: Derivatives::default(),
            loss_gradient: Vec::new(),
            history: VecDeque::new(),
        };
        let mut fits: Vec<Fit<'a>> = starts.into_iter().map(blank).collect();
        self.evaluate(&mut fits);
        fits
    }

    /// Computes the logits and gradients afresh from the coefficients.
    pub(super) fn evaluate(&self, fits: &mut [Fit<'a>]) {
        let batch: Vec<_> = fits
            .iter()
            .map(|fit| fit.on_training_rows(&fit.coefficients))
            .collect();
        let all_logits = logits(self.design, &batch);
        for (fit, logits) in fits.iter_mut().zip(all_logits) {
            fit.problem
                .loss
                .differentiate(&logits, &mut fit.derivatives);
            fit.logits = logits;
        }
        let loss_gradients = self.loss_gradients(fits.iter());
        for (fit, gradient) in fits.iter_mut().zip(loss_gradients) {
            fit.loss_gradient = gradient;
        }
    }

    /// Takes each fit to the optimum for its strength. A fit leaves the batch when it is there.
    pub(super) fn solve(&mut self, mut fits: Vec<&mut Fit<'a>>) {
        let limit = self.params.max_iterations;
        loop {
            fits.retain(|fit| fit.iterations < limit && !fit.has_converged(self.params));
            if fits.is_empty() {
                return;
            }
            fits.iter_mut().for_each(|fit| fit.iterations += 1);
            let directions: Vec<_> = fits
                .iter()
                .map(|fit| fit.direction(&mut self.preconditioner))
                .collect();
            let batch: Vec<_> = fits
                .iter()
                .zip(&directions)
                .map(|(fit, d)| fit.on_training_rows(d))
                .collect();
            let rates = logits(self.design, &batch);
            let (moved, steps): (Vec<_>, Vec<_>) = fits
                .into_iter()
                .zip(directions.into_iter().zip(rates))
                .filter_map(|(fit, (direction, rates))| {
                    fit.advance(direction, &rates).map(|step| (fit, step))
                })
                .unzip();
            fits = moved;
            let loss_gradients = self.loss_gradients(fits.iter().map(|fit| &**fit));
            for ((fit, step), gradient) in fits.iter_mut().zip(steps).zip(loss_gradients) {
                fit.remember(step, gradient);
            }
        }
    }

    fn loss_gradients<'f>(&self, fits: impl Iterator<Item = &'f Fit<'f>>) -> Vec<Vec<f32>> {
        let batch: Vec<_> = fits
            .map(|fit| fit.on_training_rows(&fit.derivatives.first))
            .collect();
        gradients(self.design, &batch)
    }
}
