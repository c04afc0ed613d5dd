//! One row as a record.

use std::borrow::Cow;
use std::collections::HashSet;

use sha2::{Digest, Sha256};

use super::{Fault, Rows};
use crate::error::quoted;
use crate::read::conversation::{self, Conversation};
use crate::read::layout::{self, Extra, FieldPath, Layout};
use crate::read::value::Value;
use crate::read::{cells, choices, marks, names, passage};
use crate::{Message, Record};

impl Rows<'_> {
    /// The record of a row, whose id is `number` unless it has its own.
    pub(super) fn record(&mut self, row: &Value, number: usize) -> Result<Record, Fault> {
        if !matches!(row, Value::Map(_)) {
            return Err(Fault::Bad("the row is not an object with fields".into()));
        }
        let layout = self.layout(row);
        let value = |extra| row.at(layout.extra(extra)?);
        let text = |extra| cells::text(&*value(extra)?);

        let id = text(Extra::Id).unwrap_or_else(|| number.to_string());
        let (question, conversation) = self.question(row, &layout)?;
        let mut record = Record::new(id, question, Vec::new());
        record.subject = text(Extra::Subject);
        record.property = text(Extra::Property);
        record.exact_answer = text(Extra::ExactAnswer);
        if let Some(field) = &self.options.context_field {
            let missing = || layout::missing("context", Some(field), row);
            record.context = Some(passage::read(&*value(Extra::Context).ok_or_else(missing)?)?);
        }
        self.converse(&mut record, conversation, text(Extra::System), &layout);
        self.reply_and_label(&mut record, row, &layout)?;
        if let Some(spans) = value(Extra::Spans) {
            add_marks(&mut record, &spans)?;
        }
        let options = choices::read(row, &layout.choices)?;
        if let Some(options) = &options {
            record.choices = options.texts.clone();
            for path in &layout.choices {
                self.fields.add("choices", path.join("."));
            }
        }
        if self.options.for_scoring {
            return Ok(record);
        }

        record.answers = match self.answers(row, &layout) {
            // Whoever can do without answers should not have to choose between them.
            Err(Fault::Ambiguous(_)) if self.options.answers_optional => Vec::new(),
            answers => answers?,
        };
        if self.has_unused_passage {
            record.unused_passage = unused_passage(&record, row, &layout);
        }
        if record.answers.is_empty() && record.correct.is_none() && self.needs_answers() {
            let cause = self.why_unanswered(&record, row, &layout);
            return Err(Fault::Unanswered(Box::new(record), cause));
        }
        let index = self.records.len();
        if let Some(popularity) = value(Extra::Popularity) {
            record.popularity = self.popularity.read(&popularity, index)?;
        }
        if let Some(options) = options.filter(|_| !record.answers.is_empty()) {
            let key = layout.answers.first().and_then(|path| row.at(path));
            let is_number = matches!(key.as_deref(), Some(Value::Number(_)));
            self.answer_keys
                .read(&options, &record.answers, is_number, index);
        }
        Ok(record)
    }

    /// The question, and the conversation that ends in it, with its field.
    fn question<'l>(
        &self,
        row: &Value,
        layout: &'l Layout,
    ) -> Result<(String, Option<Chat<'l>>), Fault> {
        if values("question", row, &layout.questions)?.is_empty() {
            return Err(
                layout::missing("question", self.options.question_field.as_ref(), row).into(),
            );
        }
        let (mut chosen, mut chat) = (None, None);
        for path in &layout.questions {
            let Some(value) = row.at(path) else { continue };
            let question = match conversation::read(&value)? {
                Some(found) => last_question(&chat.insert((path, found)).1),
                None => cells::question(&value)?,
            };
            match (question, &chosen) {
                (Some(question), None) => chosen = Some(question),
                (Some(question), Some(first)) if question != *first => {
                    return Err(Fault::Ambiguous(layout::ambiguous(
                        "question",
                        &layout.questions,
                    )));
                }
                _ => {}
            }
        }
        let beside = || {
            let path = layout.extra(Extra::Conversation)?;
            let found = conversation::read(&*row.at(path)?).ok()??;
            (last_question(&found) == chosen).then_some((path, found))
        };
        let chat = chat.or_else(beside);
        Ok((chosen.ok_or("the question is empty".to_owned())?, chat))
    }

    /// Gives the record its messages, and the reply that ends them.
    fn converse(
        &mut self,
        record: &mut Record,
        chat: Option<Chat>,
        system: Option<String>,
        layout: &Layout,
    ) {
        if let Some((path, conversation)) = chat {
            self.fields.add("conversation", path.join("."));
            record.messages = conversation.messages;
            let is_gold = layout.answers.iter().any(|answers| answers[0] == path[0]);
            if conversation.reply.is_some() && !is_gold && self.options.reply_field.is_none() {
                self.fields.add("reply", path.join("."));
                record.reply = conversation.reply;
            }
        }
        if let Some(system) = system {
            if record.messages.is_empty() {
                record
                    .messages
                    .push(Message::new("user", &*record.question));
            }
            if record.messages[0].content.trim() != system {
                record.messages.insert(0, Message::new("system", system));
            }
        }
        // A conversation is put to the model exactly as it took place.
        if let [_, .., last] = &record.messages[..] {
            record.question = last.content.clone();
        }
    }

    fn reply_and_label(
        &mut self,
        record: &mut Record,
        row: &Value,
        layout: &Layout,
    ) -> Result<(), Fault> {
        let field = layout.extra(Extra::Reply);
        match (
            field.and_then(|path| row.at(path)),
            layout::chosen_reply(&self.options),
        ) {
            (None, Some(name)) => return Err(layout::missing("reply", Some(name), row).into()),
            (None, None) => {}
            (Some(value), _) => match (cells::reply(&value)?, &record.reply) {
                (Some(reply), Some(last)) if !reply.is_empty() && reply.trim() != last.trim() => {
                    let name =
                        layout::as_argument(&field.map(|path| path.join(".")).unwrap_or_default());
                    return Err(Fault::Ambiguous(format!(
                        "the conversation ends in one reply and {} holds another; remove it, or pass --reply-field {name}",
                        quoted(&name)
                    )));
                }
                (reply, None) => record.reply = reply,
                _ => {}
            },
        }

        let label = layout
            .extra(Extra::Correct)
            .and_then(|path| Some((path, row.at(path)?)));
        let has_reply = field.is_some() || record.reply.is_some();
        let chosen = self
            .options
            .label_field
            .as_ref()
            .filter(|_| !self.options.for_scoring);
        let (path, label) = match (label, chosen) {
            (None, Some(name)) => return Err(layout::missing("label", Some(name), row).into()),
            (Some(label), _) if has_reply => label,
            (Some((_, label)), Some(_)) if !label.is_blank() => {
                return Err(layout::missing("reply", None, row).into());
            }
            _ => return Ok(()),
        };
        let name = path.join(".");
        let negated = path
            .last()
            .is_some_and(|key| layout::is_among(key, names::NEGATED_LABEL));
        if negated {
            self.fields
                .note(format!("true in {} marks a wrong reply", quoted(&name)));
        }
        self.fields.add("label", name);
        record.correct = match cells::text(&label).map(|text| cells::label(&text, negated)) {
            Some(Err(_)) if self.options.for_scoring => None,
            label => label.transpose()?.flatten(),
        };
        if record.correct.is_some() {
            // A reply that has a label was given, even if it is null.
            record.reply.get_or_insert_default();
        }
        Ok(())
    }

    fn why_unanswered(&self, record: &Record, row: &Value, layout: &Layout) -> String {
        if let Some(path) = layout.answers.iter().find(|path| row.at(path).is_some()) {
            return format!("{} is empty or <unk>", quoted(&path.join(".")));
        }
        if let Some(path) = layout.extra(Extra::Spans) {
            let name = quoted(&path.join("."));
            return format!("{name} is empty; write [] if nothing in the reply is wrong");
        }
        let field = self.options.answer_field.as_ref();
        let missing = layout::missing("answer", field, row);
        match (
            &record.reply,
            layout.extra(Extra::Reply),
            layout.extra(Extra::Correct),
        ) {
            (Some(_), _, Some(label)) if field.is_none() => {
                format!(
                    "{} is empty, and there is no gold answer",
                    quoted(&label.join("."))
                )
            }
            (Some(_), None, _) if field.is_none() => format!(
                "{missing}, or the reply's label with --label-field. If the last messages are gold answers, pass --answer-field {}",
                layout::as_argument(&layout.questions[0].join("."))
            ),
            (Some(_), ..) if field.is_none() => {
                format!("{missing}, or the reply's label with --label-field")
            }
            _ => missing,
        }
    }

    /// Two answer fields agree where one lists all that the other does.
    fn answers(&self, row: &Value, layout: &Layout) -> Result<Vec<String>, Fault> {
        let separator = self.options.answer_separator.as_deref();
        let mut answers = Vec::new();
        for value in values("answer", row, &layout.answers)? {
            let mut other = cells::answers(&value, separator)?;
            if other.len() > answers.len() {
                std::mem::swap(&mut other, &mut answers);
            }
            if !other.is_empty() {
                let known: HashSet<_> =
                    answers.iter().map(|answer| answer.to_lowercase()).collect();
                if !other
                    .iter()
                    .all(|answer| known.contains(&answer.to_lowercase()))
                {
                    return Err(Fault::Ambiguous(layout::ambiguous(
                        "answer",
                        &layout.answers,
                    )));
                }
            }
        }
        for value in values("answer", row, &layout.aliases)? {
            answers.extend(cells::answers(&value, separator)?);
            crate::dataset::drop_repeats(&mut answers);
        }
        Ok(answers)
    }
}

