//! What a reply asserts, as opposed to what it denies, hedges, computes with or takes back.

use std::ops::Range;

use super::notation::pattern;
use super::quantities::Gold;
use super::reply::{Reply, phrase};
use super::values::{is_number, words_with_values};
use super::{Reason, matched};
use crate::spans::{ends_sentence, pleasantry};
use crate::words::{Word, extent, gap_after, runs, words};

/// After one of these, a reply starts over.
const RETRACTIONS: [&str; 9] = [
    "actually no",
    "no actually",
    "no wait",
    "wait no",
    "on reflection",
    "on second thought",
    "scratch that",
    "i meant",
    "my mistake",
];
/// These bring a new answer only if a name, a number or a few words follow.
const ANNOUNCEMENTS: [&str; 9] = [
    "the answer is",
    "final answer is",
    "correct answer is",
    "my answer is",
    "actually it is",
    "actually it s",
    "answer:",
    "correction:",
    "boxed",
];
/// What may stand between "not" and the words that it denies.
const BETWEEN: &str =
    "a an the in on at by from of be been called named written located born think it is s";
/// The most words in one item of a list of guesses.
const ITEM_WORDS: usize = 3;

/// The reply from its last change of mind or its last "The answer is" on; else all of it but an opening
/// pleasantry.
pub(super) fn final_answer<'a>(question: &str, reply: &'a str) -> &'a str {
    let tagged = pattern!(r"(?is)<(?:final_)?answer>(.*?)(?:</|$)")
        .captures_iter(reply)
        .last();
    let reply = tagged
        .and_then(|it| it.get(1))
        .map_or(reply, |it| it.as_str());
    let reply = &reply[pleasantry::length(question, reply)..];
    if let Some((_, result)) = reply.rsplit_once("####")
        && matches!(&words(result)[..], [word] if is_number(word))
    {
        return result;
    }
    let all = words(reply);
    // The index of the word after the marker, if the marker starts at `at`.
    let after = |marker: &str, at: usize| {
        let mut next = at;
        for part in marker.trim_end_matches(':').split(' ') {
            all.get(next).filter(|word| word.folded == part)?;
            next += 1;
        }
        let gap = gap_after(reply, &all, next - 1);
        let is_marked = match marker {
            "boxed" => gap.starts_with('{'),
            // "It is actually no longer so" takes nothing back.
            "actually no" => !gap.trim().is_empty(),
            _ => !marker.ends_with(':') || gap.contains(':'),
        };
        (is_marked && next < all.len()).then_some(next)
    };
    let names_one = |&start: &usize| {
        let last = (start..all.len()).find(|&index| ends_sentence(reply, &all, index));
        let mut rest = all[start..]
            .iter()
            .skip_while(|word| word.is_article() && !word.capitalised);
        let is_comment = all[start].among("not correct right true based unknown unclear");
        !is_comment
            && (last.is_some_and(|last| last < start + ITEM_WORDS)
                || rest
                    .next()
                    .is_some_and(|word| word.capitalised || is_number(word)))
    };
    let start = (0..all.len()).rev().find_map(|at| {
        let announced = ANNOUNCEMENTS
            .iter()
            .find_map(|marker| after(marker, at))
            .filter(names_one);
        announced.or_else(|| RETRACTIONS.iter().find_map(|marker| after(marker, at)))
    });
    start.map_or(reply, |start| {
        reply[all[start - 1].bytes.end..].trim_start_matches([':', ',', '*', ' '])
    })
}

pub(super) struct Stance<'a> {
    pub reply: &'a Reply<'a>,
    /// All of the question's.
    pub aliases: &'a [&'a str],
}

