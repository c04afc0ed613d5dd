//! Makes contradictions from right replies, so that a detector learns to see them.
//!
//! One change gives four rows of one sentence: with the reply changed or not, and the passage changed
//! or not. A row is wrong where just one is changed, so no clumsy wording gives the label away.

use std::collections::HashSet;
use std::ops::Range;

use truthpath_data::{Record, split_reasoning};
use unicode_segmentation::UnicodeSegmentation;

use super::sentences::sentences;
use crate::base::SeededRng;

/// The changes of one passage share one changed copy of it, which costs the most to read.
const CHANGES_A_PASSAGE: usize = 6;
const LONGEST_SENTENCE: usize = 240;
/// The first take a "not" or lose one. The others only lose one.
const VERBS: [&str; 2] = [
    "is are was were will should must could would",
    "do does did has have had may",
];
/// A number after one of these is a label, and states nothing.
const LABELS: &str = "passage passages step document source section chapter figure table and";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Number,
    Name,
    Negation,
}

/// How a row was made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Made {
    pub kind: Kind,
    /// The right reply that it was made from.
    pub source: usize,
    pub in_passage: bool,
}

struct Change<'a> {
    kind: Kind,
    source: usize,
    sentence: &'a str,
    /// The sentence has the first and lacks the second. They change places.
    words: [String; 2],
}

/// The rows for one passage. `right` has its right replies, each with its number.
pub fn contradict(right: &[(usize, &Record)], seed: u64) -> Vec<(Record, Made)> {
    let Some((passage, first)) = right
        .first()
        .and_then(|row| Some((row.1.context.as_deref()?, row.0)))
    else {
        return Vec::new();
    };
    let (mut rng, names) = (
        SeededRng::new("contradictions", seed, first),
        names(passage),
    );
    let mut by_kind = [Vec::new(), Vec::new(), Vec::new()];
    for &(source, record) in right {
        let said = split_reasoning(record.reply.as_deref().unwrap_or_default())
            .1
            .unwrap_or_default();
        for sentence in sentences(said)
            .into_iter()
            .map(|bytes| without_number(&said[bytes]))
        {
            if sentence.len() > LONGEST_SENTENCE || sentence.ends_with([':', '?']) {
                continue;
            }
            let found = [
                (Kind::Number, number(sentence, passage, &mut rng)),
                (Kind::Name, name(sentence, &names, &mut rng)),
                (Kind::Negation, negation(sentence, passage)),
            ];
            for (changes, (kind, words)) in by_kind.iter_mut().zip(found) {
                let words = words.filter(|words| {
                    !has(sentence, &words[1]) && !has_either(&record.question, words)
                });
                changes.extend(words.map(|words| Change {
                    kind,
                    source,
                    sentence,
                    words,
                }));
            }
        }
    }
    let mut by_kind = by_kind.map(|changes| rng.pick(changes, usize::MAX));
    let mut chosen: Vec<Change> = Vec::new();
    let first_kind = rng.below(3);
    for turn in first_kind..first_kind + 3 * CHANGES_A_PASSAGE {
        let is_apart = |new: &Change| {
            let clash = |a: &Change, b: &Change| {
                has_either(a.sentence, &b.words)
                    || a.words.iter().any(|words| has_either(words, &b.words))
            };
            !chosen.iter().any(|old| clash(old, new) || clash(new, old))
        };
        let next = std::iter::from_fn(|| by_kind[turn % 3].pop()).find(is_apart);
        chosen.extend(next.filter(|_| chosen.len() < CHANGES_A_PASSAGE));
    }

    let changed = (chosen.iter()).fold(passage.to_owned(), |text, change| {
        swapped(&text, &change.words)
    });
    let mut rows = Vec::new();
    for (in_passage, passage) in [(false, passage), (true, &changed)] {
        for (change, in_reply) in chosen
            .iter()
            .flat_map(|change| [(change, false), (change, true)])
        {
            let source = right.iter().find(|row| row.0 == change.source);
            let mut record = source.map(|row| row.1.clone()).unwrap_or_default();
            let reply = match in_reply {
                true => swapped(change.sentence, &change.words),
                false => change.sentence.to_owned(),
            };
            let marks = places(&reply, &change.words[usize::from(in_reply)])
                .filter(|_| in_reply != in_passage);
            let characters = |bytes: usize| reply[..bytes].chars().count();
            record.spans = Some(
                marks
                    .map(|at| characters(at.start)..characters(at.end))
                    .collect(),
            );
            (record.context, record.exact_answer) = (Some(passage.into()), None);
            (record.reply, record.correct) = (Some(reply), Some(in_reply == in_passage));
            let (kind, source) = (change.kind, change.source);
            rows.push((
                record,
                Made {
                    kind,
                    source,
                    in_passage,
                },
            ));
        }
    }
    rows
}

