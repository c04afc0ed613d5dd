//! The value type into which the rows of every format are converted.

use std::borrow::Cow;
use std::rc::Rc;

use super::literal;

/// Like a JSON value, but numbers keep their digits and a key may occur twice.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Value {
    #[default]
    Null,
    Text(String),
    Number(String),
    List(Vec<Value>),
    Map(Vec<(Rc<str>, Value)>),
}

/// A name without case, spacing and punctuation: `Question ID` is `question_id`.
pub(crate) fn plain_name(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

impl Value {
    /// A number as written, except that 1949.0 is 1949: data frames turn whole numbers into floats.
    pub fn number(written: &str) -> Self {
        Self::Number(written.strip_suffix(".0").unwrap_or(written).into())
    }

    /// A table's cell without its padding. A blank cell is null.
    pub fn cell(text: &str) -> Self {
        match text.trim() {
            "" => Self::Null,
            text => Self::Text(text.into()),
        }
    }

    /// Null, or text or a list with nothing in it.
    pub fn is_blank(&self) -> bool {
        match self {
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            other => *other == Self::Null,
        }
    }

    pub fn scalar(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Number(text) => Some(text),
            _ => None,
        }
    }

    pub fn entries(&self) -> &[(Rc<str>, Value)] {
        match self {
            Self::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries().iter().map(|(key, _)| &**key)
    }

    /// The key that a name means: itself, or else one with the same plain name.
    pub fn key_for(&self, name: &str) -> Option<&str> {
        self.keys().find(|key| *key == name).or_else(|| {
            let plain = plain_name(name);
            self.keys()
                .find(|key| !plain.is_empty() && plain_name(key) == plain)
        })
    }

    pub fn field(&self, name: &str) -> Option<&Value> {
        let key = self.key_for(name)?;
        self.entries()
            .iter()
            .find(|(other, _)| **other == *key)
            .map(|(_, value)| value)
    }

    /// Follows a path. In a list a number picks an item, and a name picks that field of each item.
    /// A cell that holds a printed list or object is opened on the way.
    pub fn at(&self, path: &[String]) -> Option<Cow<'_, Value>> {
        let Some((step, rest)) = path.split_first() else {
            return Some(Cow::Borrowed(self));
        };
        match self {
            Self::Map(_) => self.field(step)?.at(rest),
            Self::List(items) => match step.parse::<usize>() {
                Ok(index) => items.get(index)?.at(rest),
                Err(_) => {
                    let found = items
                        .iter()
                        .filter_map(|item| Some(item.at(path)?.into_owned()));
                    Some(Cow::Owned(Self::List(found.collect())))
                }
            },
            Self::Text(text) if text.starts_with(['[', '{']) => Some(Cow::Owned(
                literal::parse(text).ok()?.at(path)?.into_owned(),
            )),
            _ => None,
        }
    }
}
