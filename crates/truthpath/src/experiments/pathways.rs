//! The paper's main figure, and the control that is always shown beside it.

use truthpath_report::{Group, PathwayRow, Section, VerdictRow, answer_accuracy, verdict_split};

use super::claims::{Claim, Effect, MATCHED};
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::probing::measures::MIN_GROUP;
use crate::probing::{agreement, tables};

const CLAIM: Claim = Claim {
    name: "answer_accuracy",
    statement: "Q-Anchored answers are right more often",
    published: "Q 70–100%, A 20–40% (Llama-3)",
    measure: "The model's accuracy on Q-Anchored minus that on A-Anchored questions, in points.",
    control: MATCHED,
    null: 0.0,
    in_points: true,
};

pub struct AnswerAccuracy;

impl Procedure for AnswerAccuracy {
    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let side =
            |row: &tables::AnswerAccuracy| group(row.n, [row.accuracy, row.ci_low, row.ci_high]);
        let row = |[q, a]: &[tables::AnswerAccuracy; 2]| {
            PathwayRow::new(
                &q.model,
                results.title(&q.dataset),
                q.layer,
                side(q),
                side(a),
            )
        };
        let table = &results.tables.answer_accuracy;
        let rows: Vec<_> = table.as_chunks().0.iter().map(row).collect();
        out.table("answer_accuracy", table)?;
        let _ = out.figure(
            "answer_accuracy",
            answer_accuracy(&rows, &results.data_note(|_| true))?,
        );
        for probed in results.pairs {
            out.claims.judge(&CLAIM, probed, |layer| {
                Effect::gap(probed, layer, |case| Some(f64::from(case.correct)))
            });
        }
        Ok(())
    }
}

pub struct VerdictSplit;

impl Procedure for VerdictSplit {
    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let side =
            |row: &tables::VerdictSplit| group(row.n, [row.accuracy, row.ci_low, row.ci_high]);
        let row = |[correct, wrong]: &[tables::VerdictSplit; 2]| {
            let dataset = results.title(&correct.dataset);
            VerdictRow::new(
                &correct.model,
                dataset,
                correct.layer,
                side(correct),
                side(wrong),
            )
            .kappa(correct.kappa)
            .reason(correct.reason.clone())
        };
        let table = &results.tables.verdict_split;
        let rows: Vec<_> = table.as_chunks().0.iter().map(row).collect();
        out.table("verdict_split", table)?;
        let control = out.figure(
            "verdict_split",
            verdict_split(&rows, &results.data_note(|_| true))?,
        );

        let sentences = agreement::sentences(results.tables).into_iter();
        let section = sentences.fold(Section::new("Pathways and their control"), Section::notice);
        let pathways = out.figures.iter().find(|one| one.0 == "answer_accuracy");
        out.sections.push(match pathways {
            Some((_, pathways)) => section.side_by_side(pathways.clone(), control),
            None => section.figure(control),
        });
        super::restatement::present(results, out)
    }
}

fn group(n: usize, estimate: [Option<f64>; 3]) -> Group {
    let group = Group::new(n).min_size(MIN_GROUP);
    match estimate {
        [Some(value), Some(low), Some(high)] => group.accuracy(value, low, high),
        _ => group,
    }
}
