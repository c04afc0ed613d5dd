//! Two accounts of the signal that survives the knockout. Both can hold.

use super::{Fresh, Variant};
use crate::config::Position;
use crate::experiments::claims::{Claim, Claims, Effect};
use crate::probing::Probed;
use crate::probing::measures::paired;

const FROM_ECHO: Claim = Claim {
    name: "echo_knockout",
    statement: "With the question blocked, the probe reads the reply's copy of the subject",
    published: "nothing; this rival account of the A-Anchored pathway is ours",
    measure: "With the question's exact tokens blocked, the AUROC that a fresh probe loses when the \
              reply's subject is replaced, times 100. The smaller loss of the two rewrites counts.",
    control: "the loss when as many tokens of the examples are blocked instead",
    null: 0.0,
    in_points: true,
};

const FROM_ANSWER: Claim = Claim {
    name: "answer_alone",
    statement: "The answer carries a signal by itself",
    published: "the A-Anchored pathway is self-contained",
    measure: "The AUROC of a fresh probe when the question's exact tokens are blocked and the reply's \
              subject is replaced by a neutral phrase, times 100; 50 is chance.",
    control: "the same at the token before the answer",
    null: 0.5,
    in_points: true,
};

pub fn judge(claims: &mut Claims, probed: &Probed, fresh: &Fresh) {
    let or_reason = |effect: Result<_, String>| effect.unwrap_or_else(|why| Effect::none(&why));
    claims.judge(&FROM_ECHO, probed, |_| or_reason(from_echo(probed, fresh)));
    claims.judge(&FROM_ANSWER, probed, |_| {
        or_reason(from_answer(probed, fresh))
    });
}

fn from_echo(probed: &Probed, fresh: &Fresh) -> Result<Effect, String> {
    let (question, examples) = (
        fresh.auroc(Variant::QUESTION)?,
        fresh.auroc(Variant::EXAMPLES)?,
    );
    let (neutral, swapped) = (
        fresh.auroc(Variant::NEUTRAL)?,
        fresh.auroc(Variant::SWAPPED)?,
    );
    let whole = vec![1.0; probed.questions.len()];
    let rewritten = if neutral(&whole) >= swapped(&whole) {
        neutral
    } else {
        swapped
    };
    let losses = paired(probed, |weights| {
        let kept = question(weights)?;
        Some((kept - rewritten(weights)?, kept - examples(weights)?))
    });
    Ok(Effect::new(fresh.members.len(), losses))
}

fn from_answer(probed: &Probed, fresh: &Fresh) -> Result<Effect, String> {
    if probed.pair.reading().1 == Position::BeforeAnswer {
        return Err("the probes read the token before the answer".into());
    }
    let (answer, before) = (
        fresh.auroc(Variant::NEUTRAL)?,
        fresh.auroc(Variant::BEFORE_ANSWER)?,
    );
    let aurocs = paired(probed, |weights| answer(weights).zip(before(weights)));
    Ok(Effect::new(fresh.members.len(), aurocs))
}
