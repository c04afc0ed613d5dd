//! A model's tensors by name, checked against its config.

mod lora;
mod names;
mod noise;
mod shard;
mod tensor;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::{EMBEDDING, OUTPUT_LAYER};
use crate::stamps::Stamps;
use crate::{Config, Error, Result};
pub(crate) use lora::{Lora, MERGE_FIRST};
use names::Role;
use noise::Noise;
use shard::Entry;
pub(crate) use shard::Shard;
use tensor::Storage;
pub use tensor::{Dtype, Tensor};

/// Every tensor that a [`Config`] calls for, in the right shape. Cloning is cheap.
///
/// Files are mapped, not read, so do not overwrite them while this or a [`Tensor`] is alive.
#[derive(Clone, Debug)]
pub struct Weights {
    config: Config,
    tensors: Arc<HashMap<String, Tensor>>,
    notices: Vec<String>,
    /// Of the mapped files.
    pub(crate) stamps: Stamps,
}

impl Weights {
    /// Seeded random weights in `config.dtype`, scaled to keep activations finite.
    ///
    /// They take no memory: rows are generated whenever they are asked for.
    pub fn random(config: &Config, seed: u64) -> Self {
        let tensors = config.tensors().into_iter().map(|(name, shape)| {
            let noise = Noise::new(seed, &name, shape[shape.len() - 1], config.dtype);
            let tensor = Tensor::new(config.dtype, &shape, Storage::Random(noise));
            (name, tensor)
        });
        Self {
            config: config.clone(),
            tensors: Arc::new(tensors.collect()),
            notices: Vec::new(),
            stamps: Stamps::default(),
        }
    }

    /// Maps `files`. A missing tensor is blamed on the file that `home` names for it.
    pub(crate) fn map(
        config: &Config,
        files: &[PathBuf],
        home: impl Fn(&str) -> PathBuf,
        mut notices: Vec<String>,
    ) -> Result<Self> {
        let expected = config.tensors();
        let mut shapes: HashMap<&str, &[usize]> = expected
            .iter()
            .map(|(name, shape)| (name.as_str(), shape.as_slice()))
            .collect();
        // Some checkpoints store a tied output layer all the same.
        shapes.insert(OUTPUT_LAYER, shapes[EMBEDDING]);

        let mut tensors = HashMap::new();
        for file in files {
            let shard = Arc::new(Shard::open(file)?);
            for entry in shard.entries()? {
                let name = match names::role(&entry.name) {
                    Role::Decoder(name) => name,
                    Role::Unused => continue,
                    Role::ValueHead => {
                        notices.push(format!(
                            "`{}` belongs to a value head, which has no part in replies; it is not loaded",
                            entry.name.escape_debug()
                        ));
                        continue;
                    }
                };
                let tensor = checked(&shard, &entry, shapes.get(name.as_str()).copied())?;
                if tensors.insert(name, tensor).is_some() {
                    let problem = format!(
                        "`{}` is also in another shard, or under another prefix: save the model again",
                        entry.name
                    );
                    return Err(Error::file(file, problem));
                }
            }
        }
        if config.tied_embeddings
            && let Some(copy) = tensors.remove(OUTPUT_LAYER)
        {
            match tensors.get(EMBEDDING) {
                Some(embedding) => require_equal(&copy, embedding, &home(OUTPUT_LAYER))?,
                None => drop(tensors.insert(EMBEDDING.into(), copy)),
            }
        }
        if let Some((name, _)) = expected
            .iter()
            .find(|(name, _)| !tensors.contains_key(name))
        {
            let advice = match name.as_str() {
                OUTPUT_LAYER => {
                    "save the model with its output layer, from `AutoModelForCausalLM`, or if that is the embedding, set `tie_word_embeddings` in config.json"
                }
                _ => MISMATCH,
            };
            let problem = format!("the tensor `{name}` is missing: {advice}");
            return Err(Error::file(home(name), problem));
        }
        Ok(Self {
            config: config.clone(),
            tensors: Arc::new(tensors),
            notices,
            stamps: Stamps::default(),
        })
    }

    /// The config that the tensors were checked against.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What a user should be told of how the checkpoint was read, such as a value that was assumed.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Fails if a mapped file has been written to, so that what was read from it cannot be trusted.
    pub fn check_unchanged(&self) -> Result<()> {
        self.stamps.check_mapped()
    }

    /// A tensor by its Hugging Face name, such as `model.layers.0.self_attn.q_proj.weight`.
    ///
    /// `None` for what this model does not have: biases, query and key norms, or a tied `lm_head.weight`.
    pub fn tensor(&self, name: &str) -> Option<Tensor> {
        self.tensors.get(name).cloned()
    }
}

const MISMATCH: &str = "check that config.json and the weights are of the same model";

fn checked(shard: &Arc<Shard>, entry: &Entry, shape: Option<&[usize]>) -> Result<Tensor> {
    let name = &entry.name;
    let refuse = |problem: String| Err(Error::file(&shard.path, problem));
    let Some(shape) = shape else {
        return refuse(format!("the tensor `{name}` is unexpected: {MISMATCH}"));
    };
    if entry.shape != shape {
        return refuse(format!(
            "`{name}` has the shape {:?}, not {shape:?}: {MISMATCH}",
            entry.shape
        ));
    }
    mapped(shard, entry)
}

fn mapped(shard: &Arc<Shard>, entry: &Entry) -> Result<Tensor> {
    let dtype = match entry.dtype {
        safetensors::Dtype::F32 => Dtype::F32,
        safetensors::Dtype::F16 => Dtype::F16,
        safetensors::Dtype::BF16 => Dtype::Bf16,
        other => {
            let problem = format!(
                "`{}` is stored as {other:?}: use a checkpoint in f32, f16 or bf16",
                entry.name
            );
            return Err(Error::file(&shard.path, problem));
        }
    };
    let storage = Storage::Mapped(Arc::clone(shard), entry.place.clone());
    Ok(Tensor::new(dtype, &entry.shape, storage))
}

fn require_equal(copy: &Tensor, embedding: &Tensor, file: &Path) -> Result<()> {
    let rows = 0..embedding.rows();
    let equal = copy.bytes(rows.clone()) == embedding.bytes(rows);
    copy.release();
    embedding.release();
    if equal {
        return Ok(());
    }
    let problem = format!(
        "`{OUTPUT_LAYER}` differs from the embedding that it is tied to: set `tie_word_embeddings` to false in config.json"
    );
    Err(Error::file(file, problem))
}
