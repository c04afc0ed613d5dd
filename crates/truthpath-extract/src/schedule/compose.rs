//! Chooses the work of the next pass.

use std::ops::Range;

use super::kept::Opening;
use super::sequence::{Job, Sequence};
use super::{Scheduler, draft};
use crate::Result;
use crate::pass::{Pass, Slot};

/// The work of one pass, in the order of its rows.
#[derive(Default)]
pub(super) struct Tasks {
    pub advances: Vec<Advance>,
    pub part: Option<Part>,
    pub jobs: Vec<Job>,
    /// The sequences whose clean activations are copied out.
    pub reads: Vec<usize>,
    rows: usize,
}

/// Computes the tokens of one sequence that have not been computed.
pub(super) struct Advance {
    pub sequence: usize,
    pub is_prefill: bool,
    /// A guess at the reply's next tokens, computed along.
    pub draft: Vec<u32>,
}

/// Computes as much of a long prompt as fills the pass. The last token is left for an [`Advance`].
pub(super) struct Part {
    pub sequence: usize,
    pub span: Range<usize>,
}

impl Scheduler<'_> {
    pub(super) fn compose(&mut self) -> Result<Tasks> {
        let mut tasks = Tasks::default();
        // A backward pass would pay for every other row, so there interventions run by themselves.
        // So do those that skip layers.
        let skips = self.jobs.front().is_some_and(|job| job.first_layer > 0);
        let jobs_alone = self.footprint.gradients || skips;
        if !jobs_alone || self.jobs.is_empty() {
            self.add_replies(&mut tasks);
            self.add_prompts(&mut tasks)?;
        }
        // Jobs free their slots for prompts that wait. When none waits, jobs are saved up to fill
        // the passes of the last replies, which would leave the device idle.
        let is_tail = !self.has_prompts() && !tasks.advances.is_empty();
        self.add_jobs(&mut tasks, is_tail);
        if !self.footprint.gradients {
            self.add_drafts(&mut tasks);
        }
        self.add_reads(&mut tasks);

        for advance in &tasks.advances {
            let Sequence { tokens, slots, .. } = &mut self.sequences[advance.sequence];
            let missing = (tokens.len() + advance.draft.len()).saturating_sub(slots.len());
            slots.extend((0..missing).map(|_| self.slots.take()));
        }
        Ok(tasks)
    }

    fn add_replies(&mut self, tasks: &mut Tasks) {
        tasks.rows = self.decoding.len().min(self.footprint.pass_rows());
        let advance = |sequence| Advance {
            sequence,
            is_prefill: false,
            draft: Vec::new(),
        };
        tasks.advances = self.decoding.drain(..tasks.rows).map(advance).collect();
    }

    /// Starts requests while the pass has rows for them, and the cache all that they may need.
    fn add_prompts(&mut self, tasks: &mut Tasks) -> Result<()> {
        let (replies, limit) = (tasks.rows, self.footprint.pass_rows());
        let rope = &self.footprint.config.architecture.ropes[0];
        // A request may share the tokens of the one before, so it waits until they are all under way.
        while self.add_long_prompts(tasks)
            && let Some(&index) = self.waiting.last()
        {
            let (request, previous) = (&self.requests[index], &mut self.previous);
            let class = self.sequences[index].rope_class(rope);
            let can_share = class.is_some() && class == self.previous_class;
            // The prompt's last token is never shared: its logits and activations are its own.
            let shareable = (request.prompt_len - 1).min(previous.1.len());
            let mut shared = (previous.0.filter(|_| can_share))
                .map_or(0, |other| request.opening_shared_with(other).min(shareable));
            self.slots.release(&previous.1.split_off(shared));
            // A stopped sequence goes on, if this request opens with all of it.
            let continues = |opening: &Opening| {
                class.is_some()
                    && class == opening.rope_class
                    && opening.layers >= self.footprint.layers
                    && request.opening_shared_with(&opening.request) == opening.slots.len()
            };
            let resumed = self.stopped.iter().filter(|opening| continues(opening));
            let resumed = resumed.map(|it| &it.slots[..it.slots.len().min(request.prompt_len - 1)]);
            if let Some(slots) = resumed
                .max_by_key(|it| it.len())
                .filter(|it| it.len() > shared)
            {
                self.slots.release(&previous.1);
                *previous = (Some(request), self.slots.share(slots));
                (shared, self.previous_class) = (slots.len(), class);
            }

            // The first prompt may overfill a pass of replies, or it could wait for ever.
            let rows = request.tokens.len() - shared;
            let fits = tasks.rows + rows <= limit || (tasks.rows == replies && replies < limit);
            if !fits {
                break;
            }
            while !self.slots.promise(request.longest() - shared) {
                if self.stopped.is_empty() {
                    return Ok(());
                }
                self.slots.release(&self.stopped.remove(0).slots);
            }
            for opening in self.stopped.extract_if(.., |opening| continues(opening)) {
                self.slots.release(&opening.slots);
            }
            let mut slots = std::mem::take(&mut previous.1);
            slots.resize_with(request.tokens.len(), || self.slots.take());
            *previous = (Some(request), self.slots.share(&slots));
            self.previous_class = class;
            let sequence = &mut self.sequences[index];
            (sequence.slots, sequence.computed) = (slots, shared);
            if request.max_new_tokens == 0 {
                self.complete(index)?;
            }
            self.waiting.pop();
            match rows > limit {
                true => self.prefilling.push_back(index),
                false => tasks.prefill(index, rows),
            }
        }
        Ok(())
    }

    /// Goes on with the prompts that take several passes, and says whether none is left.
    fn add_long_prompts(&mut self, tasks: &mut Tasks) -> bool {
        while let Some(&index) = self.prefilling.front() {
            let sequence = &mut self.sequences[index];
            let rows = sequence.tokens.len() - sequence.computed;
            let room = self.footprint.pass_rows().saturating_sub(tasks.rows);
            if rows > room {
                // Counted as computed now, since the next pass may be composed before this one ends.
                let span = sequence.computed..sequence.computed + room;
                (sequence.computed, tasks.rows) = (span.end, tasks.rows + room);
                tasks.part = (room > 0).then_some(Part {
                    sequence: index,
                    span,
                });
                return false;
            }
            self.prefilling.pop_front();
            tasks.prefill(index, rows);
        }
        true
    }

    fn add_jobs(&mut self, tasks: &mut Tasks, is_tail: bool) {
        let mut positions = 0;
        while let Some(job) = self.jobs.front() {
            positions += self.sequences[job.sequence].changed_by(job).len();
            let fits = tasks.rows + job.span.len() <= self.footprint.pass_rows();
            let is_readable = positions <= self.footprint.read_rows() || tasks.jobs.is_empty();
            let is_busy = tasks.rows >= self.footprint.busy_rows();
            // Here it would run layers that a pass of its own skips.
            let starts_later = job.first_layer > 0 && job.first_layer > tasks.first_layer();
            if tasks.rows > 0 && (!fits || !is_readable || (is_busy && (is_tail || starts_later))) {
                break;
            }
            tasks.rows += job.span.len();
            tasks.jobs.extend(self.jobs.pop_front());
        }
    }

    /// Rows that would be idle guess at the replies, which can end them in fewer passes.
    fn add_drafts(&mut self, tasks: &mut Tasks) {
        let replies = tasks.advances.iter_mut().filter(|one| !one.is_prefill);
        for advance in replies {
            let idle = self.footprint.busy_rows().saturating_sub(tasks.rows);
            let sequence = &self.sequences[advance.sequence];
            if idle > 0 && sequence.reading.is_none() && sequence.restarts_after.is_none() {
                let room = sequence.longest - sequence.tokens.len() - 1;
                advance.draft = draft::guess(&sequence.tokens, idle.min(room));
                tasks.rows += advance.draft.len();
            }
        }
    }

    fn add_reads(&mut self, tasks: &mut Tasks) {
        let mut positions = 0;
        while let Some(&index) = self.unread.front() {
            positions += self.sequences[index].positions.len();
            if positions > self.footprint.read_rows() && !tasks.reads.is_empty() {
                break;
            }
            tasks.reads.extend(self.unread.pop_front());
        }
    }
}

