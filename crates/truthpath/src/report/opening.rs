//! The plain sentences that open the page and the summary. They must fit a phone's first screen.

use truthpath_report::{fixed, signed};

use super::PairSummary;
use crate::base::list;
use crate::experiments::{Claims, Conclusion, Judged, Results};
use crate::probing::Probed;
use crate::probing::agreement::{median_kappa, repeats_verdict};
use crate::probing::tables::Counts;

const GROUPS: &str = "A question is Q-Anchored if the probe changes its verdict once attention to the \
    question's key words is blocked, and A-Anchored if not. The paper takes these groups for two \
    pathways, and finds Q-Anchored replies right far more often.";

#[derive(Clone, Debug, Default)]
pub struct Opening {
    /// The outcome for the paper's main claim, without any term that needs defining. It is empty if
    /// that claim was not judged.
    pub conclusion: String,
    /// What was run, what the groups are, and for each model what was found and what the control says.
    pub paragraphs: Vec<String>,
    /// What may have bent the results.
    pub caveats: String,
}

impl Opening {
    pub fn new(results: &Results, rows: &[PairSummary], claims: &Claims) -> Self {
        let gaps = claims.named("answer_accuracy");
        let mut paragraphs = vec![what_was_run(results, rows), GROUPS.into()];
        if let Some(target) = results.target_note() {
            paragraphs[1] += &format!(" This run departs from the paper. {target}");
        }
        let by_model = Vec::from_iter(rows.chunk_by(|a, b| a.model == b.model));
        for rows in &by_model {
            let model = &rows[0].model;
            let whose = match by_model.len() {
                1 => String::new(),
                _ => format!(" for {model}"),
            };
            let own = Vec::from_iter(gaps.iter().copied().filter(|one| one.model == *model));
            paragraphs.push(format!("Found{whose}: {}", found(rows)));
            let control = control(median_kappa(model, results.tables), &own, results);
            paragraphs.extend(control.map(|control| format!("Control{whose}: {control}")));
        }
        Self {
            conclusion: conclusion(&gaps),
            paragraphs,
            caveats: caveats(&results.tables.counts),
        }
    }
}

fn what_was_run(results: &Results, rows: &[PairSummary]) -> String {
    let replies: usize = rows.iter().map(|row| row.probed).sum();
    let models = match results.by_model().count() {
        1 => rows[0].model.clone(),
        count => format!("{count} models"),
    };
    let is_starter = results
        .datasets()
        .all(|data| data.source.starts_with("starter-"));
    let data = match is_starter {
        true => "the model-written starter questions".into(),
        false => list(results.datasets().map(|data| &data.title)),
    };
    let balance = match results.pairs.iter().any(Probed::is_balanced) {
        true => {
            let accuracies = rows.iter().filter_map(|row| Some(100.0 * row.accuracy?));
            let real = span(accuracies, 0).unwrap_or_default();
            format!(" They are drawn so that half are right; of all replies, {real}% are.")
        }
        false => String::new(),
    };
    format!(
        "This run tests \"Two Pathways to Truthfulness\" (Luo et al., 2026) on {replies} replies of \
         {models} to {data}.{balance} A probe, a classifier on the model's activations, calls each reply right \
         or wrong."
    )
}

/// As "7" or as "7–17". `None` without values.
fn span(values: impl Iterator<Item = f64> + Clone, decimals: u8) -> Option<String> {
    let ends = [values.clone().reduce(f64::min)?, values.reduce(f64::max)?];
    let [least, most] = ends.map(|end| fixed(end, decimals));
    Some(if least == most {
        least
    } else {
        format!("{least}–{most}")
    })
}

/// One model's figures over its datasets.
fn found(rows: &[PairSummary]) -> String {
    let Some(auroc) = span(rows.iter().filter_map(|row| row.auroc), 2) else {
        let why = rows[0].reason.as_deref().unwrap_or_default();
        return format!("nothing, since no probe could be fitted: {why}.");
    };
    let both = rows
        .iter()
        .filter_map(|row| row.q_accuracy.zip(row.a_accuracy));
    let q = span(both.clone().map(|(q, _)| 100.0 * q), 0);
    let a = span(both.clone().map(|(_, a)| 100.0 * a), 0);
    let scope = match both.count() {
        count if count < rows.len() => format!(
            ", on the {count} of {} datasets with enough of both",
            rows.len()
        ),
        _ => String::new(),
    };
    let groups = q
        .zip(a)
        .map_or("one group is too small to compare them".into(), |(q, a)| {
            format!("{q}% of Q-Anchored replies are right, against {a}% of A-Anchored ones{scope}")
        });
    format!("at the best layer, {groups}. The probe's AUROC is {auroc} (0.5 is chance).")
}

