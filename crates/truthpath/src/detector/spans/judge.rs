//! Scoring replies with a span detector.

use std::collections::BTreeSet;
use std::ops::Range;

use rayon::prelude::*;
use truthpath_data::{Record, split_reasoning};
use truthpath_probe::detection::logistic;

use super::scorer::{FIRST_WIDTHS, WIDTHS};
use super::words::doubtful;
use super::{Logits, Reply, SITE, SpanScorer};
use crate::base::Result;
use crate::config::Site;
use crate::detector::judge::{Judge, Tensor};
use crate::detector::scorer::Score;
use crate::detector::{Detector, Span, Verdict};
use crate::inference::workers::{RunRequests, Scoped};
use crate::store::rows::{Answer, LeftOut};

/// Bounds the activations that are in memory.
const MOST_VALUES: usize = 64 << 20;

impl Judge for SpanScorer {
    fn places(&self) -> Vec<(Site, usize)> {
        self.layers.iter().map(|&layer| (SITE, layer)).collect()
    }

    fn tensors(&mut self) -> Vec<Tensor<'_>> {
        let tokens = (
            format!("tokens.{SITE}"),
            self.layers.len(),
            &mut self.weights,
        );
        // Each unit has a row for the sentence's last token, and one for its mean.
        let network = (self.network.as_mut()).map(|it| {
            (
                format!("sentences.{SITE}"),
                2 * it.biases.len(),
                &mut it.weights,
            )
        });
        [tokens].into_iter().chain(network).collect()
    }

    fn check(&self) -> Result<(), &'static str> {
        let widths = [&self.token, &self.sentence, &self.reply].map(|one| one.weights.len());
        let has_weights = match &self.network {
            Some(network) => widths == WIDTHS && network.outputs.len() == network.biases.len(),
            None => widths == FIRST_WIDTHS,
        };
        let is_whole = !self.layers.is_empty() && has_weights;
        is_whole
            .then_some(())
            .ok_or("`scorer` lacks a layer or a weight")
    }

    /// Only the probes' layers are copied out, and none after them is run.
    fn judge(
        &self,
        detector: &Detector,
        engine: &mut Scoped,
        records: &[Record],
    ) -> Result<Vec<Result<Verdict>>> {
        let generator = detector.generator();
        let reply = |record| Reply::new(&generator, record, self.network.is_none());
        let replies = Vec::from_iter(records.iter().map(reply));
        let mut scope = engine.scope.clone();
        let copied = Vec::from_iter(BTreeSet::from_iter(self.layers.iter().copied()));
        let width = detector.card.model.width;
        scope.copied_layers = Some(copied.clone());
        let (mut all, mut rest) = (Vec::new(), replies.iter().flatten().flatten().peekable());
        while rest.peek().is_some() {
            let (mut batch, mut values) = (Vec::new(), 0);
            while let Some(reply) = rest.next_if(|_| values < MOST_VALUES) {
                values += reply.token_bytes.len() * self.weights.len();
                batch.push(reply);
            }
            let requests = Vec::from_iter(batch.iter().map(|reply| reply.request()));
            let mut readings = Vec::from_iter(batch.iter().map(|reply| reply.reading()));
            let outcomes = engine.run_within(&scope, &requests, &mut readings)?;
            let logits = batch.par_iter().zip(outcomes).map(|(reply, outcome)| {
                self.logits(reply, |token, layer| {
                    let all = outcome
                        .clean
                        .get(SITE, token)
                        .expect("every token was read");
                    &all[copied.partition_point(|&one| one < layer) * width..][..width]
                })
            });
            all.par_extend(logits);
        }
        let mut all = all.into_iter();

        let verdict = |(record, reply): (&Record, Result<Result<Reply, LeftOut>>)| {
            let mut answer = Answer::blank(record);
            let (block, _) = split_reasoning(record.reply.as_deref().unwrap_or_default());
            answer.reasoning = Some(block.to_owned());
            let reply = reply?.inspect_err(|&why| answer.left_out = Some(why));
            match reply.ok().and_then(|reply| Some((reply, all.next()?))) {
                Some((reply, logits)) => self.verdict(detector, record, &answer, &reply, &logits),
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
        logits: &Logits,
    ) -> Result<Verdict> {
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
        let whole = detector.verdict(record, answer, Some(score))?;
        let words = doubtful(
            &whole.reply,
            &reply.token_bytes,
            &logits.tokens,
            self.word_threshold,
        );
        let word = |(bytes, p_correct)| Span {
            bytes,
            p_correct,
            flagged: true,
        };
        Ok(Verdict {
            words: words
                .into_iter()
                .filter(|_| whole.flagged)
                .map(word)
                .collect(),
            spans: sentences.zip(&logits.sentences).map(span).collect(),
            tokens: reply
                .token_bytes
                .iter()
                .zip(&logits.tokens)
                .map(span)
                .collect(),
            ..whole
        })
    }
}
