//! What can go wrong.

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a figure could not be built or exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A row given to one of the study's figures cannot be right.
    #[error("the row for model {model:?}, dataset {dataset:?}, layer {layer} {problem}")]
    #[non_exhaustive]
    Row {
        /// The row's model.
        model: String,
        /// The row's dataset.
        dataset: String,
        /// The row's layer.
        layer: usize,
        /// What is wrong, and the fix.
        problem: String,
    },
    /// The drawing could not be turned into a PNG or a PDF.
    #[error("cannot export the figure as {format}: {reason}")]
    #[non_exhaustive]
    Export {
        /// `PNG` or `PDF`.
        format: &'static str,
        /// What stood in the way.
        reason: String,
    },
}
