//! Finds the field of each role. The user's choices come first, and a field gets one role at most.

use super::evidence::{Evidence, Kind};
use super::layout::{FieldPath, Layout, flag, named};
use super::names;
use crate::error::quoted;
use crate::options::{ReadOptions, Role};
use crate::record::{MOST_CHOICES, letter};
use crate::rows::{Value, plain_name};
use crate::verdicts::is_among;

/// The search for a role stops at this many fields, and the user is asked.
pub const MAX_CANDIDATES: usize = 8;
/// The fields `answer_0`, `answer_1` and so on. Later ones are named as unused.
const NUMBERED_FIELDS: usize = 256;

pub fn layout(row: &Value, options: &ReadOptions, evidence: &Evidence) -> Layout {
    let mut search = Search {
        row,
        options,
        evidence,
        keys: (row.keys().map(|key| (plain_name(key), vec![key.into()]))).collect(),
        found: Layout::default(),
    };
    for &role in ReadOptions::FLAGGED {
        let chosen = options.chosen(role).and_then(|name| named(row, name));
        search.found[role].extend(chosen);
    }
    let others = Vec::from_iter(options.other_fields.iter().filter_map(|it| named(row, it)));
    match options.is_text {
        true => search.texts(others.clone()),
        false => search.questions(),
    }
    search.fill(Role::Id, |search| search.first(names::ID));
    // Last, so that keeping a field takes no role from it.
    search.found[Role::Other] = others;
    search.found
}

struct Search<'a> {
    row: &'a Value,
    options: &'a ReadOptions,
    evidence: &'a Evidence,
    /// Each field after its plain name.
    keys: Vec<(String, FieldPath)>,
    found: Layout,
}

