//! What a reply asserts, as opposed to what it denies, hedges, computes with or takes back.

use std::ops::Range;

use super::notation::pattern;
use super::quantities::Gold;
use super::reply::{Reply, phrase};
use super::values::{is_number, words_with_values};
use super::{Reason, matched};
use crate::spans::{end, ends_sentence, pleasantry};
use crate::words::{Word, Words, extent, runs, words};

/// After one of these, a reply starts over.
const RETRACTIONS: &str = "actually no|no actually|no wait|wait no|on reflection|on second thought|scratch that|\
    i meant|my mistake";
/// These bring a new answer only if a name, a number or a few words follow.
const ANNOUNCEMENTS: &str = "the answer is|final answer is|correct answer is|my answer is|actually it is|\
    actually it s|answer:|correction:|boxed";
const NEGATING_PAIRS: [(&str, &str); 4] = [
    ("rather", "than"),
    ("instead", "of"),
    ("不", "是 在"),
    ("并 而", "非"),
];
const HEDGES: &str = "either maybe perhaps possibly probably it is s could might may be a an the";
/// What may stand between "not" and the words that it denies.
const BETWEEN: &str =
    "a an the in on at by from of be been called named written located born think it is s";
/// The most words in one item of a list of guesses.
const ITEM_WORDS: usize = 3;