/// A list's item without its number or its bullet.
fn without_number(sentence: &str) -> &str {
    let is_marker = |first: &str| {
        first.ends_with(['.', ')', '*', '-', '•']) && !first.contains(char::is_alphabetic)
    };
    let item = sentence
        .split_once(' ')
        .filter(|(first, _)| is_marker(first));
    item.map_or(sentence, |(_, rest)| rest.trim_start())
}

/// Where the text has exactly these words.
fn places<'a>(text: &'a str, words: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let found = text
        .match_indices(words)
        .map(|(at, _)| at..at + words.len());
    found.filter(|at| {
        // "3.5" and "1,200" are one word each.
        let joins = |near: Vec<char>| match near[..] {
            ['.' | ',' | ':', next] => next.is_ascii_digit(),
            [first, ..] => first.is_alphanumeric(),
            [] => false,
        };
        !joins(text[..at.start].chars().rev().take(2).collect())
            && !joins(text[at.end..].chars().take(2).collect())
    })
}

fn has(text: &str, words: &str) -> bool {
    places(text, words).next().is_some()
}

fn has_either(text: &str, words: &[String; 2]) -> bool {
    words.iter().any(|words| has(text, words))
}

fn swapped(text: &str, words: &[String; 2]) -> String {
    let of = |own: usize| places(text, &words[own]).map(move |at| (at, &words[1 - own]));
    let mut all = Vec::from_iter(of(0).chain(of(1)));
    all.sort_by_key(|(at, _)| at.start);
    let (mut new, mut start) = (String::new(), 0);
    for (at, other) in all {
        if at.start >= start {
            new += &text[start..at.start];
            new += other;
            start = at.end;
        }
    }
    new + &text[start..]
}

fn numbers(text: &str) -> Vec<&str> {
    let words = Vec::from_iter(text.unicode_words());
    let is_number = |word: &&str| {
        word.bytes()
            .all(|c| c.is_ascii_digit() || b".,".contains(&c))
    };
    let is_label = |pair: &&[&str]| {
        LABELS
            .split(' ')
            .any(|label| pair[0].eq_ignore_ascii_case(label))
    };
    let labels = HashSet::<_>::from_iter(words.windows(2).filter(is_label).map(|pair| pair[1]));
    (words.iter().copied().filter(is_number))
        .filter(|word| !labels.contains(word))
        .collect()
}

/// Another of the passage's numbers, or one that differs in a digit.
fn number(sentence: &str, passage: &str, rng: &mut SeededRng) -> Option<[String; 2]> {
    let stated = numbers(passage);
    let own = numbers(sentence)
        .into_iter()
        .filter(|own| stated.contains(own));
    let own = rng.pick(own.collect(), 1).pop()?;
    let others = stated
        .iter()
        .filter(|other| **other != own && other.len() == own.len());
    if let Some(other) = rng
        .pick(others.collect(), 1)
        .pop()
        .filter(|_| rng.below(2) == 0)
    {
        return Some([own.into(), (*other).into()]);
    }
    // The last digit that is not 0, so that a round number stays round.
    let at = own.rfind(|c| ('1'..='9').contains(&c))?;
    let digit = (usize::from(own.as_bytes()[at] - b'0') + rng.below(8)) % 9 + 1;
    Some([
        own.into(),
        format!("{}{digit}{}", &own[..at], &own[at + 1..]),
    ])
}

