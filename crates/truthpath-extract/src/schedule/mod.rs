//! Turns requests into passes. Sequences join when the cache has room, share the tokens that they
//! open with, and leave as soon as they have been read. One pass holds every kind of work: replies,
//! new prompts and interventions.

mod check;
mod compose;
mod draft;
mod kept;
mod sequence;
mod settle;
mod slots;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::Instant;

use crate::footprint::Footprint;
use crate::pass::{Forward, Later, Output, Pass, Slot};
use crate::{Device, Error, Outcome, Plan, Reader, Request, Result, Scope, Work};
use compose::Tasks;
pub(crate) use kept::Kept;
use kept::Opening;
use sequence::{Job, Sequence};
use slots::Slots;

/// Queues hold indices into `requests` and `sequences`.
struct Scheduler<'a> {
    decoder: &'a mut dyn Forward,
    plan: &'a Plan,
    footprint: &'a Footprint,
    work: &'a mut Work,
    scope: &'a Scope,
    reader: &'a mut dyn Reader,
    requests: &'a [Request],
    sequences: Vec<Sequence>,
    slots: Slots,
    /// The request that joined last, and the slots of its tokens, which so outlive their sequence.
    previous: (Option<&'a Request>, Vec<Slot>),
    /// The [`Sequence::rope_class`] of that request.
    previous_class: Option<usize>,
    /// As in [`Kept`]. They give way to any request that needs their slots.
    stopped: Vec<Opening>,
    /// Not yet started; the next is at the end.
    waiting: Vec<usize>,
    /// Started, with more tokens to compute than a pass may hold.
    prefilling: VecDeque<usize>,
    /// With a token to compute.
    decoding: VecDeque<usize>,
    /// Complete, with clean activations to copy out.
    unread: VecDeque<usize>,
    jobs: VecDeque<Job>,
}

/// A pass that has been started.
struct InFlight {
    tasks: Tasks,
    output: Later<Output>,
    seconds: f64,
}

/// Runs every request. The result depends on nothing but the requests and the plan, and on
/// what is `kept` if the scope reuses that.
pub(crate) fn run(
    decoder: &mut dyn Forward,
    plan: &Plan,
    work: &mut Work,
    scope: &Scope,
    kept: &mut Kept,
    requests: &[Request],
    reader: &mut dyn Reader,
) -> Result<Vec<Outcome>> {
    let (mut plan, mut earlier) = (plan.clone(), std::mem::take(kept));
    check::scope(scope, &plan.footprint).map_err(Error::Setting)?;
    plan.footprint.layers = scope.layers.unwrap_or(plan.footprint.layers);
    // A cache that has grown for a stopped sequence stays as large.
    let holds_stopped = scope.reuses_opening && !earlier.stopped.is_empty();
    let least = if holds_stopped { earlier.cache.0 } else { 0 };
    let (layers, (count, spare)) = (
        plan.footprint.layers,
        prepare(decoder, &plan, requests, least)?,
    );
    if !scope.reuses_opening || earlier.cache.0 != count || earlier.cache.1 < spare {
        earlier = Kept {
            cache: (count, spare),
            ..Kept::default()
        };
    }
    earlier.last.take_if(|last| last.layers < layers);
    let slots = Slots::new(count, earlier.slots());
    let (last, cache) = (earlier.last.as_ref(), earlier.cache);
    let rope = &plan.footprint.config.architecture.ropes[0];
    let sequences: Vec<_> = requests
        .iter()
        .map(|one| Sequence::new(one, rope))
        .collect();
    // In sorted order, a request shares the most with the one just before it.
    let mut waiting: Vec<usize> = (0..requests.len()).collect();
    waiting.sort_by(|&a, &b| {
        let class = |row: usize| sequences[row].rope_class(rope);
        (class(b).cmp(&class(a))).then_with(|| requests[b].steps().cmp(requests[a].steps()))
    });
    let mut scheduler = Scheduler {
        decoder,
        plan: &plan,
        footprint: &plan.footprint,
        work,
        scope,
        reader,
        requests,
        sequences,
        slots,
        previous: last.map_or((None, Vec::new()), |it| {
            (Some(&it.request), it.slots.clone())
        }),
        previous_class: last.and_then(|last| last.rope_class),
        stopped: earlier.stopped,
        waiting,
        prefilling: VecDeque::new(),
        decoding: VecDeque::new(),
        unread: VecDeque::new(),
        jobs: VecDeque::new(),
    };

    let mut in_flight = None;
    let before = scheduler.decoder.traffic();
    let result = scheduler.drive(&mut in_flight);
    let after = scheduler.decoder.traffic();
    scheduler.work.waits += after.waits - before.waits;
    scheduler.work.copied_bytes += after.bytes - before.bytes;
    // After an error, the device may still be writing into the host's memory.
    let is_sound = in_flight.is_none_or(|InFlight { output, .. }| output().is_ok());
    if scope.reuses_opening && is_sound && matches!(result, Ok(()) | Err(Error::Stopped(_))) {
        let (last, slots) = scheduler.previous;
        let last = last.filter(|_| result.is_ok()).map(|request| Opening {
            request: request.clone(),
            slots,
            rope_class: scheduler.previous_class,
            layers,
        });
        let mut stopped = scheduler.stopped;
        let under_way = scheduler.sequences.iter();
        stopped.extend(under_way.filter_map(|one| Opening::of(one, one.rope_class(rope), layers)));
        *kept = Kept {
            last,
            stopped,
            cache,
        };
    }
    result?;
    let sites = &scope.copied_sites(&plan.footprint.sites);
    let sequences = scheduler.sequences.into_iter();
    Ok(sequences.map(|sequence| sequence.outcome(sites)).collect())
}

