use std::io;
use std::path::{Path, PathBuf};

/// The result of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a study could not go on. Finished chunks stay valid after any of these.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is missing, unknown or out of range.
    #[error("{0}")]
    Setting(String),
    /// A setting differs from the one that the folder's stored work was made with.
    #[error(
        "`{setting}` has changed: this run folder was made with {was}, and this study has {now}; \
         change it back, or choose another --out"
    )]
    #[non_exhaustive]
    Changed {
        /// The setting's name.
        setting: String,
        /// Its value in the folder.
        was: String,
        /// Its value in the study.
        now: String,
    },
    /// The output folder holds something else, or a report was asked of a folder without a run.
    #[error("{} is not a truthpath run folder: {reason}", path.display())]
    #[non_exhaustive]
    NotARun {
        /// The folder.
        path: PathBuf,
        /// What was found, and what to do.
        reason: String,
    },
    /// The folder was written by a later release.
    #[error(
        "{} has format version {found}, and this truthpath reads up to version {supported}; \
         install a newer truthpath", path.display()
    )]
    #[non_exhaustive]
    NewerFormat {
        /// The manifest.
        path: PathBuf,
        /// Its version.
        found: u64,
        /// The newest version that this release reads.
        supported: u64,
    },
    /// Another process holds the folder.
    #[error(
        "{} is in use by another truthpath process; let it finish, or pass --wait", .0.display()
    )]
    InUse(PathBuf),
    /// No model has answered all of any dataset yet.
    #[error(
        "{} holds no finished results; repeat its `truthpath run` command without --shard",
        .0.display()
    )]
    Unfinished(PathBuf),
    /// The study needs more memory or disk than there is.
    #[error("{0}")]
    DoesNotFit(String),
    /// A file does not hold what it should.
    #[error("{}: {reason}", path.display())]
    #[non_exhaustive]
    Content {
        /// The file.
        path: PathBuf,
        /// The place and the fault.
        reason: String,
    },
    /// A file could not be read or written.
    #[error("{}: {cause}{}", path.display(), remedy(cause))]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// A benchmark is neither in a local folder nor to be had from the hub.
    #[error("cannot get {name}: {cause}; pass --data-dir with a folder that holds it")]
    #[non_exhaustive]
    Unavailable {
        /// The benchmark.
        name: String,
        /// Why the download failed.
        cause: Box<truthpath_model::Error>,
    },
    /// A model does not fit the devices, or they cannot be used.
    #[error("{model}: {cause}")]
    #[non_exhaustive]
    Placement {
        /// The model.
        model: String,
        /// The figures, and what to change.
        cause: Box<truthpath_extract::Error>,
    },
    /// The replies do not suffice for the detector that was asked for.
    #[error("cannot train the detector: {0}")]
    Untrainable(String),
    /// A detector cannot score a record.
    #[error("{0}")]
    Unscorable(String),
    /// A model other than the one whose activations were learned.
    #[error(
        "{found} is another model than {expected}, whose activations are needed; name that one"
    )]
    #[non_exhaustive]
    WrongModel {
        /// The model of the detector or the run.
        expected: String,
        /// The model that was named.
        found: String,
    },
    /// A question file could not be read.
    #[error(transparent)]
    Data(#[from] truthpath_data::Error),
    /// A checkpoint could not be fetched or read.
    #[error(transparent)]
    Model(#[from] truthpath_model::Error),
    /// A model could not be run.
    #[error(transparent)]
    Extract(#[from] truthpath_extract::Error),
    /// A figure could not be drawn.
    #[error(transparent)]
    Report(#[from] truthpath_report::Error),
}

impl Error {
    pub(crate) fn placement(model: &str, cause: truthpath_extract::Error) -> Self {
        Self::Placement {
            model: model.to_owned(),
            cause: Box::new(cause),
        }
    }

    pub(crate) fn content(path: &Path, reason: impl ToString) -> Self {
        Self::Content {
            path: path.to_owned(),
            reason: reason.to_string(),
        }
    }
}

#[doc(hidden)]
impl From<truthpath_probe::Error> for Error {
    fn from(reason: truthpath_probe::Error) -> Self {
        Self::Untrainable(reason.to_string())
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            "; make room and repeat the command, which keeps what is finished"
        }
        _ => "",
    }
}

/// Names the file in an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io {
            path: path.to_owned(),
            cause,
        })
    }
}
