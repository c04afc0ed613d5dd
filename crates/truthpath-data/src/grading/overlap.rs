//! Whether a reply gives a shorter, longer or inflected form of a gold answer.

use std::cmp::Reverse;

use super::Reason;
use super::quantities::Gold;
use super::stance::{Stance, ends_part, is_negation};
use super::values::{is_number, month, words_with_values};
use crate::words::Word;

/// Words that a gold answer can do without.
const DISPENSABLE: &str = "sir dr mr mrs ms st saint jr sr president around approximately roughly during late early \
    disambiguation";
/// Words that tell one name from another.
const DECISIVE: &str = "new north south east west ii iii iv vi vii viii ix xi xii xiii xiv xv xvi";
/// Words for a kind of thing, which many answers share: "music" does not give "rock music".
const KINDS: &str = "music film films movie movies game games video novel fiction literature genre song band album \
    series book city town state states county republic kingdom river lake mount island islands language \
    religion company university";
const ENDINGS: [&str; 21] = [
    "", "s", "es", "e", "ed", "ing", "er", "ers", "y", "ies", "n", "an", "ian", "ism", "al", "a",
    "ic", "ion", "ive", "ary", "ly",
];

/// The text with a space wherever one may have been lost, as beside a link, a footnote's number or
/// a unit: "byAnn Lee1", "800m".
pub(super) fn spaced(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let (before, rest) = (&text[..at], &text[at..]);
        let is_lower = |place| {
            before
                .chars()
                .nth_back(place)
                .is_some_and(char::is_lowercase)
        };
        let is_ending = |ending: &&str| {
            let after = rest.strip_prefix(ending);
            after.is_some_and(|after| !after.starts_with(char::is_alphabetic))
        };
        let is_unit = before.ends_with(|c: char| c.is_ascii_digit())
            && c.is_lowercase()
            && !["st", "nd", "rd", "th", "s"].iter().any(is_ending);
        if is_unit || ((c.is_uppercase() || c.is_numeric()) && is_lower(0) && is_lower(1)) {
            result.push(' ');
        }
        result.push(c);
    }
    result
}

/// The stance is that of the [`spaced`] reply.
pub(super) fn overlaps(stance: &Stance, alias: &str) -> bool {
    let alias = &spaced(alias);
    if stance.gives(alias) == Reason::Match {
        return true;
    }
    // What stands in brackets explains the answer.
    let named = match (alias.find('('), alias.rfind(')')) {
        (Some(open), Some(close)) if open < close => {
            [&alias[..open], &alias[close + 1..]].join(" ")
        }
        _ => alias.to_owned(),
    };
    let mut gold = words_with_values(&named).all;
    let reply = stance.reply;
    if is_contradicted(&gold, stance) {
        return false;
    }
    let is_denial = gold.iter().any(|it| is_negation(it) && !it.capitalised);
    gold.retain(|word| !is_idle(word));
    // Without spaces a word is one character, and half the characters of a name mean nothing.
    if gold.iter().any(|word| word.unspaced) {
        return false;
    }
    let is_asked = |word: &Word| has_form(&reply.question, word);
    let comparison = Comparison {
        stance,
        gold: &gold,
        is_denial,
        quantities: Gold::new(&named, &reply.question),
    };
    let (found, missing): (Vec<_>, Vec<_>) = (0..gold.len())
        .filter(|&index| !is_asked(&gold[index]))
        .partition(|&index| comparison.finds(index));
    let is_date = gold.iter().any(|word| month(word).is_some());
    let has_year = found.iter().any(|&index| is_year(&gold[index]));
    let is_needed = |&index: &usize| {
        let word = &gold[index];
        word.among(DECISIVE) || (is_number(word) && !(is_date && has_year))
    };
    // The "Germany" of "Hamburg, Germany" only says where the answer lies.
    let name_end = match named.split_once(", ") {
        Some((_, rest)) if is_date || rest.contains(',') || rest.contains(" and ") => named.len(),
        parts => parts.map_or(named.len(), |(name, _)| name.len()),
    };
    let is_telling =
        |&index: &usize| !gold[index].among(KINDS) && gold[index].bytes.start < name_end;
    if !found.iter().any(is_telling) || missing.iter().any(is_needed) {
        return false;
    }
    let answer = &reply.words[reply.answer.clone()];
    let is_part = |word: &Word| is_idle(word) || is_asked(word) || has_form(&gold, word);
    let is_shortened =
        answer.iter().all(is_part) && found.iter().any(|&at| has_form(answer, &gold[at]));
    let is_name = reply.question.has("who whom whose") && gold.iter().all(|word| word.capitalised);
    let is_surname = is_name && found.contains(&(gold.len() - 1));
    found.len() >= missing.len() || is_surname || is_shortened || (is_date && has_year)
}

