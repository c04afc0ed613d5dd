//! Turns requests into passes. Sequences join when the cache has room, share the tokens that they
//! open with, and leave as soon as they have been read.

mod check;
mod readings;
mod slots;

use std::time::Instant;

use crate::pass::{Choice, Forward, Output, Pass, Slot};
use crate::{
    Error, Outcome, Phase, Plan, Reader, Reading, Request, Result, Step, TokenScore, Work,
};
use slots::Slots;

/// A request under way.
struct Sequence {
    row: usize,
    /// The prompt and the reply so far.
    tokens: Vec<u32>,
    prompt_len: usize,
    /// The most tokens it may come to hold.
    longest: usize,
    scores_given: bool,
    slots: Vec<Slot>,
    /// How many leading tokens have been computed, by this sequence or by one that it shares with.
    computed: usize,
    scores: Vec<TokenScore>,
    truncated: bool,
    /// Set when the reply is complete.
    reading: Option<Reading>,
}

impl Sequence {
    fn reply(&self) -> &[u32] {
        &self.tokens[self.prompt_len..]
    }

    /// A reply's last token is computed only if it is read.
    fn is_done(&self) -> bool {
        let all_computed = |reading: &Reading| reading.positions.iter().all(|&p| p < self.computed);
        self.reading.as_ref().is_some_and(all_computed)
    }
}

pub(crate) struct Scheduler<'a> {
    decoder: &'a mut dyn Forward,
    plan: &'a Plan,
    work: &'a mut Work,
    reader: &'a mut dyn Reader,
    slots: Slots,
}

/// Runs every request. The result depends on nothing but the requests and the plan.
pub(crate) fn run(
    decoder: &mut dyn Forward,
    plan: &Plan,
    work: &mut Work,
    requests: &[Request],
    reader: &mut dyn Reader,
) -> Result<Vec<Outcome>> {
    let slots = Slots::new(prepare(decoder, plan, requests)?);
    let mut scheduler = Scheduler {
        decoder,
        plan,
        work,
        reader,
        slots,
    };

    // In sorted order, a request shares the most with the one just before it.
    let mut waiting: Vec<(usize, &Request)> = requests.iter().enumerate().collect();
    waiting.sort_by(|(_, a), (_, b)| b.tokens.cmp(&a.tokens));
    let mut previous = (&[][..], Vec::new());
    let (mut running, mut outcomes) = (Vec::new(), Vec::new());
    while !waiting.is_empty() || !running.is_empty() {
        let mut joining = Vec::new();
        while let Some(&(row, request)) = waiting.last() {
            let Some(sequence) = scheduler.admit(row, request, &mut previous)? else {
                break;
            };
            joining.push(sequence);
            waiting.pop();
        }
        let lengths = joining
            .iter()
            .map(|sequence| sequence.tokens.len() - sequence.computed);
        for batch in batches(&lengths.collect::<Vec<_>>(), plan.pass_rows()) {
            scheduler.advance(&mut joining[batch], |work| &mut work.prefill)?;
        }
        running.append(&mut joining);

        // Decoding a few rows wastes the device, so stop for newcomers once a third have left.
        let enough = if waiting.is_empty() {
            0
        } else {
            running.len() * 2 / 3
        };
        let mut done = Vec::new();
        loop {
            done.extend(running.extract_if(.., |sequence| sequence.is_done()));
            if running.len() <= enough {
                break;
            }
            for batch in running.chunks_mut(plan.pass_rows()) {
                scheduler.advance(batch, |work| &mut work.decode)?;
            }
        }
        outcomes.extend(scheduler.finish(done)?);
    }
    outcomes.sort_by_key(|&(row, _)| row);
    Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
}

/// The logits of the token that follows `tokens`.
pub(crate) fn logits(decoder: &mut dyn Forward, plan: &Plan, tokens: &[u32]) -> Result<Vec<f32>> {
    prepare(
        decoder,
        plan,
        &[Request::given(tokens.to_vec(), Vec::new()).scored()],
    )?;
    let slots: Vec<Slot> = (0..tokens.len() as Slot).collect();
    let mut pass = Pass {
        slots: slots.clone(),
        kept: vec![tokens.len() - 1],
        scored: vec![(0, None)],
        returns_logits: true,
        ..Pass::default()
    };
    pass.push(tokens, 0, &slots, None);
    Ok(decoder.forward(&pass)?.logits)
}

/// Checks the requests and sizes the cache, which outgrows the budget only for one long request.
fn prepare(decoder: &mut dyn Forward, plan: &Plan, requests: &[Request]) -> Result<usize> {
    for (row, request) in requests.iter().enumerate() {
        check::request(request, &plan.footprint)
            .map_err(|problem| Error::Request { row, problem })?;
    }
    let slots = requests
        .iter()
        .map(Request::longest)
        .fold(plan.token_budget(), usize::max);
    decoder.resize_cache(slots)?;
    Ok(slots)
}

