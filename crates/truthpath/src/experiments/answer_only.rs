//! The reply after an empty question.

use truthpath_model::Query;
use truthpath_report::Axis;

use super::claims::{Claim, Effect, MATCHED};
use super::shared::charts::{Chart, Curve};
use super::shared::rescoring::{self, Rescored};
use super::steps::Step;
use super::{Findings, Procedure, Results, delta_p};
use crate::base::Result;
use crate::inference::passes::{Pass, PassContext, Trial};
use crate::probing::Case;
use crate::probing::measures::by_layer;
use crate::store::Pair;

const NAME: &str = "answer_only";

const CLAIM: Claim = Claim {
    name: NAME,
    statement: "Without the question, Q-Anchored predictions fall further",
    published: "ΔP: Q −27 to −64, A −7 to −20 (Llama-3-8B)",
    measure: "−ΔP in Q minus −ΔP in A when the question is empty, in points.",
    control: MATCHED,
    null: 0.0,
    in_points: true,
};

pub struct AnswerOnly;

impl Procedure for AnswerOnly {
    fn steps(&self, pair: Pair) -> Vec<Step> {
        rescoring::each_seed(NAME, pair, |_| Pass {
            readings: 1,
            ..Pass::new(NAME, 0.3, trials)
        })
    }

    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let (mut rows, mut notices) = (Vec::new(), Vec::new());
        for probed in results.pairs {
            let Some(alone) = Rescored::read(probed, &self.steps(probed.pair), NAME)? else {
                continue;
            };
            let delta = |case: &Case| Some(case.delta(alone.p(case)?));
            rows.extend(by_layer(probed, "delta_p", delta));
            out.claims.judge(&CLAIM, probed, |layer| {
                Effect::gap(probed, layer, delta).reversed()
            });
            notices.extend(alone.faults(probed));
        }
        let y = Axis::new("ΔP (points)").covering(-100.0, 0.0);
        let chart = Chart::percent("ΔP without the Question", y, Curve::pathways("delta_p"));
        let figure = chart.bars(results, &rows).note(delta_p::MEANING).guide(
            "The probe reads the same reply after an empty question. A signal that the answer carries \
             by itself would survive that.",
        );
        out.show("Answer only", &notices, NAME, figure);
        out.table(NAME, &rows)
    }
}

fn trials(context: &PassContext, _seed: u64) -> Result<Vec<Trial>> {
    // The passage, the options and the earlier turns go with the question.
    let mut query = Query::new("");
    (query.system, query.context) = (context.generator.settings.system.as_deref(), Some(""));
    let prompt = match context.generator.prompter.prompt_for(&query) {
        // A template of nothing but the question leaves nothing for the reply to follow.
        Err(truthpath_model::Error::Input(_)) => return Ok(Vec::new()),
        prompt => prompt?,
    };
    let trial = |asked| context.with_stored_reply(asked, NAME, prompt.tokens().to_vec());
    context.answers.iter().map(trial).collect()
}
