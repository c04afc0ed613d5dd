//! How far one call of the engine computes, and what it copies out.

use crate::Site;

/// Narrows one call of [`Engine::run_within`](crate::Engine::run_within). The default narrows nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Scope {
    /// Computes only this many of the first layers, which is enough to read given replies there.
    pub layers: Option<usize>,
    /// If there are any, the activations stay on the device. Only their dot products with these are
    /// copied out, for [`Activations::dots`](crate::Activations::dots).
    pub directions: Vec<Direction>,
    /// Keeps the last request's tokens in the cache, and shares those that the call before kept. A
    /// system prompt is then computed once for many small calls. On a GPU, the last bits of an
    /// outcome may then depend on the call before.
    pub reuses_opening: bool,
}

/// A vector at one site of one layer, such as a probe's weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Direction {
    pub(crate) site: Site,
    pub(crate) layer: usize,
    pub(crate) values: Vec<f32>,
}

impl Direction {
    /// `values` has the model's width.
    pub fn new(site: Site, layer: usize, values: Vec<f32>) -> Self {
        Self {
            site,
            layer,
            values,
        }
    }
}
