//! How span detectors do with each fold held out in turn, beside two baselines.

use std::ops::Range;

use truthpath_probe::detection::{Calibration, logistic};
use truthpath_probe::{Bootstrap, Ranking};

use super::contradictions::{Kind, Made};
use super::fit::SpanFit;
use super::labels::Level;
use super::words::doubtful;
use super::{Logits, SpanCorpus};
use crate::base::Result;
use crate::detector::Measure;
use crate::probing::RESAMPLES;

/// The name under which each is stored, and its title.
const TITLES: [(&str, &str); 17] = [
    ("reply_auroc", "AUROC, replies"),
    ("reply_auroc_length", "  by their length alone"),
    (
        "reply_auroc_probability",
        "  by their tokens' mean log-probability",
    ),
    ("reply_f1", "F1 of the flagged replies"),
    ("reply_f1_all", "  if all were flagged"),
    ("sentence_auroc", "AUROC, sentences"),
    ("token_auroc", "AUROC, tokens"),
    ("token_auroc_position", "  by their position alone"),
    ("token_auroc_probability", "  by their probability"),
    ("word_f1", "F1 of the doubtful words' characters"),
    ("span_f1", "F1 of the flagged sentences' characters"),
    ("span_f1_all", "  if all were flagged"),
    ("caught_number", "Made contradictions caught: a number"),
    ("caught_name", "  a name"),
    ("caught_negation", "  a negation"),
    ("caught_in_passage", "  any kind, made in the passage"),
    ("made_flagged", "Their right twins that are flagged"),
];
/// Opens the name of one dataset's AUROC.
const OF_DATASET: &str = "reply_auroc:";

pub fn measure_title(name: &str) -> String {
    let known = TITLES.iter().find(|(known, _)| *known == name);
    known.map_or_else(
        || name.replacen(OF_DATASET, "  in ", 1),
        |(_, title)| (*title).into(),
    )
}

/// The detectors' scores for the rows that each never saw.
pub struct CrossValidation<'a> {
    pub corpus: &'a SpanCorpus,
    /// One for each held-out fold.
    pub fits: &'a [SpanFit],
    pub calibration: &'a Calibration,
    pub threshold: f64,
    pub seed: u64,
}

impl CrossValidation<'_> {
    /// `log_probs` has one for each token.
    pub fn measures(
        &self,
        log_probs: &[f64],
        datasets: &[String],
    ) -> Result<Vec<(String, Measure)>> {
        let corpus = self.corpus;
        let logits = Vec::from_iter((0..corpus.rows.len()).map(|row| &self.fit(row).logits[row]));
        let of_replies = corpus.tokens.by_reply(log_probs);
        let mean = |own: &&[f64]| own.iter().sum::<f64>() / own.len() as f64;
        let replies = Vec::from_iter(logits.iter().map(|one| one.reply));
        let auroc = |scores: &[f64], is_baseline, counts: &dyn Fn(usize) -> bool| {
            (self
                .auroc(&corpus.replies, scores, is_baseline, counts)
                .ok()
                .filter(|_| corpus.has_both_grades))
            .unwrap_or_default()
        };
        let mut all = vec![("reply_auroc".to_owned(), auroc(&replies, false, &|_| true))];
        for (number, name) in datasets.iter().enumerate().filter(|_| datasets.len() > 1) {
            let own = auroc(&replies, false, &|row| corpus.rows[row].dataset == number);
            all.push((format!("{OF_DATASET}{name}"), own));
        }
        let mut add = |name: &str, measure| all.push((name.into(), measure));
        add(
            "reply_auroc_length",
            auroc(
                &Vec::from_iter(of_replies.iter().map(|own| own.len() as f64)),
                true,
                &|_| true,
            ),
        );
        add(
            "reply_auroc_probability",
            auroc(&Vec::from_iter(of_replies.iter().map(mean)), true, &|_| {
                true
            }),
        );

        if corpus.has_marks() {
            let is_marked = |row: usize| corpus.marks[row].is_some();
            let sentences = Vec::from_iter(logits.iter().flat_map(|one| &one.sentences).copied());
            add(
                "sentence_auroc",
                self.auroc(&corpus.sentences, &sentences, false, &is_marked)?,
            );
            let tokens = logits.iter().flat_map(|one| &one.tokens).copied();
            let positions = of_replies
                .iter()
                .flat_map(|own| (0..own.len()).map(|at| at as f64));
            for (name, scores) in [
                ("token_auroc", tokens.collect()),
                ("token_auroc_position", positions.collect()),
                ("token_auroc_probability", log_probs.to_vec()),
            ] {
                add(
                    name,
                    self.auroc(&corpus.tokens, &scores, name != "token_auroc", &is_marked)?,
                );
            }
            let words = |row: usize| {
                let threshold = self.fit(row).scorer.word_threshold;
                word_overlap(
                    corpus,
                    row,
                    logits[row],
                    self.is_flagged(row).then_some(threshold),
                )
            };
            add("word_f1", self.f1(&words));
            add(
                "span_f1",
                self.f1(&|row| {
                    let sentences = corpus.rows[row]
                        .reply
                        .sentences
                        .iter()
                        .zip(&logits[row].sentences);
                    let flagged = sentences.filter(|(_, logit)| logistic(**logit) < self.threshold);
                    row_overlap(
                        corpus,
                        row,
                        &Vec::from_iter(flagged.map(|(sentence, _)| sentence.bytes.clone())),
                    )
                }),
            );
        }
        if corpus.given.len() < corpus.rows.len() {
            for (name, kind) in [
                ("caught_number", Kind::Number),
                ("caught_name", Kind::Name),
                ("caught_negation", Kind::Negation),
            ] {
                add(
                    name,
                    self.flagged_share(&|made, is_right| !is_right && made.kind == kind),
                );
            }
            add(
                "caught_in_passage",
                self.flagged_share(&|made, is_right| !is_right && made.in_passage),
            );
            add("made_flagged", self.flagged_share(&|_, is_right| is_right));
        }
        Ok(all)
    }

    fn fit(&self, row: usize) -> &SpanFit {
        &self.fits[self.corpus.replies.folds.of(row)]
    }

    fn is_flagged(&self, row: usize) -> bool {
        self.calibration.apply(self.fit(row).logits[row].reply) < self.threshold
    }

    fn bootstrap(&self, rows: impl Iterator<Item = usize>) -> Bootstrap {
        let groups = Vec::from_iter(rows.map(|row| self.corpus.groups[row]));
        Bootstrap::new(&groups, RESAMPLES, self.seed)
    }

    /// Over the members of the given rows that `count`.
    fn auroc(
        &self,
        level: &Level,
        scores: &[f64],
        is_baseline: bool,
        counts: &dyn Fn(usize) -> bool,
    ) -> Result<Measure> {
        let counts = |at: &usize| {
            self.corpus.rows[level.owners[*at]].made.is_none() && counts(level.owners[*at])
        };
        let members = Vec::from_iter((0..level.owners.len()).filter(counts));
        let (scores, labels): (Vec<_>, Vec<_>) = members
            .iter()
            .map(|&at| (scores[at], level.correct[at]))
            .unzip();
        let ranking = Ranking::new(&scores, &labels, level.folds.of_parts(&members).by_row())?;
        let bootstrap = self.bootstrap(members.iter().map(|&at| level.owners[at]));
        Ok(Measure::auroc(&ranking, &bootstrap, is_baseline, true))
    }

    fn f1(&self, count: &dyn Fn(usize) -> [f64; 2]) -> Measure {
        let rows = self.corpus.given.iter().copied();
        f1(
            &self.bootstrap(rows.clone()),
            &Vec::from_iter(rows.map(count)),
            true,
        )
    }

    /// Of the made rows that `count`, by how they were made and whether they are right.
    fn flagged_share(&self, counts: &dyn Fn(Made, bool) -> bool) -> Measure {
        let rows = self.corpus.rows.iter().enumerate();
        let rows = rows.filter(|(_, row)| row.made.is_some_and(|made| counts(made, row.correct)));
        let rows = Vec::from_iter(rows.map(|(number, _)| number));
        let counts = Vec::from_iter(
            rows.iter()
                .map(|&row| [f64::from(self.is_flagged(row)), 1.0]),
        );
        ratio(&self.bootstrap(rows.into_iter()), &counts, 1.0, true)
    }
}

