use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in one line that names the file or repository and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {cause}", one_line(path.display()))]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file is damaged, contradicts another, or describes a model that is not supported.
    #[error("{}: {}", one_line(path.display()), one_line(problem))]
    #[non_exhaustive]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A model name, prompt style, text or token is not acceptable.
    #[error("{}", one_line(.0))]
    Input(String),
    /// A prompt and its reply do not fit the model's context.
    #[error(
        "the prompt and its reply take {tokens} tokens and the model reads {limit}: shorten the text"
    )]
    #[non_exhaustive]
    TooLong {
        /// The tokens needed.
        tokens: usize,
        /// The model's context length.
        limit: usize,
    },
    /// A text is too large to tokenise.
    #[error(
        "the text that starts {start:?} has {bytes} bytes and the limit is {limit}: shorten it"
    )]
    #[non_exhaustive]
    TooLarge {
        /// Its first characters.
        start: String,
        /// Its size.
        bytes: usize,
        /// The most bytes.
        limit: usize,
    },
    /// The hub answered 401 or 403.
    #[error(
        "the hub refused {page} (HTTP {status}): check the name; if it is gated, accept the licence on that page and {}",
        token_advice(*had_token, token_file.as_deref())
    )]
    #[non_exhaustive]
    Denied {
        /// The repository's web page.
        page: String,
        /// The HTTP status.
        status: u16,
        /// Whether a token was sent.
        had_token: bool,
        /// The file that the token came from, unless that was `HF_TOKEN`.
        token_file: Option<PathBuf>,
    },
    /// The hub has no such repository, revision or file.
    #[error("{} is not on the hub: check the name and the revision", one_line(.0))]
    NotFound(String),
    /// The hub could not be reached, or kept failing.
    #[error(
        "could not get {} from {host}: {}; check the network and HF_ENDPOINT, then try again",
        one_line(file),
        one_line(cause)
    )]
    #[non_exhaustive]
    Network {
        /// The repository and file.
        file: String,
        /// The hub's host.
        host: String,
        /// The last failure.
        cause: String,
    },
    /// The network is switched off and the cache lacks a file.
    #[error("{} is not in the cache and HF_HUB_OFFLINE is set: unset it for one run to download it", one_line(.0))]
    Offline(String),
}

impl Error {
    /// Whether a text was refused for its length, in tokens or in bytes. A shorter one would pass,
    /// so a caller with many texts can leave this one out and go on.
    pub fn is_too_long(&self) -> bool {
        matches!(self, Self::TooLong { .. } | Self::TooLarge { .. })
    }

    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io {
            path: path.to_owned(),
            cause,
        }
    }

    pub(crate) fn file(path: impl AsRef<Path>, problem: impl Display) -> Self {
        Self::File {
            path: path.as_ref().to_owned(),
            problem: problem.to_string(),
        }
    }
}

fn token_advice(had_token: bool, file: Option<&Path>) -> String {
    match (had_token, file) {
        (false, _) => "set HF_TOKEN or run `hf auth login`".into(),
        (true, None) => {
            "check that the token in HF_TOKEN is valid and may read it, or unset that and run `hf auth login`".into()
        }
        (true, Some(file)) => format!(
            "check that the token in {} is valid and may read it, or run `hf auth login`",
            one_line(file.display())
        ),
    }
}

/// Messages quote files and servers, whose text must not steer or flood the terminal.
fn one_line(text: impl Display) -> String {
    const MAX_BYTES: usize = 600;
    let mut line = String::new();
    for c in text.to_string().chars() {
        if line.len() >= MAX_BYTES {
            line.push('…');
            break;
        } else if c.is_control() {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}
