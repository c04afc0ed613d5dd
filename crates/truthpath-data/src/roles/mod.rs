//! The second step of reading: rows to roles. Every command and the service learn here, and only
//! here, which field holds what. Where the evidence allows two readings, the user is asked.

mod evidence;
mod layout;
pub mod names;
mod nested;
mod search;
mod table;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::error::{Error, Place, Result, listed, quoted};
use crate::fields::Fields;
use crate::options::{ReadOptions, Role};
use crate::rows::{self, Cells, Fit, Shape, Value};
use crate::verdicts::is_among;
use evidence::Evidence;
pub use evidence::label_text;
pub use layout::{FieldPath, Layout, flag, missing, named};
pub use search::MAX_CANDIDATES;
use table::{Table, blank_row};

/// Why a row cannot be used.
pub enum Fault {
    Bad(String),
    /// Never skipped: the user has to choose a reading.
    Ambiguous(String),
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Bad(cause)
    }
}

/// Takes rows whose fields have their roles.
pub trait Sink {
    /// Starts a file, a sheet or a list of rows.
    fn begin(&mut self, path: &Path, options: &ReadOptions) -> Result<()>;
    fn begin_lines(&mut self, live: bool);
    fn fields(&mut self) -> &mut Fields;
    fn row(&mut self, place: Place, row: &Value, layout: &Layout) -> Result<()>;
    fn reject(&mut self, place: Place, id: Option<String>, fault: Fault) -> Result<()>;
}

pub struct Roles<'a> {
    sink: &'a mut dyn Sink,
    given: &'a ReadOptions,
    /// The same, for the current section and with names in place of columns' numbers.
    options: ReadOptions,
    path: PathBuf,
    table: Option<Table>,
    evidence: Evidence,
    /// The last row's keys, and those of its fields whose content matters.
    keys: Vec<Rc<str>>,
    watched: Vec<FieldPath>,
    layout: Layout,
    /// The role that a field had first, among those that must not change within one input.
    settled: Vec<(FieldPath, Role)>,
    /// The passages in columns that are not read.
    unread: Vec<FieldPath>,
}

impl<'a> Roles<'a> {
    pub fn new(options: &'a ReadOptions, sink: &'a mut dyn Sink) -> Self {
        Self {
            sink,
            given: options,
            options: options.clone(),
            path: PathBuf::new(),
            table: None,
            evidence: Evidence::default(),
            keys: Vec::new(),
            watched: Vec::new(),
            layout: Layout::default(),
            settled: Vec::new(),
            unread: Vec::new(),
        }
    }

    fn push(&mut self, place: Place, mut row: Value) -> Result<()> {
        if let Some(mut inner) = nested::rows(&row, &self.options) {
            return inner.try_for_each(|row| self.push(place, row));
        }
        if !matches!(row, Value::Map(_)) {
            let cause = "the row is not an object with fields".to_owned();
            return self.sink.reject(place, None, cause.into());
        }
        self.find_roles(&row);
        if let Some(table) = &self.table {
            table.tidy(&mut row, &self.layout);
        }
        match self.layout.doubt.clone() {
            None => self.sink.row(place, &row, &self.layout),
            Some(doubt) => {
                let id = self.layout.value(Role::Id, &row).and_then(|id| id.text());
                self.sink.reject(place, id, Fault::Ambiguous(doubt))
            }
        }
    }

    /// Searches again only if the row has other keys than the last, or new evidence.
    fn find_roles(&mut self, row: &Value) {
        let keys = || row.entries().iter().map(|(key, _)| key);
        let mut is_stale = !keys().eq(&self.keys);
        if is_stale {
            self.keys = keys().cloned().collect();
            self.watched = watched(row);
            row.keys().for_each(|key| self.sink.fields().see(key));
        }
        for path in &self.watched {
            let value = row.at(path).unwrap_or_default();
            is_stale |= self.evidence.weigh(&path.join("."), &value, &self.options);
        }
        if is_stale {
            self.layout = search::layout(row, &self.options, &self.evidence);
            self.layout.unused_passages.extend_from_slice(&self.unread);
            if self.layout.doubt.is_none() {
                self.layout.doubt = self.change_of_role(row);
            }
            self.report();
        }
    }