/// The runs of capitalised words that do not only open sentences, and whose words stand nowhere else.
fn names(passage: &str) -> Vec<&str> {
    let is_capitalised =
        |word: &str| word.starts_with(char::is_uppercase) && word.contains(char::is_lowercase);
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (at, word) in passage
        .unicode_word_indices()
        .filter(|(_, word)| is_capitalised(word))
    {
        let joined = runs.pop_if(|run| &passage[run.end..at] == " ");
        runs.push(joined.map_or(at, |run| run.start)..at + word.trim_end_matches("'s").len());
    }
    let lower = passage.to_lowercase();
    let is_name = |run: &Range<usize>| {
        let (name, before) = (
            &passage[run.clone()],
            passage[..run.start].trim_end_matches(' '),
        );
        let is_inside =
            before.ends_with(|c: char| c.is_lowercase() || c == ',') || name.contains(' ');
        let count = places(passage, name).count();
        is_inside
            && name
                .split(' ')
                .all(|word| places(&lower, &word.to_lowercase()).count() == count)
    };
    let mut names = Vec::from_iter(runs.into_iter().filter(is_name).map(|run| &passage[run]));
    names.retain(|name| {
        !["The ", "A ", "In "]
            .iter()
            .any(|word| name.starts_with(word))
    });
    names.sort_unstable();
    names.dedup();
    names
}

fn name(sentence: &str, names: &[&str], rng: &mut SeededRng) -> Option<[String; 2]> {
    let (own, others): (Vec<&str>, Vec<&str>) = names.iter().partition(|name| has(sentence, name));
    Some([
        rng.pick(own, 1).pop()?.into(),
        rng.pick(others, 1).pop()?.into(),
    ])
}

/// A verb and the two words after it, which the passage has just once, with and without "not".
fn negation(sentence: &str, passage: &str) -> Option<[String; 2]> {
    let words = Vec::from_iter(
        sentence
            .split(' ')
            .map(|word| word.trim_end_matches(['.', ','])),
    );
    let is_among = |verbs: &str, word: &str| verbs.split(' ').any(|verb| verb == word);
    let changed = |three: &[&str]| match *three {
        [verb, "not", next] if VERBS.iter().any(|verbs| is_among(verbs, verb)) => {
            Some(format!("{verb} {next}"))
        }
        [verb, next, last] if is_among(VERBS[0], verb) && !is_among("no never also only", next) => {
            Some(format!("{verb} not {next} {last}"))
        }
        _ => None,
    };
    let pairs = words
        .windows(3)
        .filter_map(|three| Some([three.join(" "), changed(three)?]));
    pairs.into_iter().find(|[own, other]| {
        has(sentence, own) && places(passage, own).count() == 1 && !has(passage, other)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_is_right_where_passage_and_reply_agree() {
        let passage = "The mill, built by Åsa Holm, grinds 120 sacks a day. It is not open in winter. \
                       Its miller is Tom Reed. See passage 2.";
        let mut record = Record::new("7", "Tell me about the mill.", Vec::new());
        record.context = Some(passage.into());
        record.reply = Some(
            "1. It grinds 120 sacks.\n2. Åsa Holm built it. It is not open then. See passage 2."
                .into(),
        );
        let rows = contradict(&[(4, &record)], 0);
        assert_eq!(rows.len(), 12);
        let changed = rows[11].0.context.as_deref().unwrap();
        assert!(
            changed.contains("by Tom Reed, grinds 1")
                && changed.ends_with("is open in winter. Its miller is Åsa Holm. See passage 2.")
        );
        assert!(!changed.contains("120"));

        let of_kind = |kind| {
            let own = rows
                .iter()
                .filter(|row| row.1.kind == kind && row.1.source == 4);
            Vec::from_iter(own.map(|(row, made)| {
                assert_eq!(
                    row.context.as_deref(),
                    Some(if made.in_passage { changed } else { passage })
                );
                let marks = Vec::from_iter(row.spans.iter().flatten().map(|at| [at.start, at.end]));
                (row.reply.as_deref().unwrap(), row.correct.unwrap(), marks)
            }))
        };
        assert_eq!(
            of_kind(Kind::Name),
            [
                ("Åsa Holm built it.", true, vec![]),
                ("Tom Reed built it.", false, vec![[0, 8]]),
                ("Åsa Holm built it.", false, vec![[0, 8]]),
                ("Tom Reed built it.", true, vec![]),
            ]
        );
        assert_eq!(
            of_kind(Kind::Negation)[1],
            ("It is open then.", false, vec![[3, 10]])
        );
        assert_eq!(
            of_kind(Kind::Number)[2],
            ("It grinds 120 sacks.", false, vec![[10, 13]])
        );
    }

    #[test]
    fn a_number_is_not_found_inside_another() {
        let words = ["5", "7"].map(String::from);
        assert_eq!(
            swapped("5, 3.5, 55, 5,000, 7 and 5.", &words),
            "7, 3.5, 55, 5,000, 5 and 7."
        );
    }
}
