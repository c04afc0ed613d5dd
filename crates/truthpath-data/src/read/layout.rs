//! Which field of a row holds what, by the user's options and the fields' names.

use super::names;
use super::value::{Value, plain_name};
use crate::ReadOptions;
use crate::choices::{MOST, letter};
use crate::error::{listed, quoted};

/// Keys from the row down to a value.
pub(super) type FieldPath = Vec<String>;

/// The search for a role stops at this many fields, and the user is asked.
pub(super) const MAX_CANDIDATES: usize = 8;
/// As the reply's field, it has the model write every reply.
const NO_FIELD: &str = "none";

/// A field that a row may lack.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extra {
    Id,
    Subject,
    Property,
    Popularity,
    Reply,
    ExactAnswer,
    Correct,
    Spans,
    Context,
    System,
    /// Messages that stand beside a question field.
    Conversation,
    /// One of [`TextOptions::other_fields`](crate::TextOptions::other_fields).
    Other,
}

/// The fields that rows with the same keys are read from. Where several could hold the question or
/// the answers, they must agree in every row. For rows of plain text, these two are the text and
/// the label.
#[derive(Default)]
pub(super) struct Layout {
    pub questions: Vec<FieldPath>,
    pub answers: Vec<FieldPath>,
    pub aliases: Vec<FieldPath>,
    /// One field that holds all the options, or a column for each.
    pub choices: Vec<FieldPath>,
    /// A field that looks like a passage, and that the user did not ask for.
    pub unused_passage: Option<FieldPath>,
    pub extras: Vec<(Extra, FieldPath)>,
}

impl Layout {
    pub fn of(row: &Value, options: &ReadOptions) -> Self {
        let mut search = Search {
            row,
            keys: row.keys().map(|key| (plain_name(key), key)).collect(),
            found: Self::default(),
        };
        match &options.text_fields {
            Some(others) => search.texts(options, others),
            None => search.questions(options),
        }
        search.found
    }

    pub fn extra(&self, extra: Extra) -> Option<&FieldPath> {
        let found = self.extras.iter().find(|(kind, _)| *kind == extra);
        found.map(|(_, path)| path)
    }

    /// Every field that is read.
    pub fn used(&self) -> impl Iterator<Item = &FieldPath> {
        let lists = [&self.questions, &self.answers, &self.aliases, &self.choices];
        let extras = self.extras.iter().map(|(_, path)| path);
        lists.into_iter().flatten().chain(extras)
    }
}

/// Gives each field at most one role. The roles that the user chose come first.
struct Search<'a> {
    row: &'a Value,
    /// Each key after its plain name.
    keys: Vec<(String, &'a str)>,
    found: Layout,
}

