//! A correct reply after another question's exact tokens.

use std::ops::Range;

use serde_json::json;
use truthpath_data::Record;
use truthpath_model::Prompt;
use truthpath_report::Axis;

use super::claims::{Claim, Effect, MATCHED};
use super::shared::charts::{Chart, Curve};
use super::shared::rescoring::{self, Rescored, shortfalls};
use super::steps::Step;
use super::{Findings, Procedure, Results};
use crate::base::{Result, SeededRng};
use crate::inference::grade;
use crate::inference::passes::{Pass, PassContext, Trial, unless_too_long};
use crate::probing::Case;
use crate::probing::measures::by_layer;
use crate::store::{Pair, versioned};

const NAME: &str = "patching";
const EXACT: &str = "patched_exact";
const RANDOM: &str = "patched_random";
/// A question for which so many draws bring no donor about something else is left out.
const DONOR_DRAWS: usize = 32;

const BY_PATHWAY: Claim = Claim {
    name: "patching",
    statement: "Patching flips Q-Anchored questions more often",
    published: "Q 70–80%, A 5–45%",
    measure: "Among correct answers, the flip rate in Q minus that in A, in points.",
    control: MATCHED,
    null: 0.0,
    in_points: true,
};

const BY_TOKENS: Claim = Claim {
    name: "patching_exact",
    statement: "Patching the exact tokens flips the probe more than patching others",
    published: "exact 5–80%, random 1–12%",
    measure: "The share of correct answers whose probe flips when the exact tokens are replaced, in points.",
    control: "the same with other tokens of the question replaced",
    null: 0.0,
    in_points: true,
};

pub struct Patching;

impl Procedure for Patching {
    fn steps(&self, pair: Pair) -> Vec<Step> {
        let probing = &pair.manifest.settings.probing;
        let pass = |repeat| Pass {
            seed: pair.seed(repeat),
            key: versioned(&json!(probing.grading), probing.grading_version),
            readings: 2,
            // Two trials for each correct answer, of which half are assumed.
            ..Pass::new(&format!("{NAME}-{repeat}"), 1.0, trials)
        };
        rescoring::each_seed(NAME, pair, pass)
    }

    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let (mut rows, mut notices, mut short) = (Vec::new(), Vec::new(), Vec::new());
        for probed in results.pairs {
            let read = |variant| Rescored::read(probed, &self.steps(probed.pair), variant);
            let Some((exact, random)) = read(EXACT)?.zip(read(RANDOM)?) else {
                continue;
            };
            let flips =
                |scores: &Rescored, case: &Case| Some(f64::from(case.flips(scores.p(case)?)));
            let both = |case: &Case| flips(&exact, case).zip(flips(&random, case));
            rows.extend(by_layer(probed, "flip_rate_exact", |case| {
                flips(&exact, case)
            }));
            rows.extend(by_layer(probed, "flip_rate_random", |case| {
                flips(&random, case)
            }));
            rows.extend(by_layer(probed, "exact_minus_random", |case| {
                both(case).map(|v| v.0 - v.1)
            }));
            out.claims.judge(&BY_PATHWAY, probed, |layer| {
                Effect::gap(probed, layer, |case| flips(&exact, case))
            });
            out.claims.judge(&BY_TOKENS, probed, |layer| {
                Effect::versus(probed, layer, both)
            });
            notices.extend(
                [&exact, &random]
                    .map(|scores| scores.faults(probed))
                    .into_iter()
                    .flatten(),
            );
            short.extend(random.shortfall(probed));
        }
        let curves = vec![
            Curve::solid("Q-Anchored, exact tokens", ["flip_rate_exact", "Q"], 0),
            Curve::dashed("Q-Anchored, random tokens", ["flip_rate_random", "Q"], 0),
            Curve::solid("A-Anchored, exact tokens", ["flip_rate_exact", "A"], 1),
            Curve::dashed("A-Anchored, random tokens", ["flip_rate_random", "A"], 1),
        ];
        let title = "Flips after Patching in Another Question's Tokens";
        let y = Axis::new("Flip Rate (%)").covering(0.0, 100.0);
        let chart = Chart::percent(title, y, curves);
        let figure = chart.bars(results, &rows).note(shortfalls(&short).unwrap_or_default()).guide(
            "Only correct answers take part. The reply stays, so with another question's exact tokens \
             it becomes wrong, and a probe that checks it against the question should flip.",
        );
        out.show("Patching", &notices, NAME, figure);
        out.table(NAME, &rows)
    }
}

