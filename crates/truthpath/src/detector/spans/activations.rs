//! Every reply token's activations at a few layers. They go to disk batch by batch, and are read
//! back one layer at a time.

use std::ops::Range;
use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};
use truthpath_extract::{Model, Read, Vectors};
use truthpath_model::Config;

use super::scorer::pool;
use super::{Labelled, SITE};
use crate::base::{At, Error, Result, Unit, hex};
use crate::inference::ModelLoader;
use crate::store::rows::ACTIVATIONS;
use crate::store::tensors::{self, LayerFile, VALUE_BYTES};
use crate::store::{FORMAT_VERSION, Sealed, atomic};

/// The layers that are tried, in hundredths of the model's depth.
const DEPTHS: [usize; 8] = [32, 41, 47, 54, 60, 66, 75, 85];
/// Bounds the activations that the engine hands over at once, unless one reply has more.
const BATCH_BYTES: usize = 256 << 20;
/// Names a file and its tensor.
const LOG_PROBS: &str = "log_probs.safetensors";

fn candidate_layers(layers: usize) -> Vec<usize> {
    let mut candidates = Vec::from(DEPTHS.map(|share| layers * share / 100));
    candidates.dedup();
    candidates
}

/// What training stores of each token.
pub fn bytes_per_token(config: &Config) -> usize {
    (candidate_layers(config.layers).len() * config.width + 1) * VALUE_BYTES
}

struct Batch {
    rows: Range<usize>,
    tokens: usize,
    sealed: Sealed,
    /// Whether an earlier try left it sound.
    was_stored: bool,
}

pub struct TokenStore<'a> {
    loader: &'a ModelLoader,
    rows: &'a [Labelled],
    pub layers: Vec<usize>,
    pub width: usize,
    batches: Vec<Batch>,
}

impl<'a> TokenStore<'a> {
    /// Rows with one passage should follow each other, so that it is computed once.
    pub fn new(loader: &'a ModelLoader, rows: &'a [Labelled], folder: &Path) -> Self {
        let config = loader.checkpoint.config();
        let layers = candidate_layers(config.layers);
        let most = BATCH_BYTES / bytes_per_token(config);
        let (mut batches, mut start, mut tokens) = (Vec::new(), 0, 0);
        for (index, row) in rows.iter().enumerate() {
            tokens += row.reply.token_bytes.len();
            let ends_here = rows.get(index + 1).is_none_or(|next| {
                let is_new_passage = next.record.context != row.record.context;
                tokens + next.reply.token_bytes.len() > most || is_new_passage && 2 * tokens > most
            });
            if ends_here {
                let ids =
                    Vec::from_iter(rows[start..=index].iter().map(|row| row.reply.token_ids()));
                let key = json!([
                    loader.checkpoint.revision(),
                    loader.options.precision,
                    layers,
                    ids
                ]);
                let key = hex(&Sha256::digest(key.to_string()));
                let sealed = Sealed::new(folder.join(&key), key, FORMAT_VERSION);
                batches.push(Batch {
                    rows: start..index + 1,
                    tokens,
                    was_stored: sealed.check(&loader.events),
                    sealed,
                });
                (start, tokens) = (index + 1, 0);
            }
        }
        Self {
            loader,
            rows,
            layers,
            width: config.width,
            batches,
        }
    }

    fn missing(&self) -> impl Iterator<Item = &Batch> {
        self.batches.iter().filter(|batch| !batch.was_stored)
    }

    /// What [`fill`](Self::fill) would write.
    pub fn missing_bytes(&self) -> u64 {
        let tokens: usize = self.missing().map(|batch| batch.tokens).sum();
        (tokens * bytes_per_token(self.loader.checkpoint.config())) as u64
    }

    /// Has the model read the replies that an earlier try did not.
    pub fn fill(&self) -> Result<()> {
        let missing = Vec::from_iter(self.missing());
        if missing.is_empty() {
            return Ok(());
        }
        // Every layer is needed for the tokens' probabilities, which are the baseline.
        let mut model = self.loader.model()?;
        let (task, mut done) = (format!("Reading the replies with {}", self.loader.name), 0);
        let total = missing.iter().map(|batch| batch.rows.len()).sum();
        self.loader.events.progress(&task, Unit::Texts, 0, total);
        for batch in missing {
            let read = |into: &Path| self.write(into, batch, &self.read(&mut model, batch)?);
            batch.sealed.make(read)?;
            done += batch.rows.len();
            self.loader.events.progress(&task, Unit::Texts, done, total);
        }
        Ok(())
    }

