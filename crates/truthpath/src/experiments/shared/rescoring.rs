//! The stored probes on the activations of a further pass.

use std::collections::HashMap;
use std::path::Path;

use truthpath_probe::{Observation, for_each_layer};

use crate::base::{Error, Result};
use crate::experiments::steps::{self, Step, StepContext};
use crate::inference::passes::Pass;
use crate::probing::measures::{MeasureRow, stat};
use crate::probing::{Case, Probed};
use crate::store::Pair;
use crate::store::rows::{ACTIVATIONS, TrialRow};
use crate::store::table::{self, row};
use crate::store::tensors::{LayerFile, VALUE_BYTES};

pub const RESCORED: &str = "rescored.parquet";

row! {
    /// A row of [`RESCORED`]: what the probes that never saw a question say of a variant of it.
    VariantScore {
        row: usize,
        id: String,
        variant: String,
        /// How many tokens were blocked or replaced.
        changed_tokens: usize,
        /// How many exact tokens the question has.
        exact_tokens: usize,
        non_finite: bool,
        /// The probability of "correct" at each layer; null where there is no probe or no value.
        p: Vec<Option<f64>>,
    }
}

/// For each seed, the step that scores that seed's pass with its probes.
pub fn each_seed(name: &str, pair: Pair, pass: impl Fn(usize) -> Pass) -> Vec<Step> {
    let step = |repeat| Step {
        pass: Some(pass(repeat)),
        ..Step::new(format!("{name}-{repeat}"), repeat, rescore)
    };
    pair.repeats().map(step).collect()
}

/// The trials of a step's pass, and their stored activations.
pub struct PassReadings<'a> {
    pair: Pair<'a>,
    pub trials: Vec<TrialRow>,
    /// How many of the first layers the pass computed.
    depth: usize,
    /// Each chunk's file, and how many trials it holds.
    files: Vec<(LayerFile, usize)>,
}

impl<'a> PassReadings<'a> {
    pub fn open(context: &StepContext<'_, 'a>) -> Result<Self> {
        let (mut trials, mut files) = (Vec::new(), Vec::new());
        for (chunk, rows) in context.pass_chunks()? {
            let read = rows.iter().filter(|trial| trial.read).count();
            files.push((LayerFile::open(&chunk.path().join(ACTIVATIONS))?, read));
            trials.extend(rows);
        }
        let (pair, pass) = (context.probed.pair, context.step.pass.as_ref());
        Ok(Self {
            pair,
            depth: pass.map_or(0, |pass| pass.depth(pair)),
            trials,
            files,
        })
    }

    /// `[trials that were read, width]`.
    pub fn layer(&self, layer: usize) -> Result<Vec<f32>> {
        let (model, site) = (self.pair.model, self.pair.reading().0.to_string());
        let mut values = Vec::new();
        for (file, rows) in &self.files {
            values.extend(file.layer(&site, [self.depth, *rows, model.width], layer)?);
        }
        Ok(values)
    }
}

fn rescore(context: &mut StepContext, into: &Path) -> Result<()> {
    let (probed, repeat) = (context.probed, context.step.repeat);
    let pass = PassReadings::open(context)?;
    let (layers, width) = (pass.depth, probed.pair.model.width);
    let trials = &pass.trials;

    let score_layer = |layer| {
        let Some(weights) = probed.weights(repeat, layer)? else {
            return Ok(vec![None; trials.len()]);
        };
        let values = pass.layer(layer)?;
        let mut activations = values.chunks_exact(width);
        let score = |trial: &TrialRow| {
            let activation = trial.read.then(|| activations.next())??;
            let fold = probed.fold(repeat, probed.index_of(trial.row)?)?;
            Some(weights.probability(fold, activation))
        };
        Ok::<Vec<_>, Error>(trials.iter().map(score).collect())
    };
    let scores = for_each_layer(layers, trials.len() * width * VALUE_BYTES, score_layer)?;
    let row = |(number, trial): (usize, TrialRow)| VariantScore {
        row: trial.row,
        id: trial.id,
        variant: trial.variant,
        changed_tokens: trial.changed_positions.len(),
        exact_tokens: context.sample.answers[trial.row].key_positions.len(),
        non_finite: trial.non_finite,
        p: scores.iter().map(|layer| layer[number]).collect(),
    };
    let rows: Vec<_> = pass.trials.into_iter().enumerate().map(row).collect();
    table::write_parquet(&into.join(RESCORED), &rows)
}

