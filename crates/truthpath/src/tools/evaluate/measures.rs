//! How the detector does on the rows that have labels or marks, beside baselines.

use std::ops::Range;

use truthpath_data::Record;
use truthpath_probe::{Bootstrap, Ranking};

use super::Scored;
use crate::base::Result;
use crate::detector::{Evaluation, Measure, Span, Verdict, f1, marked_bytes, overlap};
use crate::probing::RESAMPLES;

type Row<'a> = &'a (&'a Record, Verdict);

/// `None` unless there are right and wrong replies.
pub fn measure(scored: &Scored, threshold: f64) -> Result<Option<Evaluation>> {
    let rows = scored.rows.iter().zip(&scored.groups);
    let (rows, groups): (Vec<Row>, Vec<usize>) =
        rows.filter(|(row, _)| row.0.correct.is_some()).unzip();
    let labels = Vec::from_iter(rows.iter().map(|row| row.0.correct == Some(true)));
    if !labels.contains(&true) || !labels.contains(&false) {
        return Ok(None);
    }
    let p_correct = Vec::from_iter(rows.iter().map(|row| row.1.p_correct));
    let mut evaluation = Evaluation::new(&p_correct, &labels, &groups, threshold, 0)?;
    let bootstrap = Bootstrap::new(&groups, RESAMPLES, 0);
    let f1_of = |count: &dyn Fn(Row) -> [f64; 2]| {
        f1(
            &bootstrap,
            &Vec::from_iter(rows.iter().copied().map(count)),
            false,
        )
    };
    let of_reply = |row: Row, flagged: bool| {
        let [wrong, flagged] = [row.0.correct == Some(false), flagged].map(f64::from);
        [wrong * flagged, wrong + flagged]
    };
    let auroc = |parts: &dyn Fn(Row) -> Vec<(f64, bool)>, is_baseline: bool| {
        let each = rows
            .iter()
            .zip(&groups)
            .flat_map(|(row, &group)| parts(row).into_iter().map(move |part| (part, group)));
        let ((scores, labels), groups): ((Vec<_>, Vec<_>), Vec<_>) = each.unzip();
        let ranking = Ranking::new(&scores, &labels, &vec![0; labels.len()]);
        let measure = |ranking| {
            Measure::auroc(
                &ranking,
                &Bootstrap::new(&groups, RESAMPLES, 0),
                is_baseline,
                false,
            )
        };
        ranking.map(measure).unwrap_or_default()
    };
    let length = |row: Row| {
        vec![(
            row.1.reply.chars().count() as f64,
            row.0.correct == Some(true),
        )]
    };
    let mut further = vec![
        ("reply_auroc", evaluation.auroc.clone()),
        ("reply_auroc_length", auroc(&length, true)),
        ("reply_f1", f1_of(&|row| of_reply(row, row.1.flagged))),
        ("reply_f1_all", f1_of(&|row| of_reply(row, true))),
    ];

    // A wrong reply without marks does not say where it is wrong.
    let marks = |row: Row| {
        Some(marked_bytes(row.0)).filter(|marks| row.0.correct == Some(true) || !marks.is_empty())
    };
    if rows
        .iter()
        .any(|row| !marked_bytes(row.0).is_empty() && !row.1.spans.is_empty())
    {
        let parts = |row: Row, parts: &[Span], score: fn(usize, &Span) -> f64| {
            let part = |marks: &[Range<usize>], (at, span): (usize, &Span)| {
                let touches = |mark: &Range<usize>| {
                    mark.start < span.bytes.end && span.bytes.start < mark.end
                };
                (score(at, span), !marks.iter().any(touches))
            };
            marks(row).map_or(Vec::new(), |marks| {
                parts
                    .iter()
                    .enumerate()
                    .map(|one| part(&marks, one))
                    .collect()
            })
        };
        let characters = |row: Row, parts: &[Span], all: bool| {
            let flagged = parts
                .iter()
                .filter(|part| all || part.flagged)
                .map(|part| part.bytes.clone());
            marks(row).map_or([0.0; 2], |marks| {
                overlap(&row.1.reply, &marks, &Vec::from_iter(flagged))
            })
        };
        further.extend([
            (
                "sentence_auroc",
                auroc(&|row| parts(row, &row.1.spans, |_, it| it.p_correct), false),
            ),
            (
                "token_auroc",
                auroc(
                    &|row| parts(row, &row.1.tokens, |_, it| it.p_correct),
                    false,
                ),
            ),
            (
                "token_auroc_position",
                auroc(&|row| parts(row, &row.1.tokens, |at, _| at as f64), true),
            ),
            (
                "word_f1",
                f1_of(&|row| characters(row, &row.1.words, false)),
            ),
            (
                "span_f1",
                f1_of(&|row| characters(row, &row.1.spans, false)),
            ),
            (
                "span_f1_all",
                f1_of(&|row| characters(row, &row.1.spans, true)),
            ),
        ]);
    }
    evaluation.cross_validated = further
        .into_iter()
        .map(|(name, measure)| (name.into(), measure))
        .collect();
    Ok(Some(evaluation))
}