/// Whether one model's groups are more than its probe's verdict.
fn control(kappa: Option<f64>, gaps: &[&Judged], results: &Results) -> Option<String> {
    let mut text = format!(
        "do the groups only repeat the probe's verdict? {}: the two agree at a median κ of {} over the \
         layers (1 is identical).",
        repeats_verdict(kappa?),
        fixed(kappa?, 2)
    );
    let outcome = |&verdict: &Conclusion| {
        let place = |one: &&Judged| {
            let title = results.title(&one.dataset);
            match &one.effect.net {
                Ok(net) => {
                    let [value, low, high] = [net.value, net.low, net.high].map(points);
                    format!("{title} ({value} points, {low} to {high})")
                }
                Err(_) => title,
            }
        };
        let places = list(gaps.iter().filter(|one| one.verdict == verdict).map(place));
        let words = match verdict {
            Conclusion::Holds => "remains",
            Conclusion::Explained => "is all but gone",
            Conclusion::NoOverlap => "cannot be told from the probe's verdict",
            Conclusion::Inconclusive => "is inconclusive",
            Conclusion::DoesNotHold => "does not favour Q-Anchored",
            Conclusion::TooFew => "cannot be measured for lack of questions",
        };
        (!places.is_empty()).then(|| format!("{words} on {places}"))
    };
    let outcomes = Vec::from_iter(Conclusion::ALL.iter().filter_map(outcome));
    if !outcomes.is_empty() {
        text += &format!(
            " Where the probe is equally sure, the gap {}.",
            outcomes.join("; it ")
        );
    }
    Some(text)
}

fn points(share: f64) -> String {
    signed(100.0 * share, 0).replace('-', "−")
}

fn conclusion(gaps: &[&Judged]) -> String {
    let count = |verdict| gaps.iter().filter(|one| one.verdict == verdict).count();
    let appears = |one: &&&Judged| one.effect.value.as_ref().is_ok_and(|gap| gap.low > 0.0);
    let (all, holding) = (gaps.len(), count(Conclusion::Holds));
    let result = "The paper's main result";
    match gaps.iter().filter(appears).count() {
        _ if all == 0 => String::new(),
        _ if holding == all => format!("{result} appears here, and survives its control."),
        _ if holding > 0 => {
            format!("{result} survives its control in {holding} of {all} cases here.")
        }
        _ if count(Conclusion::TooFew) == all => {
            "This run has too few questions to test the paper's main result.".into()
        }
        0 if count(Conclusion::DoesNotHold) == all => format!("{result} does not appear here."),
        0 => format!("{result} does not appear clearly here, and may need more questions."),
        appearing => {
            let place = match appearing {
                _ if appearing == all => "here".into(),
                _ => format!("in {appearing} of {all} cases here"),
            };
            format!(
                "{result} appears {place}, but this run does not show that two pathways cause it."
            )
        }
    }
}

fn caveats(counts: &[Counts]) -> String {
    let total = |count: fn(&Counts) -> usize| counts.iter().map(count).sum::<usize>();
    let mut text = format!(
        "Replies cut off at the token limit: {} of {}. Marked by fallback, as the data's own marks are \
         not in the text: {} of the questions and {} of the replies.",
        total(|row| row.truncated),
        total(Counts::graded),
        total(|row| row.question_fallback),
        total(|row| row.answer_fallback),
    );
    if let labelled @ 1.. = total(|row| row.labelled) {
        text += &format!(" Grades taken from the data's own labels: {labelled}.");
    }
    if let left_out @ 1.. = total(|row| row.questions - row.graded()) {
        text += &format!(" Questions left out: {left_out}. tables/counts.csv says why.");
    }
    text
}
