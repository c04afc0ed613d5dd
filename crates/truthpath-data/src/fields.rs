//! What the reader tells the user.

use std::fmt;

use crate::error::{Escaped, listed, quoted};

/// Which fields of a file were used, and what the reader had to assume. Made to be displayed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields {
    used: Vec<(&'static str, Vec<Vec<String>>)>,
    /// The rows' keys, used or not.
    seen: Vec<String>,
    notes: Vec<String>,
    pub(crate) passage: Option<String>,
    /// Each label as it was typed, whether it marks a correct reply, and how many rows have it.
    labels: Vec<(String, bool, usize)>,
}

impl Fields {
    /// Which labels were taken for wrong and which for correct, and how many rows have each.
    pub fn labels(&self) -> Option<String> {
        let class = |correct: bool| {
            let own = self.labels.iter().filter(|label| label.1 == correct);
            let own = own.map(|(label, _, rows)| format!("{} in {rows}", quoted(label)));
            Some(Vec::from_iter(own).join(", ")).filter(|own| !own.is_empty())
        };
        let [wrong, correct] = [false, true].map(|of| class(of).unwrap_or("none".into()));
        let said = format!("rows taken for wrong: {wrong}; for correct: {correct}");
        (!self.labels.is_empty()).then_some(said)
    }

    /// The rows' keys that filled no role.
    pub fn unused(&self) -> impl Iterator<Item = &String> {
        self.seen.iter().filter(|key| !self.is_used(key))
    }

    /// A field that looks like a passage, and was not read as one.
    pub fn unused_passage(&self) -> Option<&str> {
        self.passage.as_deref()
    }

    pub(crate) fn count_label(&mut self, label: &str, correct: bool) {
        let is_known = self.labels.iter().any(|known| known.0 == label);
        let has_room = is_known || self.labels.len() < 24;
        let label = if has_room { label } else { "…" };
        let mut known = self.labels.iter_mut();
        match known.find(|known| known.0 == label && known.1 == correct) {
            Some((.., rows)) => *rows += 1,
            None => self.labels.push((label.into(), correct, 1)),
        }
    }

    pub(crate) fn see(&mut self, key: &str) {
        if !key.is_empty() && self.seen.len() < 64 && !self.seen.iter().any(|seen| seen == key) {
            self.seen.push(key.into());
        }
    }

    fn is_used(&self, key: &str) -> bool {
        let mut used = self.used.iter().flat_map(|(_, paths)| paths);
        used.any(|path| path[0] == key)
    }

    pub(crate) fn add(&mut self, role: &'static str, path: &[String]) {
        match self.used.iter_mut().find(|(used, _)| *used == role) {
            Some((_, paths)) if paths.iter().any(|it| it == path) || paths.len() > 256 => {}
            Some((_, paths)) => paths.push(path.into()),
            None => self.used.push((role, vec![path.into()])),
        }
    }

    pub(crate) fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) && self.notes.len() < 8 {
            self.notes.push(note);
        }
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = self.used.iter().map(|(role, fields)| {
            let fields = listed(fields.iter().map(|it| it.join(".")));
            format!("{role} from {fields}")
        });
        let unused: Vec<_> = self.unused().collect();
        let unused = (!unused.is_empty()).then(|| format!("unused: {}", listed(unused)));
        let notes = self.notes.iter().cloned();
        let parts: Vec<_> = used.chain(unused).chain(notes).collect();
        Escaped(&parts.join("; ")).fmt(f)
    }
}
