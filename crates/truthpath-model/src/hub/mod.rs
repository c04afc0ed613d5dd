//! A client for the Hugging Face hub that shares its cache with the Python library.

mod download;
mod http;
mod proxy;
mod repo;
mod retry;
mod snapshot;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::{Error, Result, files};
use http::{Client, Token};
use proxy::Proxies;
pub(crate) use repo::{Repo, is_commit};
use retry::Patience;
pub(crate) use snapshot::Snapshot;

/// The progress of one file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Download {
    /// The repository and the file in it.
    pub file: String,
    /// Bytes received so far.
    pub done: u64,
    /// The file's size.
    pub total: Option<u64>,
}

type Progress = dyn Fn(&Download) + Send + Sync;
type Notices = dyn Fn(&str) + Send + Sync;

/// Where models and datasets come from, and where they are kept. Making one touches no network.
#[derive(Clone)]
pub struct Hub {
    client: Arc<Client>,
    cache: PathBuf,
    /// Where this library keeps what it has computed.
    pub(crate) assets: PathBuf,
    offline: bool,
    lookup_timeout: Duration,
    progress: Arc<Progress>,
    pub(crate) notices: Arc<Notices>,
}

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

impl Hub {
    /// Reads the variables that the Python library reads: `HF_TOKEN`, `HF_TOKEN_PATH`, `HF_HOME`,
    /// `HF_HUB_CACHE`, `HF_ASSETS_CACHE`, `HF_ENDPOINT`, `HF_HUB_OFFLINE`, `HF_HUB_ETAG_TIMEOUT`,
    /// `HF_HUB_DOWNLOAD_TIMEOUT`, `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`.
    pub fn from_env() -> Self {
        Self::from_vars(|name| std::env::var(name).ok())
    }

    /// As [`Hub::from_env`], with the variables looked up by `var`.
    ///
    /// ```
    /// let hub = truthpath_model::Hub::from_vars(|name| (name == "HF_HOME").then(|| "/data".into()));
    /// assert_eq!(hub.cache_dir(), std::path::Path::new("/data/hub"));
    /// ```
    pub fn from_vars(var: impl Fn(&str) -> Option<String>) -> Self {
        let text = |name: &str| {
            var(name)
                .map(|value| value.trim().to_owned())
                .filter(|value| !value.is_empty())
        };
        let user_home = std::env::home_dir().unwrap_or_default();
        let path = |name| {
            let path = PathBuf::from(text(name)?);
            Some(match path.strip_prefix("~") {
                Ok(rest) => user_home.join(rest),
                Err(_) => path,
            })
        };
        let seconds = |name| {
            let seconds: f64 = text(name)?.parse().ok()?;
            (seconds > 0.0).then(|| Duration::from_secs_f64(seconds.min(600.0)))
        };
        let is_on = |name| {
            let value = text(name).unwrap_or_default().to_lowercase();
            matches!(value.as_str(), "1" | "on" | "true" | "yes")
        };

        let home = path("HF_HOME").unwrap_or_else(|| {
            let caches = path("XDG_CACHE_HOME").unwrap_or_else(|| user_home.join(".cache"));
            caches.join("huggingface")
        });
        let token = text("HF_TOKEN").map(|secret| Token { secret, file: None });
        let token = token.or_else(|| {
            let file = path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"));
            let secret = files::read_text(&file, 1 << 16).ok()?.trim().to_owned();
            let file = Some(file);
            (!secret.is_empty()).then_some(Token { secret, file })
        });
        let endpoint = text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let stall = seconds("HF_HUB_DOWNLOAD_TIMEOUT").unwrap_or(STALL_TIMEOUT);
        Self {
            client: Arc::new(Client::new(
                &endpoint,
                token,
                Proxies::from_vars(&var),
                stall,
            )),
            cache: path("HF_HUB_CACHE")
                .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
                .unwrap_or_else(|| home.join("hub")),
            assets: path("HF_ASSETS_CACHE")
                .unwrap_or_else(|| home.join("assets"))
                .join("truthpath"),
            offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"),
            lookup_timeout: seconds("HF_HUB_ETAG_TIMEOUT").unwrap_or(LOOKUP_TIMEOUT),
            progress: Arc::new(|_| {}),
            notices: Arc::new(|_| {}),
        }
    }

    /// Calls `progress` when a download starts, as it advances and when it is complete.
    #[must_use]
    pub fn with_progress(mut self, progress: impl Fn(&Download) + Send + Sync + 'static) -> Self {
        self.progress = Arc::new(progress);
        self
    }

    pub(crate) fn cache_only(&self) -> Self {
        Self {
            offline: true,
            ..self.clone()
        }
    }

    /// Calls `notices` with a sentence for the user before a long wait, as for the hub's rate limit.
    #[must_use]
    pub fn with_notices(mut self, notices: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.notices = Arc::new(notices);
        self
    }

    /// The folder that holds the downloads.
    pub fn cache_dir(&self) -> &Path {
        &self.cache
    }

    /// The cached copy of one file of a dataset, downloaded if need be.
    ///
    /// A hub that cannot be reached is reported within about ten seconds.
    pub fn dataset_file(&self, repo: &str, revision: &str, path: &str) -> Result<PathBuf> {
        let mut hub = self.clone();
        hub.lookup_timeout = hub.lookup_timeout.min(LOOKUP_TIMEOUT);
        let repo = Repo::dataset(repo, revision)?;
        let (snapshot, file) = Snapshot::open(&hub, repo, path, u64::MAX)?;
        snapshot.remember()?;
        Ok(file)
    }

    /// Asks the hub about a small public model, and downloads nothing.
    pub fn check_access(&self) -> Result<()> {
        let repo = Repo::model("HuggingFaceTB/SmolLM2-360M")?;
        if self.offline {
            let message = "HF_HUB_OFFLINE is set, so only cached files work: unset it to download";
            return Err(Error::Input(message.into()));
        }
        let address = repo.address(&repo.revision, "config.json");
        let timeout = self.lookup_timeout.min(LOOKUP_TIMEOUT);
        match Patience::check(self).run(|| self.client.head(&address, timeout)) {
            // A private mirror may lack this model; it has answered all the same.
            Err(failure) if !failure.is_absent() => {
                Err(self.client.explain(failure, &repo, "config.json"))
            }
            _ => Ok(()),
        }
    }
}

/// Leaves out the token.
impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub")
            .field("cache", &self.cache)
            .field("offline", &self.offline)
            .finish_non_exhaustive()
    }
}
