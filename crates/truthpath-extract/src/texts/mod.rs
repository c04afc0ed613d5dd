//! The engine for texts: activations, logits and replies, each under any edits.

mod generate;
mod input;
mod read;
mod results;
mod vectors;

use std::path::Path;
use std::sync::OnceLock;

use truthpath_model::{Checkpoint, Config, Hub, Tokenizer};

use crate::{Engine, Options, Plan, Result, Site};
pub use generate::{Generation, Reply};
pub use input::{Input, Token};
pub use read::Read;
pub use results::Results;
pub use vectors::Vectors;

/// A loaded model with its tokenizer. Its methods take any number of texts, and batch them.
///
/// ```
/// use truthpath_extract::{Edit, Generation, Model, Read, Site};
///
/// # let id = concat!(env!("CARGO_MANIFEST_DIR"), "/../truthpath-model/tests/fixtures/llama");
/// let mut model = Model::open(id)?; // a hub id or a folder
/// let texts = ["Lima is in Peru.", "Lima is in Chad."];
/// let read = model.activations(texts, Read::default().layers([1])).all()?;
/// let [right, wrong] = [0, 1].map(|text| read[text].get(Site::ResidPost, 1).unwrap());
///
/// let direction = Vec::from_iter(right.iter().zip(wrong).map(|(a, b)| a - b));
/// let steered = Generation::default().edits([Edit::add(direction, 1)]);
/// for reply in model.generate(["Oslo is in"], steered) {
///     println!("{}", reply?.text);
/// }
/// # Ok::<(), truthpath_extract::Error>(())
/// ```
pub struct Model {
    engine: Engine,
    checkpoint: Checkpoint,
    /// Loaded for the first text, since token ids need none.
    tokenizer: OnceLock<Tokenizer>,
}

impl Model {
    /// Loads a hub id or a folder on the best device, ready to read every site.
    pub fn open(source: impl AsRef<Path>) -> Result<Self> {
        let options = Options {
            sites: Site::ALL.to_vec(),
            ..Options::default()
        };
        let checkpoint = Checkpoint::open(source, &Hub::from_env())?;
        let plan = Plan::new(checkpoint.config(), &options)?;
        Ok(Self::new(
            Engine::load(&checkpoint.weights()?, &plan)?,
            checkpoint,
        ))
    }

    /// Takes an engine that was loaded from this checkpoint, with any [`Options`]. It reads the sites
    /// that those name, and logits need [`Site::ResidPost`] among them.
    pub fn new(engine: Engine, checkpoint: Checkpoint) -> Self {
        Self {
            engine,
            checkpoint,
            tokenizer: OnceLock::new(),
        }
    }

    /// The model's shape.
    pub fn config(&self) -> &Config {
        &self.engine.plan().footprint.config
    }

    /// The engine, which takes token ids.
    pub fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    /// Each text's activations. By default they are the residual stream after every layer, at the
    /// text's last token.
    pub fn activations<'a>(
        &'a mut self,
        texts: impl IntoIterator<Item: Into<Input> + 'a, IntoIter: 'a>,
        read: Read,
    ) -> Results<'a, Vectors> {
        Results::new(self, texts, read::Task::new(read, false))
    }

    /// Each text's logits for the next token, by default at its last token. Those of a layer before
    /// the last are the logit lens: its residual stream through the final norm and the output head.
    pub fn logits<'a>(
        &'a mut self,
        texts: impl IntoIterator<Item: Into<Input> + 'a, IntoIter: 'a>,
        read: Read,
    ) -> Results<'a, Vectors> {
        Results::new(self, texts, read::Task::new(read, true))
    }

    /// Continues each text.
    pub fn generate<'a>(
        &'a mut self,
        texts: impl IntoIterator<Item: Into<Input> + 'a, IntoIter: 'a>,
        generation: Generation,
    ) -> Results<'a, Reply> {
        Results::new(self, texts, generation)
    }

    /// A text's tokens, as the other methods count them.
    pub fn tokens(&self, text: &str) -> Result<Vec<Token>> {
        let encoded = input::Encoded::of_text(text, tokenizer(&self.tokenizer, &self.checkpoint)?)?;
        Ok((0..encoded.ids.len()).map(|at| encoded.token(at)).collect())
    }
}

fn tokenizer<'a>(kept: &'a OnceLock<Tokenizer>, checkpoint: &Checkpoint) -> Result<&'a Tokenizer> {
    if let Some(tokenizer) = kept.get() {
        return Ok(tokenizer);
    }
    let loaded = checkpoint.tokenizer()?;
    Ok(kept.get_or_init(|| loaded))
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Model")
            .field("engine", &self.engine)
            .finish_non_exhaustive()
    }
}
