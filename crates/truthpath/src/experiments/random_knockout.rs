//! The knockout with other tokens in place of the exact ones.

use super::claims::{Claim, Effect};
use super::shared::rescoring::{self, Rescored, shortfalls};
use super::steps::Step;
use super::{Findings, Procedure, Results, delta_p};
use crate::base::{Result, SeededRng};
use crate::inference::passes::{Pass, PassContext, Trial};
use crate::probing::Case;
use crate::probing::measures::by_layer;
use crate::store::Pair;

const NAME: &str = "random_knockout";
const VARIANT: &str = "random_knockout";

const CLAIM: Claim = Claim {
    name: NAME,
    statement: "Blocking the exact tokens moves the probe more than blocking others",
    published: "ΔP of −60 to −80 points in Q; random tokens have no effect",
    measure: "The mean size of ΔP over all questions with the exact tokens blocked, in points.",
    control: "the same with as many other tokens blocked",
    null: 0.0,
    in_points: true,
};

pub struct RandomKnockout;

impl Procedure for RandomKnockout {
    fn steps(&self, pair: Pair) -> Vec<Step> {
        // The seeds share one clean pass.
        let sequences = 1.0 + 1.0 / pair.repeats().len() as f64;
        let pass = |repeat| Pass {
            seed: pair.seed(repeat),
            readings: 1,
            version: 1 + u32::from(pair.reporting().draws_from_question),
            ..Pass::new(&format!("{NAME}-{repeat}"), sequences, trials)
        };
        rescoring::each_seed(NAME, pair, pass)
    }

    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let (mut rows, mut notices, mut short) = (Vec::new(), Vec::new(), Vec::new());
        for probed in results.pairs {
            let Some(random) = Rescored::read(probed, &self.steps(probed.pair), VARIANT)? else {
                continue;
            };
            let delta = |case: &Case| Some(case.delta(random.p(case)?));
            let sizes = |case: &Case| Some((case.delta(case.knockout).abs(), delta(case)?.abs()));
            rows.extend(by_layer(probed, "delta_p", delta));
            rows.extend(by_layer(probed, "exact_minus_random", |case| {
                sizes(case).map(|(exact, random)| exact - random)
            }));
            out.claims
                .judge(&CLAIM, probed, |layer| Effect::versus(probed, layer, sizes));
            notices.extend(random.faults(probed));
            if !probed.pair.reporting().draws_from_question {
                notices.push(format!(
                    "{}: these random tokens were also drawn from the prompt's template and the reply. \
                     To draw them from the question alone, pass `--experiments {NAME}`.",
                    probed.pair.label()
                ));
            }
            short.extend(random.shortfall(probed));
        }
        let figure = delta_p::chart("ΔP with Random Tokens Blocked")
            .lines(results, &rows)
            .note(delta_p::MEANING)
            .note(shortfalls(&short).unwrap_or_default())
            .guide(
                "The groups are those of the real knockout. If these lines fall as far as with the exact \
                 tokens blocked, the probe reacts to any damage, not to losing the question.",
            );
        out.show("Random knockout", &notices, NAME, figure);
        out.table(NAME, &rows)
    }
}

/// Blocks as many tokens of the question as there are exact ones.
fn trials(context: &PassContext, seed: u64) -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for asked @ (row, answer) in &context.answers {
        let prompt = context
            .generator
            .prompt(&context.records[*row], &answer.question)?;
        let drawn_from = prompt.inner_question_tokens(answer.question.len());
        // Position 0 is an attention sink, and blocking it breaks any model.
        let others = drawn_from.filter(|at| *at > 0 && !answer.key_positions.contains(at));
        let mut keys =
            SeededRng::new(NAME, seed, *row).pick(others.collect(), answer.key_positions.len());
        keys.sort_unstable();
        if !keys.is_empty() {
            trials.push(Trial {
                intervention: Some(context.generator.settings.knockout_of(keys.clone())),
                changed: keys,
                ..context.with_stored_reply(asked, VARIANT, answer.prompt_tokens.clone())?
            });
        }
    }
    Ok(trials)
}