/// Whether the gold answer is a statement, and the sentence of the reply that is most like it has
/// the opposite sign.
fn is_contradicted(gold: &[Word], stance: &Stance) -> bool {
    let words = &stance.reply.words;
    let denies = |word: &Word| is_negation(word) || word.among("no without");
    let is_verb =
        |word: &Word| word.among("is are was were can cannot may must will do does has have");
    let states = |word: &Word| (is_verb(word) || denies(word)) && !word.capitalised;
    if !gold.iter().any(states) {
        return false;
    }
    let is_gold = |word: &&Word| !is_idle(word) && has_form(gold, word);
    let mut at = 0..;
    let clauses = words.split_inclusive(|_| at.next().is_some_and(|at| ends_part(words, at)));
    let clause = clauses.min_by_key(|it| Reverse(it.iter().filter(is_gold).count()));
    let is_negative = |words: &[Word], others: &[Word]| {
        let undoes = |word: &Word| {
            (others.iter()).any(|it| word.folded.strip_prefix("un") == Some(&it.folded))
        };
        words.iter().any(|word| denies(word) || undoes(word))
    };
    clause.is_some_and(|clause| is_negative(clause, gold) != is_negative(gold, clause))
}

struct Comparison<'a> {
    stance: &'a Stance<'a>,
    /// The gold answer's words that carry meaning.
    gold: &'a [Word],
    quantities: Gold,
    /// Whether the gold answer denies something, so that the reply may too.
    is_denial: bool,
}

impl Comparison<'_> {
    /// Whether the reply asserts this word of the gold answer, and not as part of another name.
    fn finds(&self, index: usize) -> bool {
        let words = &self.stance.reply.words;
        let (gold, is_gold) = (self.gold, |word: &&Word| has_form(self.gold, word));
        let place = |at: usize| gold.iter().position(|part| is_form_of(part, &words[at]));
        let is_it = |&at: &usize| is_form_of(&words[at], &gold[index]) && !words[at].clitic;
        (0..words.len()).filter(is_it).any(|at| {
            let before = words[..at].iter().rev().take(gold.len());
            let after = words[at..].iter().take(gold.len());
            let first = at - before.take_while(is_gold).count();
            let last = at + after.take_while(is_gold).count() - 1;
            // The gold "N. Korea" has lost its initial here, but is still not "South Korea".
            let lacks_start = place(first) > Some(0) || words.follows(first, DECISIVE);
            let lacks_end = place(last).is_some_and(|place| place + 1 < gold.len());
            (self.is_denial || self.stance.asserts(&(first..last + 1)))
                && !(self.quantities).conflicts(self.stance.reply, &(at..at + 1))
                && !(lacks_start && first > 0 && self.is_rival(first - 1, first - 1))
                && !(lacks_end && last + 1 < words.len() && self.is_rival(last + 1, last))
        })
    }

    /// Whether a word of the reply, which `gap` parts from gold words, makes another name or date of
    /// them: the "Ricky" of "Ricky Wilson" where the answer is "Brian Wilson".
    fn is_rival(&self, at: usize, gap: usize) -> bool {
        let (words, word) = (&self.stance.reply.words, &self.stance.reply.words[at]);
        if self.gold.iter().any(|word| month(word).is_some()) {
            return month(word).is_some() || (is_number(word) && words.gap(gap).len() <= 2);
        }
        let is_joined = words.gap(gap).trim_matches([' ', '-', '\u{a0}']).is_empty();
        // "Dave" may be "David", and "J." may be "Jane".
        let start: String = word.folded.chars().take(3).collect();
        let is_nickname = gap == at && self.gold.iter().any(|part| part.folded.starts_with(&start));
        let is_gold = |word: Option<&Word>| word.is_some_and(|word| has_form(self.gold, word));
        let is_middle_name = is_gold(words[..at].last()) && is_gold(words.get(at + 1));
        is_joined && word.capitalised && !is_idle(word) && !is_nickname && !is_middle_name
    }
}

fn is_idle(word: &Word) -> bool {
    let is_initial = word.folded.len() == 1 && !is_number(word);
    word.is_function_word() || word.among(DISPENSABLE) || is_initial
}

fn is_year(word: &Word) -> bool {
    word.folded.len() == 4 && word.folded.parse::<u16>().is_ok()
}

fn has_form(words: &[Word], word: &Word) -> bool {
    words.iter().any(|one| is_form_of(one, word))
}

/// Equal, but for an ending such as that of "liquids", "Colombian" or "5th".
fn is_form_of(a: &Word, b: &Word) -> bool {
    let (a_text, b_text) = (a.folded.as_str(), b.folded.as_str());
    if a_text.as_bytes().first() != b_text.as_bytes().first() {
        return false;
    }
    if is_number(a) || is_number(b) {
        return a_text.trim_end_matches("th") == b_text.trim_end_matches("th");
    }
    let is_shared = |stem: &str| {
        b_text
            .strip_prefix(stem)
            .is_some_and(|it| ENDINGS.contains(&it))
    };
    let mut stems = ENDINGS.iter().filter_map(|it| a_text.strip_suffix(it));
    a_text == b_text || stems.any(|stem| stem.len() >= 4 && is_shared(stem))
}
