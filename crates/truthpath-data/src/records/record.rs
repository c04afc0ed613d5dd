//! One row as a record.

use std::borrow::Cow;
use std::collections::HashSet;

use sha2::{Digest, Sha256};

use super::choices::{self, AnswerKeys};
use super::conversation::{self, Conversation};
use super::labels::Labels;
use super::marks::{self, Units};
use super::popularity::Popularity;
use super::{cells, passage};
use crate::dataset::drop_repeats;
use crate::error::{Place, quoted};
use crate::fields::Fields;
use crate::options::{ReadOptions, Role};
use crate::record::{Message, Record};
use crate::roles::{Fault, FieldPath, Layout, MAX_CANDIDATES, flag, label_text, missing};
use crate::rows::{Value, clean};

/// A conversation, after its field.
type Chat<'a> = (&'a FieldPath, Conversation);

/// What the rows so far have shown of whole columns.
#[derive(Default)]
pub(super) struct Columns {
    pub popularity: Popularity,
    pub answer_keys: AnswerKeys,
    pub labels: Labels,
    pub units: Units,
    pub is_passage_named: bool,
}

pub(super) struct Row<'a> {
    pub row: &'a Value,
    pub layout: &'a Layout,
    pub place: Place,
    pub options: &'a ReadOptions,
    pub fields: &'a mut Fields,
    pub columns: &'a mut Columns,
}

impl<'a> Row<'a> {
    /// The record that will get this index. It may have no gold answer.
    pub fn record(&mut self, id: String, index: usize) -> Result<Record, Fault> {
        let (row, layout, options) = (self.row, self.layout, self.options);
        let (question, conversation) = self.question()?;
        // An id or a system prompt may be in some rows only.
        let roles = [
            Role::Context,
            Role::Reply,
            Role::Choices,
            Role::Label,
            Role::Spans,
        ];
        for &role in &roles[..if options.for_scoring { 3 } else { 5 }] {
            if options.chosen(role).is_some() && self.value(role).is_none() {
                return Err(missing(role, options, row).into());
            }
        }
        let text = |role| layout.value(role, row)?.text();
        let mut record = Record::new(id, question, Vec::new());
        (record.subject, record.property) = (text(Role::Subject), text(Role::Property));
        record.exact_answer = text(Role::ExactAnswer);
        record.others = super::text::others(row, options, super::text::json);
        record.context = self.value(Role::Context).map(|it| passage::read(&it));
        self.converse(&mut record, conversation)?;
        match self.judge(&mut record) {
            Err(_) if options.for_scoring => (record.correct, record.spans) = (None, None),
            judged => judged?,
        }
        let choices = choices::read(row, &layout[Role::Choices])?;
        if let Some(choices) = &choices {
            record.choices = choices.texts.clone();
            self.report("choices", Role::Choices);
        }
        let passage = self.unused_passage();
        if options.for_scoring {
            // With no other reply, one of two answers that disagree may be the model's.
            let is_open = record.reply.is_none() && options.reply_field.is_none();
            return match (is_open && layout.bare_answer().is_some()).then(|| self.answers()) {
                Some(Err(Fault::Ambiguous(readings))) => Err(Fault::Ambiguous(readings)),
                _ => Ok(record),
            };
        }

        record.answers = match self.answers() {
            // Whoever can do without answers should not have to choose between them.
            Err(Fault::Ambiguous(_)) if options.answers_optional => Vec::new(),
            answers => answers?,
        };
        if let Some(passage) = passage {
            // A Parquet file's passage is not read, so there the answers stand in for it.
            let text = passage.map_or_else(|| record.answers.join("\n"), |it| passage::read(&it));
            let bytes = Sha256::digest(text).into_iter().take(8);
            record.unused_passage = bytes.fold(0, |number, byte| number << 8 | u64::from(byte));
        }
        if self.is_unanswered(&record) {
            return Ok(record);
        }
        if let Some(popularity) = self.value(Role::Popularity) {
            record.popularity = self.columns.popularity.read(&popularity, index)?;
        }
        if let Some(choices) = choices.filter(|_| !record.answers.is_empty()) {
            let is_number = matches!(self.value(Role::Answer).as_deref(), Some(Value::Number(_)));
            (self.columns.answer_keys).read(&choices, &record.answers, is_number, index);
        }
        Ok(record)
    }