    /// Refuses a field that is a reply in some rows and a gold answer in others, and the like.
    fn change_of_role(&mut self, row: &Value) -> Option<String> {
        for (path, before) in self.settled.iter().filter(|it| row.at(&it.0).is_some()) {
            let now = self.layout.used().find(|(_, used)| *used == path);
            let (name, before) = (path.join("."), self.options.word(*before));
            let (now, fix) = match now.map(|(role, _)| self.options.word(role)) {
                Some(now) if now != before => (now, flag(now, &name)),
                None if before == "spans" => ("something else", flag(before, "none")),
                _ => continue,
            };
            let (first, name) = (flag(before, &name), quoted(&name));
            return Some(format!(
                "{name} reads as {before} in earlier rows and as {now} here; pass {first} or {fix}"
            ));
        }
        for role in [Role::Answer, Role::Reply, Role::Spans] {
            let new = self.layout.first(role).map(|path| (path.clone(), role));
            self.settled
                .extend(new.filter(|new| !self.settled.contains(new)));
        }
        self.settled.truncate(64);
        None
    }

    /// The other roles are reported once their fields prove to hold what their names say.
    fn report(&mut self) {
        let grades = !self.options.for_scoring;
        for (role, path) in self.layout.used() {
            let title = match role {
                Role::Answer | Role::Alias | Role::Popularity if !grades => continue,
                Role::Label | Role::Spans | Role::Choices | Role::Conversation => continue,
                Role::Answer | Role::Alias if !self.options.is_text => "answers",
                Role::ExactAnswer => "exact answer",
                Role::Context => "passage",
                Role::System => "system prompt",
                Role::Other => "further values",
                _ => self.options.word(role),
            };
            self.sink.fields().add(title, path);
        }
    }

    fn by_names(&self, row: &Value, section: &str) -> Layout {
        search::layout(row, &self.given.within(section), &Evidence::default())
    }
}

/// The fields of a row, and of the objects in it, whose content matters.
fn watched(row: &Value) -> Vec<FieldPath> {
    let paths = row.entries().iter().flat_map(|(key, value)| {
        let inner = value.keys().filter(|inner| Evidence::matters(inner));
        let inner = inner.map(|inner| vec![key.to_string(), inner.into()]);
        inner.chain(Evidence::matters(key).then(|| vec![key.to_string()]))
    });
    paths.take(32).collect()
}

/// Whether a question field holds a whole column, and not one question, one chat or one text's tokens.
fn holds_column(name: &str, value: &Value) -> bool {
    let is_part = |item: &Value| match item {
        Value::Number(_) => name == "tokens",
        other => matches!(other, Value::Map(_) | Value::List(_)),
    };
    let mut parts = names::QUESTION_PARTS.iter().chain(&["messages", "role"]);
    match value {
        Value::List(items) => !items.iter().any(is_part),
        Value::Map(_) => parts.all(|name| value.field(name).is_none()),
        _ => false,
    }
}

