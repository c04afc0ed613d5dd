//! A detector's folder: `detector.json`, and its weights as safetensors.

use std::fs;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use sha2::{Digest, Sha256};
use truthpath_model::PromptStyle;
use truthpath_probe::detection::Calibration;

use super::Evaluation;
use super::judge::Judge;
use super::methods::Saved;
use crate::base::{At, Error, Result, hex};
use crate::config::{Grading, Knockout, Method, SpanRule, Thinking};
use crate::store::{ModelEntry, atomic, parse_versioned};

pub const FORMAT_VERSION: u64 = 3;
pub const CARD: &str = "detector.json";
pub const WEIGHTS: &str = "weights.safetensors";

#[derive(Debug, Serialize, Deserialize)]
pub struct Card {
    pub format_version: u64,
    pub truthpath_version: String,
    pub method: Method,
    pub model: ModelEntry,
    /// The style's name, or a template's whole text.
    pub prompt: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// Where its rows hold their passage, if it was trained with passages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_field: Option<String>,
    pub max_new_tokens: usize,
    #[serde(default, skip_serializing_if = "Thinking::is_off")]
    pub thinking: Thinking,
    pub span_rule: SpanRule,
    pub knockout: Knockout,
    pub scorer: Saved,
    #[serde(with = "Platt")]
    pub calibration: Calibration,
    /// A reply is flagged where `p_correct` is below this.
    pub threshold: f64,
    pub training: Training,
    pub held_out: Evaluation,
    pub weights_sha256: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Calibration")]
struct Platt {
    slope: f64,
    intercept: f64,
}

/// Where the detector came from. Scoring does not depend on it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Training {
    pub datasets: Vec<String>,
    pub questions: usize,
    pub seed: u64,
    pub grading: Grading,
    pub target_precision: Option<f64>,
    pub note: Option<String>,
}

/// `prompt` is a style's name, or a template's whole text.
pub fn prompt_style(prompt: &str) -> PromptStyle {
    serde_json::from_value(prompt.into()).unwrap_or_else(|_| PromptStyle::Template(prompt.into()))
}

impl Card {
    /// The card goes last and names its weights, so a mixed folder is noticed.
    pub fn write(&mut self, folder: &Path) -> Result<()> {
        self.weights_sha256 = write_weights(folder, [("", self.scorer.judge_mut())])?;
        atomic::write_json(&folder.join(CARD), self)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        if !folder.join(CARD).is_file() {
            let reason = format!("it has no {CARD}; name a folder that `truthpath train` wrote");
            return Err(Error::content(folder, reason));
        }
        Self::parse(folder, |name| {
            fs::read(folder.join(name)).at(&folder.join(name))
        })
    }

    /// What `scripts/train_builtin.py` made.
    pub fn builtin() -> Result<Self> {
        Self::parse("builtin".as_ref(), |name| {
            Ok(match name {
                CARD => include_bytes!("../../builtin/detector.json").into(),
                _ => include_bytes!("../../builtin/weights.safetensors").into(),
            })
        })
    }

    fn parse(folder: &Path, read: impl Fn(&str) -> Result<Vec<u8>>) -> Result<Self> {
        let damaged = |path: &Path, reason: &dyn std::fmt::Display| {
            Error::content(
                path,
                format!("{reason}; restore the detector, or train it again"),
            )
        };
        let (path, json) = (folder.join(CARD), read(CARD)?);
        let mut card: Self =
            parse_versioned(&json, FORMAT_VERSION, &path, &|why| damaged(&path, why))?;
        card.check().map_err(|fault| damaged(&path, &fault))?;

        let path = folder.join(WEIGHTS);
        let bytes = read(WEIGHTS)?;
        if hex(&Sha256::digest(&bytes)) != card.weights_sha256 {
            return Err(damaged(
                &path,
                &format!("it does not match its checksum in {CARD}"),
            ));
        }
        read_weights(&bytes, "", card.scorer.judge_mut(), card.model.width)
            .map_err(|fault| damaged(&path, &fault))?;
        Ok(card)
    }

    fn check(&self) -> Result<(), &'static str> {
        let judge = self.scorer.judge();
        if self.max_new_tokens == 0 {
            Err("`max_new_tokens` must be at least 1")
        } else if !(0.0..=1.0).contains(&self.threshold) {
            Err("`threshold` must be from 0 to 1")
        } else if judge
            .places()
            .into_iter()
            .any(|(_, layer)| layer >= self.model.layers)
        {
            Err("`scorer` reads a layer that the model does not have")
        } else {
            judge.check()
        }
    }
}

/// Writes one `[layers, width]` tensor for each of each scorer's, with its prefix, and returns the
/// file's checksum.
pub fn write_weights<'a>(
    folder: &Path,
    scorers: impl IntoIterator<Item = (&'a str, &'a mut dyn Judge)>,
) -> Result<String> {
    let path = folder.join(WEIGHTS);
    let unwritable = |error| Error::content(&path, error);
    let mut tensors = Vec::new();
    for (prefix, scorer) in scorers {
        for (name, layers, weights) in scorer.tensors() {
            let shape = vec![layers, weights.len() / layers];
            let view = TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(weights));
            tensors.push((format!("{prefix}{name}"), view.map_err(unwritable)?));
        }
    }
    let bytes = safetensors::serialize(tensors, None).map_err(unwritable)?;
    atomic::write(&path, &bytes)?;
    Ok(hex(&Sha256::digest(&bytes)))
}

/// Fills in the weights that [`write_weights`] stored under `prefix`.
pub fn read_weights(
    bytes: &[u8],
    prefix: &str,
    scorer: &mut dyn Judge,
    width: usize,
) -> Result<(), String> {
    let file = SafeTensors::deserialize(bytes).map_err(|error| error.to_string())?;
    for (name, layers, weights) in scorer.tensors() {
        let (name, shape) = (format!("{prefix}{name}"), [layers, width]);
        let tensor = file
            .tensor(&name)
            .ok()
            .filter(|tensor| tensor.dtype() == Dtype::F32 && tensor.shape() == shape)
            .ok_or_else(|| format!("it has no f32 tensor `{name}` of shape {shape:?}"))?;
        let values = tensor.data().as_chunks().0.iter();
        *weights = values.map(|&bytes| f32::from_le_bytes(bytes)).collect();
    }
    Ok(())
}
