//! What the methods are fitted from, and the work that several of them share.

use truthpath_probe::Params;

use super::Fitted;
use super::pathways::Pathways;
use super::sweep::Sweep;
use crate::base::{Error, Events, Result};
use crate::detector::corpus::{Corpus, Split};
use crate::detector::features::Source;
use crate::inference::ModelLoader;

pub struct Fitter<'a> {
    pub corpus: &'a Corpus<'a>,
    /// A method gives one detector for each of these folds.
    pub held_out: &'a [usize],
    pub events: &'a Events,
    /// Where the tuned probes are fitted.
    pub sources: Vec<Source>,
    /// For the gradient stage: the model, and the most gradient steps to take.
    pub gradients: Option<(ModelLoader, usize)>,
    /// Whether a training that those steps cut short fails. In a comparison it would mislead.
    pub must_finish: bool,
    /// Each held-out fold's best layer, if it is known without fitting the tuned probes.
    pub best_layers: Option<Vec<usize>>,
    /// For a stage with a further pass: the score that it gives each reply.
    pub from_pass: Option<Fitted>,
    tuned: Vec<Sweep<'a>>,
    pathways: Vec<Pathways<'a>>,
}

impl<'a> Fitter<'a> {
    pub fn new(corpus: &'a Corpus<'a>, held_out: &'a [usize], events: &'a Events) -> Self {
        Self {
            corpus,
            held_out,
            events,
            sources: vec![corpus.primary()],
            gradients: None,
            must_finish: false,
            best_layers: None,
            from_pass: None,
            tuned: Vec::new(),
            pathways: Vec::new(),
        }
    }

    pub fn splits(&self) -> impl Iterator<Item = Split<'a>> {
        self.held_out.iter().map(|&fold| self.corpus.split(fold))
    }

    /// For each held-out fold, a tuned probe on every layer of every source.
    pub fn tuned(&mut self) -> Result<&[Sweep<'a>]> {
        if self.tuned.is_empty() {
            self.tuned = Sweep::all(self, &self.sources, &Params::default())?;
        }
        Ok(&self.tuned)
    }

    /// For each held-out fold, the tuned probe's layer.
    pub fn best_layers(&mut self) -> Result<Vec<usize>> {
        let best = |sweep: &Sweep| Ok(sweep.best()?.layer);
        match self.best_layers.clone() {
            Some(known) if known.is_empty() => {
                Err(Error::Untrainable("there is no probe to start from".into()))
            }
            Some(known) => Ok(known),
            None => self.tuned()?.iter().map(best).collect(),
        }
    }

    /// For each held-out fold, the pathways at its best layer.
    pub fn pathways(&mut self) -> Result<&[Pathways<'a>]> {
        if self.pathways.is_empty() {
            let layers = self.best_layers()?;
            let pathways = self
                .splits()
                .zip(layers)
                .map(|(split, layer)| Pathways::new(split, layer));
            self.pathways = pathways.collect::<Result<_>>()?;
        }
        Ok(&self.pathways)
    }
}
