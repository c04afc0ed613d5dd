//! How span detectors do with each fold held out in turn, beside two baselines.

use std::ops::Range;

use truthpath_probe::detection::logistic;
use truthpath_probe::{Bootstrap, Ranking};

use super::fit::SpanFit;
use super::labels::Level;
use super::{Logits, SpanCorpus};
use crate::base::Result;
use crate::detector::Measure;
use crate::probing::RESAMPLES;

/// The name under which each is stored, and its title. The first three need no marks.
const MEASURES: [(&str, &str); 8] = [
    ("reply_auroc", "AUROC, replies"),
    ("reply_auroc_length", "  by their length alone"),
    (
        "reply_auroc_probability",
        "  by their tokens' mean log-probability",
    ),
    ("sentence_auroc", "AUROC, sentences"),
    ("token_auroc", "AUROC, tokens"),
    ("token_auroc_position", "  by their position alone"),
    ("token_auroc_probability", "  by their probability"),
    ("span_f1", "F1 of the flagged sentences' characters"),
];

pub fn measure_title(name: &str) -> &str {
    let known = MEASURES.iter().find(|(known, _)| *known == name);
    known.map_or(name, |(_, title)| title)
}

/// `fits` has one for each held-out fold, and `log_probs` one for each token.
pub fn cross_validate(
    corpus: &SpanCorpus,
    fits: &[SpanFit],
    log_probs: &[f64],
    threshold: f64,
    seed: u64,
) -> Result<Vec<(String, Measure)>> {
    let unseen = |row| &fits[corpus.replies.folds.of(row)].logits[row];
    let logits: Vec<&Logits> = (0..corpus.rows.len()).map(unseen).collect();
    let aurocs = |level: &Level, needs_marks: bool, scores: &[Vec<f64>]| -> Result<Vec<Measure>> {
        let members = 0..level.owners.len();
        let counts = |at: &usize| !needs_marks || corpus.marks[level.owners[*at]].is_some();
        let members = Vec::from_iter(members.filter(counts));
        let labels = Vec::from_iter(members.iter().map(|&at| level.correct[at]));
        let groups = Vec::from_iter(members.iter().map(|&at| corpus.groups[level.owners[at]]));
        let (folds, bootstrap) = (
            level.folds.of_parts(&members),
            Bootstrap::new(&groups, RESAMPLES, seed),
        );
        let measure = |(number, scores): (usize, &Vec<f64>)| {
            let scores = Vec::from_iter(members.iter().map(|&at| scores[at]));
            let ranking = Ranking::new(&scores, &labels, folds.by_row())?;
            // A baseline counts in whichever direction is the better one.
            let is_reversed = number > 0 && ranking.auroc(&vec![1.0; labels.len()]) < Some(0.5);
            Ok(Measure::cross_fitted(
                &bootstrap,
                ranking.trials(),
                |weights| {
                    (ranking.auroc(weights))
                        .map(|auroc| if is_reversed { 1.0 - auroc } else { auroc })
                },
            ))
        };
        scores.iter().enumerate().map(measure).collect()
    };

    let of_replies = corpus.tokens.by_reply(log_probs);
    let scores = [
        logits.iter().map(|one| one.reply).collect(),
        of_replies.iter().map(|own| own.len() as f64).collect(),
        (of_replies
            .iter()
            .map(|own| own.iter().sum::<f64>() / own.len() as f64))
        .collect(),
    ];
    let mut measures = match corpus.has_both_grades {
        true => aurocs(&corpus.replies, false, &scores)?,
        false => vec![Measure::default(); scores.len()],
    };
    if corpus.has_marks() {
        let sentences = logits.iter().flat_map(|one| &one.sentences).copied();
        measures.extend(aurocs(&corpus.sentences, true, &[sentences.collect()])?);
        let scores = [
            logits.iter().flat_map(|one| &one.tokens).copied().collect(),
            (of_replies
                .iter()
                .flat_map(|own| (0..own.len()).map(|at| at as f64)))
            .collect(),
            log_probs.to_vec(),
        ];
        measures.extend(aurocs(&corpus.tokens, true, &scores)?);
        measures.push(span_f1(corpus, &logits, threshold, seed));
    }
    let names = MEASURES.iter().map(|(name, _)| name.to_string());
    Ok(names.zip(measures).collect())
}

fn span_f1(corpus: &SpanCorpus, logits: &[&Logits], threshold: f64, seed: u64) -> Measure {
    let count = |row: usize| {
        let Some(marks) = &corpus.marks[row] else {
            return [0.0; 2];
        };
        let sentences = corpus.rows[row]
            .reply
            .sentences
            .iter()
            .zip(&logits[row].sentences);
        let flagged = sentences.filter(|(_, logit)| logistic(**logit) < threshold);
        let flagged = Vec::from_iter(flagged.map(|(sentence, _)| sentence.bytes.clone()));
        let reply = corpus.rows[row].record.reply.as_deref().unwrap_or_default();
        overlap(reply, marks, &flagged)
    };
    let counts = Vec::from_iter((0..corpus.rows.len()).map(count));
    Measure::cross_fitted(
        &Bootstrap::new(&corpus.groups, RESAMPLES, seed),
        counts.iter().filter(|own| own[1] > 0.0).count() as f64,
        |weights| {
            let sum = |part: usize| {
                counts
                    .iter()
                    .zip(weights)
                    .map(|(own, weight)| own[part] * weight)
                    .sum::<f64>()
            };
            (sum(1) > 0.0).then(|| 2.0 * sum(0) / sum(1))
        },
    )
}

/// The characters that are in both sets of byte ranges, and those in the one plus those in the other.
fn overlap(text: &str, marked: &[Range<usize>], flagged: &[Range<usize>]) -> [f64; 2] {
    text.char_indices().fold([0.0; 2], |[both, each], (at, _)| {
        let [a, b] =
            [marked, flagged].map(|all| f64::from(all.iter().any(|one| one.contains(&at))));
        [both + a * b, each + a + b]
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn characters_count_once_however_many_bytes_or_marks_they_have() {
        // Marked: "Zür" and "ürich", which is 6. Flagged: "rich" and "is", of which 4 are marked.
        assert_eq!(
            super::overlap("Zürich is", &[0..4, 1..7], &[3..7, 8..10]),
            [4.0, 12.0]
        );
    }
}
