//! Two accounts of the signal that survives the knockout. Both can hold.

use super::{Fresh, Variant};
use crate::config::Position;
use crate::experiments::claims::{Claim, Claims, Effect};
use crate::probing::Probed;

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
    claims.judge(&FROM_ECHO, probed, |_| or_reason(from_echo(fresh)));
    claims.judge(&FROM_ANSWER, probed, |_| {
        or_reason(from_answer(probed, fresh))
    });
}

fn from_echo(fresh: &Fresh) -> Result<Effect, String> {
    let (question, examples) = (
        fresh.scores(Variant::QUESTION)?,
        fresh.scores(Variant::EXAMPLES)?,
    );
    let (neutral, swapped) = (
        fresh.scores(Variant::NEUTRAL)?,
        fresh.scores(Variant::SWAPPED)?,
    );
    let whole = vec![1.0; fresh.members.len()];
    let rewritten = if neutral.auroc(&whole) >= swapped.auroc(&whole) {
        neutral
    } else {
        swapped
    };
    let losses = [
        (&question, &rewritten),
        (&question, &examples),
        (&examples, &rewritten),
    ];
    let losses = losses.map(|(kept, lost)| kept.lead(lost, &fresh.bootstrap));
    Ok(Effect::new(fresh.members.len(), losses))
}

fn from_answer(probed: &Probed, fresh: &Fresh) -> Result<Effect, String> {
    if probed.pair.reading().1 == Position::BeforeAnswer {
        return Err("the probes read the token before the answer".into());
    }
    let (answer, before) = (
        fresh.scores(Variant::NEUTRAL)?,
        fresh.scores(Variant::BEFORE_ANSWER)?,
    );
    let aurocs = answer.versus(&before, &fresh.bootstrap);
    Ok(Effect::new(fresh.members.len(), aurocs))
}
