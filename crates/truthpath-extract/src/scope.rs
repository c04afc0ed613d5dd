//! How far one call of the engine computes, and what it copies out.

use crate::Site;

/// Narrows one call of [`Engine::run_within`](crate::Engine::run_within). The default narrows nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Scope {
    /// Computes only this many of the first layers, which is enough to read given replies there.
    pub layers: Option<usize>,
    /// Copies out only these of the planned sites.
    pub sites: Option<Vec<Site>>,
    /// Copies out only these layers. [`Activations::get`](crate::Activations::get) then holds each
    /// of them once, from the lowest to the highest.
    pub copied_layers: Option<Vec<usize>>,
    /// If there are any, the activations stay on the device. Only their dot products with these are
    /// copied out, for [`Activations::dots`](crate::Activations::dots).
    pub directions: Vec<Direction>,
    /// Keeps the last request's tokens in the cache, and shares those that the call before kept. A
    /// system prompt is then computed once for many small calls. On a GPU, the last bits of an
    /// outcome may then depend on the call before.
    ///
    /// If [`Reader::proceed`](crate::Reader::proceed) stops the call, the sequences under way stay too,
    /// for as long as there is room. A later prompt that opens with one goes on from there.
    pub reuses_opening: bool,
}

impl Scope {
    pub(crate) fn copies_layer(&self, layer: usize) -> bool {
        (self.copied_layers.as_ref()).is_none_or(|all| all.contains(&layer))
    }

    /// Those of the planned sites that are copied out whole.
    pub(crate) fn copied_sites(&self, planned: &[Site]) -> Vec<Site> {
        let is_named = |site: &Site| self.sites.as_ref().is_none_or(|all| all.contains(site));
        let sites = planned.iter().copied().filter(is_named);
        sites.filter(|_| self.directions.is_empty()).collect()
    }

    /// The lowest layer of which anything is copied out.
    pub(crate) fn first_layer(&self) -> usize {
        let of_directions = self.directions.iter().map(|one| one.layer).min();
        let of_layers = || self.copied_layers.iter().flatten().copied().min();
        of_directions.or_else(of_layers).unwrap_or(0)
    }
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
