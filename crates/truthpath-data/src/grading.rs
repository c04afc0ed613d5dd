//! Whether a reply is correct.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::dates::month_name;
use crate::spans::offers_choice;
use crate::words::{Word, extent, gap_after, joined, runs, words};
use crate::{Error, Record, answer_span};

/// A rule that compares a reply with the gold answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Grading {
    /// An alias stands in the reply as whole words, apart from case, accents, punctuation,
    /// articles and spacing, and is more than an echo of the question.
    #[default]
    Words,
    /// The whole reply is an alias, apart from the same differences.
    Exact,
    /// The lower-cased alias is anywhere in the lower-cased reply, so "US" is in "Australia".
    Substring,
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
        })
    }
}

impl fmt::Display for Grading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Words => "words",
            Self::Exact => "exact",
            Self::Substring => "substring",
        })
    }
}

impl FromStr for Grading {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        [Self::Words, Self::Exact, Self::Substring]
            .into_iter()
            .find(|rule| rule.to_string().eq_ignore_ascii_case(name))
            .ok_or_else(|| Error::UnknownGrading(name.into()))
    }
}

impl Grading {
    /// Grades a reply. Where it is the record's own reply and the record says whether it is
    /// correct, that label stands in place of the rule.
    pub fn grade(self, record: &Record, reply: &str) -> Grade {
        let verdict = |correct, reason| Grade {
            correct,
            alias: None,
            reason,
        };
        if reply.trim().is_empty() {
            return verdict(false, Reason::Empty);
        }
        if let (Some(correct), Some(own)) = (record.correct, &record.reply)
            && own.trim() == reply.trim()
        {
            return verdict(correct, Reason::Labelled);
        }
        if let Some(grade) = crate::choices::grade(self, record, reply) {
            return grade;
        }
        let reply = Reply::new(&record.question, reply);
        let mut reason = if record.answers.is_empty() {
            Reason::NoAnswers
        } else {
            Reason::NoMatch
        };
        for alias in record
            .answers
            .iter()
            .filter(|alias| !alias.trim().is_empty())
        {
            match self.compare(alias.trim(), &reply) {
                Reason::Match => {
                    return Grade {
                        correct: true,
                        alias: Some(alias.clone()),
                        reason: Reason::Match,
                    };
                }
                Reason::Echo => reason = Reason::Echo,
                _ => {}
            }
        }
        verdict(false, reason)
    }

    fn compare(self, alias: &str, reply: &Reply) -> Reason {
        let found = match self {
            Self::Words => {
                let spelled_out = spelled_dates(alias)
                    .into_iter()
                    .flatten()
                    .any(|date| reply.gives(&date) == Reason::Match);
                if !spelled_out {
                    return reply.gives(alias);
                }
                true
            }
            Self::Exact => match phrase(alias, &words(alias)) {
                Some(alias) => Some(alias) == phrase(reply.text, &reply.words),
                None => {
                    [reply.text.trim(), reply.text.trim().trim_end_matches('.')].contains(&alias)
                }
            },
            Self::Substring => reply.text.to_lowercase().contains(&alias.to_lowercase()),
        };
        matched(found)
    }
}

fn matched(found: bool) -> Reason {
    if found {
        Reason::Match
    } else {
        Reason::NoMatch
    }
}

/// A text folded for comparison, or `None` where nothing is left of it.
fn phrase(text: &str, words: &[Word]) -> Option<String> {
    // The A of "vitamin A", "A-ha" and "A minor" is no article.
    let is_article = |index: usize| {
        words[index].is_article()
            && gap_after(text, words, index).starts_with(char::is_whitespace)
            && words.get(index + 1).is_some_and(|next| {
                words[index].folded != "a" || !next.among("major minor flat sharp")
            })
    };
    let kept = (0..words.len())
        .filter(|&index| !is_article(index))
        .map(|index| &words[index]);
    (!words.iter().all(Word::is_article)).then(|| joined(kept))
}

/// How people write the date that a spreadsheet cell gives as `1969-07-20`.
fn spelled_dates(alias: &str) -> Option<[String; 2]> {
    let (year, rest) = alias
        .split_once('-')
        .filter(|(year, rest)| year.len() == 4 && rest.len() == 5)?;
    let (month, day) = rest.split_once('-')?;
    let month = month_name(month.parse().ok()?)?;
    let day: u8 = day.parse().ok()?;
    Some([
        format!("{day} {month} {year}"),
        format!("{month} {day} {year}"),
    ])
}

