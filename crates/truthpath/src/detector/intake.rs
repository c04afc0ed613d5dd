//! How a detector takes a record: its passage, and its prompt. None of this needs the model's weights.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use truthpath_data::{Message, Record};
use truthpath_model::{Checkpoint, PromptStyle, Prompter};
use unicode_segmentation::UnicodeSegmentation;

use super::spans::sentences;
use crate::base::{Error, Result};
use crate::config::Extraction;
use crate::inference::Generator;

/// The openings of the sentences that tell a model how to behave, or what day it is.
static INSTRUCTING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = "(?i)^\\W*(you|your|if|when|always|never|only|please|do|don['’]t|act|adopt|answer|ask|assist|\
        assume|avoid|be|begin|behave|cite|consider|decline|ensure|explain|focus|follow|format|give|greet|help|\
        include|keep|make|maintain|offer|output|prefer|pretend|provide|refuse|remember|reply|respond|say|speak|\
        stay|summari[sz]e|talk|tell|think|translate|treat|try|use|write|(the )?(assistant|user)|\
        today['’]s date|today is|(the )?current (date|time)|knowledge cutoff)\\b";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Clone, Copy, PartialEq)]
pub enum Passages {
    Unused,
    /// Every record needs a `context`, which may be empty.
    InContext,
    /// Every record needs one, in its `context` or its messages.
    Anywhere,
}

#[derive(Clone)]
pub struct Intake {
    pub checkpoint: Checkpoint,
    pub style: PromptStyle,
    pub prompter: Arc<Prompter>,
    pub settings: Extraction,
    pub passages: Passages,
}

impl Intake {
    pub fn generator(&self) -> Generator<'_> {
        Generator {
            checkpoint: &self.checkpoint,
            prompter: &self.prompter,
            style: &self.style,
            settings: &self.settings,
        }
    }

    /// The record with its passage where the detector learnt to find it.
    pub fn grounded<'r>(&self, record: &'r Record) -> Result<Cow<'r, Record>> {
        let refuse = |reason: &str| Err(Error::Unscorable(reason.into()));
        match self.passages {
            Passages::InContext if record.context.is_none() => {
                refuse("the detector was trained with passages; give the record a `context`")
            }
            Passages::Anywhere => match gathered(record) {
                Some(record) => Ok(Cow::Owned(record)),
                None => refuse(
                    "the built-in detector checks a reply against a passage, and this row has none; give it \
                     a `context`, or open the passage with \"Context:\" in a message, or train a detector of your own",
                ),
            },
            _ => Ok(Cow::Borrowed(record)),
        }
    }

    /// The record as it was scored, and as training would take it.
    pub fn shown<'r>(&self, record: &'r Record) -> Cow<'r, Record> {
        self.grounded(record).unwrap_or(Cow::Borrowed(record))
    }

    /// The tokens of the record's prompt and reply, or why it cannot be scored.
    #[cfg(feature = "serve")]
    pub fn count(&self, record: &Record) -> Result<usize> {
        let record = self.grounded(record)?;
        let prompt = self.generator().prompt(&record, &record.question)?;
        let reply = match &record.reply {
            Some(reply) => {
                crate::inference::reasoning::encode_reply(&self.prompter, &prompt, reply)?
                    .tokens
                    .len()
            }
            None => self.settings.max_new_tokens,
        };
        Ok(prompt.tokens().len() + reply)
    }
}