/// The reply from its last change of mind or its last "The answer is" on; else all of it but an opening
/// pleasantry.
pub(super) fn final_answer<'a>(question: &str, reply: &'a str) -> &'a str {
    let tagged = pattern!(r"(?is)<(?:final_)?answer>(.*?)(?:</|$)").captures_iter(reply);
    let reply = tagged.last().map_or(reply, |it| it.extract::<1>().1[0]);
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
        let gap = all.gap(next - 1);
        let is_marked = match marker {
            "boxed" => gap.starts_with('{'),
            // "It is actually no longer so" takes nothing back.
            "actually no" => !gap.trim().is_empty(),
            _ => !marker.ends_with(':') || gap.contains(':'),
        };
        (is_marked && next < all.len()).then_some(next)
    };
    let names_one = |&start: &usize| {
        let is_short = end(&all, start, ends_sentence) <= start + ITEM_WORDS;
        let is_telling = |word: &&Word| !word.is_article() || word.capitalised;
        let is_name = all[start..].iter().find(is_telling).is_some_and(is_name);
        !all.is(start, "not correct right true based unknown unclear") && (is_short || is_name)
    };
    let markers = [ANNOUNCEMENTS, RETRACTIONS].map(|all| Vec::from_iter(all.split('|')));
    let start = (0..all.len()).rev().find_map(|at| {
        let find = |markers: &[&str]| markers.iter().find_map(|marker| after(marker, at));
        (find(&markers[0]).filter(names_one)).or_else(|| find(&markers[1]))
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
        let text = self.reply.words.text.trim_start();
        let opening = text.trim_start_matches(['(', '[', '*', '{']);
        let rest = opening.strip_prefix(alias).filter(|_| alias == "A");
        if rest.is_some_and(|rest| rest.starts_with([')', ']', ':', '*', '}'])) {
            return Reason::Match;
        }
        let (reply, gold) = (self.reply, Gold::new(alias, &self.reply.question));
        let in_other_form = |place: &Range<usize>| {
            let digits = Vec::from_iter(reply.words[place.clone()].iter().map(|it| &*it.folded));
            reply.gives(&digits.join(" "), |run| run == place && self.asserts(run)) == Reason::Match
        };
        let asserts = |run: &Range<usize>| self.asserts(run) && !gold.conflicts(reply, run);
        match reply.gives(alias, asserts) {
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
        let words = &self.reply.words;
        let is_choice = |at: usize| words.is(at + 1, "or") || words.follows(at, "or");
        let said = |word: &&str| self.reply.opens_with(word);
        let mut said = ["yes", "no"].into_iter().filter(said);
        if let Some(word) = said.clone().find(|word| words.is(0, word)) {
            return (!is_choice(0)).then_some(word == "yes");
        }
        if let Some(word) = said.next() {
            return Some(word == "yes");
        }
        let at = (0..words.len()).find(|&at| words[at].among("true false") && !is_choice(at))?;
        Some((words[at].folded == "true") != self.follows_negation(at))
    }

    fn follows_negation(&self, start: usize) -> bool {
        let words = &self.reply.words;
        let denies = |at: usize| {
            let ends = |&(first, second): &_| words.follows(at, first) && words.is(at, second);
            is_negation(&words[at]) || NEGATING_PAIRS.iter().any(ends)
        };
        let is_close = |&at: &usize| !words.gap(at).contains(|c| ",.;:!?\n—，。".contains(c));
        let mut before = (start.saturating_sub(5)..start).rev().take_while(is_close);
        before
            .find(|&at| !words.is(at, BETWEEN) || denies(at))
            .is_some_and(denies)
    }

    /// "Not Ottawa", or "Ottawa is not the capital".
    fn is_denied(&self, run: &Range<usize>) -> bool {
        let (reply, words) = (self.reply, &self.reply.words);
        // "Carrots are not fruit" may well answer a question that has a "not" of its own.
        if reply.question.iter().any(is_negation) {
            return words.follows(run.start, "not");
        }
        let is_idle = |word: &Word| {
            word.is_function_word() || word.among("correct right answer") || reply.is_asked(word)
        };
        let mut clause = (run.end + 2..words.len()).take_while(|&at| !ends_part(words, at - 1));
        let is_refused = words.is(
            run.end,
            "is was are were did does isn wasn aren weren didn doesn",
        ) && words.get(run.end + 1).is_some_and(is_negation)
            && words.gap(run.end - 1).trim().is_empty()
            && clause.all(|at| is_idle(&words[at]));
        is_refused || self.follows_negation(run.start)
    }

    /// Whether the reply's answer is a list of guesses that ends in "or", not all of them gold.
    fn is_hedged(&self, run: &Range<usize>) -> bool {
        let (words, start) = (&self.reply.words, self.reply.answer.start);
        // "Table salt, or sodium chloride" may give two names of one thing.
        let is_naming = (0..start).any(|at| words.is(at, "known called named referred"));
        if is_naming || !(start..=start + 10 * ITEM_WORDS).contains(&run.start) {
            return false;
        }
        let end = end(words, start, ends_sentence);
        if run.end > end || !(start..end).any(|at| words.is(at, "or")) {
            return false;
        }
        let mut items = vec![Vec::new()];
        for (at, word) in words.iter().enumerate().take(end).skip(start) {
            let is_within = run.start <= at && at + 1 < run.end;
            let parts = word.folded == "or" && !run.contains(&at);
            if let Some(item) = items.last_mut()
                && !parts
                && (run.contains(&at) || !word.among(HEDGES))
            {
                item.push(word.clone());
            }
            if parts || (!is_within && words.gap(at).contains(',')) {
                items.push(Vec::new());
            }
        }
        items.retain(|item| !item.is_empty());
        let is_gold = |item: &Vec<Word>| {
            let holds_run =
                extent(item).is_some_and(|it| it.contains(&words[run.start].bytes.start));
            let mut aliases = (self.aliases.iter()).filter_map(|it| phrase(&words_with_values(it)));
            holds_run || aliases.any(|alias| runs(item, &alias).next().is_some())
        };
        let is_short = |item: &Vec<Word>| item.len() <= ITEM_WORDS.max(run.len());
        let are_guesses = items.len() > 2 || items.iter().flatten().all(is_name);
        items.iter().all(is_short) && are_guesses && !items.iter().all(is_gold)
    }

    /// The 4 of "9 - 4 = 5".
    fn is_operand(&self, run: &Range<usize>) -> bool {
        let words = &self.reply.words;
        let is_sum = |at: usize| words.get(at + 1).is_some_and(is_number) && is_number(&words[at]);
        let sign = |at: usize| words.gap(at).trim();
        let mut terms = (run.start..words.len()).take_while(|&at| {
            is_sum(at) && ["+", "-", "−", "*", "×", "/", "÷", "="].contains(&sign(at))
        });
        run.len() == 1 && terms.any(|at| sign(at) == "=")
    }

    /// The "one" of "one of them" and "the old one" is no number.
    fn is_pronoun(&self, run: &Range<usize>) -> bool {
        let (words, at) = (&self.reply.words, run.start);
        let is_pointed_at = words.follows(at, "no this that which each")
            || words.follows(at, "the") && !words[at].capitalised;
        let is_one = run.len() == 1 && words.typed(at).eq_ignore_ascii_case("one");
        is_one && (words.is(run.end, "of") || is_pointed_at)
    }
}

fn is_name(word: &Word) -> bool {
    word.capitalised || is_number(word)
}

/// Whether a sentence ends after this word, or a comma or a semicolon follows.
pub(super) fn ends_part(words: &Words, at: usize) -> bool {
    ends_sentence(words, at) || words.gap(at).contains([',', ';'])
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
