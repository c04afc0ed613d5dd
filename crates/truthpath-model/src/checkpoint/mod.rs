//! A model by name: its settings at once, its weights when they are asked for.

mod adapter;
mod digests;
mod fingerprint;
mod source;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::files::{MAX_SETTINGS_BYTES, MAX_TEMPLATE_BYTES, read_fields, read_json};
use crate::hub::{Repo, Snapshot, is_commit};
use crate::stamps::Stamps;
use crate::tokenizer::MAX_TOKENIZER_BYTES;
use crate::{Config, Error, Hub, Result, Tokenizer, Weights};
use adapter::{ADAPTER_CONFIG, Adapter};
use source::Source;

const CONFIG: &str = "config.json";
const GENERATION_CONFIG: &str = "generation_config.json";
const TOKENIZER: &str = "tokenizer.json";
pub(crate) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(crate) const SPECIAL_TOKENS: &str = "special_tokens_map.json";
pub(crate) const CHAT_TEMPLATE: &str = "chat_template.jinja";

/// Everything but the weights, with its largest size.
const SMALL_FILES: [(&str, u64); 6] = [
    (CONFIG, MAX_SETTINGS_BYTES),
    (GENERATION_CONFIG, MAX_SETTINGS_BYTES),
    (TOKENIZER, MAX_TOKENIZER_BYTES),
    (TOKENIZER_CONFIG, MAX_SETTINGS_BYTES),
    (SPECIAL_TOKENS, MAX_SETTINGS_BYTES),
    (CHAT_TEMPLATE, MAX_TEMPLATE_BYTES),
];

/// A model in a folder, or at one commit on the hub.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// Of the base model, as is `base_config`.
    source: Source,
    base_config: Config,
    adapter: Option<Arc<Adapter>>,
    config: Config,
    revision: String,
    stop_tokens: Vec<u32>,
    notices: Vec<String>,
    /// Of the files that `revision` stands for.
    stamps: Stamps,
}

impl Checkpoint {
    /// Opens a folder, `owner/name` or `owner/name@revision`; a folder of that name wins.
    ///
    /// Fetches the config and the tokenizer's files, but no weights of the model. If there is a LoRA
    /// adapter, alone or beside a model, it is fetched whole and applied.
    pub fn open(source: impl AsRef<Path>, hub: &Hub) -> Result<Self> {
        let (name, base_commit) = without_base_commit(source.as_ref());
        let named = locate(name, hub)?;
        let adapter = Adapter::find(&named)?;
        let source = match &adapter {
            Some(adapter) => adapter.base(hub, base_commit)?,
            None => named,
        };
        let mut files = source.files_to_watch();
        if let Some(adapter) = &adapter {
            files.extend(adapter.source.files_to_watch());
            files.push(adapter.lora.file.clone());
        }
        let stamps = Stamps::of(files);
        let config_file = source.path(CONFIG);
        let parsed = read_json(&config_file, MAX_SETTINGS_BYTES)
            .and_then(|text| Config::parse(&text, &config_file));
        let (base_config, notice) = match &adapter {
            Some(adapter) => parsed.map_err(|cause| adapter.blame(cause))?,
            None => parsed?,
        };
        keep(&source)?;
        let mut config = base_config.clone();
        if let Some(adapter) = &adapter {
            config = adapter.config(&base_config)?;
            keep(&adapter.source)?;
        }
        let revision = fingerprint::revision(&source, adapter.as_ref(), &|hash, paths| {
            digests::add_whole(hub, hash, paths)
        })?;

        let adapted = adapter
            .iter()
            .map(|adapter| adapter.source.path(GENERATION_CONFIG));
        let mut stop_tokens = Vec::new();
        for file in [config_file, source.path(GENERATION_CONFIG)]
            .into_iter()
            .chain(adapted)
        {
            if file.is_file() {
                stop_tokens.extend(end_ids(&file)?);
            }
        }
        stop_tokens.sort_unstable();
        stop_tokens.dedup();
        Ok(Self {
            source,
            base_config,
            adapter: adapter.map(Arc::new),
            config,
            revision,
            stop_tokens,
            notices: Vec::from_iter(notice),
            stamps,
        })
    }

    /// The model's sizes.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The hub's commit, or for a folder a hash of its small files and its weights. An adapter has
    /// its own, then `+` and its base model's.
    pub fn revision(&self) -> &str {
        &self.revision
    }

    /// Whether this is the model of a `stored` revision, which may have sampled the weights.
    pub fn has_revision(&self, stored: &str) -> bool {
        let adapter = self.adapter.as_deref();
        let sampled = || fingerprint::revision(&self.source, adapter, &digests::add_samples);
        stored == self.revision || sampled().is_ok_and(|sampled| sampled == stored)
    }

    /// A hash of its files as they are now, also in the hub's cache, where the revision does not
    /// show an edit. Each file is read once for as long as it stays as it is.
    pub fn digest(&self, hub: &Hub) -> Vec<u8> {
        let sources = std::iter::once(&self.source).chain(self.adapter.iter().map(|it| &it.source));
        let mut paths = Vec::from_iter(sources.flat_map(Source::files_to_watch));
        paths.sort();
        let mut hash = sha2::Sha256::default();
        digests::add_whole(hub, &mut hash, &paths);
        sha2::Digest::finalize(hash).to_vec()
    }

