//! The end of a sequence: its clean activations, its interventions, and giving back its slots.

use std::ops::Range;

use super::{Scheduler, Sequence, batches};
use crate::pass::Pass;
use crate::{Activations, EdgeGradients, Intervention, Outcome, Reading, Result};

/// The part of one sequence that one intervention recomputes.
struct Job<'a> {
    sequence: &'a Sequence,
    positions: &'a [usize],
    intervention: &'a Intervention,
    /// From the first token that can change to the last that is read.
    span: Range<usize>,
    /// Which outcome, and which of its interventions.
    target: (usize, usize),
}

impl Job<'_> {
    /// The numbers and positions of the readings that can change.
    fn changed(&self) -> impl Iterator<Item = (usize, usize)> {
        self.positions
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, p)| self.span.contains(p))
    }
}

impl Scheduler<'_> {
    pub(super) fn finish(&mut self, mut done: Vec<Sequence>) -> Result<Vec<(usize, Outcome)>> {
        let readings: Vec<Reading> = done.iter_mut().filter_map(|s| s.reading.take()).collect();
        let mut outcomes = self.clean_outcomes(&done, &readings)?;

        let mut jobs = Vec::new();
        for (index, (sequence, reading)) in done.iter().zip(&readings).enumerate() {
            let positions = &reading.positions[..];
            let end = positions.iter().max().map_or(0, |last| last + 1);
            for (number, intervention) in reading.interventions.iter().enumerate() {
                if let Some(start) = intervention.first_affected().filter(|&start| start < end) {
                    let (span, target) = (start..end, (index, number));
                    jobs.push(Job {
                        sequence,
                        positions,
                        intervention,
                        span,
                        target,
                    });
                }
            }
        }
        let lengths: Vec<usize> = jobs.iter().map(|job| job.span.len()).collect();
        for batch in batches(&lengths, self.plan.pass_rows()) {
            self.intervene(&jobs[batch], &mut outcomes)?;
        }

        for sequence in &done {
            self.slots.release(&sequence.slots);
            self.slots.withdraw(sequence.longest - sequence.slots.len());
            self.reader.finished(sequence.row);
        }
        Ok(done
            .iter()
            .map(|sequence| sequence.row)
            .zip(outcomes)
            .collect())
    }

    /// Outcomes in which every intervention still has the clean activations.
    fn clean_outcomes(&self, done: &[Sequence], readings: &[Reading]) -> Result<Vec<Outcome>> {
        let mut slots = Vec::new();
        for (sequence, reading) in done.iter().zip(readings) {
            slots.extend(
                reading
                    .positions
                    .iter()
                    .map(|&position| sequence.slots[position]),
            );
        }
        let mut values = Vec::new();
        for slots in slots.chunks(self.plan.pass_rows() / 8) {
            values.extend(self.decoder.read(slots)?);
        }
        let mut values = values.into_iter();
        let outcome = |(sequence, reading): (&Sequence, &Reading)| {
            let clean = Activations {
                sites: self.plan.footprint.sites.clone(),
                positions: values.by_ref().take(reading.positions.len()).collect(),
                gradients: None,
            };
            let unchanged = |intervention: &Intervention| Activations {
                gradients: intervention
                    .readout
                    .as_ref()
                    .map(|_| EdgeGradients::default()),
                ..clean.clone()
            };
            Outcome {
                reply: sequence.reply().to_vec(),
                truncated: sequence.truncated,
                scores: sequence.scores.clone(),
                intervened: reading.interventions.iter().map(unchanged).collect(),
                clean,
            }
        };
        Ok(done.iter().zip(readings).map(outcome).collect())
    }

    fn intervene(&mut self, jobs: &[Job<'_>], outcomes: &mut [Outcome]) -> Result<()> {
        let mut pass = Pass::default();
        for job in jobs {
            let (Sequence { tokens, slots, .. }, start) = (job.sequence, job.span.start);
            let row = pass.push(
                &tokens[job.span.clone()],
                start,
                &slots[..start],
                Some(job.intervention),
            );
            for (number, position) in job.changed() {
                let readout = job
                    .intervention
                    .readout
                    .as_ref()
                    .filter(|r| r.reading == number);
                pass.readouts
                    .extend(readout.map(|readout| (pass.kept.len(), readout)));
                pass.kept.push(row + position - start);
            }
        }
        let output = self.forward(&pass, |work| &mut work.intervention)?;

        let mut values = output.activations.into_iter();
        for (job, segment) in jobs.iter().zip(&pass.segments) {
            let activations = &mut outcomes[job.target.0].intervened[job.target.1];
            for ((number, _), values) in job.changed().zip(&mut values) {
                activations.positions[number] = values;
            }
            let rows = output.gradients.get(segment.rows.clone());
            if let (Some(gradients), Some(rows)) = (&mut activations.gradients, rows) {
                *gradients = EdgeGradients {
                    first_query: job.span.start,
                    queries: rows.to_vec(),
                };
            }
        }
        Ok(())
    }
}
