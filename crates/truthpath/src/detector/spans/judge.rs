//! Scoring replies with a span detector.

use std::ops::Range;

use truthpath_data::{Record, split_reasoning};
use truthpath_extract::{Engine, Outcome};
use truthpath_probe::detection::logistic;

use super::scorer::WIDTHS;
use super::{Reply, SITE, SpanScorer};
use crate::base::Result;
use crate::config::Site;
use crate::detector::judge::{Judge, Tensor};
use crate::detector::scorer::Score;
use crate::detector::{Detector, Span, Verdict};
use crate::store::rows::{Answer, LeftOut};

impl Judge for SpanScorer {
    fn places(&self) -> Vec<(Site, usize)> {
        self.layers.iter().map(|&layer| (SITE, layer)).collect()
    }

    fn tensors(&mut self) -> Vec<Tensor<'_>> {
        vec![(
            format!("tokens.{SITE}"),
            self.layers.len(),
            &mut self.weights,
        )]
    }

    fn check(&self) -> Result<(), &'static str> {
        let widths = [&self.token, &self.sentence, &self.reply].map(|one| one.weights.len());
        let is_whole = !self.layers.is_empty() && widths == WIDTHS;
        is_whole
            .then_some(())
            .ok_or("`scorer` lacks a layer or a weight")
    }

    /// One pass gives only the probes' products, up to their last layer.
    fn judge(
        &self,
        detector: &Detector,
        engine: &mut Engine,
        depth: usize,
        records: &[Record],
    ) -> Result<Vec<Result<Verdict>>> {
        let generator = detector.generator();
        let replies = Vec::from_iter(records.iter().map(|record| Reply::new(&generator, record)));
        let read = || replies.iter().flatten().flatten();
        let requests = Vec::from_iter(read().map(Reply::request));
        let mut readings = Vec::from_iter(read().map(Reply::reading));
        let mut scope = Detector::scope(depth);
        scope.directions = self.directions();
        let mut outcomes = engine
            .run_within(&scope, &requests, &mut readings)?
            .into_iter();

        let verdict = |(record, reply): (&Record, Result<Result<Reply, LeftOut>>)| {
            let mut answer = Answer::blank(record);
            let (block, _) = split_reasoning(record.reply.as_deref().unwrap_or_default());
            answer.reasoning = Some(block.to_owned());
            let reply = reply?.inspect_err(|&why| answer.left_out = Some(why));
            match reply.ok().and_then(|reply| Some((reply, outcomes.next()?))) {
                Some((reply, outcome)) => self.verdict(detector, record, &answer, &reply, &outcome),
                None => detector.verdict(record, &answer, None),
            }
        };
        Ok(records.iter().zip(replies).map(verdict).collect())
    }
}

impl SpanScorer {
    fn verdict(
        &self,
        detector: &Detector,
        record: &Record,
        answer: &Answer,
        reply: &Reply,
        outcome: &Outcome,
    ) -> Result<Verdict> {
        let logits = self.logits(reply, outcome);
        let score = Score {
            logit: logits.reply,
            gate: None,
        };
        let span = |(bytes, &logit): (&Range<usize>, &f64)| Span {
            bytes: bytes.clone(),
            p_correct: logistic(logit),
            flagged: logistic(logit) < detector.threshold(),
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
            ..detector.verdict(record, answer, Some(score))?
        })
    }
}
