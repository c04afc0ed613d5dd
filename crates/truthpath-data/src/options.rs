//! What the user tells the reader.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// In place of a field's name, it leaves the role unfilled.
const NO_FIELD: &str = "none";

/// What the offsets of marked spans count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Offsets {
    /// Unicode characters, as in Python.
    #[default]
    Chars,
    /// UTF-16 code units, as in JavaScript and Java.
    Utf16,
    /// Bytes of UTF-8, as in Rust and Go.
    Bytes,
}

impl fmt::Display for Offsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Offsets {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Chars, Self::Utf16, Self::Bytes].into_iter();
        (all.find(|unit| unit.to_string() == name)).ok_or("use chars, utf16 or bytes")
    }
}

/// What a field can be for. For rows of plain text, `Question` is the text and `Answer` its class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Question,
    Answer,
    Id,
    Subject,
    Property,
    Popularity,
    Reply,
    ExactAnswer,
    Label,
    Spans,
    Context,
    System,
    Choices,
    Alias,
    /// Messages that stand beside a question field.
    Conversation,
    /// One of the further fields of a plain text.
    Other,
}

/// What the reader cannot work out by itself. The default suits most files.
///
/// A field is a name, a dotted path, or a column's number from 1. `none` leaves its role unfilled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The field of the question.
    pub question_field: Option<String>,
    /// The field of the gold answers.
    pub answer_field: Option<String>,
    /// The field of the id.
    pub id_field: Option<String>,
    /// The field of what the question is about.
    pub subject_field: Option<String>,
    /// The field of what it asks of that subject.
    pub property_field: Option<String>,
    /// The field of how well known the subject is.
    pub popularity_field: Option<String>,
    /// The field of the supplied reply.
    pub reply_field: Option<String>,
    /// The field of the words of that reply which give its answer.
    pub exact_answer_field: Option<String>,
    /// The field that says whether that reply is correct.
    pub label_field: Option<String>,
    /// The field of the stretches of that reply which are marked as wrong.
    pub spans_field: Option<String>,
    /// The field of the passage. Without it no passage is read.
    pub context_field: Option<String>,
    /// The field of the row's system prompt.
    pub system_field: Option<String>,
    /// The field of a multiple-choice question's options.
    pub choices_field: Option<String>,
    /// The labels that mark a wrong reply. If there are any, every other label marks a correct one.
    pub wrong_labels: Vec<String>,
    /// What the offsets of spans count.
    pub offsets: Offsets,
    /// What parts the answers within one cell, such as `|`.
    pub answer_separator: Option<String>,
    /// Put bad rows in [`Dataset::skipped`](crate::Dataset::skipped) and go on.
    pub skip_bad_rows: bool,
    /// Accept rows without a gold answer. Rows with a reply and a label never need one.
    pub answers_optional: bool,
    /// Accept a file in which no row has a gold answer, with a note.
    pub accept_test_split: bool,
    /// The rows will be scored and not graded. Gold answers and popularity are not read, labels and
    /// spans that cannot be read are passed over, and JSON Lines may hold bare questions.
    pub for_scoring: bool,
    /// Without a `context_field`, take the passage from a field with a usual name, if a row has one.
    pub finds_passage: bool,
    /// Further fields, whose values go to [`Record::others`](crate::Record::others).
    pub other_fields: Vec<String>,
    /// Set for rows of plain text, which have no question.
    pub(crate) is_text: bool,
}

/// The roles that the user can name, each with its word in `--WORD-field` and its option.
macro_rules! flags {
    ($($role:ident $word:literal $field:ident),*) => {
        impl ReadOptions {
            pub(crate) const FLAGGED: &[Role] = &[$(Role::$role),*];

            pub(crate) fn field(&self, role: Role) -> Option<&str> {
                match role {
                    $(Role::$role => self.$field.as_deref(),)*
                    _ => None,
                }
            }

            pub(crate) fn fields_mut(&mut self) -> impl Iterator<Item = &mut String> {
                [$(&mut self.$field),*].into_iter().flatten()
            }

            /// What flags and messages call a role.
            pub(crate) fn word(&self, role: Role) -> &'static str {
                match role {
                    Role::Question if self.is_text => "text",
                    Role::Answer if self.is_text => "label",
                    $(Role::$role => $word,)*
                    _ => "answer",
                }
            }
        }
    };
}

flags! {
    Question "question" question_field, Answer "answer" answer_field, Id "id" id_field,
    Subject "subject" subject_field, Property "property" property_field,
    Popularity "popularity" popularity_field, Reply "reply" reply_field,
    ExactAnswer "exact-answer" exact_answer_field, Label "label" label_field,
    Spans "spans" spans_field, Context "context" context_field, System "system" system_field,
    Choices "choices" choices_field
}

impl ReadOptions {
    /// The field that the user chose, unless the choice is to have none.
    pub(crate) fn chosen(&self, role: Role) -> Option<&str> {
        self.field(role).filter(|name| *name != NO_FIELD)
    }

    pub(crate) fn needs_answers(&self) -> bool {
        !self.answers_optional && !self.for_scoring && !self.is_text
    }

    /// The options for one sheet or key of a file, whose name may open the fields' paths.
    pub(crate) fn within(&self, section: &str) -> Self {
        let inner = |field: &str| Some(field.strip_prefix(section)?.strip_prefix('.')?.to_owned());
        let mut options = self.clone();
        if self.field(Role::Question).and_then(inner).is_some() {
            for field in options.fields_mut() {
                *field = inner(field).unwrap_or_else(|| field.clone());
            }
        }
        options
    }
}