/// One variant's scores: for each seed, for each question.
pub struct Rescored(Vec<Vec<Option<VariantScore>>>);

impl Rescored {
    /// `steps` has one for each seed. `None` if one is not done.
    pub fn read(probed: &Probed, steps: &[Step], variant: &str) -> Result<Option<Self>> {
        let all = Self::read_all(probed, steps)?;
        Ok(all.map(|mut all| {
            all.remove(variant)
                .unwrap_or_else(|| Self::blank(probed, steps))
        }))
    }

    /// Every variant that has a trial, by its name.
    pub fn read_all(probed: &Probed, steps: &[Step]) -> Result<Option<HashMap<String, Self>>> {
        let Some(files) = steps::read::<VariantScore>(probed, steps, RESCORED)? else {
            return Ok(None);
        };
        let mut variants = HashMap::new();
        for (repeat, rows) in files.into_iter().enumerate() {
            for row in rows {
                if let Some(index) = probed.index_of(row.row) {
                    let blank = || Self::blank(probed, steps);
                    let variant = variants.entry(row.variant.clone()).or_insert_with(blank);
                    variant.0[repeat][index] = Some(row);
                }
            }
        }
        Ok(Some(variants))
    }

    fn blank(probed: &Probed, steps: &[Step]) -> Self {
        Self(vec![vec![None; probed.questions.len()]; steps.len()])
    }

    /// The probability of "correct" in the case's variant.
    pub fn p(&self, case: &Case) -> Option<f64> {
        *self.0[case.repeat][case.index]
            .as_ref()?
            .p
            .get(case.layer)?
    }

    fn rows(&self) -> impl Iterator<Item = &VariantScore> {
        self.0.iter().flatten().flatten()
    }

    /// The tokens that were blocked or replaced, over all trials.
    pub fn all_changed(&self) -> usize {
        self.rows().map(|row| row.changed_tokens).sum()
    }

    /// The mean number of tokens that a trial blocked or replaced, under the first seed.
    pub fn changed_tokens(&self, probed: &Probed, measure: &str) -> MeasureRow {
        let rows = self.0[0].iter().enumerate();
        let count = |(at, row): (usize, &Option<VariantScore>)| {
            Some(Observation::new(
                at,
                true,
                0,
                row.as_ref()?.changed_tokens as f64,
            ))
        };
        let counts = Vec::from_iter(rows.filter_map(count));
        let mean = stat(probed.bootstrap.compare(&counts).all);
        MeasureRow::new(probed, None, [measure, "all"], counts.len(), &mean)
    }

    /// A notice, if the model gave values that are not finite.
    pub fn faults(&self, probed: &Probed) -> Option<String> {
        let count = self.rows().filter(|row| row.non_finite).count();
        let pair = probed.pair.label();
        (count > 0).then(|| {
            format!("{pair}: {count} trials gave values that are not finite, and are left out.")
        })
    }

    /// The changed tokens as a share of the exact ones, if they are well under.
    pub fn shortfall(&self, probed: &Probed) -> Option<String> {
        let exact: usize = self.rows().map(|row| row.exact_tokens).sum();
        let share = (100 * self.all_changed())
            .checked_div(exact)
            .filter(|&share| share < 95)?;
        Some(format!("{} {share}%", probed.pair.label()))
    }
}

/// One notice for all the [`Rescored::shortfall`]s.
pub fn shortfalls(each: &[String]) -> Option<String> {
    (!each.is_empty()).then(|| {
        format!(
            "Some questions have fewer other tokens than exact ones, which weakens the control. \
             Random tokens as a share of exact ones: {}.",
            each.join("; ")
        )
    })
}
