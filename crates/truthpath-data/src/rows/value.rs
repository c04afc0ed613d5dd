//! The value type into which the rows of every format are converted.

use std::rc::Rc;

use unicode_normalization::{UnicodeNormalization, is_nfc};

/// Like a JSON value, but numbers keep their digits and a key may occur twice.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Text(String),
    Number(String),
    List(Vec<Value>),
    Map(Vec<(Rc<str>, Value)>),
}

/// A name without case, spacing and punctuation: `Question ID` is `question_id`.
pub fn plain_name(name: &str) -> String {
    plain(name).collect()
}

fn plain(name: &str) -> impl Iterator<Item = char> {
    let kept = name.chars().filter(|c| c.is_alphanumeric());
    kept.flat_map(char::to_lowercase)
}

/// Text as it looks: composed accents, ordinary spaces, nothing invisible at either end.
pub fn clean(text: &str) -> String {
    let text = text
        .trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{200b}' | '\u{feff}'));
    if text.is_ascii() {
        return text.into();
    }
    let text = text.replace(['\u{a0}', '\u{2007}', '\u{202f}'], " ");
    if is_nfc(&text) {
        text
    } else {
        text.nfc().collect()
    }
}

impl Value {
    /// A number as written, except that 1949.0 is 1949: data frames turn whole numbers into floats.
    pub fn number(written: &str) -> Self {
        Self::Number(written.strip_suffix(".0").unwrap_or(written).into())
    }

    /// A table's cell as it was saved. A blank cell is null.
    pub fn cell(text: &str) -> Self {
        match text.trim() {
            "" => Self::Null,
            _ => Self::Text(text.into()),
        }
    }

    /// A plain value's [`clean`] text, unless that is empty.
    pub fn text(&self) -> Option<String> {
        Some(clean(self.scalar()?)).filter(|text| !text.is_empty())
    }

    pub fn items(&self) -> &[Value] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    /// The first of these fields that is not blank.
    pub fn any_field(&self, names: &str) -> Option<&Value> {
        let mut found = names.split(' ').filter_map(|name| self.field(name));
        found.find(|value| !value.is_blank())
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
        let is_alike = |key: &&str| plain(key).eq(plain(name)) && plain(key).next().is_some();
        (self.keys().find(|key| *key == name)).or_else(|| self.keys().find(is_alike))
    }

    pub fn field(&self, name: &str) -> Option<&Value> {
        let key = self.key_for(name)?;
        let entry = self.entries().iter().find(|(other, _)| **other == *key);
        entry.map(|(_, value)| value)
    }
}

/// A truth value becomes text, as it is here.
impl From<&Value> for serde_json::Value {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Number(text) => text.parse().unwrap_or_else(|_| Self::from(&**text)),
            Value::Text(text) => Self::from(&**text),
            Value::List(items) => items.iter().map(Self::from).collect(),
            Value::Map(entries) => (entries.iter())
                .map(|(key, value)| (key.to_string(), Self::from(value)))
                .collect(),
        }
    }
}
