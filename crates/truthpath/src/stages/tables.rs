//! Probe scores in, the tables under `tables/` out.

use truthpath_probe::{cohen_kappa, wilson};
use truthpath_report::MIN_GROUP;

use super::probing::Scored;
use crate::store::Folder;
use crate::store::manifest::Pair;
use crate::store::rows::{LayerProbe, LeftOut, Question, Score};
use crate::store::table::{self, Row, row};
use crate::{Experiment, Result};

/// A probe says "correct" from this probability up.
const THRESHOLD: f64 = 0.5;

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
        /// Among the probed.
        truncated: usize,
        correct: usize,
        accuracy: Option<f64>,
    }
}

/// Every table of a run. The two splits hold two adjacent rows for each layer: Q then A, and
/// correct then wrong.
#[derive(Default)]
pub struct Tables {
    pub counts: Vec<Counts>,
    pub questions: Vec<Question>,
    pub answer_accuracy: Vec<AnswerAccuracy>,
    pub verdict_split: Vec<VerdictSplit>,
    pub probe_auroc: Vec<LayerProbe>,
}

impl Tables {
    pub fn add(&mut self, pair: Pair, scored: Scored) {
        let reporting = &pair.manifest.settings.reporting;
        let chosen = (reporting.site, reporting.position);
        let scores: Vec<_> = scored
            .scores
            .iter()
            .filter(|score| (score.site, score.position) == chosen)
            .collect();
        for probe in scored
            .probes
            .iter()
            .filter(|probe| (probe.site, probe.position) == chosen)
        {
            self.add_layer(probe, &scores);
        }
        self.counts.push(count(pair, &scored.questions));
        self.questions.extend(scored.questions);
        self.probe_auroc.extend(scored.probes);
    }

    fn add_layer(&mut self, probe: &LayerProbe, scores: &[&Score]) {
        let LayerProbe {
            model,
            dataset,
            layer,
            ..
        } = probe;
        let says_correct = |by_layer: &[Option<f64>]| Some((*by_layer.get(*layer)?)? >= THRESHOLD);
        let (mut correct, mut said_correct, mut flipped) = (Vec::new(), Vec::new(), Vec::new());
        for score in scores {
            if let (Some(clean), Some(knockout)) = (
                says_correct(&score.p_clean),
                says_correct(&score.p_knockout),
            ) {
                correct.push(score.correct);
                said_correct.push(clean);
                flipped.push(clean != knockout);
            }
        }

        for (pathway, side) in [("Q", true), ("A", false)] {
            let Group {
                n,
                accuracy,
                ci_low,
                ci_high,
            } = Group::of(&correct, &flipped, side);
            let (model, dataset, pathway) = (model.clone(), dataset.clone(), pathway.into());
            self.answer_accuracy.push(AnswerAccuracy {
                model,
                dataset,
                layer: *layer,
                pathway,
                n,
                accuracy,
                ci_low,
                ci_high,
            });
        }

        let said_wrong: Vec<_> = said_correct.iter().map(|said| !said).collect();
        let kappa = cohen_kappa(&said_correct, &flipped).ok();
        let reason = probe.reason.clone().or_else(|| {
            kappa
                .is_none()
                .then(|| "every question has the same verdict and the same pathway".into())
        });
        for (verdict, side) in [("correct", true), ("wrong", false)] {
            let Group {
                n,
                accuracy,
                ci_low,
                ci_high,
            } = Group::of(&correct, &said_correct, side);
            self.verdict_split.push(VerdictSplit {
                model: model.clone(),
                dataset: dataset.clone(),
                layer: *layer,
                verdict: verdict.into(),
                n,
                accuracy,
                ci_low,
                ci_high,
                kappa,
                mirror_kappa: cohen_kappa(&said_wrong, &flipped).ok(),
                reason: reason.clone(),
            });
        }
    }

