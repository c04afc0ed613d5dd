//! Uses a pass's results: extends replies, keeps activations, and gives slots back.

use std::sync::Arc;
use std::time::Instant;

use super::compose::{Advance, Part};
use super::{InFlight, Scheduler, check};
use crate::pass::Choice;
use crate::{EdgeGradients, Error, Phase, Result, Site, Step};

impl Scheduler<'_> {
    pub(super) fn settle(&mut self, pass: InFlight) -> Result<()> {
        let (tasks, started) = (pass.tasks, Instant::now());
        let output = (pass.output)()?;
        let seconds = pass.seconds + started.elapsed().as_secs_f64();
        let [mut prefill, mut decode, mut intervention] = [Phase::default(); 3];

        let mut choices = output.choices.into_iter();
        for advance in &tasks.advances {
            let phase = if advance.is_prefill {
                &mut prefill
            } else {
                &mut decode
            };
            self.advance(advance, &mut choices, phase)?;
        }
        if let Some(Part { sequence, span }) = &tasks.part {
            let sequence = &mut self.sequences[*sequence];
            let (rows, kept, scored) = (
                span.len(),
                sequence.readable(span.clone()).len(),
                choices.len(),
            );
            sequence.scores.extend(choices.map(|choice| choice.score));
            prefill.tokens += rows as u64;
            prefill.flops += self.footprint.flops(rows, kept, scored);
        }

        let mut activations = output.activations.into_iter().map(Arc::new);
        // A pass with gradients holds only jobs.
        let mut gradients = output.gradients.into_iter();
        for job in &tasks.jobs {
            let sequence = &mut self.sequences[job.sequence];
            let (rows, kept) = (job.span.len(), sequence.changed_by(job).len());
            let (values, wanted) = &mut sequence.intervened[job.intervention];
            values.extend(activations.by_ref().take(kept));
            let queries = gradients.by_ref().take(rows).collect();
            if let Some(wanted) = wanted {
                let first_query = job.span.start;
                *wanted = EdgeGradients {
                    first_query,
                    queries,
                };
            }
            intervention.tokens += rows as u64;
            let skipped = tasks.first_layer() as f64 / self.footprint.layers as f64;
            intervention.flops += (1.0 - skipped) * self.footprint.flops(rows, kept, 0);
            self.finish_one(job.sequence);
        }
        for &index in &tasks.reads {
            let sequence = &mut self.sequences[index];
            sequence.clean = activations
                .by_ref()
                .take(sequence.positions.len())
                .collect();
            self.finish_one(index);
        }

        let flops = prefill.flops + decode.flops + intervention.flops;
        let work = &mut *self.work;
        work.launches += output.launches;
        for (total, phase) in [
            (&mut work.prefill, prefill),
            (&mut work.decode, decode),
            (&mut work.intervention, intervention),
        ] {
            total.tokens += phase.tokens;
            total.flops += phase.flops;
            total.seconds += seconds * phase.flops / flops.max(1.0);
        }
        Ok(())
    }

    fn advance(
        &mut self,
        Advance {
            sequence: index,
            draft,
            ..
        }: &Advance,
        choices: &mut impl Iterator<Item = Choice>,
        phase: &mut Phase,
    ) -> Result<()> {
        let sequence = &mut self.sequences[*index];
        let (rows, readable) = (
            sequence.tokens.len() - sequence.computed,
            sequence.readable(sequence.computed..sequence.tokens.len()),
        );
        let scored = readable
            .clone()
            .filter_map(|at| sequence.target(at))
            .count();
        let choices: Vec<_> = choices.take(scored + draft.len()).collect();
        sequence.computed = sequence.tokens.len();

        let mut accepted = 0;
        if sequence.reading.is_some() {
            sequence
                .scores
                .extend(choices.iter().map(|choice| choice.score));
        } else {
            // A drafted token's row counts only if the model chose that token and all before it.
            for choice in choices {
                self.extend(*index, choice)?;
                let sequence = &mut self.sequences[*index];
                let chosen = sequence.tokens.get(sequence.computed);
                if chosen.is_none() || chosen != draft.get(accepted) {
                    break;
                }
                sequence.computed += 1;
                accepted += 1;
                if sequence.reading.is_some() {
                    break;
                }
            }
        }
        phase.tokens += (rows + accepted) as u64;
        let kept = readable.len() + accepted;
        phase.flops += self
            .footprint
            .flops(rows + accepted, kept, scored + accepted);

        let sequence = &mut self.sequences[*index];
        let queue = match sequence.restart() {
            true => &mut self.prefilling,
            false => &mut self.decoding,
        };
        if !sequence.is_done() {
            queue.push_back(*index);
            return Ok(());
        }
        let can_resume =
            self.footprint.sites.contains(&Site::ResidPost) && !self.footprint.gradients;
        let jobs = sequence.jobs(*index, self.scope.first_layer() * usize::from(can_resume));
        if self.footprint.gradients {
            (jobs.iter()).try_for_each(|job| self.plan.check_gradient_rows(job.span.len()))?;
        }
        sequence.unfinished = jobs.len() + 1;
        for job in jobs {
            // A pass skips only the layers that all its jobs can.
            let place = (self.jobs).partition_point(|one| one.first_layer <= job.first_layer);
            self.jobs.insert(place, job);
        }
        match sequence.positions.is_empty() {
            true => self.finish_one(*index),
            false => self.unread.push_back(*index),
        }
        Ok(())
    }

    fn extend(&mut self, index: usize, choice: Choice) -> Result<()> {
        let sequence = &mut self.sequences[index];
        // A device's argmax of non-finite logits may be any number.
        let last_token = self.footprint.config.vocab_size as u32 - 1;
        sequence.tokens.push(choice.token.min(last_token));
        sequence.scores.push(choice.score);
        match self.reader.step(index, sequence.reply()) {
            Step::Continue if sequence.tokens.len() < sequence.longest => return Ok(()),
            Step::Continue => sequence.truncated = true,
            Step::StopAfter => {}
            Step::StopBefore => {
                sequence.tokens.pop();
                sequence.scores.pop();
            }
        }
        self.complete(index)
    }

    /// Asks what to read from a sequence whose reply is whole.
    pub(super) fn complete(&mut self, row: usize) -> Result<()> {
        let sequence = &mut self.sequences[row];
        sequence.set_reading(self.reader.reading(row, sequence.reply()));
        check::reading(sequence, self.footprint).map_err(|problem| Error::Request { row, problem })
    }

    /// Notes that one of a sequence's reads or jobs is done. After the last, the sequence leaves.
    fn finish_one(&mut self, index: usize) {
        let sequence = &mut self.sequences[index];
        sequence.unfinished -= 1;
        if sequence.unfinished == 0 {
            sequence.has_left = true;
            self.slots.release(&sequence.slots);
            self.slots.withdraw(sequence.longest - sequence.slots.len());
            self.reader.finished(index);
        }
    }
}