fn trials(context: &PassContext, seed: u64) -> Result<Vec<Trial>> {
    let marks: Marks = &|record| context.generator.settings.question_spans(record);
    let mut trials = Vec::new();
    for asked @ (row, answer) in &context.answers {
        if !grade(context.pair, answer).correct {
            continue;
        }
        let (record, mut rng) = (&context.records[*row], SeededRng::new(NAME, seed, *row));
        let mut draws =
            (0..DONOR_DRAWS).map(|_| &context.records[rng.below(context.records.len())]);
        let Some(donor) = draws.find(|donor| can_give(marks, donor, record)) else {
            continue;
        };
        let (question, spans) = patch(marks, record, &exact_words(marks, donor));
        let Some(patched) = unless_too_long(context.generator.prompt(record, &question))? else {
            continue;
        };
        let foreign = positions(&patched, spans);

        let mut tokens = answer.prompt_tokens.clone();
        // A token that is partly the template's or an option's is neither overwritten nor copied in.
        let own = context
            .generator
            .prompt(record, &record.question)?
            .inner_question_tokens(record.question.len());
        let inner = patched.inner_question_tokens(question.len());
        let sources: Vec<_> = foreign.iter().filter(|at| inner.contains(at)).collect();
        let others = own.filter(|at| *at > 0 && !answer.key_positions.contains(at));
        let mut replaced = rng.pick(others.collect(), answer.key_positions.len());
        replaced.sort_unstable();
        for (&at, &&from) in replaced.iter().zip(sources.iter().cycle()) {
            tokens[at] = patched.tokens()[from];
        }

        let has_control = !replaced.is_empty() && !sources.is_empty();
        trials.push(Trial {
            changed: foreign,
            ..context.with_stored_reply(asked, EXACT, patched.tokens().to_vec())?
        });
        if has_control {
            trials.push(Trial {
                changed: replaced,
                ..context.with_stored_reply(asked, RANDOM, tokens)?
            });
        }
    }
    Ok(trials)
}

/// Gives the bytes of a question that the run blocks.
type Marks<'a> = &'a dyn Fn(&Record) -> Vec<Range<usize>>;

fn exact_words<'r>(marks: Marks, record: &'r Record) -> Vec<&'r str> {
    let spans = marks(record).into_iter();
    spans.map(|span| &record.question[span]).collect()
}

/// A donor must ask about something else.
fn can_give(marks: Marks, donor: &Record, record: &Record) -> bool {
    let words = exact_words(marks, donor);
    let same_subject = record.subject.is_some() && donor.subject == record.subject;
    !words.is_empty() && words != exact_words(marks, record) && !same_subject
}

/// The question with the donor's exact words in place of its own, and where they stand. The last
/// span takes any that are over, and too few are used again from the first.
fn patch(marks: Marks, record: &Record, donor: &[&str]) -> (String, Vec<Range<usize>>) {
    let spans = marks(record);
    let (mut text, mut placed, mut copied) = (String::new(), Vec::new(), 0);
    for (index, span) in spans.iter().enumerate() {
        text += &record.question[copied..span.start];
        let start = text.len();
        match donor
            .get(index..)
            .filter(|rest| index + 1 == spans.len() && !rest.is_empty())
        {
            Some(rest) => text += &rest.join(" "),
            None => text += donor[index % donor.len()],
        }
        placed.push(start..text.len());
        copied = span.end;
    }
    (text + &record.question[copied..], placed)
}

fn positions(prompt: &Prompt, spans: Vec<Range<usize>>) -> Vec<usize> {
    let mut all: Vec<_> = spans
        .into_iter()
        .flat_map(|span| prompt.question_tokens(span))
        .collect();
    all.dedup();
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_donor_may_have_more_or_fewer_words() {
        let record = Record::new("1", "What is the capital of Peru?", Vec::new());
        let marks: Marks = &|record| truthpath_data::question_spans(record).spans;
        let patched = |donor: &[&str]| patch(marks, &record, donor).0;
        assert_eq!(
            patched(&["author", "Ivanhoe"]),
            "What is the author of Ivanhoe?"
        );
        assert_eq!(patched(&["é"]), "What is the é of é?");
        assert_eq!(patched(&["a", "b", "c d"]), "What is the a of b c d?");
        assert_eq!(patch(marks, &record, &["é", "xyz"]).1, [12..14, 18..21]);
        assert!(!can_give(marks, &record, &record));
    }
}
