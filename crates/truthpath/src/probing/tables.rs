//! Probe scores in, the core procedure's tables out.

use truthpath_data::Reason;
use truthpath_probe::wilson;

use super::measures::{MIN_GROUP, kappa, mean_size};
use super::{Case, Probed};
use crate::store::Pair;
use crate::store::rows::{LeftOut, Question};
use crate::store::table::row;

row! {
    /// The model's accuracy within one pathway at one layer.
    AnswerAccuracy {
        model: String,
        dataset: String,
        layer: usize,
        pathway: String,
        n: usize,
        accuracy: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
    }
}

row! {
    /// The model's accuracy where one layer's probe gave one verdict.
    VerdictSplit {
        model: String,
        dataset: String,
        layer: usize,
        verdict: String,
        n: usize,
        accuracy: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        /// Between "said correct" and Q-Anchored; the same in both of a layer's rows.
        kappa: Option<f64>,
        /// Between "said wrong" and Q-Anchored.
        mirror_kappa: Option<f64>,
        /// Stands in place of `kappa`.
        reason: Option<String>,
    }
}

row! {
    /// What became of one dataset's questions with one model.
    Counts {
        model: String,
        dataset: String,
        bad_rows: usize,
        duplicates: usize,
        questions: usize,
        example: usize,
        too_long: usize,
        no_key_tokens: usize,
        empty_reply: usize,
        non_finite: usize,
        probed: usize,
        /// Among the graded, who are the probed and the surplus, as are the next five.
        truncated: usize,
        correct: usize,
        accuracy: Option<f64>,
        /// Those whose marked subject or property is not in the question.
        question_fallback: usize,
        /// Those whose marked exact answer is not in the reply.
        answer_fallback: usize,
        /// Those whose grade is the data's own label.
        labelled: usize,
        /// Left out, like those before `probed`.
        unclosed_reasoning: usize,
        /// Graded, but not in the balanced sample.
        surplus: usize,
    }
}

impl Counts {
    pub fn graded(&self) -> usize {
        self.probed + self.surplus
    }
}

/// What the summary and the main figures are made from. The two splits hold two adjacent rows for each layer: Q then A, and
/// correct then wrong.
#[derive(Default)]
pub struct Tables {
    pub counts: Vec<Counts>,
    pub questions: Vec<Question>,
    pub answer_accuracy: Vec<AnswerAccuracy>,
    pub verdict_split: Vec<VerdictSplit>,
}

impl Tables {
    pub fn new(pairs: &[Probed]) -> Self {
        let mut tables = Self::default();
        for probed in pairs {
            let (pair, questions) = (probed.pair, &probed.repeats[0].questions);
            let names = [&pair.model.name, &pair.dataset.name];
            for layer in 0..pair.model.layers {
                tables.add_layer(names, layer, &probed.cases(layer), probed.reason(layer));
            }
            tables.counts.push(count(pair, questions));
            tables.questions.extend_from_slice(questions);
        }
        tables
    }

    fn add_layer(
        &mut self,
        [model, dataset]: [&String; 2],
        layer: usize,
        cases: &[Case],
        reason: Option<String>,
    ) {
        for (pathway, side) in [("Q", true), ("A", false)] {
            let (n, [accuracy, ci_low, ci_high]) = accuracy(cases, |c| c.q_anchored() == side);
            self.answer_accuracy.push(AnswerAccuracy {
                model: model.clone(),
                dataset: dataset.clone(),
                layer,
                pathway: pathway.into(),
                n,
                accuracy,
                ci_low,
                ci_high,
            });
        }
        let kappas = [true, false].map(|said| kappa(cases, said));
        let reason = reason.or_else(|| kappas[0].clone().err());
        let [kappa, mirror_kappa] = kappas.map(Result::ok);
        for (verdict, side) in [("correct", true), ("wrong", false)] {
            let (n, [accuracy, ci_low, ci_high]) = accuracy(cases, |c| c.said_correct() == side);
            self.verdict_split.push(VerdictSplit {
                model: model.clone(),
                dataset: dataset.clone(),
                layer,
                verdict: verdict.into(),
                n,
                accuracy,
                ci_low,
                ci_high,
                kappa,
                mirror_kappa,
                reason: reason.clone(),
            });
        }
    }
}

/// A group's size, and the model's accuracy in it with the ends of its Wilson interval.
///
/// With several seeds the accuracy is that of all their cases, and the size is the mean size: more
/// seeds bring no more questions, so they do not narrow the interval.
fn accuracy(cases: &[Case], is_member: impl Fn(&&Case) -> bool) -> (usize, [Option<f64>; 3]) {
    let correct: Vec<_> = cases.iter().filter(is_member).map(|c| c.correct).collect();
    let n = mean_size(correct.len(), cases.last().map_or(1, |c| c.repeat + 1));
    let accuracy = correct.iter().filter(|&&is| is).count() as f64 / correct.len() as f64;
    match wilson((accuracy * n as f64).round() as usize, n) {
        Ok(ends) if n >= MIN_GROUP => (n, [accuracy, ends.low, ends.high].map(Some)),
        _ => (n, [None; 3]),
    }
}

