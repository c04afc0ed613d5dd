//! Where a gold answer stands in a reply, as more than an echo of the question.

use std::ops::Range;

use super::{Reason, matched};
use crate::spans::{SpanRule, offers_choice};
use crate::words::{Word, Words, extent, joined, runs, words};

/// A text folded for comparison, or `None` where nothing is left of it.
pub(super) fn phrase(words: &Words) -> Option<String> {
    // The A of "vitamin A", "A-ha" and "A minor" is no article.
    let is_article = |at: usize| {
        let is_key = words.is(at, "a") && words.is(at + 1, "major minor flat sharp");
        let is_apart = at + 1 < words.len() && words.gap(at).starts_with(char::is_whitespace);
        words[at].is_article() && is_apart && !is_key
    };
    let kept = (0..words.len()).filter(|&at| !is_article(at));
    (!words.iter().all(Word::is_article)).then(|| joined(kept.map(|at| &words[at])))
}

pub(super) struct Reply<'a> {
    pub words: Words<'a>,
    /// The words of its answer span.
    pub answer: Range<usize>,
    pub question: Words<'a>,
    /// Cuts reply, question and aliases alike.
    split: fn(&str) -> Words,
}

impl<'a> Reply<'a> {
    pub fn new(question: &'a str, text: &'a str, split: fn(&str) -> Words) -> Self {
        // The whole clause, whose echoes of the question are weighed here.
        let span = SpanRule::FirstClause.answer_span(question, text);
        let (span, words) = (span.unwrap_or_default(), split(text));
        let before = |byte: usize| words.partition_point(|word| word.bytes.start < byte);
        Self {
            answer: before(span.start)..before(span.end),
            words,
            question: split(question),
            split,
        }
    }

    fn typed(&self, run: &Range<usize>) -> &str {
        &self.words.text[extent(&self.words[run.clone()]).unwrap_or_default()]
    }

    pub fn is_asked(&self, word: &Word) -> bool {
        self.question.iter().any(|it| it.folded == word.folded)
    }

    /// Whether the whole reply is the alias.
    pub fn is(&self, alias: &str) -> bool {
        let text = self.words.text.trim();
        match phrase(&words(alias)) {
            Some(alias) => Some(alias) == phrase(&self.words),
            None => [text, text.trim_end_matches('.')].contains(&alias),
        }
    }

    /// Looks for the alias in the runs of words that the reply `asserts`.
    pub fn gives(&self, alias: &str, asserts: impl Fn(&Range<usize>) -> bool) -> Reason {
        let alias_words = (self.split)(alias);
        let Some(phrase) = phrase(&alias_words) else {
            return matched(if alias_words.is_empty() {
                self.words.text.contains(alias)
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
            let in_capitals = |typed: &str| typed.len() > 1 && !typed.contains(char::is_lowercase);
            places.retain(|run| self.is_whole_answer(run) || in_capitals(self.typed(run)));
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
        let answer = self.typed(&self.answer);
        let alias = alias.trim_matches(|c: char| !c.is_alphanumeric());
        let before = answer.strip_suffix(alias).unwrap_or_default();
        answer.eq_ignore_ascii_case(alias) || before.ends_with([' ', '"', '\''])
    }

    pub fn opens_with(&self, verdict: &str) -> bool {
        let words = &self.words;
        let is_one = |at: usize| at < words.len() && words.typed(at).eq_ignore_ascii_case("one");
        let evades =
            |at| (words.is(at + 1, "idea") || is_one(at + 1)) && words.gap(at).trim().is_empty();
        let opens = |at: usize| words.is(at, verdict) && !evades(at);
        opens(0) || opens(self.answer.start)
    }

    fn is_whole_answer(&self, run: &Range<usize>) -> bool {
        let before = self.words.get(self.answer.start..run.start);
        run.end == self.answer.end && before.is_some_and(|it| it.iter().all(Word::is_article))
    }

    /// How many of its first words ask the question again.
    fn asked_again(&self) -> usize {
        let (question, pairs) = (&self.question, self.words.iter().zip(self.question.iter()));
        let same = pairs.take_while(|(a, b)| a.folded == b.folded).count();
        let asks = (0..same).any(|at| question.is(at, "what which who where when how"));
        match same {
            3.. if asks || same == question.len() => same,
            _ => 0,
        }
    }

    /// Whether words that also stand in the question are what the reply puts forward.
    fn answers_with(&self, run: &Range<usize>) -> bool {
        if !self.answer.contains(&run.start) || run.end <= self.asked_again() {
            return false;
        }
        let is_asked = |word: &Word| !word.is_function_word() && self.is_asked(word);
        let before = &self.words[self.answer.start..run.start];
        let after = &self.words[run.end..self.answer.end.max(run.end)];
        if !offers_choice(&self.question) {
            return !before.iter().chain(after).any(is_asked);
        }
        // One option may be longer than the alias, but a second option spoils the answer.
        let parts_options = |word: &Word| word.among("or and than not 还 還");
        let other_before = before.iter().any(parts_options) && before.iter().any(is_asked);
        let adds = |at: usize| after[at].among("or and 还 還") && after[at..].iter().any(is_asked);
        !other_before && !after.iter().position(parts_options).is_some_and(adds)
    }
}