/// The record with all that could ground its reply as its `context`. `None` if there is nothing.
fn gathered(record: &Record) -> Option<Record> {
    static PASTED: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = [
            r"(?im)(^|<)[#*\s]*NOUN\b[ \d*]*(:|>|$)",
            r"\b(following|provided|given)\b[^\n.]{0,20}\bNOUN\b(:|.*\n)\s*\S",
            r"\bNOUN\b[^\n.]{0,20}\bbelow\b(:|.*\n)\s*\S",
        ];
        let pattern = &pattern
            .join("|")
            .replace("NOUN", "(context|passages?|documents?|sources?|article)");
        Regex::new(pattern).expect("the pattern is valid")
    });
    let is_passage = |turn: &&Message| match &*turn.role {
        "tool" => true,
        "system" | "developer" => states_something(&turn.content),
        _ => false,
    };
    let turns = record
        .messages
        .iter()
        .filter(is_passage)
        .map(|turn| &turn.content);
    let parts = record.context.iter().chain(turns).map(|text| text.trim());
    let passage = Vec::from_iter(parts.filter(|text| !text.is_empty())).join("\n\n");
    let is_talk = |turn: &&Message| {
        ["user", "assistant"].contains(&&*turn.role) && !turn.content.trim().is_empty()
    };
    let talk = record.history().iter().filter(is_talk);
    let mut messages = Vec::from_iter(talk.map(|turn| Message::new(&turn.role, &turn.content)));
    messages.push(Message::new("user", &record.question));
    let is_pasted = |turn: &Message| turn.role == "user" && PASTED.is_match(&turn.content);
    (!passage.is_empty() || messages.iter().any(is_pasted)).then(|| {
        let mut record = record.clone();
        // The question alone is no conversation.
        if messages.len() == 1 {
            messages.clear();
        }
        (record.context, record.messages) = (Some(passage), messages);
        record
    })
}

/// Whether a system message holds more than instructions.
fn states_something(text: &str) -> bool {
    // "You can return it within 30 days" is a fact, and "You answer in 30 words" is none.
    static FIGURE: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let manner = r"(?i)\b(you are|you['’]re|answer|repl|respon|word|sentence|paragraph|say)";
        [r"(?i)^\W*(you|your|if|when)\b.*\d", manner]
            .map(|it| Regex::new(it).expect("the pattern is valid"))
    });
    let states = |sentence: &str| {
        let is_fact = FIGURE[0].is_match(sentence) && !FIGURE[1].is_match(sentence);
        (is_fact || !INSTRUCTING.is_match(sentence)) && sentence.unicode_words().nth(1).is_some()
    };
    // "Use this text: …" states what follows the colon, unless that is a bare date.
    let is_worded = |rest: &&str| rest.contains(char::is_alphabetic);
    let mut all = sentences(text).into_iter().map(|bytes| &text[bytes]);
    all.any(|sentence| {
        states(sentence) || sentence.split(": ").skip(1).filter(is_worded).any(states)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passage(context: Option<&str>, turns: &[(&str, &str)]) -> Option<String> {
        let asked = turns.iter().rfind(|turn| turn.0 == "user").unwrap();
        let mut record = Record::new("", asked.1, Vec::new());
        record.context = context.map(Into::into);
        record.messages = turns
            .iter()
            .map(|&(role, text)| Message::new(role, text))
            .collect();
        let found = gathered(&record)?;
        assert!(found.messages.iter().all(|turn| turn.role == "user"));
        found.context
    }

    #[test]
    fn a_passage_is_found_in_fields_and_messages_and_instructions_are_none() {
        let (asked, manners) = (
            ("user", "How far?"),
            (
                "system",
                "You are a helpful guide. Be brief, and never guess.",
            ),
        );
        assert_eq!(passage(None, &[manners, asked]), None);
        for text in [
            "You are a tutor. Explain things simply. Format answers in Markdown.",
            "You're a pirate of 30. Today's date is 2026-12-31. You answer in 20 words.",
            "Knowledge cutoff: 2024-06\nCurrent date: 2026-12-31\nThe assistant is kind.",
        ] {
            assert_eq!(passage(None, &[("system", text), asked]), None, "{text}");
        }
        for text in [
            "Answer based only on the following context:\nIt is 3 km.\n\nQuestion: How far?",
            "Context information is below.\n---\nIt is 3 km.\n---\nHow far?",
        ] {
            assert_eq!(passage(None, &[("user", text)]).unwrap(), "");
        }
        assert_eq!(passage(Some(" "), &[asked]), None);
        for text in [
            "Answer from this text: The inn is 3 km away.",
            "旅馆距离这里三公里。",
            "Distance: 3",
            "You can return items within 30 days. Your order ships today.",
        ] {
            assert_eq!(passage(None, &[("system", text), asked]).unwrap(), text);
        }
        assert_eq!(
            passage(Some("Map"), &[manners, asked, ("tool", "3 km")]).unwrap(),
            "Map\n\n3 km"
        );
        assert_eq!(
            passage(None, &[("user", "Context:\nIt is 3 km.\nHow far?")]).unwrap(),
            ""
        );
        assert_eq!(
            passage(None, &[("user", "In this context: how far?")]),
            None
        );
    }
}
