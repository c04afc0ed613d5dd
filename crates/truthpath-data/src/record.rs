//! One question, and which questions belong together.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks: `system`, `user`, `assistant` or `tool`.
    pub role: String,
    /// What is said.
    pub content: String,
    /// The tools that the assistant calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The call that a tool answers. It may be empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tool_call_id: String,
}

/// The assistant's call of a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// What the result refers to. It may be empty.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// Its arguments, usually as a JSON object.
    pub arguments: String,
}

impl Message {
    /// A turn by this speaker.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self {
            role: role.into(),
            content: content.into(),
            tool_calls: Vec::new(),
            tool_call_id: String::new(),
        }
    }
}

/// One question with its gold answers and whatever else its file says about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The file's own id, or else the row's number counted from 1.
    pub id: String,
    /// The question. In a conversation it is the user's last message.
    pub question: String,
    /// The conversation, if there is one, up to the reply. Only tool turns follow the question.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Message>,
    /// The passage that the model reads before the question. It may be empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// The options of a multiple-choice question, which are shown with the letters from A.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// Every accepted spelling of the gold answer.
    #[serde(default)]
    pub answers: Vec<String>,
    /// What the question is about, such as "South Carolina".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// What it asks of the subject, such as "capital".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub property: Option<String>,
    /// How well known the subject is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub popularity: Option<f64>,
    /// A reply that the user supplies in place of a generated one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
    /// The words of the reply that the user marked as its answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exact_answer: Option<String>,
    /// The user's verdict on `reply`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub correct: Option<bool>,
    /// The stretches of `reply` that the user marked as wrong, in characters. All the rest is right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spans: Option<Vec<Range<usize>>>,
    /// Those of [`ReadOptions::other_fields`](crate::ReadOptions::other_fields) that the row has.
    #[serde(skip)]
    pub others: serde_json::Map<String, serde_json::Value>,
    /// A hash of a passage that the row has and the model is not shown, or else 0. It keeps equal
    /// questions about different passages from being merged.
    #[serde(skip)]
    pub(crate) unused_passage: u64,
}

impl Record {
    /// A record with nothing but a question and its answers.
    pub fn new(id: impl Into<String>, question: impl Into<String>, answers: Vec<String>) -> Self {
        Self {
            id: id.into(),
            question: question.into(),
            answers,
            ..Self::default()
        }
    }

    /// The turns before the question.
    pub fn history(&self) -> &[Message] {
        &self.messages[..self.asked().unwrap_or(self.messages.len())]
    }

    /// The calls of tools and their results, between the question and the reply.
    pub fn tool_turns(&self) -> &[Message] {
        self.asked().map_or(&[], |at| &self.messages[at + 1..])
    }

    /// Which message is the question.
    pub(crate) fn asked(&self) -> Option<usize> {
        let is_tool_turn = |turn: &Message| turn.role == "tool" || !turn.tool_calls.is_empty();
        let last = self.messages.iter().rposition(|turn| !is_tool_turn(turn));
        last.filter(|&at| self.messages[at].role == "user")
    }

    /// The options as they follow the question, each on a new line: `(A) trout`.
    pub fn listed_choices(&self) -> String {
        let line = |(index, text)| format!("\n({}) {text}", letter(index));
        self.choices.iter().enumerate().map(line).collect()
    }

    /// What the model is shown besides the question, as text to hash. `None` for a plain question.
    /// Stored runs depend on these exact bytes.
    pub fn setting(&self) -> Option<String> {
        let shown = (self.history(), &self.context, &self.choices);
        let is_plain = shown.0.is_empty() && shown.1.is_none() && shown.2.is_empty();
        match self.tool_turns() {
            [] => (!is_plain).then(|| serde_json::json!(shown).to_string()),
            turns => Some(serde_json::json!([shown, turns]).to_string()),
        }
    }
}

/// One for each letter.
pub(crate) const MOST_CHOICES: usize = 26;

pub(crate) fn letter(index: usize) -> char {
    char::from(b'A' + (index % MOST_CHOICES) as u8)
}

/// The index of a letter in either case.
pub(crate) fn index_of(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [byte] if byte.is_ascii_alphabetic() => Some(usize::from(byte.to_ascii_uppercase() - b'A')),
        _ => None,
    }
}

/// Equal for texts that differ only in case, spacing, the kind of apostrophe or the closing mark.
/// Other punctuation stays: "2+2" is not "2-2".
pub(crate) fn identity(text: &str) -> String {
    let text = text.trim_end_matches(|c: char| c.is_whitespace() || "?？.。".contains(c));
    let words: Vec<_> = text.split_whitespace().collect();
    words.join(" ").to_lowercase().replace('’', "'")
}

/// A group number for each record, such that equal questions and equal subjects share a group,
/// transitively. Questions are equal if their conversations, passages and options are too.
/// Groups are numbered from 0 in order of first appearance.
pub fn fold_groups(records: &[Record]) -> Vec<usize> {
    fn root(parents: &mut [usize], mut row: usize) -> usize {
        while parents[row] != row {
            parents[row] = parents[parents[row]];
            row = parents[row];
        }
        row
    }

    let mut parents: Vec<usize> = (0..records.len()).collect();
    let mut first_rows = [HashMap::new(), HashMap::new()];
    for (row, record) in records.iter().enumerate() {
        let question = (identity(&record.question), record.setting());
        let subject = record.subject.as_ref().map(|text| (identity(text), None));
        let texts = [Some(question), subject];
        for (first_row, text) in first_rows.iter_mut().zip(texts) {
            if let Some(text) = text {
                let first = *first_row.entry(text).or_insert(row);
                let (a, b) = (root(&mut parents, first), root(&mut parents, row));
                parents[a.max(b)] = a.min(b);
            }
        }
    }
    let mut numbers = HashMap::new();
    let number = |row| {
        let next = numbers.len();
        *numbers.entry(root(&mut parents, row)).or_insert(next)
    };
    (0..records.len()).map(number).collect()
}