impl Tasks {
    pub fn is_empty(&self) -> bool {
        self.rows == 0 && self.reads.is_empty()
    }

    pub fn first_layer(&self) -> usize {
        let only_jobs = self.advances.is_empty() && self.part.is_none();
        let first = self.jobs.iter().map(|job| job.first_layer).min();
        first.filter(|_| only_jobs).unwrap_or(0)
    }

    fn prefill(&mut self, sequence: usize, rows: usize) {
        self.rows += rows;
        self.advances.push(Advance {
            sequence,
            is_prefill: true,
            draft: Vec::new(),
        });
    }

    /// The jobs' activations go to the spare slots from `first_spare` on.
    pub fn pass<'a>(&self, sequences: &'a [Sequence], first_spare: Slot) -> Pass<'a> {
        let mut pass = Pass {
            first_layer: self.first_layer(),
            ..Pass::default()
        };
        for advance in &self.advances {
            let sequence = &sequences[advance.sequence];
            let tokens = [&sequence.tokens[sequence.computed..], &advance.draft].concat();
            push_clean(&mut pass, sequence, sequence.computed, &tokens);
        }
        if let Some(Part { sequence, span }) = &self.part {
            let sequence = &sequences[*sequence];
            push_clean(
                &mut pass,
                sequence,
                span.start,
                &sequence.tokens[span.clone()],
            );
            // The last layer needs a row to finish.
            if pass.kept.is_empty() {
                pass.kept.push(pass.tokens.len() - 1);
                pass.captures.push(sequence.slots[span.end - 1]);
            }
        }
        for job in &self.jobs {
            let (sequence, start) = (&sequences[job.sequence], job.span.start);
            let reading = sequence
                .reading
                .as_ref()
                .expect("a job comes from a reading");
            let intervention = &reading.interventions[job.intervention];
            let (tokens, cached) = (&sequence.tokens[job.span.clone()], &sequence.slots[..start]);
            let first_row = pass.push(tokens, start, cached, Some(intervention));
            pass.set_given(sequence.given);
            pass.resumed.extend(&sequence.slots[job.span.clone()]);
            for &position in sequence.changed_by(job) {
                let readout = intervention.readout.as_ref();
                let readout = readout.filter(|one| reading.positions[one.reading] == position);
                pass.readouts
                    .extend(readout.map(|one| (pass.kept.len(), one)));
                pass.kept.push(first_row + position - start);
                let spare = first_spare + pass.reads.len() as Slot;
                pass.captures.push(spare);
                pass.reads.push(spare);
            }
        }
        for &index in &self.reads {
            let Sequence {
                positions, slots, ..
            } = &sequences[index];
            pass.reads
                .extend(positions.iter().map(|&position| slots[position]));
        }
        pass
    }
}

/// Adds the rows that compute `tokens`, which stand at `start` in the sequence, into its slots.
fn push_clean<'a>(pass: &mut Pass<'a>, sequence: &'a Sequence, start: usize, tokens: &[u32]) {
    let (span, slots) = (start..start + tokens.len(), &sequence.slots);
    let first_row = pass.push(tokens, start, slots, sequence.intervention.as_ref());
    pass.set_given(sequence.given);
    pass.slots.extend(&slots[span.clone()]);
    for position in sequence.readable(span) {
        let target = sequence.target(position);
        if let (Some(None), Some(sampling)) = (target, sequence.sampling) {
            pass.drawn.push((pass.scored.len(), sampling, position));
        }
        pass.scored
            .extend(target.map(|token| (pass.kept.len(), token)));
        pass.kept.push(first_row + position - start);
        pass.captures.push(slots[position]);
    }
}