/// The logits of the token that follows `tokens`.
pub(crate) fn logits(decoder: &mut dyn Forward, plan: &Plan, tokens: &[u32]) -> Result<Vec<f32>> {
    prepare(
        decoder,
        plan,
        &[Request::given(tokens.to_vec(), Vec::new()).scored()],
        0,
    )?;
    let slots: Vec<Slot> = (0..tokens.len() as Slot).collect();
    let mut pass = Pass {
        slots: slots.clone(),
        kept: vec![tokens.len() - 1],
        captures: vec![0],
        scored: vec![(0, None)],
        returns_logits: true,
        ..Pass::default()
    };
    pass.push(tokens, 0, &slots, None);
    pass.set_given(tokens.len());
    Ok(decoder.submit(&pass)?()?.logits)
}

/// Checks the requests and sizes the cache, which outgrows the budget only for one long request.
/// Gives its slots, which are at `least` so many, and its spare slots.
fn prepare(
    decoder: &mut dyn Forward,
    plan: &Plan,
    requests: &[Request],
    least: usize,
) -> Result<(usize, usize)> {
    let (mut slots, mut spare) = (plan.token_budget().max(least), plan.footprint.read_rows());
    // Room for the rows that share a long request's passage to be answered together. The CPU pays
    // only for slots in use.
    let beside = if plan.footprint.kind == Device::Cpu {
        plan.token_budget() / 4
    } else {
        0
    };
    for (row, request) in requests.iter().enumerate() {
        check::request(request, &plan.footprint)
            .map_err(|problem| Error::Request { row, problem })?;
        slots = slots.max(request.longest() + beside);
        // One intervention may be read at every position from the prompt's last.
        spare = spare.max(request.longest() - request.prompt_len + 1);
    }
    decoder.resize_cache(slots, spare)?;
    Ok((slots, spare))
}

impl Scheduler<'_> {
    /// On a GPU the next pass is started before the last one's results are used, so that the device
    /// computes while the host reads replies and copies activations.
    fn drive(&mut self, in_flight: &mut Option<InFlight>) -> Result<()> {
        loop {
            if let Some(pass) = in_flight.take_if(|pass| !self.can_run_ahead(&pass.tasks)) {
                self.settle(pass)?;
            }
            self.reader.proceed().map_err(Error::Stopped)?;
            let tasks = self.compose()?;
            let next = (!tasks.is_empty()).then(|| self.submit(tasks));
            match std::mem::replace(in_flight, next.transpose()?) {
                Some(pass) => self.settle(pass)?,
                None if in_flight.is_none() => return Ok(()),
                None => {}
            }
        }
    }

    /// A reply waits for its last token, so running ahead splits the replies over two passes. That
    /// pays only while there is enough work to fill both.
    fn can_run_ahead(&self, in_flight: &Tasks) -> bool {
        let is_plenty = self.has_prompts() || self.decoding.len() >= self.footprint.busy_rows();
        self.footprint.uses_cube() && (is_plenty || in_flight.advances.is_empty())
    }

    fn has_prompts(&self) -> bool {
        !self.waiting.is_empty() || !self.prefilling.is_empty()
    }

    fn submit(&mut self, tasks: Tasks) -> Result<InFlight> {
        let started = Instant::now();
        let pass = Pass {
            scope: Cow::Borrowed(self.scope),
            ..tasks.pass(&self.sequences, self.slots.count() as Slot)
        };
        let output = self.decoder.submit(&pass)?;
        self.work.passes += u64::from(!pass.tokens.is_empty());
        self.work.attention_flops += self.footprint.attention_flops(&pass);
        Ok(InFlight {
            tasks,
            output,
            seconds: started.elapsed().as_secs_f64(),
        })
    }
}
