//! Numbers and dates, folded to one spelling for each value.

use crate::dates::month_name;
use crate::words::{Word, gap_after, words};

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
const CURRENCIES: [char; 4] = ['$', '€', '£', '¥'];

/// The words of a text, where a number is one word in digits, such as `-0.5`, `3/4`, `2000000` or
/// `21th`, and a date runs day, month, year.
pub(super) fn words_with_values(text: &str) -> Vec<Word> {
    let typed = words(text);
    let mut folded: Vec<Word> = Vec::with_capacity(typed.len());
    for (index, word) in typed.iter().enumerate() {
        let mut word = word.clone();
        spell_in_digits(text, &mut word);
        let is_chained = |at: usize| at + 1 < typed.len() && gap_after(text, &typed, at) == "/";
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
    order_dates(text, &mut folded);
    folded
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

fn is_whole(word: &Word, most_digits: usize) -> bool {
    word.folded.len() <= most_digits && word.folded.bytes().all(|byte| byte.is_ascii_digit())
}

/// Its whole part and its decimals.
fn decimal(number: &str) -> Option<(&str, &str)> {
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    let is_plain = digits
        .bytes()
        .chain(decimals.bytes())
        .all(|byte| byte.is_ascii_digit());
    (is_plain && !digits.is_empty()).then_some((whole, decimals))
}

fn without_idle_zeros(whole: &str, decimals: &str) -> String {
    match decimals.trim_end_matches('0') {
        "" => whole.to_owned(),
        decimals => format!("{whole}.{decimals}"),
    }
}

fn spell_in_digits(text: &str, word: &mut Word) {
    let place = |list: &str| list.split(' ').position(|name| name == word.folded);
    let mut endings = ["st", "nd", "rd"]
        .iter()
        .filter_map(|ending| word.folded.strip_suffix(ending));
    if let Some(value) = place(UNITS).or_else(|| Some(20 + 10 * place(TENS)?)) {
        word.folded = value.to_string();
    } else if let Some(place) = place(ORDINALS) {
        word.folded = format!("{}th", place + 1);
    } else if let Some(digits) = endings.find(|digits| decimal(digits).is_some()) {
        word.folded = format!("{digits}th");
    } else if let Some((whole, decimals)) = decimal(&word.folded) {
        let stands_free =
            |before: &&str| !before.ends_with(|c: char| !c.is_whitespace() && !"(=*".contains(c));
        let before = &text[..word.bytes.start];
        let point = before
            .strip_suffix('.')
            .filter(|_| decimals.is_empty() && !whole.starts_with('-'));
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
        20..100 if large % 10 == 0 => 10,
        100.. if large % 10 == 0 => {
            if large % 100 == 0 {
                100
            } else {
                10
            }
        }
        _ => 0,
    };
    (is_spelled(first) && is_spelled(second) && (1..room).contains(&small)).then(|| {
        format!(
            "{}{}",
            large.saturating_add(small),
            &second.folded[digits.len()..]
        )
    })
}

/// Only the folded texts move, so that the words' bytes stay in order.
fn order_dates(text: &str, words: &mut Vec<Word>) {
    let number = |word: &Word, most: usize| {
        let value: usize = word.folded.trim_end_matches("th").parse().ok()?;
        (1..=most).contains(&value).then_some(value)
    };
    let name = |month: usize| month_name(month).unwrap_or_default().to_lowercase();
    let mut at = 0;
    while at + 1 < words.len() {
        let gap = |index: usize| gap_after(text, words, index);
        let is_close = gap(at).trim_start_matches('.').trim().is_empty();
        let (first, second, third) = (&words[at], &words[at + 1], words.get(at + 2));
        let is_iso =
            first.folded.len() == 4 && is_whole(first, 4) && gap(at) == "-" && gap(at + 1) == "-";
        if let (true, Some(month), Some(day)) = (
            is_iso,
            number(second, 12),
            third.and_then(|day| number(day, 31)),
        ) {
            words[at + 2].folded = std::mem::replace(&mut words[at].folded, day.to_string());
            words[at + 1].folded = name(month);
            at += 3;
            continue;
        }
        if !is_close {
            at += 1;
            continue;
        }
        let day_first = number(first, 31);
        let of_month = third
            .filter(|_| day_first.is_some() && second.folded == "of")
            .and_then(month);
        let date = match day_first {
            Some(day) => of_month.or_else(|| month(second)).map(|month| (day, month)),
            None => number(second, 31).and_then(|day| Some((day, month(first)?))),
        };
        if let Some((day, month)) = date {
            if of_month.is_some() {
                words.remove(at + 1);
            }
            (words[at].folded, words[at + 1].folded) = (day.to_string(), name(month));
            at += 1;
        }
        at += 1;
    }
}
