//! The name of a repository, on the hub and in the cache.

use std::fmt::{self, Write};

use crate::files::stays_inside;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Repo {
    id: String,
    is_dataset: bool,
    /// A branch, a tag or a commit.
    pub revision: String,
}

impl Repo {
    /// Reads `owner/name` or `owner/name@revision`.
    pub fn model(source: &str) -> Result<Self> {
        let (id, revision) = source.split_once('@').unwrap_or((source, "main"));
        Self::new(id, revision, false).ok_or_else(|| {
            Error::Input(format!(
                "`{source}` is neither a model's folder nor a hub id such as `owner/name` or `owner/name@revision`"
            ))
        })
    }

    pub fn dataset(id: &str, revision: &str) -> Result<Self> {
        Self::new(id, revision, true).ok_or_else(|| {
            Error::Input(format!(
                "`{id}@{revision}` is not a dataset on the hub: write `owner/name` and a branch, tag or commit"
            ))
        })
    }

    fn new(id: &str, revision: &str, is_dataset: bool) -> Option<Self> {
        let is_name = |name: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            // Two dashes separate the parts of a cache folder's name.
            (1..=96).contains(&name.len())
                && name.chars().all(allowed)
                && !name.starts_with('.')
                && !name.contains("--")
        };
        let (owner, name) = id.split_once('/')?;
        (is_name(owner) && is_name(name) && stays_inside(revision)).then(|| Self {
            id: id.to_owned(),
            is_dataset,
            revision: revision.to_owned(),
        })
    }

    pub fn cache_folder(&self) -> String {
        let kind = if self.is_dataset {
            "datasets"
        } else {
            "models"
        };
        format!("{kind}--{}", self.id.replace('/', "--"))
    }

    /// The path of the repository's web page.
    pub fn page(&self) -> String {
        let kind = if self.is_dataset { "/datasets" } else { "" };
        format!("{kind}/{}", self.id)
    }

    /// The path at which the hub serves a file.
    pub fn address(&self, revision: &str, file: &str) -> String {
        let file: Vec<_> = file.split('/').map(escape).collect();
        let (page, revision) = (self.page(), escape(revision));
        format!("{page}/resolve/{revision}/{}", file.join("/"))
    }
}

impl fmt::Display for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.revision.as_str() {
            "main" => f.write_str(&self.id),
            revision => write!(f, "{}@{revision}", self.id),
        }
    }
}

pub(super) fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(crate) fn is_commit(text: &str) -> bool {
    is_hex(text, 40)
}

fn escape(part: &str) -> String {
    let mut escaped = String::new();
    for byte in part.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, "%{byte:02X}");
        }
    }
    escaped
}
