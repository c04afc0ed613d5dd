//! A model's tensors by name, checked against its config.

mod noise;
mod shard;
mod tensor;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::{EMBEDDING, OUTPUT_LAYER};
use crate::{Config, Error, Result};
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
        }
    }

    /// Maps `files`. A missing tensor is blamed on the file that `home` names for it.
    pub(crate) fn map(
        config: &Config,
        files: &[PathBuf],
        home: impl Fn(&str) -> PathBuf,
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
                // Older exports store these; they follow from the config.
                if entry.name.ends_with("rotary_emb.inv_freq") {
                    continue;
                }
                let tensor = checked(&shard, &entry, shapes.get(entry.name.as_str()).copied())?;
                if tensors.insert(entry.name.clone(), tensor).is_some() {
                    let problem = format!(
                        "`{}` is also in another shard: save the model again",
                        entry.name
                    );
                    return Err(Error::file(file, problem));
                }
            }
        }
        if let Some((name, _)) = expected
            .iter()
            .find(|(name, _)| !tensors.contains_key(name))
        {
            let problem = format!("the tensor `{name}` is missing: {MISMATCH}");
            return Err(Error::file(home(name), problem));
        }
        if config.tied_embeddings
            && let Some(copy) = tensors.remove(OUTPUT_LAYER)
        {
            require_equal(&copy, &tensors[EMBEDDING], &home(OUTPUT_LAYER))?;
        }
        Ok(Self {
            config: config.clone(),
            tensors: Arc::new(tensors),
        })
    }

    /// The config that the tensors were checked against.
    pub fn config(&self) -> &Config {
        &self.config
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
    let dtype = match entry.dtype {
        safetensors::Dtype::F32 => Dtype::F32,
        safetensors::Dtype::F16 => Dtype::F16,
        safetensors::Dtype::BF16 => Dtype::Bf16,
        other => {
            return refuse(format!(
                "`{name}` is stored as {other:?}: use a checkpoint in f32, f16 or bf16"
            ));
        }
    };
    if entry.shape != shape {
        return refuse(format!(
            "`{name}` has the shape {:?}, not {shape:?}: {MISMATCH}",
            entry.shape
        ));
    }
    let storage = Storage::Mapped(Arc::clone(shard), entry.place.clone());
    Ok(Tensor::new(dtype, shape, storage))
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