impl rows::Sink for Roles<'_> {
    fn noun(&self) -> &'static str {
        self.given.word(Role::Question)
    }

    fn is_streamed(&self) -> bool {
        self.given.for_scoring
    }

    fn chosen_field(&self) -> Option<&str> {
        self.given.field(Role::Question)
    }

    fn key_field(&self, object: &Value, section: &str) -> Option<String> {
        let name = Some(self.by_names(object, section).name(Role::Question));
        let inner = || nested::questions(object, self.given).map(|_| "question".into());
        name.filter(|name| !name.is_empty()).or_else(inner)
    }

    fn shape(&self, object: &Value) -> Result<Shape, String> {
        let (entries, layout) = (object.entries(), self.by_names(object, ""));
        let is_row = |(key, row): &&(Rc<str>, Value)| {
            !is_among(key, names::QUESTION[1]) && self.by_names(row, "").has(Role::Question)
        };
        let is_by_id = entries.iter().all(|(_, row)| matches!(row, Value::Map(_)))
            && 2 * entries.iter().filter(is_row).count() > entries.len();
        let is_column = |name: &str| object.field(name).is_some_and(|it| holds_column(name, it));
        match layout.first(Role::Question).map(Vec::as_slice) {
            Some([name]) if is_column(name) => Ok(Shape::Columns),
            Some([_, _]) | None if is_by_id => Ok(Shape::RowsById),
            Some(_) => Ok(Shape::Row),
            None if nested::questions(object, self.given).is_some() => Ok(Shape::Row),
            None => Err(missing(Role::Question, self.given, object)),
        }
    }

    fn fit(&self, head: &[&Cells], section: &str) -> Result<(Fit, String), String> {
        let table = Table::find(head, &self.given.within(section))?;
        Ok((table.fit, table.layout().name(Role::Question)))
    }

    fn is_header(&self, names: &[&str]) -> bool {
        let names = Vec::from_iter(names.iter().map(|&name| name.into()));
        let layout = self.by_names(&blank_row(&names), "");
        layout.has(Role::Question) && layout.used().count() > 1
    }

    fn several(&self, sections: &[String], field: &str) -> String {
        let (role, all) = (self.noun(), listed(sections));
        let example = quoted(&format!("{}.{field}", sections[0]));
        format!(
            "there are {role}s in each of {all}; choose with a path such as --{role}-field {example}"
        )
    }

    fn begin(&mut self, path: &Path, section: &str) -> Result<()> {
        (self.path, self.options) = (path.to_owned(), self.given.within(section));
        (self.table, self.keys, self.unread) = Default::default();
        self.layout = Layout::default();
        self.sink.begin(path, &self.options)
    }

    fn begin_lines(&mut self, live: bool) {
        self.sink.begin_lines(live);
    }

    fn begin_table(&mut self, head: &[&Cells], section: &str) -> Result<(usize, usize)> {
        let table = Table::find(head, &self.given.within(section));
        let mut table = table.map_err(|problem| Error::fields(&self.path, problem))?;
        table.choose_columns();
        let size = (table.first_row, table.names.len());
        (table.names.iter()).for_each(|name| self.sink.fields().see(name));
        (self.options, self.keys) = (table.options.clone(), Vec::new());
        self.table = Some(table);
        self.sink.begin(&self.path, &self.options).map(|()| size)
    }

    fn begin_columns(&mut self, outline: &Value) -> Result<Vec<String>> {
        let (mut layout, watched) = (self.by_names(outline, ""), watched(outline));
        let lacks = |role| missing(role, &self.options, outline);
        if !layout.has(Role::Question) {
            return Err(Error::fields(&self.path, lacks(Role::Question)));
        }
        let grades = [Role::Answer, Role::Alias, Role::Label, Role::Spans];
        let can_grade = grades.iter().any(|&role| layout.has(role)) || !watched.is_empty();
        if !can_grade && self.options.needs_answers() && !self.options.accept_test_split {
            let (path, detail) = (self.path.clone(), lacks(Role::Answer));
            return Err(Error::NoAnswers { path, detail });
        }
        outline.keys().for_each(|key| self.sink.fields().see(key));
        let used = layout.used().map(|(_, path)| path).chain(&watched);
        let mut used = Vec::from_iter(used.map(|path| path[0].clone()));
        // Beside marks, `text` may be the reply.
        let is_read =
            |key: &&str| is_among(key, names::AUTHOR) || *key == "text" && !watched.is_empty();
        used.extend(outline.keys().filter(is_read).map(String::from));
        layout.unused_passages.retain(|it| !used.contains(&it[0]));
        self.unread = layout.unused_passages;
        Ok(used)
    }

    fn object(&mut self, place: Place, row: Result<Value, String>) -> Result<()> {
        self.table = None;
        match row {
            Ok(row) => self.push(place, row),
            Err(cause) => self.sink.reject(place, None, cause.into()),
        }
    }

    fn cells(&mut self, place: Place, cells: Cells) -> Result<()> {
        let row = self.table.as_ref().and_then(|table| table.row(cells));
        row.map_or(Ok(()), |row| self.push(place, row))
    }

    fn reject(&mut self, place: Place, cells: &[Value], cause: String) -> Result<()> {
        let id = self.table.as_ref().and_then(|table| table.id(cells));
        self.sink.reject(place, id, cause.into())
    }

    fn note(&mut self, note: String) {
        self.sink.fields().note(note);
    }
}
