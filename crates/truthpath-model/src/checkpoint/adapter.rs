//! A peft adapter's config: what kind it is, and which model it changes.

use std::path::{Path, PathBuf};

use regex::RegexSet;
use serde_json::{Map, Value};

use super::source::Source;
use super::{CONFIG, locate};
use crate::config::{EMBEDDING, OUTPUT_LAYER};
use crate::fields::{Checked, Fields};
use crate::files::{MAX_SETTINGS_BYTES, read_fields};
use crate::weights::{Lora, MERGE_FIRST};
use crate::{Config, Error, Hub, Result};

pub(super) const ADAPTER_CONFIG: &str = "adapter_config.json";
const ADAPTER_WEIGHTS: &str = "adapter_model.safetensors";

/// Kinds of LoRA that are more than a sum of the stored weights.
const VARIANTS: [&str; 10] = [
    "alora_invocation_tokens",
    "arrow_config",
    "kasa_config",
    "layer_replication",
    "lora_bias",
    "monteclora_config",
    "target_parameters",
    "trainable_token_indices",
    "use_bdlora",
    "use_qalora",
];

/// The ways to start training that leave the base model's weights as they are.
const PLAIN_STARTS: [&str; 3] = ["gaussian", "eva", "orthogonal"];

#[derive(Debug)]
pub(super) struct Adapter {
    pub source: Source,
    pub lora: Lora,
    file: PathBuf,
    settings: Fields,
}

impl Adapter {
    /// Downloads the adapter's weights too, since they can change the model's config.
    pub fn find(source: &Source) -> Result<Option<Self>> {
        let Some(file) = source.optional(ADAPTER_CONFIG, MAX_SETTINGS_BYTES)? else {
            if source.path(ADAPTER_WEIGHTS).is_file() {
                let problem = format!(
                    "there is no {ADAPTER_CONFIG} to say how to apply it: add that, or remove this"
                );
                return Err(Error::file(source.path(ADAPTER_WEIGHTS), problem));
            }
            return Ok(None);
        };
        let settings = read_fields(&file)?;
        let faulty = |problem| Error::file(&file, problem);
        refuse_other_kinds(&settings).map_err(faulty)?;
        let scale = scaling(&settings).map_err(faulty)?;
        let is_dora = settings.flag("use_dora").map_err(faulty)?;
        let weights = source.find(ADAPTER_WEIGHTS, u64::MAX)?.ok_or_else(|| {
            let problem =
                "missing: only safetensors weights are read, so save the adapter in that format";
            Error::file(source.path(ADAPTER_WEIGHTS), problem)
        })?;
        Ok(Some(Self {
            source: source.clone(),
            lora: Lora::open(&weights, is_dora, scale)?,
            file,
            settings,
        }))
    }

    /// As in transformers: the model in the same folder, or else the one that the config names.
    /// A `commit` takes the place of the config's `revision`.
    pub fn base(&self, hub: &Hub, commit: Option<&str>) -> Result<Source> {
        let faulty = |problem| Error::file(&self.file, problem);
        let text = |name| self.settings.optional::<&str>(name).map_err(faulty);
        let name = text("base_model_name_or_path")?.filter(|name| !name.is_empty());
        let is_folder = matches!(self.source, Source::Folder(_));
        if (is_folder || name.is_none()) && self.source.has(CONFIG) && self.source.has_weights() {
            return Ok(self.source.clone());
        }
        let Some(name) = name else {
            return Err(self.no_base("it names no base model"));
        };
        let base = match commit.or(text("revision")?) {
            Some(revision) if !Path::new(name).is_dir() => {
                locate(format!("{name}@{revision}").as_ref(), hub)
            }
            _ => locate(name.as_ref(), hub),
        };
        let base = base.map_err(|cause| self.blame(cause))?;
        if base.optional(ADAPTER_CONFIG, MAX_SETTINGS_BYTES)?.is_some() {
            return Err(self.no_base(&format!("its base model `{name}` has an adapter too")));
        }
        Ok(base)
    }

    /// A failure to open the base model, which the user did not name themselves.
    pub fn blame(&self, cause: Error) -> Error {
        match cause {
            Error::Input(_) | Error::NotFound(_) | Error::File { .. } => {
                self.no_base(&format!("its base model cannot be used ({cause})"))
            }
            other => other,
        }
    }

    fn no_base(&self, why: &str) -> Error {
        let advice = "set `base_model_name_or_path` to the model's hub id or folder";
        Error::file(&self.file, format!("{why}: {advice}"))
    }

    /// The config of `base` with this adapter merged.
    pub fn config(&self, base: &Config) -> Result<Config> {
        let is_half = self.lora.changes(EMBEDDING) != self.lora.changes(OUTPUT_LAYER);
        if is_half && base.tied_embeddings && self.settings.flag("ensure_weight_tying") == Ok(true)
        {
            let problem = format!("`ensure_weight_tying` is not supported: {MERGE_FIRST}");
            return Err(Error::file(&self.file, problem));
        }
        Ok(self.lora.config(base))
    }
}

fn refuse_other_kinds(settings: &Fields) -> Checked<()> {
    let kind: &str = settings.required("peft_type")?;
    if kind != "LORA" {
        return Err(format!(
            "`{kind}` adapters are not supported, only LoRA: if this kind can be merged, {MERGE_FIRST}"
        ));
    }
    for name in VARIANTS {
        let value = settings.optional::<Value>(name)?;
        if value.is_some_and(|value| value != false && value != Value::Array(Vec::new())) {
            return Err(format!(
                "LoRA with `{name}` is not supported: {MERGE_FIRST}"
            ));
        }
    }
    match settings.optional("init_lora_weights")? {
        Some(Value::String(start)) if !PLAIN_STARTS.contains(&start.to_lowercase().as_str()) => {
            Err(format!(
                "LoRA that starts from `{start}` is not supported, since that may change the base model: {MERGE_FIRST}"
            ))
        }
        _ => Ok(()),
    }
}

/// The factor on the update of a module with some name and rank.
fn scaling(settings: &Fields) -> Checked<impl Fn(&str, usize) -> f32 + use<>> {
    let usual: f64 = settings.optional("lora_alpha")?.unwrap_or(8.0);
    let power = if settings.flag("use_rslora")? {
        0.5
    } else {
        1.0
    };
    let patterns: Map<String, Value> = settings.optional("alpha_pattern")?.unwrap_or_default();
    let alphas: Option<Vec<f64>> = patterns.values().map(Value::as_f64).collect();
    let alphas = alphas.ok_or("`alpha_pattern` must give a number for each pattern")?;
    let patterns = RegexSet::new(patterns.keys().map(|key| format!(r"^(.*\.)?({key})$")))
        .map_err(|cause| format!("`alpha_pattern` cannot be read ({cause}): {MERGE_FIRST}"))?;
    Ok(move |module: &str, rank: usize| {
        let first = patterns.matches(module).iter().next();
        (first.map_or(usual, |index| alphas[index]) / (rank as f64).powf(power)) as f32
    })
}