    /// Every end-of-sequence id of `config.json` and `generation_config.json`, in ascending order.
    pub fn stop_tokens(&self) -> &[u32] {
        &self.stop_tokens
    }

    /// Loads `tokenizer.json`, with the tokens that `tokenizer_config.json` adds.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        self.stamps.check()?;
        let path = self.home(TOKENIZER).find(TOKENIZER, MAX_TOKENIZER_BYTES)?;
        let path = path.ok_or_else(|| {
            let problem = "missing: write it with transformers' `AutoTokenizer.save_pretrained`";
            Error::file(self.path(TOKENIZER), problem)
        })?;
        Tokenizer::load(&path, &self.path(TOKENIZER_CONFIG), &self.config)
    }

    /// The bytes that [`Checkpoint::weights`] would download. Downloads no weights, but fails
    /// as that would on a gated model or a missing shard.
    pub fn pending_download(&self) -> Result<u64> {
        let names = self.source.weight_files()?.names;
        names.iter().try_fold(0_u64, |sum, name| {
            Ok(sum.saturating_add(self.source.pending(name)?))
        })
    }

    /// Downloads and maps the weights, and checks each tensor's name, shape and type.
    ///
    /// Fails if a file has changed since [`Checkpoint::open`], which would belie the revision.
    pub fn weights(&self) -> Result<Weights> {
        self.stamps.check()?;
        let files = self.source.weight_files()?;
        let paths = files.names.iter().map(|name| self.source.shard(name));
        let paths = paths.collect::<Result<Vec<_>>>()?;
        let home = |tensor: &str| self.source.path(files.home(tensor));
        let notices = self.notices.iter().chain(&files.notice).cloned().collect();
        let adapter = self.adapter.as_ref().map(|adapter| &adapter.lora);
        let mapped = Stamps::of(paths.iter().chain(adapter.map(|lora| &lora.file)).cloned());
        let mut weights = Weights::map(&self.base_config, &paths, home, notices)?;
        if let Some(lora) = adapter {
            weights = lora.merge(weights)?;
        }
        weights.stamps = mapped;
        self.stamps.check()?;
        Ok(weights)
    }

    /// Where one of the small files is, if the checkpoint has it.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.home(name).path(name)
    }

    /// An adapter's small files take the place of its base model's. Its `tokenizer_config.json` also
    /// sets aside the base model's files that would override that.
    fn home(&self, name: &str) -> &Source {
        let is_own = |source: &&Source| {
            let has = |name| source.path(name).is_file();
            has(name) || ([CHAT_TEMPLATE, SPECIAL_TOKENS].contains(&name) && has(TOKENIZER_CONFIG))
        };
        let adapter = self.adapter.as_ref().map(|adapter| &adapter.source);
        adapter.filter(is_own).unwrap_or(&self.source)
    }
}

/// Fetches all of the hub's small files now, so that a later run without a network sees the same model.
fn keep(source: &Source) -> Result<()> {
    let Source::Hub(snapshot) = source else {
        return Ok(());
    };
    for (name, limit) in SMALL_FILES {
        match name {
            // transformers fetches each of these apart from the others, so a cache may just lack one.
            GENERATION_CONFIG | TOKENIZER_CONFIG => source.find(name, limit)?,
            _ => source.optional(name, limit)?,
        };
    }
    snapshot.remember()
}

/// Splits `owner/name@commit+base`, which is how an adapter's revision names both of its parts.
fn without_base_commit(name: &Path) -> (&Path, Option<&str>) {
    let text = name.to_str().filter(|_| !name.is_dir());
    let ends_in_commit = |own: &str| own.split_once('@').is_some_and(|(_, at)| is_commit(at));
    match text.and_then(|text| text.split_once('+')) {
        Some((own, base)) if ends_in_commit(own) => (own.as_ref(), is_commit(base).then_some(base)),
        _ => (name, None),
    }
}

fn locate(path: &Path, hub: &Hub) -> Result<Source> {
    if path.is_file() {
        let problem = "this is a file: name the folder that holds config.json and the weights";
        return Err(Error::file(path, problem));
    }
    if !path.is_dir() {
        let repo = Repo::model(&path.to_string_lossy())?;
        let open = |hub: &Hub, file| Snapshot::open(hub, repo.clone(), file, MAX_SETTINGS_BYTES);
        let (snapshot, _) = open(hub, CONFIG).or_else(|cause| {
            let adapter = match cause {
                Error::NotFound(_) => open(hub, ADAPTER_CONFIG),
                _ => open(&hub.cache_only(), ADAPTER_CONFIG),
            };
            adapter.map_err(|_| cause)
        })?;
        return Ok(Source::Hub(snapshot));
    }
    if !path.join(CONFIG).exists() && !path.join(ADAPTER_CONFIG).exists() {
        let problem =
            "no config.json here: name a folder written by transformers' `save_pretrained`";
        return Err(Error::file(path, problem));
    }
    Ok(Source::Folder(path.to_owned()))
}

fn end_ids(file: &Path) -> Result<Vec<u32>> {
    let ids = match read_fields(file)?.optional("eos_token_id") {
        Ok(Some(Value::Array(ids))) => ids,
        Ok(id) => Vec::from_iter(id),
        Err(problem) => return Err(Error::file(file, problem)),
    };
    ids.iter()
        .map(|id| u32::try_from(id.as_u64()?).ok())
        .collect::<Option<_>>()
        .ok_or_else(|| Error::file(file, "`eos_token_id` must be a token id or a list of them"))
}
