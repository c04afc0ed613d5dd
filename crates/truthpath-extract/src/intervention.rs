//! Changes to attention, as values.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use truthpath_model::Config;

use crate::edit::Write;
use crate::error::parse_choice;
use crate::{Error, Result, Site};

/// How attention to a token is blocked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Knockout {
    /// The weight is set to 0 after the softmax; the others are not renormalised.
    #[default]
    Zero,
    /// The token is hidden before the softmax.
    Mask,
}

/// A change to the attention from some queries to some keys. A token's attention to itself never
/// changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Intervention {
    pub(crate) keys: Vec<usize>,
    pub(crate) queries: Range<usize>,
    layers: Range<usize>,
    /// Pairs of layer and query head, in order. `None` stands for every head.
    pub(crate) heads: Option<Vec<(usize, usize)>>,
    change: Change,
    pub(crate) readout: Option<Readout>,
    /// The edits of activations that go with it.
    pub(crate) writes: Vec<Write>,
}

#[derive(Clone, Debug, PartialEq)]
enum Change {
    Knockout(Knockout),
    Scale(Vec<f32>),
}

/// What an intervention does to its edges in one head of one layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Effect {
    pub hides: bool,
    pub factor: f32,
}

impl Effect {
    pub const NONE: Self = Self {
        hides: false,
        factor: 1.0,
    };
}

/// A number to differentiate: the dot product of a direction with one activation.
#[derive(Clone, Debug, PartialEq)]
pub struct Readout {
    pub(crate) site: Site,
    pub(crate) layer: usize,
    pub(crate) reading: usize,
    pub(crate) direction: Vec<f32>,
}

impl Readout {
    /// `reading` is an index into the [`Reading`](crate::Reading)'s positions; `direction` has the
    /// model's width.
    pub fn new(site: Site, layer: usize, reading: usize, direction: Vec<f32>) -> Self {
        Self {
            site,
            layer,
            reading,
            direction,
        }
    }
}

impl Intervention {
    /// Blocks attention to the positions `keys`, from every later position and in every layer and head.
    pub fn knockout(keys: Vec<usize>, mode: Knockout) -> Self {
        Self::new(keys, Change::Knockout(mode))
    }

    /// Multiplies attention to `keys` by `factors[layer]` after the softmax. Layers past the end of
    /// `factors` keep their weights.
    pub fn scale(keys: Vec<usize>, factors: Vec<f32>) -> Self {
        Self::new(keys, Change::Scale(factors))
    }

    fn new(mut keys: Vec<usize>, change: Change) -> Self {
        keys.sort_unstable();
        keys.dedup();
        Self {
            keys,
            queries: 0..usize::MAX,
            layers: 0..usize::MAX,
            heads: None,
            change,
            readout: None,
            writes: Vec::new(),
        }
    }

    /// Limits the change to attention from these positions.
    #[must_use]
    pub fn queries(self, queries: Range<usize>) -> Self {
        Self { queries, ..self }
    }

    /// Limits the change to these layers.
    #[must_use]
    pub fn layers(self, layers: Range<usize>) -> Self {
        Self { layers, ..self }
    }

    /// Limits the change to these heads, each given as its layer and its number among that layer's
    /// query heads. Gradients still count every head.
    #[must_use]
    pub fn heads(self, mut heads: Vec<(usize, usize)>) -> Self {
        heads.sort_unstable();
        Self {
            heads: Some(heads),
            ..self
        }
    }

    /// Also asks for the [`EdgeGradients`](crate::EdgeGradients) of `readout`. The engine must have
    /// been planned with [`Options::gradients`](crate::Options::gradients).
    #[must_use]
    pub fn differentiate(self, readout: Readout) -> Self {
        Self {
            readout: Some(readout),
            ..self
        }
    }

    /// The first position whose activations can change.
    pub(crate) fn first_affected(&self) -> Option<usize> {
        let attention = (self.keys.first()).map(|key| self.queries.start.max(key + 1));
        let writes = self.writes.iter().filter_map(Write::first_position);
        writes.chain(attention).min()
    }

    /// The first layer whose activations can change.
    pub(crate) fn first_layer(&self) -> usize {
        let first_head = self.heads.iter().flatten().next().map_or(0, |head| head.0);
        let attention = self.keys.first().map(|_| self.layers.start.max(first_head));
        let writes = self.writes.iter().map(|write| write.layer);
        writes.chain(attention).min().unwrap_or(0)
    }

    pub(crate) fn check_heads(&self, config: &Config) -> Result<(), String> {
        let (layers, heads) = (config.layers, config.heads);
        let mut named = self.heads.iter().flatten();
        match named.find(|&&(layer, head)| layer >= layers || head >= heads) {
            None => Ok(()),
            Some((layer, head)) => Err(format!(
                "there is no head {layer}.{head}; the model has {layers} layers of {heads} heads, \
                 counted from 0"
            )),
        }
    }

    /// Whether the edge from `query` to `key`, one of the keys, is changed.
    pub(crate) fn covers(&self, query: usize, key: usize) -> bool {
        query > key && self.queries.contains(&query)
    }

    /// The keys whose edge from `query` is changed.
    pub(crate) fn changed_keys(&self, query: usize) -> &[usize] {
        &self.keys[..self.keys.partition_point(|&key| self.covers(query, key))]
    }

    /// Whether both do the same to an edge that they change.
    pub(crate) fn acts_like(&self, other: &Self) -> bool {
        (&self.layers, &self.heads, &self.change) == (&other.layers, &other.heads, &other.change)
    }

    /// How many leading heads a table of effects needs: every later head has the effect of the last
    /// of them. It is 1 unless heads are named.
    pub(crate) fn distinct_heads(&self) -> usize {
        let named = self.heads.iter().flatten();
        named.map(|&(_, head)| head + 2).max().unwrap_or(1)
    }

    pub(crate) fn effect(&self, layer: usize, head: usize) -> Effect {
        let is_named = |heads: &Vec<_>| heads.binary_search(&(layer, head)).is_ok();
        let scaled = |factor| Effect {
            hides: false,
            factor,
        };
        match &self.change {
            _ if !self.layers.contains(&layer) => Effect::NONE,
            _ if !self.heads.as_ref().is_none_or(is_named) => Effect::NONE,
            Change::Knockout(Knockout::Zero) => scaled(0.0),
            Change::Knockout(Knockout::Mask) => Effect {
                hides: true,
                factor: 1.0,
            },
            Change::Scale(factors) => factors.get(layer).copied().map_or(Effect::NONE, scaled),
        }
    }
}

impl fmt::Display for Knockout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Zero => "zero",
            Self::Mask => "mask",
        })
    }
}

impl FromStr for Knockout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_choice("knockout mode", text, &[Self::Zero, Self::Mask])
    }
}
