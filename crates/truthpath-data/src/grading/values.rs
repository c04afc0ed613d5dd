//! Numbers and dates, folded to one spelling for each value.

use crate::dates::month_name;
use crate::words::{CURRENCIES, Word, Words, words};

const UNITS: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen \
    fifteen sixteen seventeen eighteen nineteen";
const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
const ORDINALS: &str = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth \
    thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth";
const SCALES: [(&str, usize); 7] = [
    ("hundred", 2),
    ("thousand", 3),
    ("lakh", 5),
    ("million millionen millone milioni", 6),
    ("crore", 7),
    ("billion milliard milliarden", 9),
    ("trillion", 12),
];

/// The words of a text, where a number is one word in digits, such as `-0.5`, `3/4`, `2000000` or
/// `21th`, and a date runs day, month, year.
pub(super) fn words_with_values(text: &str) -> Words<'_> {
    let typed = words(text);
    let mut folded: Vec<Word> = Vec::with_capacity(typed.len());
    for (index, word) in typed.iter().enumerate() {
        let mut word = word.clone();
        spell_in_digits(text, &mut word);
        let is_chained = |at: usize| at + 1 < typed.len() && typed.gap(at) == "/";
        let joined = folded.last().and_then(|last| {
            let gap = text.get(last.bytes.end..word.bytes.start)?;
            // A third part makes a date of a fraction.
            let is_fraction =
                gap == "/" && !is_chained(index) && !(index > 1 && is_chained(index - 2));
            let most = if is_fraction { 1000 } else { u32::MAX };
            let is_term =
                |it: &Word| (it.folded.parse()).is_ok_and(|it: i32| it.unsigned_abs() < most);
            match gap {
                " " | "-" | "\u{a0}" => compound(text, last, &word),
                _ if (is_fraction || gap == "⁄") && is_term(last) && is_term(&word) => {
                    Some(format!("{}/{}", last.folded, word.folded))
                }
                _ => None,
            }
        });
        match joined.zip(folded.last_mut()) {
            Some((value, last)) => (last.folded, last.bytes.end) = (value, word.bytes.end),
            None => folded.push(word),
        }
    }
    order_dates(Words { text, all: folded })
}

/// The zeros that a word such as "millions" stands for.
pub(super) fn scale(word: &str) -> Option<usize> {
    let is_it = |names: &str| names.split(' ').any(|it| it == word.trim_end_matches('s'));
    SCALES.iter().find(|(names, _)| is_it(names)).map(|it| it.1)
}

pub(super) fn is_number(word: &Word) -> bool {
    (word.folded.trim_start_matches('-')).starts_with(|c: char| c.is_ascii_digit())
}

/// Counted from 1, by its name or its usual abbreviation.
pub(super) fn month(word: &Word) -> Option<usize> {
    let is_it = |name: &str| {
        let name = name.to_lowercase();
        name == word.folded
            || name[..3] == word.folded
            || (name == "september" && word.folded == "sept")
    };
    (1..=12).find(|&month| word.folded.len() >= 3 && month_name(month).is_some_and(is_it))
}