/// Cuts items into runs of at most about `limit` rows, as equal as may be. No item is split.
fn batches(lengths: &[usize], limit: usize) -> Vec<std::ops::Range<usize>> {
    let total: usize = lengths.iter().sum();
    let target = total.div_ceil(total.div_ceil(limit).max(1));
    let (mut runs, mut start, mut rows) = (Vec::new(), 0, 0);
    for (index, length) in lengths.iter().enumerate() {
        rows += length;
        if rows >= target || index + 1 == lengths.len() {
            runs.push(start..index + 1);
            (start, rows) = (index + 1, 0);
        }
    }
    runs
}

impl Scheduler<'_> {
    /// Starts a request if the cache has room for all that it may need. `previous` holds the tokens
    /// and slots of the request before it, which so outlive their sequence.
    fn admit<'r>(
        &mut self,
        row: usize,
        request: &'r Request,
        previous: &mut (&'r [u32], Vec<Slot>),
    ) -> Result<Option<Sequence>> {
        // The prompt's last token is never shared: its logits and activations are this row's own.
        let shareable = request.tokens[..request.prompt_len - 1]
            .iter()
            .zip(previous.0);
        let shared = shareable.take_while(|(own, theirs)| own == theirs).count();
        self.slots.release(&previous.1.split_off(shared));
        previous.0 = &previous.0[..shared];
        if !self.slots.promise(request.longest() - shared) {
            return Ok(None);
        }
        let mut slots = std::mem::take(&mut previous.1);
        slots.resize_with(request.tokens.len(), || self.slots.take());
        *previous = (&request.tokens, self.slots.share(&slots));

        let mut sequence = Sequence {
            row,
            tokens: request.tokens.clone(),
            prompt_len: request.prompt_len,
            longest: request.longest(),
            scores_given: request.scored,
            slots,
            computed: shared,
            scores: Vec::new(),
            truncated: false,
            reading: None,
        };
        if request.max_new_tokens == 0 {
            self.complete(&mut sequence)?;
        }
        Ok(Some(sequence))
    }

    /// Computes every token that the sequences have not yet computed, and extends open replies.
    fn advance(
        &mut self,
        sequences: &mut [Sequence],
        phase: fn(&mut Work) -> &mut Phase,
    ) -> Result<()> {
        for sequence in sequences.iter_mut() {
            sequence
                .slots
                .resize_with(sequence.tokens.len(), || self.slots.take());
        }
        let (mut pass, mut owners) = (Pass::default(), Vec::new());
        for (index, sequence) in sequences.iter().enumerate() {
            let Sequence {
                tokens,
                slots,
                computed,
                ..
            } = sequence;
            let first_row = pass.push(&tokens[*computed..], *computed, slots, None);
            pass.slots.extend(&slots[*computed..]);
            for position in (sequence.prompt_len - 1).max(*computed)..tokens.len() {
                let next = tokens.get(position + 1).copied();
                if next.map_or(sequence.reading.is_none(), |_| sequence.scores_given) {
                    pass.scored.push((pass.kept.len(), next));
                    owners.push(index);
                }
                pass.kept.push(first_row + position - computed);
            }
        }
        let choices = self.forward(&pass, phase)?.choices;

        sequences
            .iter_mut()
            .for_each(|sequence| sequence.computed = sequence.tokens.len());
        for (owner, choice) in owners.into_iter().zip(choices) {
            match &mut sequences[owner] {
                given if given.reading.is_some() => given.scores.push(choice.score),
                open => self.extend(open, choice)?,
            }
        }
        Ok(())
    }

    fn extend(&mut self, sequence: &mut Sequence, choice: Choice) -> Result<()> {
        // A device's argmax of non-finite logits may be any number.
        sequence.tokens.push(
            choice
                .token
                .min(self.plan.footprint.config.vocab_size as u32 - 1),
        );
        sequence.scores.push(choice.score);
        match self.reader.step(sequence.row, sequence.reply()) {
            Step::Continue if sequence.tokens.len() < sequence.longest => return Ok(()),
            Step::Continue => sequence.truncated = true,
            Step::StopAfter => {}
            Step::StopBefore => {
                sequence.tokens.pop();
                sequence.scores.pop();
            }
        }
        self.complete(sequence)
    }

    fn complete(&mut self, sequence: &mut Sequence) -> Result<()> {
        let row = sequence.row;
        sequence.reading = Some(self.reader.reading(row, sequence.reply()));
        check::reading(sequence, &self.plan.footprint)
            .map_err(|problem| Error::Request { row, problem })
    }

    fn forward(&mut self, pass: &Pass<'_>, phase: fn(&mut Work) -> &mut Phase) -> Result<Output> {
        let started = Instant::now();
        let output = self.decoder.forward(pass)?;
        let phase = phase(self.work);
        phase.seconds += started.elapsed().as_secs_f64();
        phase.tokens += pass.tokens.len() as u64;
        phase.flops +=
            self.plan
                .footprint
                .flops(pass.tokens.len(), pass.kept.len(), pass.scored.len());
        Ok(output)
    }
}