fn count(pair: Pair, questions: &[Question]) -> Counts {
    let with = |left_out| {
        questions
            .iter()
            .filter(move |question| question.left_out == left_out)
    };
    let graded = || questions.iter().filter(|one| one.correct.is_some());
    let correct = graded().filter(|one| one.correct == Some(true)).count();
    let fell_back = |source: fn(&Question) -> Option<&str>| {
        graded().filter(|&q| source(q) == Some("fallback")).count()
    };
    Counts {
        model: pair.model.name.clone(),
        dataset: pair.dataset.name.clone(),
        bad_rows: pair.dataset.bad_rows,
        duplicates: pair.dataset.duplicates,
        questions: questions.len(),
        example: with(Some(LeftOut::Example)).count(),
        too_long: with(Some(LeftOut::TooLong)).count(),
        no_key_tokens: with(Some(LeftOut::NoKeyTokens)).count(),
        empty_reply: with(Some(LeftOut::EmptyReply)).count(),
        non_finite: with(Some(LeftOut::NonFinite)).count(),
        probed: with(None).count(),
        truncated: graded().filter(|question| question.truncated).count(),
        correct,
        accuracy: (graded().next()).map(|_| correct as f64 / graded().count() as f64),
        question_fallback: fell_back(|q| Some(&q.exact_question_source)),
        answer_fallback: fell_back(|q| q.exact_answer_source.as_deref()),
        labelled: graded()
            .filter(|question| question.grade_reason == Some(Reason::Labelled.to_string()))
            .count(),
        unclosed_reasoning: with(Some(LeftOut::UnclosedReasoning)).count(),
        surplus: with(Some(LeftOut::Surplus)).count(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tables of one layer, from `(how many, correct, p_clean, p_knockout)`.
    fn tables(kinds: &[(usize, bool, f64, f64)]) -> Tables {
        let cases = kinds.iter().flat_map(|&(count, correct, clean, knockout)| {
            let case = Case {
                repeat: 0,
                index: 0,
                layer: 0,
                correct,
                clean,
                knockout,
            };
            vec![case; count]
        });
        let mut tables = Tables::default();
        tables.add_layer(
            [&"m".into(), &"d".into()],
            0,
            &cases.collect::<Vec<_>>(),
            None,
        );
        tables
    }

    #[test]
    fn a_flip_either_way_is_q_anchored() {
        let tables = tables(&[
            (8, true, 0.9, 0.1),
            (2, false, 0.2, 0.7),
            (4, true, 0.8, 0.6),
            (6, false, 0.4, 0.0),
        ]);
        let [q, a] = &tables.answer_accuracy[..] else {
            panic!("two rows")
        };
        assert_eq!((q.pathway.as_str(), q.n, q.accuracy), ("Q", 10, Some(0.8)));
        assert_eq!((a.pathway.as_str(), a.n, a.accuracy), ("A", 10, Some(0.4)));
        // Wilson by hand: (8 + 1.9207 - 1.96 × √(1.6 + 0.9604)) / 13.8415.
        assert!((q.ci_low.unwrap() - 0.4902).abs() < 1e-4);

        let [correct, wrong] = &tables.verdict_split[..] else {
            panic!("two rows")
        };
        assert_eq!((correct.n, correct.accuracy), (12, Some(1.0)));
        assert_eq!((wrong.n, wrong.accuracy, wrong.ci_low), (8, None, None));
    }

    #[test]
    fn kappa_needs_ten_questions_on_each_side_of_both_splits() {
        let kappa = |[q_correct, a_correct, q_wrong, a_wrong]: [usize; 4]| {
            let kinds = [
                (q_correct, true, 0.9, 0.1),
                (a_correct, true, 0.8, 0.6),
                (q_wrong, false, 0.2, 0.7),
                (a_wrong, false, 0.4, 0.0),
            ];
            let row = tables(&kinds).verdict_split.remove(0);
            assert_eq!(row.kappa.is_some(), row.mirror_kappa.is_some());
            row.kappa.ok_or_else(|| row.reason.unwrap())
        };
        // The splits agree on 14 of 20, and would on half by chance.
        assert!((kappa([7, 3, 3, 7]).unwrap() - 0.4).abs() < 1e-12);
        for sizes in [[9, 20, 0, 50], [5, 4, 20, 50]] {
            assert!(kappa(sizes).unwrap_err().contains("9 questions"));
        }
    }

    #[test]
    fn a_knockout_that_pushes_all_to_correct_shows_in_the_mirror_kappa() {
        let row = &tables(&[(10, true, 0.9, 0.9), (90, false, 0.1, 0.9)]).verdict_split[0];
        assert!(row.kappa.unwrap().abs() < 0.3);
        assert_eq!(row.mirror_kappa, Some(1.0));
    }

    #[test]
    fn a_size_halfway_between_two_numbers_is_rounded_to_the_even_one() {
        assert_eq!([20, 21, 23].map(|cases| mean_size(cases, 2)), [10, 10, 12]);
    }

    #[test]
    fn an_undefined_kappa_has_a_reason() {
        let row = &tables(&[(20, false, 0.1, 0.1)]).verdict_split[0];
        assert!(row.kappa.is_none() && row.reason.is_some());
    }
}