impl Search<'_> {
    fn questions(&mut self, options: &ReadOptions) {
        let row = self.row;
        let chosen = |field: &Option<String>| named(row, field.as_ref()?);
        self.found.answers.extend(chosen(&options.answer_field));
        self.add(Extra::Context, chosen(&options.context_field));
        self.add(Extra::Reply, chosen(&options.reply_field));
        self.add(Extra::Correct, chosen(&options.label_field));
        self.found.questions = match &options.question_field {
            Some(name) => Vec::from_iter(named(row, name)),
            None => self.question_fields(),
        };
        self.found.choices = self.choices();
        if options.reply_field.is_none() {
            self.add(Extra::Reply, self.first(names::REPLY));
        }
        if options.label_field.is_none() {
            let label = self.first(names::LABEL[0]);
            self.add(Extra::Correct, label.or(self.first(names::NEGATED_LABEL)));
        }
        if options.with_spans {
            self.add(Extra::Spans, self.first(names::SPANS));
        }
        if options.answer_field.is_none() {
            self.answer_fields(options);
        }
        if options.reply_field.is_none() {
            self.add(Extra::Reply, self.first(names::ANSWER_OR_REPLY));
        }
        if options.label_field.is_none() && self.found.answers.is_empty() {
            self.add(Extra::Correct, self.first(names::LABEL[1]));
        }
        for (extra, names) in [
            (Extra::Id, names::ID),
            (Extra::Subject, names::SUBJECT),
            (Extra::Property, names::PROPERTY),
            (Extra::Popularity, names::POPULARITY),
            (Extra::ExactAnswer, names::EXACT_ANSWER),
            (Extra::System, names::SYSTEM),
            (Extra::Conversation, names::CONVERSATION),
        ] {
            self.add(extra, self.first(names));
        }
        if options.context_field.is_none() {
            self.found.unused_passage = self.first(names::PASSAGE);
        }
    }

    fn texts(&mut self, options: &ReadOptions, others: &[String]) {
        let row = self.row;
        let others = others.iter().filter_map(|name| named(row, name));
        self.found.extras = others.map(|path| (Extra::Other, path)).collect();
        self.found.answers = Vec::from_iter(match &options.answer_field {
            Some(name) => named(row, name),
            None if options.without_labels => None,
            None => self.first(names::TEXT_LABEL),
        });
        let tokens = self
            .found
            .used()
            .find(|path| plain_name(&path[0]) == "tokens");
        let text = match &options.question_field {
            Some(name) => named(row, name),
            None => (self.first(names::TEXT[0]).or(tokens.cloned())).or(self.first(names::TEXT[1])),
        };
        self.found.questions = Vec::from_iter(text.or(tokens.cloned()));
        self.add(Extra::Id, self.first(names::ID));
    }

    /// Does nothing where the role is filled.
    fn add(&mut self, extra: Extra, path: Option<FieldPath>) {
        let path = path.filter(|_| self.found.extra(extra).is_none());
        self.found.extras.extend(path.map(|path| (extra, path)));
    }

    fn free(&self, mut paths: Vec<FieldPath>) -> Vec<FieldPath> {
        paths.retain(|path| !self.found.used().any(|used| used == path));
        paths
    }

    /// The free field whose name comes first in the list.
    fn first(&self, names: &str) -> Option<FieldPath> {
        names.split_whitespace().find_map(|name| {
            let (_, key) = self.keys.iter().find(|(plain, _)| plain == name)?;
            self.free(vec![vec![key.to_string()]]).pop()
        })
    }

    fn question_fields(&self) -> Vec<FieldPath> {
        let (row, [usual, other]) = (self.row, names::QUESTION);
        let mut found = self.free(top_level(row, usual));
        if found.is_empty() {
            found = self.free([top_level(row, other), nested(row, usual)].concat());
        }
        if found.is_empty() {
            found = self.free(nested(row, other));
        }
        // `--answer-field messages` takes the gold answer from the conversation that asks.
        if found.is_empty() {
            found = top_level(row, other);
            found.retain(|path| self.found.answers.contains(path));
        }
        found
    }

    fn answer_fields(&mut self, options: &ReadOptions) {
        let (row, [usual, other]) = (self.row, names::ANSWER);
        let mut found = self.free(top_level(row, usual));
        if found.is_empty() && !self.found.choices.is_empty() {
            found.extend(self.first(names::ANSWER_KEY));
        }
        if found.is_empty() {
            found = self.free(top_level(row, other));
        }
        if found.is_empty() {
            found = self.free(nested(row, usual));
        }
        let mut aliases = self.free(top_level(row, names::ALIASES));
        if found.is_empty() {
            let mut numbered = self.numbered("answer").into_iter();
            found.extend(numbered.next());
            aliases.extend(numbered);
        }
        let has = |extra| self.found.extra(extra).is_some();
        let wants_reply = options.for_scoring || has(Extra::Correct) || has(Extra::Spans);
        if found.is_empty() && (has(Extra::Reply) || !wants_reply) {
            found = self.free(top_level(row, names::ANSWER_OR_REPLY));
        }
        (self.found.answers, self.found.aliases) = (found, aliases);
    }

    fn choices(&self) -> Vec<FieldPath> {
        let beside_question = || {
            let outer = &self.found.questions.first()?[0];
            let inner = top_level(self.row.field(outer)?, names::CHOICES).pop()?;
            Some([vec![outer.clone()], inner].concat())
        };
        if let Some(path) = self.first(names::CHOICES).or_else(beside_question) {
            return vec![path];
        }
        let named = names::CHOICE_COLUMNS.iter();
        let named = named.flat_map(|stem| [self.lettered(stem), self.numbered(stem)]);
        // Two columns `answer_a` and `answer_b` are more often two models' replies.
        let bare = ["", "answer", "op"].map(|stem| self.lettered(stem));
        let bare = bare.into_iter().filter(|columns| columns.len() > 2);
        let mut columns = named.chain(bare);
        columns.find(|found| found.len() > 1).unwrap_or_default()
    }

    /// `stem_a`, `stem_b` and so on, as far as they go.
    fn lettered(&self, stem: &str) -> Vec<FieldPath> {
        let name = |index| format!("{stem}{}", letter(index).to_ascii_lowercase());
        (0..MOST).map_while(|at| self.first(&name(at))).collect()
    }

    /// `stem_0` or `stem_1` and so on, as far as they go.
    fn numbered(&self, stem: &str) -> Vec<FieldPath> {
        let field = |number: usize| self.first(&format!("{stem}{number}"));
        let numbers = (1..super::limits::NUMBERED_FIELDS).map_while(field);
        field(0).into_iter().chain(numbers).collect()
    }
}