    fn value(&self, role: Role) -> Option<Cow<'a, Value>> {
        self.layout.value(role, self.row)
    }

    /// The values of all the candidates for a role.
    fn values(&self, role: Role) -> Result<Vec<Cow<'a, Value>>, Fault> {
        let paths = &self.layout[role];
        if paths.len() >= MAX_CANDIDATES && role != Role::Alias {
            return Err(self.ambiguous(role));
        }
        if let Some(index) = (1..paths.len()).find(|&at| paths[..at].contains(&paths[at])) {
            let (name, role) = (quoted(&paths[index].join(".")), self.options.word(role));
            return Err(Fault::Ambiguous(format!(
                "two fields are named {name}; rename the one that is not the {role}"
            )));
        }
        Ok(paths.iter().filter_map(|path| self.row.at(path)).collect())
    }

    fn ambiguous(&self, role: Role) -> Fault {
        Fault::Ambiguous(self.layout.ambiguous(role, self.options))
    }

    fn report(&mut self, title: &'static str, role: Role) {
        (self.layout[role].iter()).for_each(|path| self.fields.add(title, path));
    }

    /// The question, and the conversation that holds it, with its field.
    fn question(&self) -> Result<(String, Option<Chat<'a>>), Fault> {
        if self.values(Role::Question)?.is_empty() {
            return Err(missing(Role::Question, self.options, self.row).into());
        }
        let asked = |chat: &Conversation| match chat.asked.last() {
            Some(last) if last.role == "user" => {
                Ok(Some(clean(&last.content)).filter(|it| !it.is_empty()))
            }
            _ => Err("the conversation has no message by the user".to_owned()),
        };
        let (mut chosen, mut chat) = (None, None);
        for path in &self.layout[Role::Question] {
            let value = self.row.at(path).unwrap_or_default();
            let question = match conversation::read(&value)? {
                Some(found) => asked(&chat.insert((path, found)).1)?,
                None => cells::question(&value, self.options.question_field.is_some())?,
            };
            if question.is_some() && chosen.is_some() && question != chosen {
                return Err(self.ambiguous(Role::Question));
            }
            chosen = chosen.or(question);
        }
        let shares = |role: &Role| self.layout.first(*role) == self.layout.first(Role::Question);
        let shared = [Role::Answer, Role::Reply].into_iter().find(shares);
        if let Some(role) = shared.filter(|_| chat.is_none()) {
            let word = self.options.word(role);
            let problem = format!("--{word}-field names the question's field; give each its own");
            return Err(Fault::Ambiguous(problem));
        }
        let beside = || {
            let found = conversation::read(&*self.value(Role::Conversation)?).ok()??;
            (asked(&found).ok()? == chosen)
                .then_some((self.layout.first(Role::Conversation)?, found))
        };
        let chat = chat.or_else(beside);
        let question = chosen.ok_or_else(|| "the question is empty".to_owned())?;
        Ok((question, chat))
    }

    /// Gives the record its messages, and the reply that ends them.
    fn converse(&mut self, record: &mut Record, chat: Option<Chat<'a>>) -> Result<(), Fault> {
        let layout = self.layout;
        let (path, mut chat) = chat.map_or_else(Default::default, |(at, chat)| (Some(at), chat));
        if let Some(path) = path {
            self.fields.add("conversation", path);
            if !layout[Role::Answer].contains(path) && self.options.reply_field.is_none() {
                record.reply = chat.reply.inspect(|_| self.fields.add("reply", path));
            }
        }
        if let Some(value) = self.value(Role::Reply) {
            let given = conversation::reply(&value)?;
            match (given.reply, &record.reply) {
                (Some(reply), Some(last)) if !reply.is_empty() && reply.trim() != last.trim() => {
                    let name = layout.name(Role::Reply);
                    let [reply, gold] = ["reply", "answer"].map(|word| flag(word, &name));
                    return Err(Fault::Ambiguous(format!(
                        "the conversation ends in one reply and {} holds another; pass {reply}, or if it is the gold answer, {gold}",
                        quoted(&name)
                    )));
                }
                (reply, None) => record.reply = reply,
                _ => {}
            }
            if !given.tool_turns.starts_with(&chat.tool_turns) {
                chat.tool_turns.extend(given.tool_turns);
            } else {
                chat.tool_turns = given.tool_turns;
            }
            chat.has_reasoning |= given.has_reasoning;
        }
        let system = self.value(Role::System).map(|it| conversation::system(&it));
        let (system, mut messages) = (system.transpose()?.flatten(), chat.asked);
        if messages.is_empty() && (system.is_some() || !chat.tool_turns.is_empty()) {
            messages.push(Message::new("user", &*record.question));
        }
        if let Some(system) = system.filter(|system| messages[0].content.trim() != system) {
            messages.insert(0, Message::new("system", system));
        }
        // A conversation is put to the model exactly as it took place.
        if let [_, .., last] = &messages[..] {
            record.question = last.content.clone();
        }
        messages.extend(chat.tool_turns);
        record.messages = messages;
        if chat.has_reasoning {
            self.fields.note("blocks of reasoning are passed over");
        }
        let mut texts = itertools::chain!(&record.reply, &record.context, [&record.question]);
        if texts.any(|text| text.contains('\u{fffd}')) {
            (self.fields).note("U+FFFD stands where a character was cut or damaged");
        }
        Ok(())
    }

    /// Reads the label and the marks, which also label the reply.
    fn judge(&mut self, record: &mut Record) -> Result<(), Fault> {
        let (options, mut typed) = (self.options, None);
        let has_reply = self.layout.has(Role::Reply) || record.reply.is_some();
        match self.value(Role::Label).map(|label| label_text(&label)) {
            Some(label) if has_reply => {
                self.report("label", Role::Label);
                typed = label;
            }
            Some(Some(_)) if options.label_field.is_some() => {
                return Err(missing(Role::Reply, options, self.row).into());
            }
            _ => {}
        }
        if let Some(label) = &typed {
            let (name, labels) = (&self.layout[Role::Label][0], &mut self.columns.labels);
            record.correct = labels.read(label, name, &options.wrong_labels)?;
        }
        if record.correct.is_some() {
            // A reply that has a label was given, even if it is null.
            record.reply.get_or_insert_default();
        }
        let marks = self.value(Role::Spans).map(|it| marks::read(&it));
        if let Some(mut marks) = marks.transpose()?.flatten() {
            let Some(reply) = &record.reply else {
                let fix = "name its field with --reply-field, or pass --spans-field none";
                return Err(format!("the row has spans, but no reply; {fix}").into());
            };
            self.report("spans", Role::Spans);
            let (labels, units) = (&mut self.columns.labels, &mut self.columns.units);
            let wrong = typed.as_ref().map_or(&options.wrong_labels[..], |_| &[]);
            marks.retain(|mark| {
                (mark.label.as_ref()).is_none_or(|it| labels.marks_wrong(it, wrong))
            });
            let spans = units.locate(&marks, reply, options.offsets, self.place)?;
            let mark = marks.pop().map(|it| it.label.unwrap_or("a span".into()));
            let own = typed.filter(|_| record.correct.is_some());
            typed = own.or(mark).or(Some("no span".into()));
            match (record.correct, spans.is_empty()) {
                (Some(true), false) => {
                    let problem = "the reply is labelled correct, and has spans";
                    return Err(format!("{problem}; remove one of the two").into());
                }
                (Some(false), true) => {}
                (_, is_clean) => (record.correct, record.spans) = (Some(is_clean), Some(spans)),
            }
        }
        if let Some((label, correct)) = typed.zip(record.correct) {
            self.fields.count_label(&label, correct);
        }
        Ok(())
    }

    /// A passage that the user did not ask for. The inner `None` is one that was not read.
    fn unused_passage(&mut self) -> Option<Option<Cow<'a, Value>>> {
        let mut all = (self.layout.unused_passages.iter()).map(|path| (path, self.row.at(path)));
        let (path, value) =
            all.find(|(_, value)| value.as_ref().is_none_or(|it| !it.is_blank()))?;
        if !std::mem::replace(&mut self.columns.is_passage_named, true) {
            self.fields.passage = Some(path.join("."));
            let (name, flag) = (quoted(&path.join(".")), flag("context", &path.join(".")));
            (self.fields).note(format!(
                "{name} looks like a passage, and the model sees it only with {flag}"
            ));
        }
        Some(value)
    }

    pub fn is_unanswered(&self, record: &Record) -> bool {
        record.answers.is_empty() && record.correct.is_none() && self.options.needs_answers()
    }

    pub fn why_unanswered(&self, record: &Record) -> String {
        let layout = self.layout;
        let roles = [Role::Answer, Role::Spans, Role::Label, Role::Reply];
        let [answer, spans, label, reply] = roles.map(|role| quoted(&layout.name(role)));
        let lack = missing(Role::Answer, self.options, self.row);
        let or_label = format!("{lack}, or the reply's label with --label-field");
        let as_gold = |role| flag("answer", &layout.name(role));
        match self.value(Role::Spans).map(|spans| spans.is_blank()) {
            _ if self.value(Role::Answer).is_some() => format!("{answer} is empty or <unk>"),
            Some(true) => format!("{spans} is empty; write [] if nothing in the reply is wrong"),
            Some(false) => format!(
                "it has no label, and {spans} holds no marks, but what `detect` scored or a tool's other results; set `correct`; {or_label}"
            ),
            _ if record.reply.is_none() || self.options.answer_field.is_some() => lack,
            _ if layout.has(Role::Label) && layout.has(Role::Reply) => format!(
                "{label} is empty, and there is no gold answer (if {reply} is one, pass {})",
                as_gold(Role::Reply)
            ),
            _ if layout.has(Role::Label) => {
                format!("{label} is empty, and there is no gold answer")
            }
            _ if layout.has(Role::Reply) => format!("{or_label}, or its marks with --spans-field"),
            _ => format!(
                "{or_label}. If the last messages are gold answers, pass {}",
                as_gold(Role::Question)
            ),
        }
    }

    /// Two answer fields agree where one lists all that the other does.
    fn answers(&self) -> Result<Vec<String>, Fault> {
        let separator = self.options.answer_separator.as_deref();
        let mut answers = Vec::new();
        for value in self.values(Role::Answer)? {
            let mut other = cells::answers(&value, separator)?;
            if other.len() > answers.len() {
                std::mem::swap(&mut other, &mut answers);
            }
            if !other.is_empty() {
                let known: HashSet<_> = answers.iter().map(|it| it.to_lowercase()).collect();
                if !other.iter().all(|it| known.contains(&it.to_lowercase())) {
                    return Err(self.ambiguous(Role::Answer));
                }
            }
        }
        for value in self.values(Role::Alias)? {
            answers.extend(cells::answers(&value, separator)?);
            drop_repeats(&mut answers);
        }
        Ok(answers)
    }
}
