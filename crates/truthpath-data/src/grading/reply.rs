//! Where a gold answer stands in a reply, as more than an echo of the question.

use std::ops::Range;

use super::{Reason, matched};
use crate::spans::{SpanRule, offers_choice};
use crate::words::{Word, extent, gap_after, joined, runs, words};

/// A text folded for comparison, or `None` where nothing is left of it.
pub(super) fn phrase(text: &str, words: &[Word]) -> Option<String> {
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

pub(super) struct Reply<'a> {
    pub text: &'a str,
    pub words: Vec<Word>,
    /// The words of its answer span.
    pub answer: Range<usize>,
    pub asked: String,
    pub question: Vec<Word>,
    /// Cuts reply, question and aliases alike.
    split: fn(&str) -> Vec<Word>,
}

impl<'a> Reply<'a> {
    pub fn new(question: &str, text: &'a str, split: fn(&str) -> Vec<Word>) -> Self {
        // The whole clause, whose echoes of the question are weighed here.
        let span = SpanRule::FirstClause
            .answer_span(question, text)
            .unwrap_or_default();
        let reply = split(text);
        let before = |byte: usize| reply.partition_point(|word| word.bytes.start < byte);
        Self {
            text,
            answer: before(span.start)..before(span.end),
            words: reply,
            asked: question.into(),
            question: split(question),
            split,
        }
    }

    pub fn gap(&self, index: usize) -> &str {
        gap_after(self.text, &self.words, index)
    }

    pub fn typed(&self, index: usize) -> &str {
        &self.text[self.words[index].bytes.clone()]
    }

    /// Whether the whole reply is the alias.
    pub fn is(&self, alias: &str) -> bool {
        match phrase(alias, &words(alias)) {
            Some(alias) => Some(alias) == phrase(self.text, &self.words),
            None => [self.text.trim(), self.text.trim().trim_end_matches('.')].contains(&alias),
        }
    }

    /// Looks for the alias in the runs of words that the reply `asserts`.
    pub fn gives(&self, alias: &str, asserts: impl Fn(&Range<usize>) -> bool) -> Reason {
        let alias_words = (self.split)(alias);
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
            return Reason::NoMatch;
        }
        places.retain(asserts);
        if places.is_empty() {
            Reason::NotAsserted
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

    pub fn opens_with(&self, verdict: &str) -> bool {
        [0, self.answer.start].into_iter().any(|index| {
            let evades = || {
                self.words.get(index + 1).is_some_and(|next| {
                    next.among("idea") || self.typed(index + 1).eq_ignore_ascii_case("one")
                }) && gap_after(self.text, &self.words, index).trim().is_empty()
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
