//! One trip through the decoder, described on the host. The scheduler writes passes and the decoder
//! runs them; neither knows more of the other.

use std::borrow::Cow;
use std::ops::Range;

use crate::edit::Write;
use crate::intervention::Effect;
use crate::values::Values;
use crate::{Intervention, Readout, Result, Sampling, Scope, TokenScore};

/// A row of the cache, which holds one token's keys, values and captured activations.
pub(crate) type Slot = u32;

/// A result that the device may still be computing. Calling it waits.
pub(crate) type Later<T> = Box<dyn FnOnce() -> Result<T> + Send>;

/// A row whose token is drawn at random, and the row's position.
pub(crate) type Draw = (usize, Sampling, usize);

/// The totals of [`Work::waits`](crate::Work::waits) and [`Work::copied_bytes`](crate::Work::copied_bytes).
#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub waits: u64,
    pub bytes: u64,
}

/// The most queries in a [`Tile`] of the portable attention.
pub(crate) const TILE_QUERIES: usize = 16;

/// Tokens of many sequences, packed into the rows of one matrix.
#[derive(Default)]
pub(crate) struct Pass<'a> {
    pub tokens: Vec<u32>,
    pub segments: Vec<Segment<'a>>,
    /// The cache slot of each of the first rows. The rows after them are recomputed under an
    /// intervention, and leave the cached keys and values as they are.
    pub slots: Vec<Slot>,
    /// The rows whose activations or logits are wanted. Others stop at the last layer's attention.
    pub kept: Vec<usize>,
    /// For each of `kept`, the slot that takes its activations. It may be a spare slot.
    pub captures: Vec<Slot>,
    /// The slots whose activations are returned when the pass has run.
    pub reads: Vec<Slot>,
    /// Indices into `kept` whose logits are wanted, each with the token to score (`None`: the best).
    pub scored: Vec<(usize, Option<u32>)>,
    /// The rows are indices into `scored`.
    pub drawn: Vec<Draw>,
    /// Indices into `kept`, each with a term of the objective to differentiate.
    pub readouts: Vec<(usize, &'a Readout)>,
    /// Whether to return the whole logits of the scored rows.
    pub returns_logits: bool,
    /// How many layers are computed, and what `reads` give.
    pub scope: Cow<'a, Scope>,
    /// The layers before this one are skipped.
    pub first_layer: usize,
    /// If layers are skipped, the slot that holds each row's residual stream after them.
    pub resumed: Vec<Slot>,
}

/// Consecutive tokens of one sequence.
pub(crate) struct Segment<'a> {
    pub rows: Range<usize>,
    /// The position of the first row.
    pub start: usize,
    /// How many of the sequence's tokens were known when it began.
    pub given: usize,
    /// The slots of the positions that are read from the cache. The rest are the segment's rows.
    pub cached: &'a [Slot],
    /// Set only where it changes attention.
    pub intervention: Option<&'a Intervention>,
    pub writes: &'a [Write],
}

/// A few consecutive queries of one segment: the unit of work in attention.
pub(crate) struct Tile<'a> {
    pub segment: &'a Segment<'a>,
    pub rows: Range<usize>,
}

/// Where a key and its value are found.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Cached(Slot),
    Row(usize),
}

/// A token chosen or scored from a row's logits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Choice {
    pub token: u32,
    pub score: TokenScore,
}

/// What a pass produced.
#[derive(Default)]
pub(crate) struct Output {
    /// One for each of `scored`.
    pub choices: Vec<Choice>,
    pub logits: Vec<f32>,
    /// One for each of `reads`.
    pub activations: Vec<Values>,
    /// With readouts, for each row and layer: the edge gradients' signed sum and saliency.
    pub gradients: Vec<Vec<[f32; 2]>>,
    /// As in [`Work::launches`](crate::Work::launches).
    pub launches: u64,
}

/// The decoder, whatever its back end.
pub(crate) trait Forward: Send {
    /// Makes the cache hold `slots` tokens, and after them at least `spare` slots that hold only
    /// activations. Its contents are then undefined.
    fn resize_cache(&mut self, slots: usize, spare: usize) -> Result<()>;

    /// Starts a pass. Passes run in the order in which they were started.
    fn submit(&mut self, pass: &Pass<'_>) -> Result<Later<Output>>;

    /// The logits that the final norm and the output head make of `[rows, width]`.
    fn unembed(&mut self, rows: &[f32]) -> Result<Vec<f32>>;

    fn traffic(&self) -> Traffic {
        Traffic::default()
    }
}

impl<'a> Pass<'a> {
    /// Appends a segment, and gives its first row.
    pub fn push(
        &mut self,
        tokens: &[u32],
        start: usize,
        cached: &'a [Slot],
        intervention: Option<&'a Intervention>,
    ) -> usize {
        let rows = self.tokens.len()..self.tokens.len() + tokens.len();
        self.tokens.extend(tokens);
        self.segments.push(Segment {
            rows: rows.clone(),
            start,
            given: 0,
            cached,
            intervention: intervention.filter(|one| !one.keys.is_empty()),
            writes: intervention.map_or(&[], |one| &one.writes),
        });
        rows.start
    }

    /// Sets [`Segment::given`] for the newest segment.
    pub fn set_given(&mut self, given: usize) {
        if let Some(segment) = self.segments.last_mut() {
            segment.given = given;
        }
    }

    pub fn intervenes(&self) -> bool {
        let is_changed = |segment: &Segment| segment.intervention.is_some();
        self.slots.len() < self.tokens.len() || self.segments.iter().any(is_changed)
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.segments
            .iter()
            .flat_map(|segment| segment.start..segment.start + segment.rows.len())
    }

    /// For each row, its sequence's length when the row was first computed. Some ropes depend on it.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.segments.iter().flat_map(|segment| {
            let positions = segment.start..segment.start + segment.rows.len();
            positions.map(|position| segment.given.max(position + 1))
        })
    }

    /// Tiles of at most `size` queries that cover the rows in order.
    pub fn tiles(&self, size: usize) -> Vec<Tile<'_>> {
        let mut tiles = Vec::new();
        for segment in &self.segments {
            for first in segment.rows.clone().step_by(size) {
                let rows = first..segment.rows.end.min(first + size);
                tiles.push(Tile { segment, rows });
            }
        }
        tiles
    }
}

impl Tile<'_> {
    /// The queries' positions. The last query sees the keys `0..positions().end`.
    pub fn positions(&self) -> Range<usize> {
        let first = self.segment.start + self.rows.start - self.segment.rows.start;
        first..first + self.rows.len()
    }

    pub fn source(&self, position: usize) -> Source {
        match self.segment.cached.get(position) {
            Some(&slot) => Source::Cached(slot),
            None => Source::Row(self.segment.rows.start + position - self.segment.start),
        }
    }

    /// See [`Intervention::distinct_heads`].
    pub fn distinct_heads(&self) -> usize {
        (self.segment.intervention).map_or(1, Intervention::distinct_heads)
    }

    pub fn effect(&self, layer: usize, head: usize) -> Effect {
        self.segment
            .intervention
            .map_or(Effect::NONE, |intervention| {
                intervention.effect(layer, head)
            })
    }

    /// The keys whose edge from `query` the intervention changes.
    pub fn changed_keys(&self, query: usize) -> impl Iterator<Item = usize> {
        let intervention = self.segment.intervention.into_iter();
        intervention.flat_map(move |one| one.changed_keys(query).iter().copied())
    }
}
