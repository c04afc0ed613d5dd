//! What the engine gives back.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::parse_choice;
use crate::values::Values;
use crate::{Error, Result};

/// A place in a layer where activations are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Site {
    /// The attention block's output, after its projection.
    AttnOut,
    /// The MLP's output.
    MlpOut,
    /// The residual stream after the layer; in the last layer, before the final norm.
    ResidPost,
}

impl Site {
    /// Every site, in the order in which a layer computes them.
    pub const ALL: &'static [Self] = &[Self::AttnOut, Self::MlpOut, Self::ResidPost];
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::AttnOut => "attn_out",
            Self::MlpOut => "mlp_out",
            Self::ResidPost => "resid_post",
        })
    }
}

impl FromStr for Site {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_choice("site", text, Self::ALL)
    }
}

/// How strongly the model predicted a reply token.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TokenScore {
    /// The token's logit.
    pub logit: f32,
    /// The natural logarithm of its probability.
    pub log_prob: f32,
}

/// The result of one request.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The reply's tokens, generated or given.
    pub reply: Vec<u32>,
    /// Whether generation ran into the token limit.
    pub truncated: bool,
    /// A score for each reply token; empty for a given reply that was not to be scored.
    pub scores: Vec<TokenScore>,
    /// The activations without an intervention.
    pub clean: Activations,
    /// The activations under each intervention, in the reading's order.
    pub intervened: Vec<Activations>,
}

/// Activations at the positions of one [`Reading`](crate::Reading).
#[derive(Clone, Debug, PartialEq)]
pub struct Activations {
    /// Empty where the values are dot products.
    pub(crate) sites: Vec<Site>,
    /// For each position, `[sites, layers, width]`. Positions that an intervention leaves unchanged
    /// share the clean values.
    pub(crate) positions: Vec<Arc<Values>>,
    pub(crate) gradients: Option<EdgeGradients>,
}

impl Activations {
    /// The values, `[layers, width]`, at the reading's position number `reading`. `None` for a site
    /// that the engine does not capture, or a position that was not asked for.
    pub fn get(&self, site: Site, reading: usize) -> Option<&[f32]> {
        self.of_site(site, self.positions.get(reading)?.as_f32())
    }

    /// The same values as the device gave them, in little-endian bytes: bf16 if the engine computes
    /// in [`Precision::Bf16`](crate::Precision::Bf16), and otherwise f32.
    pub fn bytes(&self, site: Site, reading: usize) -> Option<&[u8]> {
        self.of_site(site, self.positions.get(reading)?.as_bytes())
    }

    fn of_site<'a, T>(&self, site: Site, values: &'a [T]) -> Option<&'a [T]> {
        let index = self.sites.iter().position(|&captured| captured == site)?;
        values
            .chunks_exact(values.len() / self.sites.len())
            .nth(index)
    }

    /// The dot products with [`Scope::directions`](crate::Scope::directions), in their order, at the
    /// reading's position number `reading`. `None` if whole activations were copied out.
    pub fn dots(&self, reading: usize) -> Option<&[f32]> {
        let values = self.positions.get(reading)?.as_f32();
        self.sites.is_empty().then_some(values)
    }

    /// Whether no value is NaN or infinite.
    pub fn is_finite(&self) -> bool {
        self.positions.iter().all(|values| values.is_finite)
    }

    /// The gradients, where the intervention asked for them.
    pub fn gradients(&self) -> Option<&EdgeGradients> {
        self.gradients.as_ref()
    }
}

/// Gradients of a [`Readout`](crate::Readout) `z` on the edges of an intervention.
///
/// An edge's attention weight `A` is multiplied by a factor `m`. The gradient is `∂z/∂m`, which at
/// `m = 1` is `A · ∂z/∂A`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EdgeGradients {
    pub(crate) first_query: usize,
    /// For each recomputed query, for each layer: the signed sum and the saliency.
    pub(crate) queries: Vec<Vec<[f32; 2]>>,
}

impl EdgeGradients {
    /// The derivative with respect to the layer's factor: the sum over heads and edges.
    pub fn factor(&self, layer: usize) -> f64 {
        self.sum(layer, 0..usize::MAX, 0)
    }

    /// The absolute gradient, summed over the edges from `queries` and averaged over heads.
    pub fn saliency(&self, layer: usize, queries: Range<usize>) -> f64 {
        self.sum(layer, queries, 1)
    }

    fn sum(&self, layer: usize, queries: Range<usize>, part: usize) -> f64 {
        (self.first_query..)
            .zip(&self.queries)
            .filter(|(query, _)| queries.contains(query))
            .filter_map(|(_, layers)| layers.get(layer))
            .map(|parts| f64::from(parts[part]))
            .sum()
    }
}
