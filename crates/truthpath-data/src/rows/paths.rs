//! Values within values, also where a cell holds them as text.

use std::borrow::Cow;

use super::json;
use super::value::Value;

impl Value {
    fn printed(&self) -> Option<Value> {
        let cell = self.scalar()?.trim_start();
        json::parse(Some(cell).filter(|cell| cell.starts_with(['[', '{']))?).ok()
    }

    /// The value, or the list or object that it spells where it is a table's cell.
    pub fn opened(&self) -> Cow<'_, Value> {
        self.printed().map_or(Cow::Borrowed(self), Cow::Owned)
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
                        .filter_map(|item| item.at(path))
                        .map(Cow::into_owned);
                    Some(Cow::Owned(Self::List(found.collect())))
                }
            },
            _ => Some(Cow::Owned(self.printed()?.at(path)?.into_owned())),
        }
    }
}