impl Search<'_> {
    fn questions(&mut self) {
        self.found.doubt = self.shared_field();
        self.fill(Role::Question, Self::question_fields);
        self.fill(Role::Choices, Self::choices);
        for (role, names) in [
            (Role::Subject, names::SUBJECT),
            (Role::Property, names::PROPERTY),
            (Role::Popularity, names::POPULARITY),
            (Role::ExactAnswer, names::EXACT_ANSWER),
            (Role::Conversation, names::CONVERSATION),
        ] {
            self.fill(role, |search| search.first(names));
        }
        let top_level = self.keys.len();
        // A nested question brings the fields beside it, as in Label Studio's `data`.
        if let Some([outer, _]) = self.found.first(Role::Question).map(Vec::as_slice) {
            let beside = self.row.field(outer).map(Value::opened).unwrap_or_default();
            let key = |key: &str| (plain_name(key), vec![outer.clone(), key.into()]);
            self.keys.extend(beside.keys().map(key));
        }
        self.fill(Role::System, |search| search.first(names::SYSTEM));
        self.reply_and_label();
        let beside = self.keys.split_off(top_level);
        self.answers();
        self.keys.extend(beside);
        if self.options.finds_passage {
            self.fill(Role::Context, |search| search.first(names::PASSAGE));
        }
        if self.options.context_field.is_none() {
            let passages = names::PASSAGE.split(' ').filter_map(|it| self.first(it));
            self.found.unused_passages = passages.collect();
        }
    }

    fn reply_and_label(&mut self) {
        self.fill(Role::Reply, |search| search.first(names::REPLY));
        self.fill(Role::Label, |search| search.first(names::LABEL[0]));
        self.fill(Role::Spans, |search| {
            (search.first(names::SPANS[0])).or_else(|| search.holding(Kind::Marks, names::SPANS[1]))
        });
        // Beside options, `label` is the right one's number.
        let is_open = self.is_open(Role::Label) && !self.found.has(Role::Choices);
        let verdict = (self.holding(Kind::Verdict, names::LABEL[1])).filter(|_| is_open);
        let is_judged = self.found.has(Role::Label) || self.found.has(Role::Spans);
        if is_judged || verdict.is_some() {
            self.fill(Role::Reply, Self::output);
            if self.is_open(Role::Reply) {
                self.fill(Role::Reply, |search| search.first(names::BARE_ANSWER));
                let is_reply = self.found.has(Role::Reply);
                self.fill(Role::Label, |_| verdict.clone().filter(|_| is_reply));
            }
        }
        if self.found.has(Role::Spans) {
            self.fill(Role::Reply, |search| search.first("text"));
        }
        if !self.options.wrong_labels.is_empty() {
            self.fill(Role::Label, |_| verdict);
        }
    }

    fn answers(&mut self) {
        let (row, [usual, other]) = (self.row, names::ANSWER);
        if self.is_open(Role::Answer) {
            self.fill(Role::Answer, |it| it.free(top_level(row, usual)));
            if self.found.has(Role::Choices) {
                self.fill(Role::Answer, |it| it.first(names::ANSWER_KEY));
            }
            self.fill(Role::Answer, |it| it.free(top_level(row, other)));
            self.fill(Role::Answer, |it| it.free(nested(row, usual)));
            self.found[Role::Alias] = self.free(top_level(row, names::ALIASES));
            if !self.found.has(Role::Answer) {
                let mut numbered = self.numbered("answer").into_iter();
                self.found[Role::Answer].extend(numbered.next());
                self.found[Role::Alias].extend(numbered);
            }
            if self.found.has(Role::Reply) || !self.options.for_scoring {
                let outputs = top_level(row, names::ANSWER_OR_REPLY);
                self.fill(Role::Answer, |it| it.free(outputs));
            }
            self.fill(Role::Reply, Self::output);
            self.doubt_bare_answer();
        }
        self.fill(Role::Reply, Self::output);
        if !self.found.has(Role::Answer) {
            self.fill(Role::Label, |search| search.first(names::LABEL[1]));
        }
    }

    /// In a log without another reply, `answer` may be the model's.
    fn doubt_bare_answer(&mut self) {
        let answer = self.found.bare_answer().map(|path| path.join("."));
        let Some(answer) = answer.filter(|_| self.is_open(Role::Reply)) else {
            return;
        };
        let others = self.free(top_level(self.row, names::GOLD_ONLY));
        self.found[Role::Answer].extend(others);
        let is_open = self.is_open(Role::Label) && !self.found.has(Role::Choices);
        let mut verdicts = self.row.keys().filter(|_| is_open);
        let verdict = verdicts.find(|key| self.evidence.kind(key) == Some(Kind::Verdict));
        let label = verdict.map(|key| format!(" {}", flag("label", key)));
        let author = self.first(names::AUTHOR).map(|path| path.join("."));
        if let Some(sign) = verdict.map(String::from).or(author) {
            let reply = flag("reply", &answer) + &label.unwrap_or_default();
            let (sign, name, gold) = (quoted(&sign), quoted(&answer), flag("answer", &answer));
            self.found.doubt.get_or_insert(format!(
                "beside {sign}, {name} may be a model's reply; if it is, pass {reply}, and if it is the gold answer, pass {gold}"
            ));
        }
    }

    /// Only a conversation holds two things, its question and its last message.
    fn shared_field(&self) -> Option<String> {
        let chosen = Vec::from_iter(self.found.used());
        let mut pairs = (0..chosen.len()).flat_map(|at| (0..at).map(move |before| (before, at)));
        pairs.find_map(|(first, second)| {
            let ((one, a), (other, b)) = (chosen[first], chosen[second]);
            let is_chat =
                one == Role::Question && (a != b || matches!(other, Role::Answer | Role::Reply));
            let (one, other) = (self.options.word(one), self.options.word(other));
            let name = quoted(&a.join("."));
            (overlap(a, b) && !is_chat).then(|| {
                format!(
                    "--{one}-field and --{other}-field both name {name}; give each its own field"
                )
            })
        })
    }

    fn texts(&mut self, others: Vec<FieldPath>) {
        let tokens = (others.iter().find(|path| plain_name(&path[0]) == "tokens")).cloned();
        self.found[Role::Other] = others;
        self.fill(Role::Answer, |search| search.first(names::TEXT_LABEL));
        self.fill(Role::Question, |search| {
            let text = search.first(names::TEXT[0]).or(tokens);
            text.or_else(|| search.first(names::TEXT[1]))
        });
    }

    /// Whether the role is unfilled, and the user has said nothing of it.
    fn is_open(&self, role: Role) -> bool {
        self.options.field(role).is_none() && !self.found.has(role)
    }

    fn fill<P: IntoIterator<Item = FieldPath>>(
        &mut self,
        role: Role,
        find: impl FnOnce(&Self) -> P,
    ) {
        if self.is_open(role) {
            self.found[role] = find(self).into_iter().collect();
        }
    }

    /// The fields that have no role, hold none that has, and lie in none but the question's.
    fn free(&self, mut paths: Vec<FieldPath>) -> Vec<FieldPath> {
        let takes = |(role, used): (Role, &FieldPath), path: &FieldPath| {
            overlap(used, path) && (role != Role::Question || path.len() <= used.len())
        };
        paths.retain(|path| !self.found.used().any(|used| takes(used, path)));
        paths
    }

    /// The free field whose name comes first in the list.
    fn first(&self, names: &str) -> Option<FieldPath> {
        names.split_whitespace().find_map(|name| {
            let (_, path) = self.keys.iter().find(|(plain, _)| plain == name)?;
            self.free(vec![path.clone()]).pop()
        })
    }

    fn holding(&self, kind: Kind, names: &str) -> Option<FieldPath> {
        let mut found = names.split(' ').filter_map(|name| self.first(name));
        found.find(|path| self.evidence.kind(&path.join(".")) == Some(kind))
    }

    fn output(&self) -> Option<FieldPath> {
        let outer = self.first(names::ANSWER_OR_REPLY)?;
        let inner = nested(self.row, names::OUTPUT_PARTS).into_iter();
        inner.rev().find(|path| path[0] == outer[0]).or(Some(outer))
    }

    fn question_fields(&self) -> Vec<FieldPath> {
        let (row, [usual, other]) = (self.row, names::QUESTION);
        let mut found = self.free(top_level(row, usual));
        if found.is_empty() {
            let (mut outer, inner) = (top_level(row, other), nested(row, usual));
            outer.retain(|outer| !inner.iter().any(|inner| overlap(outer, inner)));
            found = self.free([outer, inner].concat());
        }
        if found.is_empty() {
            found = self.free(nested(row, other));
        }
        // `--answer-field messages` takes the gold answer from the conversation that asks.
        if found.is_empty() {
            found = top_level(row, other);
            let last = [Role::Answer, Role::Reply];
            found.retain(|path| last.iter().any(|&role| self.found[role].contains(path)));
        }
        found
    }

    fn choices(&self) -> Vec<FieldPath> {
        let beside_question = || {
            let outer = &self.found.first(Role::Question)?[0];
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
        (0..MOST_CHOICES)
            .map_while(|at| self.first(&name(at)))
            .collect()
    }

    /// `stem_0` or `stem_1` and so on, as far as they go.
    fn numbered(&self, stem: &str) -> Vec<FieldPath> {
        let field = |number: usize| self.first(&format!("{stem}{number}"));
        let numbers = (1..NUMBERED_FIELDS).map_while(field);
        field(0).into_iter().chain(numbers).collect()
    }
}

fn overlap(a: &FieldPath, b: &FieldPath) -> bool {
    a.iter().zip(b).all(|(a, b)| a.eq_ignore_ascii_case(b))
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
        let within = |inner| [vec![outer.to_string()], inner].concat();
        paths.extend(top_level(&value.opened(), names).into_iter().map(within));
        let is_flat = (outer.rsplit_once('.')).is_some_and(|(_, inner)| is_among(inner, names));
        paths.extend(is_flat.then(|| within(Vec::new())));
    }
    paths.truncate(MAX_CANDIDATES);
    paths
}