/// The marks also label the reply.
fn add_marks(record: &mut Record, spans: &Value) -> Result<(), String> {
    let Some(marks) = marks::read(spans, record.reply.as_deref().unwrap_or_default())? else {
        return Ok(());
    };
    match (record.correct, marks.is_empty()) {
        _ if record.reply.is_none() => {
            return Err(
                "the row has spans, but no reply; name its field with --reply-field".into(),
            );
        }
        (Some(true), false) => {
            return Err(
                "the reply is labelled correct, and has spans; remove one of the two".into(),
            );
        }
        (Some(false), true) => {}
        (_, is_clean) => (record.correct, record.spans) = (Some(is_clean), Some(marks)),
    }
    Ok(())
}

/// The values of the candidates for one role.
fn values<'a>(
    role: &str,
    row: &'a Value,
    paths: &[FieldPath],
) -> Result<Vec<Cow<'a, Value>>, Fault> {
    if paths.len() >= layout::MAX_CANDIDATES {
        return Err(Fault::Ambiguous(layout::ambiguous(role, paths)));
    }
    if let Some(index) = (1..paths.len()).find(|&index| paths[..index].contains(&paths[index])) {
        let name = quoted(&paths[index].join("."));
        return Err(Fault::Ambiguous(format!(
            "two fields are named {name}; rename the one that is not the {role}"
        )));
    }
    Ok(paths.iter().filter_map(|path| row.at(path)).collect())
}

/// A conversation, after its field.
type Chat<'a> = (&'a FieldPath, Conversation);

fn last_question(conversation: &Conversation) -> Option<String> {
    Some(cells::clean(&conversation.messages.last()?.content)).filter(|text| !text.is_empty())
}

/// A Parquet file's passage is not read, so there the answers stand in for it.
fn unused_passage(record: &Record, row: &Value, layout: &Layout) -> u64 {
    let text = match layout.unused_passage.as_ref().and_then(|path| row.at(path)) {
        Some(value) => passage::read(&value).unwrap_or_else(|_| format!("{value:?}")),
        None => record.answers.join("\n"),
    };
    let hash = Sha256::digest(text);
    hash[..8]
        .iter()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}