/// Its whole part and its decimals.
fn decimal(number: &str) -> Option<(&str, &str)> {
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    (is_digits(digits) && is_digits(decimals) && !digits.is_empty()).then_some((whole, decimals))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn without_idle_zeros(whole: &str, decimals: &str) -> String {
    match decimals.trim_end_matches('0') {
        "" => whole.to_owned(),
        decimals => format!("{whole}.{decimals}"),
    }
}

fn spell_in_digits(text: &str, word: &mut Word) {
    let place = |list: &str| list.split(' ').position(|name| name == word.folded);
    let stems = ["st", "nd", "rd"].map(|ending| word.folded.strip_suffix(ending));
    if let Some(value) = place(UNITS).or_else(|| Some(20 + 10 * place(TENS)?)) {
        word.folded = value.to_string();
    } else if let Some(place) = place(ORDINALS) {
        word.folded = format!("{}th", place + 1);
    } else if let Some(digits) = stems.iter().flatten().find(|it| decimal(it).is_some()) {
        word.folded = format!("{digits}th");
    } else if let Some((whole, decimals)) = decimal(&word.folded) {
        let stands_free =
            |before: &&str| !before.ends_with(|c: char| !c.is_whitespace() && !"(=*".contains(c));
        let before = &text[..word.bytes.start];
        let is_whole = decimals.is_empty() && !whole.starts_with('-');
        let point = before.strip_suffix('.').filter(|_| is_whole);
        let unsigned = point.unwrap_or(before).trim_end_matches(CURRENCIES);
        let minus = unsigned.strip_suffix(['-', '−']).filter(stands_free);
        let value = match point {
            Some(_) if minus.is_some() || stands_free(&unsigned) => without_idle_zeros("0", whole),
            _ => without_idle_zeros(whole, decimals),
        };
        word.folded = format!("{}{value}", if minus.is_some() { "-" } else { "" });
    }
}

/// The value of "2.5 million", "twenty-one" or "three hundred twelve".
fn compound(text: &str, first: &Word, second: &Word) -> Option<String> {
    let (whole, decimals) = decimal(&first.folded)?;
    if let Some(zeros) = scale(&second.folded) {
        let padded = format!("{decimals:0<zeros$}");
        let (moved, decimals) = padded.split_at(zeros);
        let whole = format!("{whole}{moved}");
        return Some(without_idle_zeros(whole.trim_start_matches('0'), decimals))
            .filter(|value| decimal(value).is_some());
    }
    let is_spelled = |word: &Word| {
        text[word.bytes.clone()].ends_with(char::is_alphabetic)
            && text[word.bytes.clone()].starts_with(char::is_alphabetic)
    };
    let digits = second.folded.trim_end_matches("th");
    let (large, small): (u32, u32) = (first.folded.parse().ok()?, digits.parse().ok()?);
    let room = match large {
        100.. if large % 100 == 0 => 100,
        20.. if large % 10 == 0 => 10,
        _ => 0,
    };
    let (sum, ending) = (large.saturating_add(small), &second.folded[digits.len()..]);
    let is_sum = is_spelled(first) && is_spelled(second) && (1..room).contains(&small);
    is_sum.then(|| format!("{sum}{ending}"))
}

/// Only the folded texts move, so that the words' bytes stay in order.
fn order_dates(mut words: Words) -> Words {
    let number = |word: &Word, most: usize| {
        let value: usize = word.folded.trim_end_matches("th").parse().ok()?;
        (1..=most).contains(&value).then_some(value)
    };
    let mut at = 0;
    while let [first, second, rest @ ..] = &words[at..] {
        let is_year = first.folded.len() == 4 && is_digits(&first.folded);
        let is_iso = is_year && words.gap(at) == "-" && words.gap(at + 1) == "-";
        let iso = || Some((number(rest.first()?, 31)?, number(second, 12)?));
        let of_month = rest.first().filter(|_| second.among("of")).and_then(month);
        let date = match number(first, 31) {
            _ if is_iso => iso(),
            _ if !words.gap(at).trim_start_matches('.').trim().is_empty() => None,
            Some(day) => Some(day).zip(of_month.or_else(|| month(second))),
            None => number(second, 31).and_then(|day| Some((day, month(first)?))),
        };
        let Some((day, month)) = date else {
            at += 1;
            continue;
        };
        if is_iso {
            words.all[at + 2].folded = first.folded.clone();
        } else if of_month.is_some() {
            words.all.remove(at + 1);
        }
        words.all[at].folded = day.to_string();
        words.all[at + 1].folded = month_name(month).unwrap_or_default().to_lowercase();
        at += 2 + usize::from(is_iso);
    }
    words
}
