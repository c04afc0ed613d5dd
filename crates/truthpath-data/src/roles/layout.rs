//! Which field of a row holds what, and how messages speak of that.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};

use super::names;
use crate::error::{listed, quoted};
use crate::options::{ReadOptions, Role};
use crate::rows::Value;
use crate::verdicts::is_among;

/// Keys from the row down to a value.
pub type FieldPath = Vec<String>;

/// The fields of each role. Where several could hold the question or the answers, they must agree
/// in every row. Options may have a column each.
#[derive(Clone, Default)]
pub struct Layout {
    fields: [Vec<FieldPath>; Role::Other as usize + 1],
    /// The fields that look like a passage, if the user asked for none.
    pub unused_passages: Vec<FieldPath>,
    /// Two readings that the user must choose between.
    pub doubt: Option<String>,
}

impl Index<Role> for Layout {
    type Output = Vec<FieldPath>;

    fn index(&self, role: Role) -> &Self::Output {
        &self.fields[role as usize]
    }
}

impl IndexMut<Role> for Layout {
    fn index_mut(&mut self, role: Role) -> &mut Self::Output {
        &mut self.fields[role as usize]
    }
}

impl Layout {
    pub fn has(&self, role: Role) -> bool {
        !self[role].is_empty()
    }

    pub fn first(&self, role: Role) -> Option<&FieldPath> {
        self[role].first()
    }

    pub fn name(&self, role: Role) -> String {
        self.first(role).map_or(String::new(), |it| it.join("."))
    }

    pub fn value<'a>(&self, role: Role, row: &'a Value) -> Option<Cow<'a, Value>> {
        row.at(self.first(role)?)
    }

    /// Every field that is read.
    pub fn used(&self) -> impl Iterator<Item = (Role, &FieldPath)> {
        let others = &[Role::Alias, Role::Conversation, Role::Other];
        let roles = ReadOptions::FLAGGED.iter().chain(others);
        roles.flat_map(|&role| self[role].iter().map(move |path| (role, path)))
    }

    /// The field of the gold answers whose name would suit a reply too.
    pub fn bare_answer(&self) -> Option<&FieldPath> {
        let is_bare = |key: &String| is_among(key, names::BARE_ANSWER);
        (self[Role::Answer].iter()).find(|path| path.last().is_some_and(is_bare))
    }

    /// Says that the fields of a role disagree, and gives the flags for each reading.
    pub fn ambiguous(&self, role: Role, options: &ReadOptions) -> String {
        let (word, mut names) = (options.word(role), self[role].iter().map(|it| it.join(".")));
        let flags = Vec::from_iter(names.clone().map(|name| flag(word, &name))).join(" or ");
        let fields = listed(names.clone());
        let choice = format!("the {word} could be in any of {fields}; pass {flags}");
        let is_open = role == Role::Answer && !self.has(Role::Reply);
        let bare = self.bare_answer().filter(|_| is_open);
        let Some(bare) = bare.map(|path| path.join(".")) else {
            return choice;
        };
        let gold = flag(word, &names.find(|name| *name != bare).unwrap_or_default());
        let (name, reply) = (quoted(&bare), flag("reply", &bare));
        format!("{choice}, or if {name} is a model's reply, {reply} {gold}")
    }
}

/// The field that an option names: a key, or a dotted path that starts with one.
pub fn named(row: &Value, name: &str) -> Option<FieldPath> {
    if let Some(key) = row.key_for(name) {
        return Some(vec![key.into()]);
    }
    let mut steps = name.split('.');
    let key = row.key_for(steps.next()?)?;
    Some([key].into_iter().chain(steps).map(String::from).collect())
}

/// Says that a row lacks the field of a role, and what it has instead.
pub fn missing(role: Role, options: &ReadOptions, row: &Value) -> String {
    let names = row.entries().iter().flat_map(|(key, value)| {
        let value = value.items().first().unwrap_or(value);
        let inner = value.keys().map(move |inner| format!("{key}.{inner}"));
        [key.to_string()].into_iter().chain(inner)
    });
    let names = listed(names.filter(|it| !it.is_empty()));
    let word = options.word(role);
    match options.chosen(role).map(quoted) {
        Some(name) => format!("--{word}-field {name} is not among the fields {names}"),
        None if row.entries().is_empty() => "the row has no fields".into(),
        None => format!("no {word} field among {names}; name it with --{word}-field"),
    }
}

/// A flag and a field's name, as they are typed in a shell.
pub fn flag(word: &str, name: &str) -> String {
    match name.contains(|c: char| !c.is_alphanumeric() && !"_.-".contains(c)) {
        false => format!("--{word}-field {name}"),
        true => format!("--{word}-field '{}'", name.replace('\'', r"'\''")),
    }
}
