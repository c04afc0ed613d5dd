//! Whether a reply is correct.

mod choices;
mod mentions;
mod notation;
mod overlap;
mod quantities;
mod reply;
mod stance;
mod values;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::reasoning::split_reasoning;
use crate::record::Record;
use crate::words::words;
use mentions::without_mentions;
use notation::{Reading, has_decimal_comma, numeric_date, plain};
use overlap::{overlaps, spaced};
use reply::Reply;
use stance::{Stance, final_answer};
use values::words_with_values;

/// A rule that compares a reply with the gold answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Grading {
    /// An alias stands in the reply as whole words, apart from case, accents, punctuation,
    /// articles and spacing, and is more than an echo of the question. Numbers and dates count by
    /// their value. An alias that the reply only cites, denies, offers among others or takes back does
    /// not count.
    #[default]
    Words,
    /// The whole reply is an alias, apart from the same differences.
    Exact,
    /// The lower-cased alias is anywhere in the lower-cased reply, so "US" is in "Australia".
    Substring,
    /// As `Words`, or the reply gives a shorter, longer or inflected form of an alias, such as
    /// "Austen" for "Jane Austen".
    Overlap,
}

/// The verdict on one reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grade {
    /// Whether the reply is correct.
    pub correct: bool,
    /// The gold alias that it gave, if it is correct by a rule.
    pub alias: Option<String>,
    /// Why.
    pub reason: Reason,
}

/// Why a reply got its [`Grade`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// It gives an alias.
    Match,
    /// It gives none.
    NoMatch,
    /// It holds an alias only where it repeats the question.
    Echo,
    /// It holds no text.
    Empty,
    /// It is the record's own reply, and the record says whether it is correct.
    Labelled,
    /// The record has no gold answer.
    NoAnswers,
    /// It holds an alias only where it denies it, offers it among others, or computes with it.
    NotAsserted,
    /// It gives another form of an alias.
    Overlap,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Match => "the reply gives a gold answer",
            Self::NoMatch => "the reply gives no gold answer",
            Self::Echo => "the reply holds a gold answer only where it repeats the question",
            Self::Empty => "the reply is empty",
            Self::Labelled => "the data labels this reply",
            Self::NoAnswers => "the question has no gold answer",
            Self::NotAsserted => {
                "the reply mentions a gold answer, but does not give it as its own"
            }
            Self::Overlap => "the reply gives another form of a gold answer",
        })
    }
}

impl fmt::Display for Grading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Grading {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        [Self::Words, Self::Overlap, Self::Exact, Self::Substring]
            .into_iter()
            .find(|rule| rule.to_string().eq_ignore_ascii_case(name))
            .ok_or_else(|| Error::UnknownGrading(name.into()))
    }
}

impl Grading {
    /// The version of the rules that [`grade`](Self::grade) applies.
    pub const VERSION: u32 = 3;

    /// Grades a reply, without its reasoning block. Where it is the record's own reply and the
    /// record says whether it is correct, that label stands in place of the rule.
    pub fn grade(self, record: &Record, reply: &str) -> Grade {
        let verdict = |correct, reason| Grade {
            correct,
            alias: None,
            reason,
        };
        let said = split_reasoning(reply).1.unwrap_or_default();
        if said.trim().is_empty() {
            return verdict(false, Reason::Empty);
        }
        if let (Some(correct), Some(own)) = (record.correct, &record.reply)
            && own.trim() == reply.trim()
        {
            return verdict(correct, Reason::Labelled);
        }
        // A worked solution in GSM8K's manner ends in its result.
        let aliases = record
            .answers
            .iter()
            .map(|alias| match alias.rsplit_once("####") {
                Some((_, result)) if !result.trim().is_empty() => result.trim(),
                _ => alias.trim(),
            });
        let aliases = Vec::from_iter(aliases);
        let decimal_comma = has_decimal_comma(&format!("{} {said}", record.question));
        let reading = |way: usize| Reading {
            decimal_comma,
            day_first: decimal_comma != (way % 2 == 1),
            century: if way < 2 { 20 } else { 19 },
        };
        let picked = match self {
            _ if record.choices.is_empty() => String::new(),
            Self::Exact => said.into(),
            _ if record.choices.iter().any(|it| it == said.trim()) => said.into(),
            _ => final_answer(&record.question, &plain(said, reading(0))).into(),
        };
        if let Some(grade) = choices::grade(self, record, &picked) {
            return grade;
        }
        if matches!(self, Self::Exact | Self::Substring) {
            return self.compare(record, &Reply::new(&record.question, said, words), &aliases);
        }
        let said = without_mentions(said, &aliases);
        let grade = |way: usize| {
            let mut reading = reading(way);
            let [question, said] = [&record.question, &said].map(|text| plain(text, reading));
            // A file may hold its numbers with a point, whatever its language.
            reading.decimal_comma &= way < 2;
            let aliases = Vec::from_iter(aliases.iter().map(|alias| plain(alias, reading)));
            let reply = Reply::new(&question, final_answer(&question, &said), words_with_values);
            let aliases = Vec::from_iter(aliases.iter().map(String::as_str));
            self.compare(record, &reply, &aliases)
        };
        let has_date = (aliases.iter().chain([&&*said])).any(|it| numeric_date().is_match(it));
        let first = grade(0);
        let others = (1..4).filter(|_| !first.correct && (has_date || decimal_comma));
        others.map(grade).find(|it| it.correct).unwrap_or(first)
    }

    /// `aliases` are the record's, in the notation of the reply.
    fn compare(self, record: &Record, reply: &Reply, aliases: &[&str]) -> Grade {
        let stance = Stance { reply, aliases };
        let texts = [reply.question.text, reply.words.text];
        let loose = (self == Self::Overlap).then(|| texts.map(spaced));
        let loose =
            (loose.as_ref()).map(|[asked, said]| Reply::new(asked, said, words_with_values));
        let loose = loose.as_ref().map(|reply| Stance { reply, aliases });
        let overlaps = |alias| loose.as_ref().is_some_and(|it| overlaps(it, alias));
        let compare = |alias| match self {
            Self::Exact => matched(reply.is(alias)),
            Self::Substring => matched(texts[1].to_lowercase().contains(&alias.to_lowercase())),
            _ => match stance.gives(alias) {
                Reason::NoMatch if overlaps(alias) => Reason::Overlap,
                reason => reason,
            },
        };

        let (mut reason, mut given) = match aliases {
            [] => (Reason::NoAnswers, None),
            _ => (Reason::NoMatch, None),
        };
        for (alias, typed) in aliases.iter().zip(&record.answers) {
            match compare(alias) {
                _ if alias.is_empty() => {}
                Reason::NoMatch => {}
                Reason::Match => {
                    (reason, given) = (Reason::Match, Some(typed));
                    break;
                }
                _ if given.is_some() => {}
                Reason::Overlap => (reason, given) = (Reason::Overlap, Some(typed)),
                other => reason = other,
            }
        }
        Grade {
            correct: given.is_some(),
            alias: given.cloned(),
            reason,
        }
    }
}

fn matched(found: bool) -> Reason {
    match found {
        true => Reason::Match,
        false => Reason::NoMatch,
    }
}
