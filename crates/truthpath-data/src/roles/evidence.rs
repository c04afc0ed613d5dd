//! What a field holds, where its name says too little: `label` may be a verdict, a topic or marks.

use super::names;
use crate::options::ReadOptions;
use crate::rows::Value;
use crate::verdicts::{is_among, mentions, truth};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Verdict,
    Marks,
    Other,
}

/// What each such field held when it last said anything.
#[derive(Default)]
pub struct Evidence(Vec<(String, Kind)>);

impl Evidence {
    /// Whether the role of a field with this name depends on what it holds.
    pub fn matters(key: &str) -> bool {
        let may_be_label = mentions(key, names::LABEL_STEMS) && !is_among(key, names::LABEL[0]);
        may_be_label || is_among(key, names::SPANS[1])
    }

    pub fn kind(&self, key: &str) -> Option<Kind> {
        let known = self.0.iter().find(|(known, _)| known == key);
        known.map(|&(_, kind)| kind)
    }

    /// Returns whether the value changes what is known of its field.
    pub fn weigh(&mut self, key: &str, value: &Value, options: &ReadOptions) -> bool {
        let (before, value) = (self.kind(key), value.opened());
        let is_verdict = |text: &str| !options.wrong_labels.is_empty() || truth(text).is_some();
        let is_mark = |item: &Value| {
            let start = item
                .any_field("start start_offset")
                .or(item.field("result"));
            start.is_some() || matches!(item.items(), [Value::Number(_), Value::Number(_), ..])
        };
        let kind = match (&*value, label_text(&value)) {
            (Value::Null, _) => return false,
            (Value::List(items), _) if items.is_empty() => before.unwrap_or(Kind::Marks),
            (_, Some(text)) if is_verdict(&text) => Kind::Verdict,
            _ if value.items().first().is_some_and(is_mark) || is_mark(&value) => Kind::Marks,
            _ => Kind::Other,
        };
        if before != Some(kind) {
            self.0.retain(|(known, _)| known != key);
            self.0.truncate(64);
            self.0.push((key.into(), kind));
        }
        before != Some(kind)
    }
}

/// Labelling tools wrap a label in lists.
pub fn label_text(value: &Value) -> Option<String> {
    match value.opened().items() {
        [only] => label_text(only),
        _ => value.text(),
    }
}