/// The field of the reply that the user chose, unless the choice is to have none.
pub(super) fn chosen_reply(options: &ReadOptions) -> Option<&String> {
    options
        .reply_field
        .as_ref()
        .filter(|name| *name != NO_FIELD)
}

pub(super) fn is_among(key: &str, names: &str) -> bool {
    let plain = plain_name(key);
    names.split(' ').any(|name| name == plain)
}

fn top_level(row: &Value, names: &str) -> Vec<FieldPath> {
    row.keys()
        .filter(|key| is_among(key, names))
        .take(MAX_CANDIDATES)
        .map(|key| vec![key.to_owned()])
        .collect()
}

/// Fields one level down, also where a data frame flattened them to `outer.inner`.
fn nested(row: &Value, names: &str) -> Vec<FieldPath> {
    let mut paths = Vec::new();
    for (outer, value) in row.entries() {
        paths.extend(
            top_level(value, names)
                .into_iter()
                .map(|inner| [vec![outer.to_string()], inner].concat()),
        );
        if outer
            .rsplit_once('.')
            .is_some_and(|(_, inner)| is_among(inner, names))
        {
            paths.push(vec![outer.to_string()]);
        }
    }
    paths.truncate(MAX_CANDIDATES);
    paths
}

/// The field that an option names: a key, or a dotted path that starts with one.
pub(super) fn named(row: &Value, name: &str) -> Option<FieldPath> {
    if let Some(key) = row.key_for(name) {
        return Some(vec![key.into()]);
    }
    let mut steps = name.split('.');
    let key = row.key_for(steps.next()?)?;
    Some([key].into_iter().chain(steps).map(String::from).collect())
}

/// Says that a row lacks the field that the flag `--ROLE-field` names, and what it has instead.
pub(super) fn missing(role: &str, asked_for: Option<&String>, row: &Value) -> String {
    let names = row.entries().iter().flat_map(|(key, value)| {
        let value = match value {
            Value::List(items) => items.first().unwrap_or(value),
            _ => value,
        };
        let inner = value.keys().map(move |inner| format!("{key}.{inner}"));
        [key.to_string()].into_iter().chain(inner)
    });
    let names = listed(names.filter(|name| !name.is_empty()));
    match asked_for {
        Some(name) => format!(
            "--{role}-field {} is not among the fields {names}",
            quoted(name)
        ),
        None if row.entries().is_empty() => "the row has no fields".into(),
        None => format!("no {role} field among {names}; name it with --{role}-field"),
    }
}

/// Says that several fields could be meant.
pub(super) fn ambiguous(role: &str, paths: &[FieldPath]) -> String {
    let names = listed(paths.iter().map(|path| path.join(".")));
    format!("the {role} could be in any of {names}; choose with --{role}-field")
}

/// A field's name as it is typed after a flag.
pub(super) fn as_argument(name: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_.-".contains(c);
    if name.chars().all(is_plain) {
        name.into()
    } else {
        format!("'{}'", name.replace('\'', r"'\''"))
    }
}

/// The options for one sheet or key of a file, if the question's field starts with its name.
pub(super) fn within(options: &ReadOptions, section: &str) -> Option<ReadOptions> {
    let inner = |field: &str| Some(field.strip_prefix(section)?.strip_prefix('.')?.to_owned());
    inner(options.question_field.as_ref()?)?;
    let mut options = options.clone();
    for field in options.fields_mut() {
        *field = inner(field).unwrap_or_else(|| field.clone());
    }
    Some(options)
}

/// Says that several sheets or keys hold questions. `field` holds those of the first.
pub(super) fn several_sections(names: &[String], field: &str, role: &str) -> String {
    let example = quoted(&format!("{}.{field}", names[0]));
    format!(
        "there are {role}s in each of {}; choose with a path such as --{role}-field {example}",
        listed(names)
    )
}
