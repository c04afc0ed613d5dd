//! A request under way, and what has been read of it.

use std::ops::Range;
use std::sync::Arc;

use truthpath_model::architecture::Rope;

use crate::pass::Slot;
use crate::values::Values;
use crate::{
    Activations, EdgeGradients, Intervention, Outcome, Reading, Request, Sampling, Site, TokenScore,
};

pub(super) struct Sequence {
    /// The prompt and the reply so far.
    pub tokens: Vec<u32>,
    pub prompt_len: usize,
    /// The most tokens it may come to hold.
    pub longest: usize,
    pub scores_given: bool,
    pub sampling: Option<Sampling>,
    /// The one that the whole sequence runs under.
    pub intervention: Option<Intervention>,
    /// How many of the tokens were known when it began, or began again.
    pub given: usize,
    /// Set if its reply may take it past a length at which the rope changes for every token.
    pub restarts_after: Option<usize>,
    /// A slot for each position. A rejected draft leaves some beyond the tokens.
    pub slots: Vec<Slot>,
    /// How many leading tokens have been computed, by this sequence or by one that it shares with.
    pub computed: usize,
    pub scores: Vec<TokenScore>,
    pub truncated: bool,
    /// Set when the reply is complete.
    pub reading: Option<Reading>,
    /// The reading's positions, in order and each once.
    pub positions: Vec<usize>,
    /// The activations at `positions`.
    pub clean: Vec<Arc<Values>>,
    /// For each intervention, the activations at those last `positions` that it can change.
    pub intervened: Vec<(Vec<Arc<Values>>, Option<EdgeGradients>)>,
    /// The reads and jobs that are queued or in flight. They need the slots.
    pub unfinished: usize,
    pub has_left: bool,
}

/// The part of one sequence that one intervention recomputes.
pub(super) struct Job {
    pub sequence: usize,
    /// Which of the reading's interventions.
    pub intervention: usize,
    /// From the first token that can change to the last that is read.
    pub span: Range<usize>,
    /// The layers before this one may be taken from the clean sequence.
    pub first_layer: usize,
}

impl Sequence {
    pub fn new(request: &Request, rope: &Rope) -> Self {
        let generated = request.tokens.len()..request.longest();
        Self {
            tokens: request.tokens.clone(),
            prompt_len: request.prompt_len,
            longest: request.longest(),
            scores_given: request.scored,
            sampling: request.sampling,
            intervention: request.intervention.clone(),
            given: request.tokens.len(),
            restarts_after: (rope.restarts_after()).filter(|length| generated.contains(length)),
            slots: Vec::new(),
            computed: 0,
            scores: Vec::new(),
            truncated: false,
            reading: None,
            positions: Vec::new(),
            clean: Vec::new(),
            intervened: Vec::new(),
            unfinished: 0,
            has_left: false,
        }
    }

    pub fn reply(&self) -> &[u32] {
        &self.tokens[self.prompt_len..]
    }

    /// Two sequences have the same keys for the same opening only if this is equal, and not `None`.
    pub fn rope_class(&self, rope: &Rope) -> Option<usize> {
        let class = rope.stretched_length(self.given).unwrap_or(0);
        self.restarts_after.is_none().then_some(class)
    }

    /// Forgets what has been computed, if the reply has outgrown its rope, and says whether it has.
    pub fn restart(&mut self) -> bool {
        let length = self.tokens.len();
        let outgrown = self.restarts_after.take_if(|most| length > *most).is_some();
        if outgrown {
            (self.computed, self.given, self.scores_given) = (0, length, false);
        }
        outgrown
    }

    pub fn set_reading(&mut self, reading: Reading) {
        self.positions = reading.positions.clone();
        self.positions.sort_unstable();
        self.positions.dedup();
        let interventions = reading.interventions.iter();
        let blank = interventions.map(|one| one.readout.as_ref().map(|_| EdgeGradients::default()));
        self.intervened = blank.map(|gradients| (Vec::new(), gradients)).collect();
        self.reading = Some(reading);
    }

    /// A reply's last token is computed only if it is read.
    pub fn is_done(&self) -> bool {
        self.reading.is_some() && self.positions.iter().all(|&at| at < self.computed)
    }

    /// The positions in `span` whose activations can be read.
    pub fn readable(&self, span: Range<usize>) -> Range<usize> {
        (self.prompt_len - 1).max(span.start)..span.end
    }

    /// What to make of a position's logits, if anything: score a given token, or choose (`None`).
    pub fn target(&self, position: usize) -> Option<Option<u32>> {
        let next = self.tokens.get(position + 1).copied();
        let is_wanted = next.map_or(self.reading.is_none(), |_| self.scores_given);
        is_wanted.then_some(next)
    }

    /// The interventions that can change something that is read. `index` is this sequence's. None
    /// skips more than `most_skipped` layers.
    pub fn jobs(&self, index: usize, most_skipped: usize) -> Vec<Job> {
        let end = self.positions.last().map_or(0, |last| last + 1);
        let interventions = self
            .reading
            .iter()
            .flat_map(|reading| &reading.interventions);
        let job = |(intervention, one): (usize, &Intervention)| {
            let span = one.first_affected().filter(|&start| start < end)?..end;
            let is_captured = self.readable(span.clone()) == span;
            Some(Job {
                sequence: index,
                intervention,
                first_layer: one.first_layer().min(most_skipped) * usize::from(is_captured),
                span,
            })
        };
        interventions.enumerate().filter_map(job).collect()
    }

    /// The read positions that a job can change.
    pub fn changed_by(&self, job: &Job) -> &[usize] {
        &self.positions[self.positions.partition_point(|&at| at < job.span.start)..]
    }

    pub fn outcome(self, sites: &[Site]) -> Outcome {
        let asked = self.reading.unwrap_or_default().positions;
        let activations = |(changed, gradients): (Vec<Arc<Values>>, _)| {
            let unchanged = self.clean.len() - changed.len();
            let at = |position: &usize| {
                let index = self.positions.partition_point(|at| at < position);
                let changed = index.checked_sub(unchanged).map(|index| &changed[index]);
                Arc::clone(changed.unwrap_or(&self.clean[index]))
            };
            Activations {
                sites: sites.to_vec(),
                positions: asked.iter().map(at).collect(),
                gradients,
            }
        };
        Outcome {
            reply: self.tokens[self.prompt_len..].to_vec(),
            truncated: self.truncated,
            scores: self.scores,
            clean: activations((Vec::new(), None)),
            intervened: self.intervened.into_iter().map(activations).collect(),
        }
    }
}
