//! The experiments' work after probing. Each step leaves one sealed folder of per-question results.

use std::path::Path;

use serde_json::{Value, json};
use truthpath_extract::Engine;
use truthpath_model::Tokenizer;

use super::passes::Pass;
use super::probed::Probed;
use super::sample::Sample;
use crate::event::Events;
use crate::runner::Runner;
use crate::schedule::GradientJob;
use crate::store::Folder;
use crate::store::manifest::Pair;
use crate::store::sealed::{Sealed, State};
use crate::store::table::{self, Row};
use crate::{Error, Result};

pub struct Step {
    /// Its folder's name.
    pub name: String,
    /// The seed whose probes it starts from, counted from 0.
    pub repeat: usize,
    /// Any setting that it depends on, beyond those of the probes.
    pub key: Value,
    /// The pass that it reads.
    pub pass: Option<Pass>,
    /// How many questions it sends through the model with gradients.
    pub gradients: usize,
    /// Another dataset whose chunks it reads. It waits, unnoticed, until that one is in the results.
    pub partner: Option<String>,
    pub make: Box<Make>,
}

/// Writes the step's files into the folder.
pub type Make = dyn Fn(&mut Workshop, &Path) -> Result<()>;

impl Step {
    /// A step that needs neither a pass nor the model.
    pub fn new(
        name: String,
        repeat: usize,
        make: impl Fn(&mut Workshop, &Path) -> Result<()> + 'static,
    ) -> Self {
        Self {
            name,
            repeat,
            key: Value::Null,
            pass: None,
            gradients: 0,
            partner: None,
            make: Box::new(make),
        }
    }

    pub fn sealed(&self, folder: &Folder, pair: Pair) -> Sealed {
        let pass = self.pass.as_ref().map(|pass| (pass.seed, &pass.key));
        let key = json!([pair.scores_key(self.repeat), pair.reading(), pass, self.key]);
        folder.step(pair, &self.name, key)
    }
}

/// One file of each step, or `None` if a step is not done.
pub fn read<R: Row>(probed: &Probed, steps: &[Step], file: &str) -> Result<Option<Vec<Vec<R>>>> {
    let read = |step: &Step| {
        let sealed = step.sealed(probed.chunks.folder, probed.pair);
        (sealed.state() == State::Sound).then(|| table::read_parquet(&sealed.path().join(file)))
    };
    let files: Option<Result<_>> = steps.iter().map(read).collect();
    files.transpose()
}

/// What a step may use. Its chunks and its pass are sound.
pub struct Workshop<'w, 'a> {
    pub probed: &'w Probed<'a>,
    pub sample: &'w Sample<'a>,
    pub partner: Option<(&'w Probed<'a>, &'w Sample<'a>)>,
    pub step: &'w Step,
    pub events: &'w Events,
    pub model: &'w mut GradientModel<'a>,
}

impl Workshop<'_, '_> {
    /// The model with gradients and at least its first `layers`, and its tokenizer.
    pub fn engine(&mut self, layers: usize) -> Result<(&mut Engine, &Tokenizer)> {
        let loaded = match self.model.loaded.take().filter(|kept| kept.0 >= layers) {
            Some(kept) => kept,
            None => {
                let (layers, runner) = (layers.max(self.model.least), self.runner()?);
                (
                    layers,
                    runner.engine(layers, true)?,
                    runner.checkpoint.tokenizer()?,
                )
            }
        };
        let loaded = self.model.loaded.insert(loaded);
        Ok((&mut loaded.1, &loaded.2))
    }

    /// For a step that loads engines of its own. Frees the one that is loaded.
    pub fn runner(&mut self) -> Result<Runner> {
        let name = self.probed.pair.model.name.clone();
        let job =
            (self.model.job).ok_or_else(|| Error::Setting(format!("{name} is not loaded")))?;
        self.model.loaded = None;
        Ok(Runner {
            checkpoint: job.checkpoint.clone(),
            name,
            options: job.options.clone(),
            events: self.events.clone(),
        })
    }
}

/// Loaded when a step first asks for it, with the layers that all of the model's datasets need.
pub struct GradientModel<'a> {
    pub job: Option<&'a GradientJob<'a>>,
    least: usize,
    loaded: Option<(usize, Engine, Tokenizer)>,
}

impl<'a> GradientModel<'a> {
    pub fn new(job: Option<&'a GradientJob<'a>>, pairs: &[Probed]) -> Self {
        let deepest = pairs.iter().filter_map(|probed| probed.layer).max();
        Self {
            job,
            least: deepest.map_or(1, |layer| layer + 1),
            loaded: None,
        }
    }
}
