//! One text as it is given, and as tokens.

use truthpath_model::{Config, Text, Tokenizer};

use crate::{Edit, Positions, Result};

/// A text or its token ids, with what applies to it alone. A text is taken as transformers'
/// tokenizer takes it: special tokens are tokens, and there is one BOS if the model uses it.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub(super) content: Content,
    pub(super) edits: Vec<Edit>,
    pub(super) positions: Option<Positions>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Content {
    Text(String),
    Ids(Vec<u32>),
}

impl Input {
    fn new(content: Content) -> Self {
        Self {
            content,
            edits: Vec::new(),
            positions: None,
        }
    }

    /// Token ids, which are taken as they are.
    pub fn ids(ids: Vec<u32>) -> Self {
        Self::new(Content::Ids(ids))
    }

    /// As [`ids`](Self::ids), but says why a model of this shape cannot read them. So texts can be
    /// checked before the weights are loaded.
    pub fn checked(ids: Vec<u32>, config: &Config) -> Result<Self, String> {
        check(&ids, config).map(|()| Self::ids(ids))
    }

    /// Adds edits of this text alone. They follow those of all texts. Variants of one text share what
    /// comes before their first edit, in tokens and in layers.
    #[must_use]
    pub fn edits(mut self, edits: impl IntoIterator<Item = Edit>) -> Self {
        self.edits.extend(edits);
        self
    }

    /// Reads these positions of this text, in place of those of the [`Read`](crate::Read).
    #[must_use]
    pub fn positions(self, positions: impl Into<Positions>) -> Self {
        let positions = Some(positions.into());
        Self { positions, ..self }
    }
}

impl<T: AsRef<str>> From<T> for Input {
    fn from(text: T) -> Self {
        Self::new(Content::Text(text.as_ref().into()))
    }
}

/// One token of a text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token {
    /// Its place in the text, from 0.
    pub position: usize,
    /// Its number in the vocabulary.
    pub id: u32,
    /// The part of the text that it covers. It is empty for an added BOS, and where ids were given.
    pub text: String,
}

pub(super) struct Encoded {
    pub ids: Vec<u32>,
    text: Text,
}

impl Encoded {
    pub fn of_text(text: &str, tokenizer: &Tokenizer) -> Result<Self> {
        let mut text = tokenizer.encode_raw(text)?;
        let ids = std::mem::take(&mut text.tokens);
        Ok(Self { ids, text })
    }

    pub fn of_ids(ids: Vec<u32>) -> Self {
        let text = Text::default();
        Self { ids, text }
    }

    pub fn token(&self, position: usize) -> Token {
        let bytes = self.text.token_bytes().get(position).cloned();
        let text = bytes.and_then(|bytes| self.text.text.get(bytes));
        Token {
            position,
            id: self.ids[position],
            text: text.unwrap_or_default().into(),
        }
    }
}

/// Whether the model can read these tokens.
pub(super) fn check(ids: &[u32], config: &Config) -> Result<(), String> {
    let (count, vocabulary, most) = (ids.len(), config.vocab_size, config.max_positions);
    match ids.iter().find(|&&id| id as usize >= vocabulary) {
        Some(id) => Err(format!(
            "token {id} is not among the model's {vocabulary} tokens"
        )),
        None if count == 0 => Err("it has no tokens".into()),
        None if count > most => Err(format!(
            "it has {count} tokens, and the model reads {most} at most"
        )),
        None => Ok(()),
    }
}
