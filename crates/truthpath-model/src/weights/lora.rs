//! A LoRA adapter's tensors, and merging them into the base model's as rows are read.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::names::{self, Role};
use super::tensor::Storage;
use super::{Dtype, Shard, Tensor, Weights, mapped};
use crate::config::{EMBEDDING, MAX_VOCABULARY, OUTPUT_LAYER};
use crate::fields::Checked;
use crate::{Config, Error, Result};

const WRONG_BASE: &str = "check that the adapter was trained on this base model";

/// The tensors are kept under the names of the base model's weights that they change.
#[derive(Debug)]
pub(crate) struct Lora {
    pub file: PathBuf,
    updates: BTreeMap<String, Update>,
    /// Tensors that were trained or saved whole.
    replacements: BTreeMap<String, Tensor>,
}

/// Adds `scale × B × A` to a weight, or its transpose to an embedding.
#[derive(Debug, Default)]
struct Update {
    a: Option<Tensor>,
    b: Option<Tensor>,
    /// DoRA's length for each row of the sum.
    magnitude: Option<Tensor>,
    scale: f32,
}

impl Lora {
    /// `scale` is given a module's name in the adapter, and its rank.
    pub fn open(file: &Path, is_dora: bool, scale: impl Fn(&str, usize) -> f32) -> Result<Self> {
        let shard = Arc::new(Shard::open(file)?);
        let mut lora = Self {
            file: file.to_owned(),
            updates: BTreeMap::new(),
            replacements: BTreeMap::new(),
        };
        for entry in shard.entries()? {
            let stored = entry.name.trim_start_matches("base_model.model.");
            let stored = stored
                .replace(".base_layer.", ".")
                .replace(".default.", ".");
            let (module, part) = stored.split_once(".lora_").unwrap_or((&stored, ""));
            let Role::Decoder(name) = names::role(module) else {
                continue;
            };
            let tensor = mapped(&shard, &entry)?;
            if part.is_empty() {
                lora.replacements.insert(name, tensor);
                continue;
            }
            let name = name + ".weight";
            let is_embedding = name == EMBEDDING;
            let update = lora.updates.entry(name).or_default();
            match (part.trim_end_matches(".weight"), is_embedding) {
                ("A", false) | ("embedding_A", true) => {
                    update.scale = scale(module, tensor.rows());
                    update.a = Some(tensor);
                }
                ("B", false) | ("embedding_B", true) => update.b = Some(tensor),
                ("magnitude_vector", false) if is_dora => update.magnitude = Some(tensor),
                _ => {
                    let problem = format!("`{}` cannot be applied: {MERGE_FIRST}", entry.name);
                    return Err(Error::file(file, problem));
                }
            }
        }
        let lacks_part = |(_, update): &(&String, &Update)| {
            update.a.is_none() || update.b.is_none() || update.magnitude.is_some() != is_dora
        };
        let problem = match lora.updates.iter().find(lacks_part) {
            Some((name, _)) => format!("a part of the update of `{name}` is missing"),
            None if lora.names().next().is_none() => "it changes no weight of the decoder".into(),
            None => return Ok(lora),
        };
        Err(Error::file(file, problem + ": save the adapter again"))
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.updates.keys().chain(self.replacements.keys())
    }

    pub fn changes(&self, tensor: &str) -> bool {
        self.updates.contains_key(tensor) || self.replacements.contains_key(tensor)
    }

    /// All that the adapter's config adds to its tensors.
    pub fn scales(&self) -> impl Iterator<Item = f32> {
        self.updates.values().map(|update| update.scale)
    }

    /// The config of the merged model. It may have more tokens than its base, and as in peft, a
    /// change to one of two tied matrices leaves the other as it was.
    pub fn config(&self, base: &Config) -> Config {
        let mut config = base.clone();
        config.tied_embeddings &= !self.changes(EMBEDDING) && !self.changes(OUTPUT_LAYER);
        if let Some(embedding) = self.replacements.get(EMBEDDING) {
            config.vocab_size = embedding.rows().clamp(1, MAX_VOCABULARY);
        }
        let tensors = config
            .tensors()
            .into_iter()
            .filter(|(name, _)| self.changes(name));
        let sizes = tensors.map(|(_, shape)| shape.iter().product::<usize>() as u64);
        config.architecture.merged_weights = sizes.sum();
        config
    }

