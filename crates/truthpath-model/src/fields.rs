//! Typed access to a JSON object, with complaints that name the field.

use serde::Deserialize;
use serde_json::{Map, Value};

/// A value, or what is wrong with it; the caller adds the file's name.
pub(crate) type Checked<T> = Result<T, String>;

#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Fields(Map<String, Value>);

/// Anything but an object has no fields.
impl From<Value> for Fields {
    fn from(value: Value) -> Self {
        Self::deserialize(value).unwrap_or_default()
    }
}

impl Fields {
    pub fn parse(text: &str) -> Checked<Self> {
        serde_json::from_str(text)
            .map_err(|cause| format!("not a JSON object ({cause}): mend or replace it"))
    }

    /// Adds the fields that are not there at all.
    pub fn fill_from(&mut self, defaults: Self) {
        for (name, value) in defaults.0 {
            self.0.entry(name).or_insert(value);
        }
    }

    /// Whether the field is there at all, even as `null`.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A field that may be absent or `null`.
    pub fn optional<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Checked<Option<T>> {
        let Some(value) = self.0.get(name) else {
            return Ok(None);
        };
        Deserialize::deserialize(value).map_err(|cause| format!("`{name}`: {cause}"))
    }

    pub fn required<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Checked<T> {
        self.optional(name)?
            .ok_or_else(|| format!("`{name}` is missing: add it"))
    }

    pub fn flag(&self, name: &str) -> Checked<bool> {
        Ok(self.optional(name)?.unwrap_or(false))
    }

    /// A count from 1 to `limit`, required unless it has a default.
    pub fn size(&self, name: &str, default: Option<usize>, limit: usize) -> Checked<usize> {
        let size = match default {
            Some(default) => self.optional(name)?.unwrap_or(default),
            None => self.required(name)?,
        };
        if (1..=limit).contains(&size) {
            Ok(size)
        } else {
            Err(format!("`{name}` is {size}; it must be from 1 to {limit}"))
        }
    }

    pub fn optional_positive(&self, name: &str) -> Checked<Option<f32>> {
        let number = self.optional::<f64>(name)?;
        number.map(|_| self.positive(name)).transpose()
    }

    /// A finite number above zero.
    pub fn positive(&self, name: &str) -> Checked<f32> {
        let number: f64 = self.required(name)?;
        if number > 0.0 && (number as f32).is_normal() {
            Ok(number as f32)
        } else {
            Err(format!(
                "`{name}` is {number:?}; it must be above 0 and fit a 32-bit float"
            ))
        }
    }
}