    pub fn write(&self, folder: &Folder, experiments: &[Experiment]) -> Result<()> {
        write(folder, "counts", &self.counts)?;
        write(folder, "questions", &self.questions)?;
        for experiment in experiments {
            let name = experiment.to_string();
            match experiment {
                Experiment::AnswerAccuracy => write(folder, &name, &self.answer_accuracy)?,
                Experiment::VerdictSplit => write(folder, &name, &self.verdict_split)?,
                Experiment::ProbeAuroc => write(folder, &name, &self.probe_auroc)?,
                Experiment::Core | Experiment::All => {}
            }
        }
        Ok(())
    }
}

fn write<R: Row>(folder: &Folder, name: &str, rows: &[R]) -> Result<()> {
    let path = folder.root().join("tables").join(name);
    table::write_parquet(&path.with_extension("parquet"), rows)?;
    table::write_csv(&path.with_extension("csv"), rows)
}

/// The questions on one side of a split.
struct Group {
    n: usize,
    accuracy: Option<f64>,
    ci_low: Option<f64>,
    ci_high: Option<f64>,
}

impl Group {
    fn of(correct: &[bool], split: &[bool], side: bool) -> Self {
        let members = || {
            correct
                .iter()
                .zip(split)
                .filter(|(_, member)| **member == side)
        };
        let (n, hits) = (
            members().count(),
            members().filter(|(correct, _)| **correct).count(),
        );
        let interval = wilson(hits, n).ok().filter(|_| n >= MIN_GROUP);
        Self {
            n,
            accuracy: interval.map(|_| hits as f64 / n as f64),
            ci_low: interval.map(|interval| interval.low),
            ci_high: interval.map(|interval| interval.high),
        }
    }
}

fn count(pair: Pair, questions: &[Question]) -> Counts {
    let with = |left_out| {
        questions
            .iter()
            .filter(move |question| question.left_out == left_out)
    };
    let probed = with(None).count();
    let correct = with(None)
        .filter(|question| question.correct == Some(true))
        .count();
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
        probed,
        truncated: with(None).filter(|question| question.truncated).count(),
        correct,
        accuracy: (probed > 0).then(|| correct as f64 / probed as f64),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Position, Site};

    /// The tables of one layer, from `(how many, correct, p_clean, p_knockout)`.
    fn tables(kinds: &[(usize, bool, f64, f64)]) -> Tables {
        let (site, position) = (Site::MlpOut, Position::AnswerLast);
        let scores: Vec<_> = kinds
            .iter()
            .flat_map(|&(count, correct, clean, knockout)| {
                let (p_clean, p_knockout) = (vec![Some(clean)], vec![Some(knockout)]);
                vec![
                    Score {
                        row: 0,
                        id: String::new(),
                        site,
                        position,
                        correct,
                        p_clean,
                        p_knockout
                    };
                    count
                ]
            })
            .collect();
        let (model, dataset) = ("m".into(), "d".into());
        let probe = LayerProbe {
            model,
            dataset,
            site,
            position,
            layer: 0,
            n: scores.len(),
            auroc: None,
            reason: None,
        };
        let mut tables = Tables::default();
        tables.add_layer(&probe, &scores.iter().collect::<Vec<_>>());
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
        // The splits agree on 14 of 20, and would on half by chance.
        assert!((correct.kappa.unwrap() - 0.4).abs() < 1e-12);
    }

    #[test]
    fn a_knockout_that_pushes_all_to_correct_shows_in_the_mirror_kappa() {
        let row = &tables(&[(2, true, 0.9, 0.9), (18, false, 0.1, 0.9)]).verdict_split[0];
        assert!(row.kappa.unwrap().abs() < 0.3);
        assert_eq!(row.mirror_kappa, Some(1.0));
    }

    #[test]
    fn an_undefined_kappa_has_a_reason() {
        let row = &tables(&[(20, false, 0.1, 0.1)]).verdict_split[0];
        assert!(row.kappa.is_none() && row.reason.is_some());
    }
}
