//! One trip through the decoder, described on the host. The scheduler writes passes and the decoder
//! runs them; neither knows more of the other.

use std::ops::Range;

use crate::intervention::Effect;
use crate::{Intervention, Readout, Result, TokenScore};

/// A row of the cache, which holds one token's keys, values and captured activations.
pub(crate) type Slot = u32;

/// The most queries in a [`Tile`].
pub(crate) const TILE_QUERIES: usize = 16;

/// Tokens of many sequences, packed into the rows of one matrix.
#[derive(Default)]
pub(crate) struct Pass<'a> {
    pub tokens: Vec<u32>,
    pub segments: Vec<Segment<'a>>,
    /// The cache slot of each row. Empty in a pass of interventions, which leaves the cache as it
    /// is and returns its activations.
    pub slots: Vec<Slot>,
    /// The rows whose activations or logits are wanted. Others stop at the last layer's attention.
    pub kept: Vec<usize>,
    /// Indices into `kept` whose logits are wanted, each with the token to score (`None`: the best).
    pub scored: Vec<(usize, Option<u32>)>,
    /// Indices into `kept`, each with a term of the objective to differentiate.
    pub readouts: Vec<(usize, &'a Readout)>,
    /// Whether to return the whole logits of the scored rows.
    pub returns_logits: bool,
}

/// Consecutive tokens of one sequence.
pub(crate) struct Segment<'a> {
    pub rows: Range<usize>,
    /// The position of the first row.
    pub start: usize,
    /// The slots of the positions that are read from the cache. The rest are the segment's rows.
    pub cached: &'a [Slot],
    pub intervention: Option<&'a Intervention>,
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
    /// In a pass of interventions, `[sites, layers, width]` for each of `kept`.
    pub activations: Vec<Vec<f32>>,
    /// With readouts, for each row and layer: the edge gradients' signed sum and saliency.
    pub gradients: Vec<Vec<[f32; 2]>>,
}

/// The decoder, whatever its back end.
pub(crate) trait Forward: Send {
    /// Makes the cache hold `slots` tokens. Its contents are then undefined.
    fn resize_cache(&mut self, slots: usize) -> Result<()>;

    fn forward(&mut self, pass: &Pass<'_>) -> Result<Output>;

    /// The captured activations in these slots, each `[sites, layers, width]`.
    fn read(&self, slots: &[Slot]) -> Result<Vec<Vec<f32>>>;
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
            cached,
            intervention,
        });
        rows.start
    }

    pub fn writes_cache(&self) -> bool {
        !self.slots.is_empty()
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.segments
            .iter()
            .flat_map(|segment| segment.start..segment.start + segment.rows.len())
    }

    /// Tiles that cover the rows in order.
    pub fn tiles(&self) -> Vec<Tile<'_>> {
        let mut tiles = Vec::new();
        for segment in &self.segments {
            for first in segment.rows.clone().step_by(TILE_QUERIES) {
                let rows = first..segment.rows.end.min(first + TILE_QUERIES);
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

    pub fn effect(&self, layer: usize) -> Effect {
        self.segment
            .intervention
            .map_or(Effect::NONE, |intervention| intervention.effect(layer))
    }

    /// The keys whose edge from `query` the intervention changes.
    pub fn changed_keys(&self, query: usize) -> impl Iterator<Item = usize> {
        self.segment
            .intervention
            .into_iter()
            .flat_map(move |intervention| {
                intervention
                    .keys
                    .iter()
                    .copied()
                    .filter(move |&key| intervention.covers(query, key))
            })
    }
}
