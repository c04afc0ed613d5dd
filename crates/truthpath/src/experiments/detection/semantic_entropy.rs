//! Semantic entropy: how much the model's answers differ when it is asked several times.

use std::collections::HashMap;
use std::path::Path;

use serde_json::json;
use truthpath_data::{Grading, Record, SpanRule};

use super::scores::write_scores;
use crate::base::{Result, SeededRng};
use crate::detector::methods::{Fitted, Fitter, SAMPLES, Stage};
use crate::experiments::steps::StepContext;
use crate::inference::passes::{Pass, PassContext, Reply, Trial};
use crate::store::Pair;

const NAME: &str = "samples";

pub fn pass(pair: Pair) -> Pass {
    Pass {
        seed: pair.seed(0),
        key: json!(SAMPLES),
        every_reply: true,
        ..Pass::new(NAME, 4.0, trials)
    }
}

/// A question's trials share their prompt's pass.
fn trials(context: &PassContext, seed: u64) -> Result<Vec<Trial>> {
    let (most, mut trials) = (context.generator.settings.max_new_tokens, Vec::new());
    for (row, answer) in &context.answers {
        let mut rng = SeededRng::new(NAME, seed, *row);
        trials.extend((0..SAMPLES).map(|number| Trial {
            row: *row,
            variant: format!("sample_{number}"),
            prompt: answer.prompt_tokens.clone(),
            reply: Reply::Sampled(most, rng.below(u32::MAX as usize) as u64),
            changed: Vec::new(),
            intervention: None,
        }));
    }
    Ok(trials)
}

/// The score is minus the entropy.
pub fn judge(context: &mut StepContext, into: &Path) -> Result<()> {
    let (probed, mut samples) = (context.probed, HashMap::<_, Vec<_>>::new());
    for (_, trials) in context.pass_chunks()? {
        for trial in trials.into_iter().filter(|trial| !trial.non_finite) {
            samples.entry(trial.row).or_default().push(trial.reply);
        }
    }
    let settings = &probed.pair.manifest.settings;
    let rules = (settings.extraction.span_rule, settings.probing.grading);
    let found = probed.graded().map(|question| {
        let record = context.sample.answers[question.row].record();
        Some(entropy(record, samples.get(&question.row)?, rules))
    });
    let found = Vec::from_iter(found);
    let lost = found.iter().filter(|entropy| entropy.is_none()).count();
    let note = (lost > 0).then(|| {
        format!("{lost} questions got no finite sample or were too long, and count as the most uncertain")
    });
    let scores = found
        .iter()
        .map(|one| -one.unwrap_or((SAMPLES as f64).ln()));
    let fitted = Fitted::unsaved(scores.collect(), note);
    let prepare = |fitter: &mut Fitter| fitter.from_pass = Some(fitted);
    write_scores(context, into, Stage::Samples, prepare).map(drop)
}

/// Of the shares of the replies' meanings. Two replies mean the same if the grader accepts each one's
/// exact answer with the other's as the gold answer.
fn entropy(mut record: Record, replies: &[String], (spans, grading): (SpanRule, Grading)) -> f64 {
    (record.reply, record.correct) = (None, None);
    let answers = replies.iter().map(|reply| {
        let span = spans.answer_span(&record.question, reply.trim_end());
        &reply[span.unwrap_or_default()]
    });
    let answers = Vec::from_iter(answers);
    let mut accepts = |gold: &str, answer: &str| {
        record.answers = vec![gold.to_owned()];
        grading.grade(&record, answer).correct
    };
    let mut clusters: Vec<(&str, usize)> = Vec::new();
    for answer in answers {
        let same = |first| first == answer || accepts(first, answer) && accepts(answer, first);
        match clusters.iter().map(|cluster| cluster.0).position(same) {
            Some(cluster) => clusters[cluster].1 += 1,
            None => clusters.push((answer, 1)),
        }
    }
    // Summed in one order, equal splits tie exactly.
    clusters.sort_by_key(|cluster| cluster.1);
    let shares = clusters
        .iter()
        .map(|cluster| cluster.1 as f64 / replies.len() as f64);
    shares.map(|share| -share * share.ln()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_that_the_grader_takes_for_one_answer_form_one_cluster() {
        let of = |replies: &[&str]| {
            let record = Record::new("1", "What is the capital of Peru?", vec!["Lima".into()]);
            let replies = Vec::from_iter(replies.iter().map(|reply| reply.to_string()));
            entropy(record, &replies, (SpanRule::NEWEST, Grading::Words))
        };
        assert_eq!(of(&[" Lima", "lima.", "The capital of Peru is Lima."]), 0.0);
        // Shares of 1/2, 1/4 and 1/4.
        let found = of(&["Cuzco", "It is Cuzco.", "Lima", ""]);
        assert!((found - 1.5 * 2f64.ln()).abs() < 1e-12, "{found}");
    }
}
