//! The reasons that stand in place of a number.

/// Why a probe or a statistic cannot be had. Each message is one line, fit for a table's note.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The values do not fill whole rows.
    #[error("{values} values do not fill rows of {columns} columns")]
    #[non_exhaustive]
    Shape {
        /// How many values were given.
        values: usize,
        /// The stated length of a row.
        columns: usize,
    },
    /// Two inputs that must be equally long are not.
    #[error("expected {expected} {what}, found {found}")]
    #[non_exhaustive]
    Length {
        /// The input whose length is wrong.
        what: &'static str,
        /// The length that the other inputs call for.
        expected: usize,
        /// Its length.
        found: usize,
    },
    /// A feature or score is NaN or infinite.
    #[error("row {row}, column {column} is not a finite number; leave that row out")]
    #[non_exhaustive]
    NonFinite {
        /// The row, from 0.
        row: usize,
        /// The column, from 0.
        column: usize,
    },
    /// A setting is outside its range.
    #[error("{name} must be {requirement}")]
    #[non_exhaustive]
    Parameter {
        /// The setting.
        name: &'static str,
        /// What it may be.
        requirement: &'static str,
    },
    /// There is nothing to count.
    #[error("there are no rows")]
    NoRows,
    /// Every row has the same label.
    #[error("all rows are of one class")]
    OneClass,
    /// A fold's rows all have the same label.
    #[error("fold {fold} holds one class only; draw the folds from these labels, or use more rows")]
    #[non_exhaustive]
    OneClassInFold {
        /// The fold, from 0.
        fold: usize,
    },
    /// The rarer class cannot be spread over the folds.
    #[error(
        "too few rows: {folds} folds each need both classes, but one class is in only {groups} group(s) of rows"
    )]
    #[non_exhaustive]
    TooFewRows {
        /// How many folds were needed.
        folds: usize,
        /// How many groups hold the rarer class.
        groups: usize,
    },
    /// A statistic is undefined in more than a tenth of the resamples.
    #[error("too few groups of rows for an interval")]
    TooFewToResample,
    /// No feature varies over the training rows.
    #[error("every feature is constant over the training rows")]
    ConstantFeatures,
    /// The fit left the range of `f32`.
    #[error("the features are too large to fit in 32-bit arithmetic; scale them down")]
    Overflow,
}

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) fn check_length(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    Err(Error::Length {
        what,
        expected,
        found,
    })
}

pub(crate) fn check_scores(scores: &[f64], labels: &[bool]) -> Result<()> {
    check_length("scores", labels.len(), scores.len())?;
    match scores.iter().position(|score| !score.is_finite()) {
        Some(row) => Err(Error::NonFinite { row, column: 0 }),
        None => Ok(()),
    }
}

/// Counts the `false` and the `true` labels, and refuses labels that lack either.
pub(crate) fn class_counts(labels: impl IntoIterator<Item = bool>) -> Result<[usize; 2]> {
    let mut counts = [0; 2];
    for label in labels {
        counts[usize::from(label)] += 1;
    }
    match counts {
        [0, 0] => Err(Error::NoRows),
        [0, _] | [_, 0] => Err(Error::OneClass),
        _ => Ok(counts),
    }
}