impl Stance<'_> {
    pub fn gives(&self, alias: &str) -> Reason {
        if let Some(truth) = truth(alias) {
            return matched(self.verdict() == Some(truth));
        }
        // The A of "(A) hyoid bone" is no article.
        let opening = self
            .reply
            .text
            .trim_start()
            .trim_start_matches(['(', '[', '*', '{']);
        let rest = opening.strip_prefix(alias).filter(|_| alias == "A");
        if rest.is_some_and(|rest| rest.starts_with([')', ']', ':', '*', '}'])) {
            return Reason::Match;
        }
        let (reply, gold) = (self.reply, Gold::new(alias, &self.reply.question));
        let in_other_form = |place: &Range<usize>| {
            let digits = Vec::from_iter(reply.words[place.clone()].iter().map(|it| &*it.folded));
            reply.gives(&digits.join(" "), |run| run == place && self.asserts(run)) == Reason::Match
        };
        match reply.gives(alias, |run| {
            self.asserts(run) && !gold.conflicts(reply, run)
        }) {
            Reason::Match => Reason::Match,
            _ if gold.places(reply).iter().any(in_other_form) => Reason::Match,
            reason => reason,
        }
    }

    pub fn asserts(&self, run: &Range<usize>) -> bool {
        !(self.is_denied(run)
            || self.is_hedged(run)
            || self.is_operand(run)
            || self.is_pronoun(run))
    }

    /// Whether it says yes or no.
    fn verdict(&self) -> Option<bool> {
        let Reply { words, .. } = self.reply;
        let is_choice = |at: usize| {
            let is_or = |word: Option<&Word>| word.is_some_and(|word| word.folded == "or");
            is_or(words.get(at + 1)) || is_or(words[..at].last())
        };
        let opening = [("yes", true), ("no", false)]
            .into_iter()
            .find(|(word, _)| {
                words.first().is_some_and(|first| first.folded == *word)
                    && self.reply.opens_with(word)
            });
        if let Some((_, truth)) = opening {
            return (!is_choice(0)).then_some(truth);
        }
        if let Some(truth) = [true, false]
            .into_iter()
            .find(|&truth| self.reply.opens_with(if truth { "yes" } else { "no" }))
        {
            return Some(truth);
        }
        let at = (0..words.len()).find(|&at| words[at].among("true false") && !is_choice(at))?;
        Some((words[at].folded == "true") != self.follows_negation(at))
    }

    fn follows_negation(&self, start: usize) -> bool {
        let words = &self.reply.words;
        for at in (start.saturating_sub(5)..start).rev() {
            if self
                .reply
                .gap(at)
                .contains([',', '.', ';', ':', '!', '?', '\n', '—', '，', '。'])
            {
                return false;
            }
            let pair = (words[..at].last()).map(|before| (&*before.folded, &*words[at].folded));
            if is_negation(&words[at])
                || matches!(
                    pair,
                    Some(
                        ("rather", "than")
                            | ("instead", "of")
                            | ("不", "是" | "在")
                            | ("并" | "而", "非")
                    )
                )
            {
                return true;
            }
            if !words[at].among(BETWEEN) {
                return false;
            }
        }
        false
    }

    /// "Not Ottawa", or "Ottawa is not the capital".
    fn is_denied(&self, run: &Range<usize>) -> bool {
        let Reply {
            text,
            words,
            question,
            ..
        } = self.reply;
        // "Carrots are not fruit" may well answer a question that has a "not" of its own.
        if question.iter().any(is_negation) {
            return run.start > 0 && words[run.start - 1].folded == "not";
        }
        let is_idle = |word: &Word| {
            word.is_function_word()
                || word.among("correct right answer")
                || question.iter().any(|asked| asked.folded == word.folded)
        };
        let is_refused = matches!(&words[run.end..], [verb, not, ..]
            if verb.among("is was are were did does isn wasn aren weren didn doesn") && is_negation(not))
            && self.reply.gap(run.end - 1).trim().is_empty()
            && (run.end + 2..words.len())
                .take_while(|&at| {
                    !ends_sentence(text, words, at - 1)
                        && !self.reply.gap(at - 1).contains([',', ';'])
                })
                .all(|at| is_idle(&words[at]));
        is_refused || self.follows_negation(run.start)
    }

    /// Whether the reply's answer is a list of guesses that ends in "or", not all of them gold.
    fn is_hedged(&self, run: &Range<usize>) -> bool {
        let Reply {
            text,
            words,
            answer,
            ..
        } = self.reply;
        // "Table salt, or sodium chloride" may give two names of one thing.
        let is_naming = |word: &Word| word.among("known called named referred");
        if run.start < answer.start
            || run.start > answer.start + 10 * ITEM_WORDS
            || words[..answer.start].iter().any(is_naming)
        {
            return false;
        }
        let ends = |&at: &usize| ends_sentence(text, words, at);
        let end = (answer.start..words.len())
            .find(ends)
            .map_or(words.len(), |last| last + 1);
        if run.end > end
            || !words[answer.start..end]
                .iter()
                .any(|word| word.folded == "or")
        {
            return false;
        }
        let mut items = vec![Vec::new()];
        for (at, word) in words.iter().enumerate().take(end).skip(answer.start) {
            let is_within = run.start <= at && at + 1 < run.end;
            let parts = word.folded == "or" && !run.contains(&at);
            if let Some(item) = items.last_mut()
                && !parts
                && (run.contains(&at) || !word.among("either maybe perhaps possibly probably it is s could might may be a an the"))
            {
                item.push(word.clone());
            }
            if parts || (!is_within && self.reply.gap(at).contains(',')) {
                items.push(Vec::new());
            }
        }
        items.retain(|item| !item.is_empty());
        let is_gold = |item: &Vec<Word>| {
            let holds_run =
                extent(item).is_some_and(|bytes| bytes.contains(&words[run.start].bytes.start));
            holds_run
                || self.aliases.iter().any(|alias| {
                    let alias = phrase(alias, &words_with_values(alias));
                    alias.is_some_and(|alias| runs(item, &alias).next().is_some())
                })
        };
        let is_name =
            |item: &Vec<Word>| item.iter().all(|word| word.capitalised || is_number(word));
        items
            .iter()
            .all(|item| item.len() <= ITEM_WORDS.max(run.len()))
            && (items.len() > 2 || items.iter().all(is_name))
            && !items.iter().all(is_gold)
    }

    /// The 4 of "9 - 4 = 5".
    fn is_operand(&self, run: &Range<usize>) -> bool {
        let words = &self.reply.words;
        let is_sum = |at: usize| words.get(at + 1).is_some_and(is_number) && is_number(&words[at]);
        let sign = |at: usize| self.reply.gap(at).trim();
        let mut terms = (run.start..words.len()).take_while(|&at| {
            is_sum(at) && ["+", "-", "−", "*", "×", "/", "÷", "="].contains(&sign(at))
        });
        run.len() == 1 && terms.any(|at| sign(at) == "=")
    }

    /// The "one" of "one of them" and "the old one" is no number.
    fn is_pronoun(&self, run: &Range<usize>) -> bool {
        let words = &self.reply.words;
        run.len() == 1
            && self.reply.typed(run.start).eq_ignore_ascii_case("one")
            && (words.get(run.end).is_some_and(|next| next.folded == "of")
                || words[..run.start]
                    .last()
                    .is_some_and(|before| before.among("no this that which each"))
                || words[..run.start]
                    .last()
                    .is_some_and(|before| before.folded == "the" && !words[run.start].capitalised))
    }
}

pub(super) fn is_negation(word: &Word) -> bool {
    word.among("not cannot never neither nor non") || (word.clitic && word.folded == "t")
}

fn truth(alias: &str) -> Option<bool> {
    match &words(alias)[..] {
        [word] if word.among("yes true") => Some(true),
        [word] if word.among("no false") => Some(false),
        _ => None,
    }
}
