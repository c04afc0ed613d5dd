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

/// The first words of the sentences that tell a model how to behave.
const INSTRUCTING: &str = "you your answer act always avoid be cite do don't help if keep never only please \
     provide reply respond say speak stay use write";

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
                     a `context`, or a system or tool message with the passage, or train a detector of your own",
                ),
            },
            _ => Ok(Cow::Borrowed(record)),
        }
    }

    /// The tokens of the record's prompt and reply, or why it cannot be scored.
    #[cfg(feature = "serve")]
    pub fn count(&self, record: &Record) -> Result<usize> {
        let record = self.grounded(record)?;
        let prompt = self.generator().prompt(&record, &record.question)?;
        let reply = (record.reply.iter())
            .map(|reply| crate::inference::reasoning::encode_reply(&self.prompter, &prompt, reply));
        let mut reply = reply.map(|reply| Ok::<_, Error>(reply?.tokens.len()));
        Ok(prompt.tokens().len() + reply.next().unwrap_or(Ok(self.settings.max_new_tokens))?)
    }
}

/// The record with all that could ground its reply as its `context`. `None` if there is nothing.
fn gathered(record: &Record) -> Option<Record> {
    static PASTED: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"(?im)(^|<)[#*\s]*(context|passages?|documents?|sources?|article)\b[ \d*]*(:|>|$)";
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
        (record.context, record.messages) = (Some(passage), messages);
        record
    })
}

/// Whether a system message holds more than instructions.
fn states_something(text: &str) -> bool {
    let states = |sentence: &str| {
        let mut words = sentence.unicode_words().map(str::to_lowercase);
        let instructs = |first: String| {
            INSTRUCTING
                .split_whitespace()
                .any(|word| first.trim_end_matches("'re") == word)
        };
        !words.next().is_none_or(instructs) && words.next().is_some()
    };
    // "Use this text: …" states what follows the colon.
    let mut all = sentences(text).into_iter().map(|bytes| &text[bytes]);
    all.any(|sentence| states(sentence) || sentence.split(": ").skip(1).any(states))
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
        assert_eq!(passage(Some(" "), &[asked]), None);
        for text in [
            "Answer from this text: The inn is 3 km away.",
            "旅馆距离这里三公里。",
            "Distance: 3",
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
