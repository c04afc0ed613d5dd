//! Scoring replies with a span detector.

use std::ops::Range;

use truthpath_data::{Record, split_reasoning};
use truthpath_extract::{Engine, Outcome};
use truthpath_probe::detection::logistic;

use super::scorer::Score;
use super::spans::{Reply, SpanScorer};
use super::{Detector, Span, Verdict};
use crate::base::Result;
use crate::store::rows::{Answer, LeftOut};

impl Detector {
    /// Every record brings its reply. One pass gives only the probes' products, up to their last layer.
    pub(super) fn judge_spans(
        &self,
        scorer: &SpanScorer,
        engine: &mut Engine,
        records: &[Record],
    ) -> Result<Vec<Result<Verdict>>> {
        let generator = self.generator();
        let replies = Vec::from_iter(records.iter().map(|record| Reply::new(&generator, record)));
        let read = || replies.iter().flatten().flatten();
        let requests = Vec::from_iter(read().map(Reply::request));
        let mut readings = Vec::from_iter(read().map(Reply::reading));
        let mut scope = Self::scope(self.card.scorer.depth());
        scope.directions = scorer.directions();
        let mut outcomes = engine
            .run_within(&scope, &requests, &mut readings)?
            .into_iter();

        let verdict = |(record, reply): (&Record, Result<Result<Reply, LeftOut>>)| {
            let mut answer = Answer::blank(record);
            let (block, _) = split_reasoning(record.reply.as_deref().unwrap_or_default());
            answer.reasoning = Some(block.to_owned());
            let reply = reply?.inspect_err(|&why| answer.left_out = Some(why));
            match reply.ok().and_then(|reply| Some((reply, outcomes.next()?))) {
                Some((reply, outcome)) => {
                    self.with_spans(scorer, record, &answer, &reply, &outcome)
                }
                None => self.verdict(record, &answer, None),
            }
        };
        Ok(records.iter().zip(replies).map(verdict).collect())
    }

    fn with_spans(
        &self,
        scorer: &SpanScorer,
        record: &Record,
        answer: &Answer,
        reply: &Reply,
        outcome: &Outcome,
    ) -> Result<Verdict> {
        let logits = scorer.logits(reply, outcome);
        let score = Score {
            logit: logits.reply,
            gate: None,
        };
        let span = |(bytes, &logit): (&Range<usize>, &f64)| Span {
            bytes: bytes.clone(),
            p_correct: logistic(logit),
            flagged: logistic(logit) < self.card.threshold,
        };
        let sentences = reply.sentences.iter().map(|sentence| &sentence.bytes);
        Ok(Verdict {
            spans: sentences.zip(&logits.sentences).map(span).collect(),
            tokens: reply
                .token_bytes
                .iter()
                .zip(&logits.tokens)
                .map(span)
                .collect(),
            ..self.verdict(record, answer, Some(score))?
        })
    }
}
