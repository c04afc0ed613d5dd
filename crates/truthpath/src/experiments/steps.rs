//! The experiments' work after probing. Each step leaves one sealed folder of per-question results.

use std::path::Path;

use serde_json::{Value, json};
use truthpath_extract::Engine;
use truthpath_model::Tokenizer;

use crate::base::{Error, Events, Result};
use crate::inference::ModelLoader;
use crate::inference::passes::Pass;
use crate::probing::{Probed, Sample};
use crate::store::rows::{TRIALS, TrialRow};
use crate::store::table::{self, Row};
use crate::store::{Folder, Pair, Sealed, State, versioned};

pub struct Step {
    /// Its folder's name.
    pub name: String,
    /// The seed whose probes it starts from, counted from 0.
    pub repeat: usize,
    /// Any setting that it depends on, beyond those of the probes.
    pub key: Value,
    /// Raise it when `make` changes, so that stored results are computed again.
    pub version: u32,
    /// The pass that it reads.
    pub pass: Option<Pass>,
    /// How many questions it sends through the model with gradients, or for edits that need a probe.
    pub gradients: usize,
    /// Whether those questions only go forwards, so that the model is loaded without gradients.
    pub only_forwards: bool,
    /// Another dataset whose chunks it reads. The step is skipped silently until that one is finished.
    pub partner: Option<String>,
    /// Whether it also reads the replies that a balanced sample leaves out.
    pub every_reply: bool,
    pub make: Box<Make>,
}

/// Writes the step's files into the folder.
pub type Make = dyn Fn(&mut StepContext, &Path) -> Result<()>;

impl Step {
    /// A step that needs neither a pass nor the model.
    pub fn new(
        name: String,
        repeat: usize,
        make: impl Fn(&mut StepContext, &Path) -> Result<()> + 'static,
    ) -> Self {
        Self {
            name,
            repeat,
            key: Value::Null,
            version: 1,
            pass: None,
            gradients: 0,
            only_forwards: false,
            partner: None,
            every_reply: false,
            make: Box::new(make),
        }
    }

    /// The replies that it reads of this pair. The error says what is missing.
    pub fn sample<'p, 'a>(&self, probed: &'p Probed<'a>) -> Result<&'p Sample<'a>, String> {
        match self.every_reply {
            true => probed.chunks.every_reply(),
            false => probed.chunks.sample(),
        }
    }

    pub fn sealed(&self, folder: &Folder, pair: Pair) -> Sealed {
        let pass = (self.pass.as_ref()).map(|pass| (pass.seed, versioned(&pass.key, pass.version)));
        let own = versioned(&self.key, self.version);
        let key = json!([pair.scores_key(self.repeat), pair.reading(), pass, own]);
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

/// One file of one step; no rows if the step is not done.
pub fn read_rows<R: Row>(probed: &Probed, step: &Step, file: &str) -> Result<Vec<R>> {
    let files = read(probed, std::slice::from_ref(step), file)?;
    Ok(files.into_iter().flatten().flatten().collect())
}

/// What a step may use. Its chunks and its pass are sound.
pub struct StepContext<'w, 'a> {
    pub probed: &'w Probed<'a>,
    pub sample: &'w Sample<'a>,
    pub partner: Option<(&'w Probed<'a>, &'w Sample<'a>)>,
    pub step: &'w Step,
    pub events: &'w Events,
    pub model: &'w mut GradientModel,
}

impl StepContext<'_, '_> {
    /// Each chunk of the step's pass: its folder, and its trials.
    pub fn pass_chunks(&self) -> Result<Vec<(Sealed, Vec<TrialRow>)>> {
        let (pair, folder) = (self.probed.pair, self.probed.chunks.folder);
        let chunks = (self.step.pass.iter()).flat_map(|pass| pass.chunks(folder, pair));
        let read = |chunk: Sealed| {
            table::read_parquet(&chunk.path().join(TRIALS)).map(|trials| (chunk, trials))
        };
        chunks.map(read).collect()
    }
}

/// The model for steps that need gradients. It is loaded when a step first asks for it.
pub struct GradientModel {
    /// `None` where this process may not load the model.
    loader: Option<ModelLoader>,
    /// Enough layers for every dataset's probe, so that the model is loaded only once.
    min_layers: usize,
    loaded: Option<(usize, Engine, Tokenizer)>,
}

impl GradientModel {
    pub fn new(loader: Option<ModelLoader>, pairs: &[Probed]) -> Self {
        let deepest = pairs.iter().filter_map(|probed| probed.layer).max();
        Self {
            loader,
            min_layers: deepest.map_or(1, |layer| layer + 1),
            loaded: None,
        }
    }

    /// An engine with gradients and at least the first `layers`, and the tokenizer.
    pub fn engine(&mut self, layers: usize) -> Result<(&mut Engine, &Tokenizer)> {
        let loaded = match self.loaded.take().filter(|kept| kept.0 >= layers) {
            Some(kept) => kept,
            None => {
                let (layers, loader) = (layers.max(self.min_layers), self.loader()?);
                let engine = loader.engine(layers, true)?;
                (layers, engine, loader.checkpoint.tokenizer()?)
            }
        };
        let loaded = self.loaded.insert(loaded);
        Ok((&mut loaded.1, &loaded.2))
    }

    /// For a step that loads engines of its own. Frees the one that is loaded.
    pub fn loader(&mut self) -> Result<ModelLoader> {
        self.loaded = None;
        let missing = || Error::Setting("this step needs the model".into());
        self.loader.clone().ok_or_else(missing)
    }
}
