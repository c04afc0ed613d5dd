//! What has been read of one text.

use super::Token;
use crate::{Site, TokenScore};

/// One text's activations or logits. Logits count as read at [`Site::ResidPost`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Vectors {
    /// The tokens that were read, in the order in which they were asked for, as are the next two.
    pub tokens: Vec<Token>,
    /// The sites.
    pub sites: Vec<Site>,
    /// The layers.
    pub layers: Vec<usize>,
    /// The length of one vector: the model's width, or the size of its vocabulary.
    pub width: usize,
    /// `[tokens, sites, layers, width]`.
    pub values: Vec<f32>,
    /// With [`Read::scored`](crate::Read::scored), a score for each token that follows the lowest
    /// position that was read, up to the highest.
    pub scores: Vec<TokenScore>,
}

impl Vectors {
    /// The vector of the last token that was read. `None` for a site or a layer that was not read.
    pub fn get(&self, site: Site, layer: usize) -> Option<&[f32]> {
        self.each(site, layer).next_back()
    }

    /// The vector of each token that was read.
    pub fn each(
        &self,
        site: Site,
        layer: usize,
    ) -> impl DoubleEndedIterator<Item = &[f32]> + Clone {
        let site = self.sites.iter().position(|&one| one == site);
        let layer = self.layers.iter().position(|&one| one == layer);
        let start = site
            .zip(layer)
            .map(|(site, layer)| (site * self.layers.len() + layer) * self.width);
        let tokens = self
            .values
            .chunks(self.sites.len() * self.layers.len() * self.width);
        tokens.filter_map(move |token| Some(&token[start?..][..self.width]))
    }
}
