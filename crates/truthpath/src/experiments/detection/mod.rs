//! The `detection` experiment: every method, cross-fitted on the same folds.

mod figures;
mod fits;
mod p_true;
mod scores;
mod tables;
mod transfer;

use serde_json::json;

use super::steps::Step;
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::config::Experiment;
use crate::detector::methods::QUESTIONS_PER_STEP;
use crate::store::Pair;
use scores::MethodScores;

const LITERATURE: &str = "literature_probe";
const PROBE: &str = "probe";

/// Every method's name and title, in the order of the tables.
const METHODS: [(&str, &str); 19] = [
    ("p_true", "P(True)"),
    ("logit_mean", "Logits, mean"),
    ("logit_min", "Logits, min"),
    ("logit_max", "Logits, max"),
    ("prob_mean", "Probabilities, mean"),
    ("prob_min", "Probabilities, min"),
    ("prob_max", "Probabilities, max"),
    ("reply_length", "Reply length"),
    ("question_words", "Question words"),
    (LITERATURE, "Literature's probe"),
    (PROBE, "Tuned probe"),
    ("mop_random_gate", "MoP, random gate"),
    ("mop_plain_experts", "MoP, plain experts"),
    ("mop", "MoP"),
    ("pr", "PR"),
    ("ensemble_tokens", "Ensemble, tokens alone"),
    ("ensemble_layers", "Ensemble, layers alone"),
    ("ensemble", "Ensemble"),
    ("ensemble_knockout", "Ensemble with knockout"),
];

fn title(method: &str) -> &str {
    let known = METHODS.iter().find(|(name, _)| *name == method);
    known.map_or(method, |(_, title)| title)
}

pub struct Detection;

/// As many as the study's sample for gradients allows, and at least one.
fn gradient_steps(pair: Pair) -> usize {
    let sample = pair.reporting().gradient_sample.min(pair.dataset.questions);
    (sample / QUESTIONS_PER_STEP).max(1)
}

/// The steps that score methods. The last one reads the first.
fn scoring_steps(pair: Pair) -> [Step; 3] {
    [
        Step::new("detection".into(), 0, fits::without_model),
        Step {
            pass: Some(p_true::pass()),
            ..Step::new("detection-p_true".into(), 0, p_true::judge)
        },
        Step {
            key: json!(gradient_steps(pair)),
            gradients: gradient_steps(pair) * QUESTIONS_PER_STEP,
            ..Step::new("detection-pr".into(), 0, fits::with_gradients)
        },
    ]
}

impl Procedure for Detection {
    fn steps(&self, pair: Pair) -> Vec<Step> {
        let mut steps = Vec::from(scoring_steps(pair));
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
        out.table("detection", &measured)?;
        out.table("detection_transfer", &transfers)?;

        let mut section = tables::section(results, &measured);
        for (name, figure) in figures::all(results, &compared, &measured, &transfers) {
            section = section.figure(out.figure(name, figure));
        }
        out.sections.push(section);
        Ok(())
    }
}