    pub fn merge(&self, base: Weights) -> Result<Weights> {
        let config = self.config(&base.config);
        let mut tensors = Arc::unwrap_or_clone(base.tensors);
        if base.config.tied_embeddings && !config.tied_embeddings {
            tensors.insert(OUTPUT_LAYER.into(), tensors[EMBEDDING].clone());
        }
        self.apply(&config, &mut tensors)
            .map_err(|problem| Error::file(&self.file, problem))?;
        let mut notices = base.notices;
        notices.push(format!(
            "Merging the LoRA adapter {} into its base model",
            self.file.display()
        ));
        Ok(Weights {
            config,
            tensors: Arc::new(tensors),
            notices,
            stamps: base.stamps,
        })
    }

    fn apply(&self, config: &Config, tensors: &mut HashMap<String, Tensor>) -> Checked<()> {
        if let Some(name) = self.names().find(|&name| !tensors.contains_key(name)) {
            return Err(format!("the base model has no `{name}`: {WRONG_BASE}"));
        }
        tensors.extend(self.replacements.clone());
        for (name, shape) in config.tensors() {
            let wanted = [shape.iter().rev().skip(1).product(), shape[shape.len() - 1]];
            let weight = &tensors[&name];
            require_shape(weight, wanted, &format!("`{name}`"))?;
            if let Some(update) = self.updates.get(&name) {
                let merged = Storage::Merged(Arc::new(update.on(weight, &name)?));
                // Rounding to the base's format would lose much of a small update.
                tensors.insert(name, Tensor::new(Dtype::F32, &shape, merged));
            }
        }
        Ok(())
    }
}

pub(crate) const MERGE_FIRST: &str =
    "merge the adapter with peft's `merge_and_unload`, and name the folder that it is saved to";

fn require_shape(tensor: &Tensor, wanted: [usize; 2], what: &str) -> Checked<()> {
    match [tensor.rows(), tensor.columns()] {
        found if found == wanted => Ok(()),
        found => Err(format!(
            "{what} has the shape {found:?}, not {wanted:?}: {WRONG_BASE}"
        )),
    }
}

impl Update {
    fn on(&self, weight: &Tensor, name: &str) -> Checked<Merged> {
        let (Some(a), Some(b)) = (&self.a, &self.b) else {
            unreachable!("checked on opening");
        };
        let (rank, is_embedding) = (a.rows().max(1), name == EMBEDDING);
        let [outputs, inputs] = match is_embedding {
            true => [weight.columns(), weight.rows()],
            false => [weight.rows(), weight.columns()],
        };
        require_shape(a, [rank, inputs], &format!("`lora_A` of `{name}`"))?;
        require_shape(b, [outputs, rank], &format!("`lora_B` of `{name}`"))?;
        if let Some(magnitude) = &self.magnitude {
            require_shape(
                magnitude,
                [1, outputs],
                &format!("the magnitude of `{name}`"),
            )?;
        }
        let (mut left, right) = match is_embedding {
            true => (transposed(a), transposed(b)),
            false => (values(b), values(a)),
        };
        left.iter_mut().for_each(|value| *value *= self.scale);
        Ok(Merged {
            base: weight.clone(),
            rank,
            left,
            right,
            magnitude: self.magnitude.as_ref().map(values),
        })
    }
}

fn values(tensor: &Tensor) -> Vec<f32> {
    let values = tensor.to_f32(0..tensor.rows());
    tensor.release();
    values
}

fn transposed(tensor: &Tensor) -> Vec<f32> {
    let (values, columns) = (values(tensor), tensor.columns());
    let column = |first: usize| values[first..].iter().step_by(columns).copied();
    (0..columns).flat_map(column).collect()
}

/// `base + left × right`.
#[derive(Debug)]
pub(super) struct Merged {
    pub base: Tensor,
    rank: usize,
    /// `[rows, rank]`.
    left: Vec<f32>,
    /// `[rank, columns]`.
    right: Vec<f32>,
    magnitude: Option<Vec<f32>>,
}

impl Merged {
    pub fn rows(&self, rows: Range<usize>) -> Vec<f32> {
        let (mut values, columns) = (self.base.to_f32(rows.clone()), self.base.columns());
        for (index, row) in rows.zip(values.chunks_exact_mut(columns)) {
            let factors = &self.left[index * self.rank..][..self.rank];
            for (factor, terms) in factors.iter().zip(self.right.chunks_exact(columns)) {
                for (value, term) in row.iter_mut().zip(terms) {
                    *value += factor * term;
                }
            }
            if let Some(magnitude) = &self.magnitude {
                let length = row.iter().map(|&x| f64::from(x * x)).sum::<f64>().sqrt();
                let factor = magnitude[index] / length as f32;
                row.iter_mut().for_each(|value| *value *= factor);
            }
        }
        values
    }
}