/// The threshold with the best F1 of characters on the given rows outside the fold `held_out`.
pub fn best_word_threshold(corpus: &SpanCorpus, logits: &[Logits], held_out: usize) -> f64 {
    let f1 = |threshold: f64| {
        let rows = corpus
            .given
            .iter()
            .filter(|&&row| corpus.replies.folds.of(row) != held_out);
        let counts = rows.map(|&row| {
            word_overlap(
                corpus,
                row,
                &logits[row],
                (logits[row].reply < 0.0).then_some(threshold),
            )
        });
        let [both, each] = counts.fold([0.0; 2], |sum, own| [sum[0] + own[0], sum[1] + own[1]]);
        (both / each.max(1.0), threshold)
    };
    let tried = (1..20).map(|step| f1(f64::from(step) / 20.0));
    let best = tried
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .filter(|_| corpus.has_marks());
    best.map_or(0.5, |(_, threshold)| threshold)
}

/// Without a `threshold`, the reply is not flagged.
fn word_overlap(
    corpus: &SpanCorpus,
    row: usize,
    logits: &Logits,
    threshold: Option<f64>,
) -> [f64; 2] {
    let (text, reply) = (
        corpus.rows[row].record.reply.as_deref().unwrap_or_default(),
        &corpus.rows[row].reply,
    );
    let words = threshold
        .into_iter()
        .flat_map(|threshold| doubtful(text, &reply.token_bytes, &logits.tokens, threshold));
    row_overlap(corpus, row, &Vec::from_iter(words.map(|(bytes, _)| bytes)))
}

fn row_overlap(corpus: &SpanCorpus, row: usize, flagged: &[Range<usize>]) -> [f64; 2] {
    let text = corpus.rows[row].record.reply.as_deref().unwrap_or_default();
    (corpus.marks[row].as_ref()).map_or([0.0; 2], |marks| overlap(text, marks, flagged))
}

/// Each row counts what is both wrong and flagged, and what is wrong plus what is flagged.
pub fn f1(bootstrap: &Bootstrap, counts: &[[f64; 2]], is_cross_fitted: bool) -> Measure {
    ratio(bootstrap, counts, 2.0, is_cross_fitted)
}

fn ratio(
    bootstrap: &Bootstrap,
    counts: &[[f64; 2]],
    factor: f64,
    is_cross_fitted: bool,
) -> Measure {
    let trials = counts.iter().filter(|own| own[1] > 0.0).count() as f64;
    Measure::of_share(bootstrap, trials, is_cross_fitted, |weights| {
        let sum = |part: usize| {
            counts
                .iter()
                .zip(weights)
                .map(|(own, weight)| own[part] * weight)
                .sum::<f64>()
        };
        (sum(1) > 0.0).then(|| factor * sum(0) / sum(1))
    })
}

/// The characters that are in both sets of byte ranges, and those in the one plus those in the other.
pub fn overlap(text: &str, marked: &[Range<usize>], flagged: &[Range<usize>]) -> [f64; 2] {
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
