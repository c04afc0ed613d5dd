//! What can go wrong, worded so that the message names the file, the place and the fix.

use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;

/// The path that stands for standard input.
pub(crate) const STANDARD_INPUT: &str = "-";

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why questions could not be read. Every message is one line, safe to print in a terminal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file system refused, or a compressed stream is damaged.
    #[error("{}: cannot read it: {cause}", shown(path))]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The file is of no known format, is damaged, or holds no questions.
    #[error("{}: {}", shown(path), Escaped(problem))]
    #[non_exhaustive]
    Format {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong, and the fix.
        problem: String,
    },
    /// No field, or more than one, could hold the questions or the answers.
    #[error("{}: {}", shown(path), Escaped(problem))]
    #[non_exhaustive]
    Fields {
        /// The file.
        path: PathBuf,
        /// The candidates, and the option that chooses.
        problem: String,
    },
    /// No row has a gold answer, as in most test splits.
    #[error(
        "{}: no row has a gold answer, so replies cannot be graded ({})",
        shown(path),
        Escaped(detail)
    )]
    #[non_exhaustive]
    NoAnswers {
        /// The file or folder.
        path: PathBuf,
        /// What the first row has instead.
        detail: String,
    },
    /// One row cannot be used, and bad rows are not being skipped.
    #[error("{0}; correct the row, or pass --skip-bad-rows")]
    BadRow(BadRow),
    /// The input is past one of the reader's limits.
    #[error("{}: {}", shown(path), Escaped(problem))]
    #[non_exhaustive]
    Limit {
        /// The file.
        path: PathBuf,
        /// The limit, and the fix.
        problem: String,
    },
    /// One line of a stream cannot be used.
    #[error("line {line}: {}", Escaped(cause))]
    #[non_exhaustive]
    BadLine {
        /// The line, counted from 1.
        line: usize,
        /// The row's own id, or else the line's number.
        id: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A name that is none of the grading rules.
    #[error("unknown grading {}; use words, overlap, exact or substring", quoted(.0))]
    UnknownGrading(String),
}

impl Error {
    pub(crate) fn io(path: &Path, cause: std::io::Error) -> Self {
        if cause.kind() == std::io::ErrorKind::FileTooLarge {
            return Self::limit(path, cause.to_string());
        }
        let path = path.to_owned();
        Self::Io { path, cause }
    }

    pub(crate) fn format(path: &Path, problem: impl Into<String>) -> Self {
        let (path, problem) = (path.to_owned(), problem.into());
        Self::Format { path, problem }
    }

    pub(crate) fn fields(path: &Path, problem: impl Into<String>) -> Self {
        let (path, problem) = (path.to_owned(), problem.into());
        Self::Fields { path, problem }
    }

    pub(crate) fn limit(path: &Path, problem: impl Into<String>) -> Self {
        let (path, problem) = (path.to_owned(), problem.into());
        Self::Limit { path, problem }
    }
}

/// A row that could not become a record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadRow {
    /// The file that holds it.
    pub path: PathBuf,
    /// Where it stands in that file.
    pub place: Place,
    /// Its index among all rows of the dataset, good and bad, counted from 0.
    pub index: usize,
    /// Its own id where that could be read, or else the number that a good row would have got.
    pub id: String,
    /// What is wrong with it.
    pub cause: String,
}

impl fmt::Display for BadRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, cause) = (shown(&self.path), Escaped(&self.cause));
        write!(f, "{path}, {}: {cause}", self.place)
    }
}

/// A place in a file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// The line of a text file on which a row starts.
    Line(usize),
    /// The row of a sheet, of a Parquet file, or of JSON that is stored by column.
    Row(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Row(number) => write!(f, "row {number}"),
        }
    }
}

/// Shows control characters as escapes, so that a file cannot drive the terminal.
pub(crate) struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                write!(f, "{}", c.escape_default())
            } else {
                f.write_char(c)
            }
        })
    }
}

fn shown(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) {
        return "standard input".into();
    }
    Escaped(&path.to_string_lossy()).to_string()
}

/// A piece of a user's text as it stands in a message: short, escaped and in backticks.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("`{}…`", Escaped(&text[..end])),
        None => format!("`{}`", Escaped(text)),
    }
}

/// The first names of a list, each [`quoted`].
pub(crate) fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let mut first = names.by_ref().take(24).map(|name| quoted(name.as_ref()));
    match (first.join(", "), names.next()) {
        (first, _) if first.is_empty() => "none".into(),
        (first, Some(_)) => first + ", …",
        (first, None) => first,
    }
}