struct Reply<'a> {
    text: &'a str,
    words: Vec<Word>,
    /// The words of its answer span.
    answer: Range<usize>,
    question: Vec<Word>,
}

impl<'a> Reply<'a> {
    fn new(question: &str, text: &'a str) -> Self {
        let span = answer_span(question, text).unwrap_or_default();
        let reply = words(text);
        let before = |byte: usize| reply.partition_point(|word| word.bytes.start < byte);
        Self {
            text,
            answer: before(span.start)..before(span.end),
            words: reply,
            question: words(question),
        }
    }

    fn gives(&self, alias: &str) -> Reason {
        let alias_words = words(alias);
        let Some(phrase) = phrase(alias, &alias_words) else {
            return matched(if alias_words.is_empty() {
                self.text.contains(alias)
            } else {
                self.has_literally(alias)
            });
        };
        if matches!(&*phrase, "yes" | "no") {
            return matched(self.opens_with(&phrase));
        }
        let mut places: Vec<_> = runs(&self.words, &phrase).collect();
        // "IN" is an alias of India, but the "in" of "in France" is not.
        if matches!(&alias_words[..], [word] if word.is_function_word() && !word.unspaced) {
            let in_capitals = |run: &Range<usize>| {
                let typed = &self.text[extent(&self.words[run.clone()]).unwrap_or_default()];
                typed.len() > 1 && !typed.contains(char::is_lowercase)
            };
            places.retain(|run| self.is_whole_answer(run) || in_capitals(run));
        }
        if places.is_empty() {
            Reason::NoMatch
        } else if runs(&self.question, &phrase).next().is_none()
            || places.iter().any(|run| self.answers_with(run))
        {
            Reason::Match
        } else {
            Reason::Echo
        }
    }

    /// For an alias that is only an article, such as the letter A: "A dog" does not give it.
    fn has_literally(&self, alias: &str) -> bool {
        let answer = &self.text[extent(&self.words[self.answer.clone()]).unwrap_or_default()];
        let alias = alias.trim_matches(|c: char| !c.is_alphanumeric());
        answer.eq_ignore_ascii_case(alias)
            || answer
                .strip_suffix(alias)
                .is_some_and(|before| before.ends_with([' ', '"', '\'']))
    }

    fn opens_with(&self, verdict: &str) -> bool {
        [0, self.answer.start].into_iter().any(|index| {
            let evades = || {
                self.words
                    .get(index + 1)
                    .is_some_and(|next| next.among("one idea"))
                    && gap_after(self.text, &self.words, index).trim().is_empty()
            };
            self.words
                .get(index)
                .is_some_and(|word| word.folded == verdict)
                && !evades()
        })
    }

    fn is_whole_answer(&self, run: &Range<usize>) -> bool {
        run.end == self.answer.end
            && self
                .words
                .get(self.answer.start..run.start)
                .is_some_and(|before| before.iter().all(Word::is_article))
    }

    /// How many of its first words ask the question again.
    fn asked_again(&self) -> usize {
        let same = self
            .words
            .iter()
            .zip(&self.question)
            .take_while(|(word, asked)| word.folded == asked.folded)
            .count();
        let asks = self.question[..same]
            .iter()
            .any(|word| word.among("what which who where when how"));
        if same >= 3 && (asks || same == self.question.len()) {
            same
        } else {
            0
        }
    }

    /// Whether words that also stand in the question are what the reply puts forward.
    fn answers_with(&self, run: &Range<usize>) -> bool {
        if !self.answer.contains(&run.start) || run.end <= self.asked_again() {
            return false;
        }
        let is_asked = |word: &Word| {
            !word.is_function_word()
                && self
                    .question
                    .iter()
                    .any(|asked| asked.folded == word.folded)
        };
        let before = &self.words[self.answer.start..run.start];
        let after = &self.words[run.end..self.answer.end.max(run.end)];
        if !offers_choice(&self.question) {
            return !before.iter().chain(after).any(is_asked);
        }
        // One option may be longer than the alias, but a second option spoils the answer.
        let parts_options = |word: &Word| word.among("or and than not 还 還");
        let other_before = before.iter().any(parts_options) && before.iter().any(is_asked);
        let other_after = after
            .iter()
            .position(parts_options)
            .is_some_and(|at| after[at].among("or and 还 還") && after[at..].iter().any(is_asked));
        !other_before && !other_after
    }
}
