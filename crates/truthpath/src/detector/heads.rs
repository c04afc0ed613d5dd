//! Scoring with linear heads, on the activations that a study would capture.

use truthpath_data::Record;
use truthpath_extract::Engine;
use truthpath_probe::Matrix;

use super::features::{Features, Source};
use super::judge::{Judge, Tensor};
use super::scorer::{Score, Scorer};
use super::{Detector, Verdict, reweighting};
use crate::base::{Error, Result};
use crate::config::{Position, Site};
use crate::inference::workers::Scoped;
use crate::inference::{Generation, Purpose};
use crate::store::rows::{Answer, Capture};

impl Judge for Scorer {
    fn places(&self) -> Vec<(Site, usize)> {
        self.reads()
            .map(|(source, layer)| (source.site, layer))
            .collect()
    }

    fn sources(&self) -> Vec<Source> {
        self.reads().map(|(source, _)| source).collect()
    }

    fn reads_tokens(&self) -> bool {
        self.heads().iter().any(|(_, head)| !head.tokens.is_empty())
    }

    fn reads_while_writing(&self) -> bool {
        true
    }

    fn tensors(&mut self) -> Vec<Tensor<'_>> {
        let mut tensors = Vec::new();
        for (head, linear) in self.heads_mut() {
            for term in &mut linear.activations {
                let name = format!("{head}.{}", String::from(term.name));
                tensors.push((name, term.layers.len(), &mut term.weights));
            }
        }
        tensors
    }

    fn check(&self) -> Result<(), &'static str> {
        let Self::Reweighting { probe, alpha, .. } = self else {
            return Ok(());
        };
        let fits = matches!(probe.reads().collect::<Vec<_>>()[..], [(source, layer)]
            if source.capture == Capture::Clean(Position::AnswerLast)
                && alpha.q.len().checked_sub(1) == Some(layer)
                && alpha.a.len() == alpha.q.len());
        fits.then_some(())
            .ok_or("`alpha` does not fit the probe's layer")
    }

    fn judge(
        &self,
        detector: &Detector,
        engine: &mut Scoped,
        records: &[Record],
    ) -> Result<Vec<Result<Verdict>>> {
        let purpose = Purpose::Detection {
            token_scores: self.reads_tokens(),
        };
        let (mut verdicts, mut waiting) = (Vec::new(), vec![records]);
        while let Some(batch) = waiting.pop() {
            match (detector.generator()).generate_for(purpose, engine, batch, &mut || {}) {
                // A text that cannot be tokenised fails its batch before the model runs. Halving finds it.
                Err(Error::Model(cause)) if batch.len() == 1 => verdicts.push(Err(cause.into())),
                Err(Error::Model(_)) => {
                    let (first, second) = batch.split_at(batch.len() / 2);
                    waiting.extend([second, first]);
                }
                rows => verdicts.extend(self.verdicts(detector, engine.engine, batch, &rows?)?),
            }
        }
        Ok(verdicts)
    }
}

impl Scorer {
    fn verdicts(
        &self,
        detector: &Detector,
        engine: &mut Engine,
        records: &[Record],
        rows: &[Generation],
    ) -> Result<Vec<Result<Verdict>>> {
        let read = Vec::from_iter(rows.iter().filter(|row| row.answer.left_out.is_none()));
        let live = LiveFeatures {
            answers: read.iter().map(|row| row.answer.clone()).collect(),
            rows: read,
            detector,
        };
        let mut scores = self.live_scores(engine, &live)?.into_iter();
        let verdict = |(record, row): (&Record, &Generation)| {
            let score = row.answer.left_out.is_none().then(|| scores.next());
            detector.verdict(record, &row.answer, score.flatten())
        };
        Ok(records.iter().zip(rows).map(verdict).collect())
    }

    fn live_scores(&self, engine: &mut Engine, live: &LiveFeatures) -> Result<Vec<Score>> {
        let mut scores = Self::scores(&[self], live)?.concat();
        if let Self::Reweighting { probe, alpha, .. } = self {
            let (term, width) = (&probe.activations[0], live.width());
            let gates: Vec<f64> = scores.iter().filter_map(|score| score.gate).collect();
            let variant = [(alpha, &gates[..])];
            let read =
                reweighting::activations(engine, &live.answers, &variant, term.name.site, width)?;
            for (score, row) in scores.iter_mut().zip(read[0].chunks(width)) {
                let dot = Matrix::new(row, width).and_then(|row| row.dots(&term.weights));
                score.logit = dot.map_or(f64::NAN, |dot| dot[0] + probe.bias);
            }
        }
        Ok(scores)
    }
}

/// Replies that the model has just read.
struct LiveFeatures<'a> {
    answers: Vec<Answer>,
    rows: Vec<&'a Generation>,
    detector: &'a Detector,
}

impl Features for LiveFeatures<'_> {
    fn answers(&self) -> &[Answer] {
        &self.answers
    }

    fn width(&self) -> usize {
        self.detector.card.model.width
    }

    fn layer(&self, source: Source, layer: usize) -> Result<Vec<f32>> {
        let mut matrix = Vec::with_capacity(self.rows.len() * self.width());
        for row in &self.rows {
            let values = row
                .activations(source.site, source.capture, &self.detector.intake.settings)
                .and_then(|layers| layers.chunks(self.width()).nth(layer))
                .ok_or_else(|| {
                    Error::Unscorable(format!("the engine returned no {}", source.site))
                })?;
            matrix.extend_from_slice(values);
        }
        Ok(matrix)
    }
}