    fn read(&self, model: &mut Model, batch: &Batch) -> Result<Vec<Vectors>> {
        let rows = &self.rows[batch.rows.clone()];
        let read = Read::default().sites([SITE]).layers(self.layers.clone());
        let inputs = rows.iter().map(|row| row.reply.input());
        let outcomes = model.activations(inputs, read.scored()).all()?;
        let is_finite = |found: &Vectors| {
            let log_probs = found.scores.iter().map(|one| &one.log_prob);
            log_probs
                .chain(&found.values)
                .all(|value| value.is_finite())
        };
        match outcomes.iter().position(|outcome| !is_finite(outcome)) {
            None => Ok(outcomes),
            Some(at) => Err(Error::Untrainable(format!(
                "the model gave a value that is not finite for the row `{}`; try --dtype f32",
                rows[at].record.id
            ))),
        }
    }

    fn write(&self, into: &Path, batch: &Batch, outcomes: &[Vectors]) -> Result<()> {
        let scores = outcomes.iter().flat_map(|outcome| &outcome.scores);
        let log_probs = Vec::from_iter(scores.map(|score| score.log_prob));
        let path = into.join(LOG_PROBS);
        atomic::write_with(&path, |file| {
            tensors::write_header(file, &[LOG_PROBS.into()], [1, batch.tokens, 1])
                .and_then(|()| tensors::write_values(file, &log_probs))
                .at(&path)
        })?;

        let path = into.join(ACTIVATIONS);
        atomic::write_with(&path, |file| {
            tensors::write_header(file, &[SITE.to_string()], self.shape(batch)).at(&path)?;
            for &layer in &self.layers {
                for values in outcomes
                    .iter()
                    .flat_map(|one| one.each(SITE, layer).skip(1))
                {
                    tensors::write_values(file, values).at(&path)?;
                }
            }
            Ok(())
        })
    }

    fn shape(&self, batch: &Batch) -> [usize; 3] {
        [self.layers.len(), batch.tokens, self.width]
    }

    /// `[tokens, width]` of each batch in turn, at `layers[number]`.
    pub fn layer(&self, number: usize) -> impl Iterator<Item = Result<Vec<f32>>> {
        self.batches.iter().map(move |batch| {
            let file = LayerFile::open(&batch.sealed.path().join(ACTIVATIONS))?;
            file.layer(&SITE.to_string(), self.shape(batch), number)
        })
    }

    /// What the network reads of each sentence at these layers, `[sentences, 2 × width]`, batch by batch.
    pub fn sentences(&self, layers: &[usize]) -> impl Iterator<Item = Result<Vec<f32>>> {
        self.batches.iter().map(move |batch| {
            let (rows, width) = (&self.rows[batch.rows.clone()], self.width);
            let file = LayerFile::open(&batch.sealed.path().join(ACTIVATIONS))?;
            let count: usize = rows.iter().map(|row| row.reply.sentences.len()).sum();
            let mut all = vec![0.0; count * 2 * width];
            for layer in layers {
                let number = self.layers.partition_point(|one| one < layer);
                let values = file.layer(&SITE.to_string(), self.shape(batch), number)?;
                let (mut pooled, mut start) = (all.chunks_mut(2 * width), 0);
                for reply in rows.iter().map(|row| &row.reply) {
                    for (sentence, pooled) in reply.sentences.iter().zip(&mut pooled) {
                        pool(pooled, sentence, |token| {
                            &values[(start + token) * width..][..width]
                        });
                    }
                    start += reply.token_bytes.len();
                }
            }
            Ok(all)
        })
    }

    /// One for each token.
    pub fn log_probs(&self) -> Result<Vec<f64>> {
        let mut all = Vec::new();
        for batch in &self.batches {
            let file = LayerFile::open(&batch.sealed.path().join(LOG_PROBS))?;
            all.extend(
                file.layer(LOG_PROBS, [1, batch.tokens, 1], 0)?
                    .into_iter()
                    .map(f64::from),
            );
        }
        Ok(all)
    }
}
