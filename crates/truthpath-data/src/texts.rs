//! Rows of plain text, which are read like questions and are put to a model as they stand.

use crate::error::{BadRow, Place};
use crate::fields::Fields;
use crate::verdicts::truth;

/// Which fields [`Texts::read`] reads. Each is a name, a dotted path, or a column's number from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TextOptions {
    /// The field of the text; by default one with a usual name, such as `text`.
    pub text_field: Option<String>,
    /// The field of the label; by default one with a usual name, such as `label`, if there is one.
    pub label_field: Option<String>,
    /// Look for no label, unless `label_field` names one.
    pub without_labels: bool,
    /// Further fields to keep. If `tokens` is among them, a row that has it needs no text.
    pub other_fields: Vec<String>,
    /// Put bad rows in [`Texts::skipped`] and go on.
    pub skip_bad_rows: bool,
}

/// One text, with what its file says about it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TextRow {
    /// The file's own id, or else the row's number counted from 1.
    pub id: String,
    /// Where it stands in its file.
    pub place: Place,
    /// As it was typed, except that a table's cell loses the spaces around it and keeps its line ends. `None` only for a
    /// row with `tokens`.
    pub text: Option<String>,
    /// Its class, unless that is blank.
    pub label: Option<String>,
    /// Those of [`TextOptions::other_fields`] that the row has. A cell that spells a list or a
    /// whole number gives that.
    pub others: serde_json::Map<String, serde_json::Value>,
}

impl TextRow {
    /// The label as true or false, if it is a word such as `true`, `0` or `yes`.
    pub fn truth(&self) -> Option<bool> {
        truth(self.label.as_deref()?)
    }
}

/// The texts of one file or folder, in its order. Equal texts all stay.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Texts {
    /// The file's name without its extensions.
    pub name: String,
    /// The good rows.
    pub rows: Vec<TextRow>,
    /// Which fields were used.
    pub fields: Fields,
    /// The bad rows that [`TextOptions::skip_bad_rows`] passed over.
    pub skipped: Vec<BadRow>,
}
