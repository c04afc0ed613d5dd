//! Rewrites LaTeX, and numbers and dates as any country writes them, in one plain notation.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex, Replacer};

use crate::dates::month_name;
use crate::words::words;

/// A regular expression that is compiled at its first use.
macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("a valid pattern"));
        &*PATTERN
    }};
}
pub(super) use pattern;

const ENGLISH: &str = "the is are was what how which who of it many and does did";
/// Common words of the languages that write a decimal comma.
const CONTINENTAL: &str = "der das ist sind wie und hat sie le les est il combien quel quelle el es cuantos \
    cuanto tiene son quanto quanti het een hoeveel ile jest ar hur kac сколько это в";

/// One way to read what a text leaves open, as `01/02/24` and `3.450` do.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub decimal_comma: bool,
    pub day_first: bool,
    pub century: u32,
}

pub(super) fn has_decimal_comma(text: &str) -> bool {
    let count = |list| words(text).iter().filter(|word| word.among(list)).count();
    pattern!(r"[0-9][.,][0-9]{3}").is_match(text) && count(CONTINENTAL) > count(ENGLISH)
}

pub(super) fn numeric_date() -> &'static Regex {
    pattern!(r"(?-u:\b)([0-9]{1,2})([./-])([0-9]{1,2})([./-])([0-9]{4}|[0-9]{2})(?-u:\b)")
}

/// LaTeX and vulgar fractions, each before what takes its place.
const MARKUP: [[&str; 2]; 10] = [
    [r"\{([,.])\}|\\([%$])|\\!|\\(?:left|right)\b", "$1$2"],
    [r"\\[,; ]", " "],
    [r"\\(?:text|math|mbox)[a-z]*\{([^{}]*)\}", "$1"],
    [r"(?:\\sqrt|√)\{?(\w+)\}?", "SQRT$1"],
    [
        r"\\[dt]?frac(?:\{([^{}]*)\}|([0-9]))(?:\{([^{}]*)\}|([0-9]))",
        " $1$2⁄$3$4",
    ],
    [r"- ([0-9]+⁄)", "-$1"],
    [r"\$([^$\s][^$]*[^$\s]|\w)\$([^0-9]|$)", "$1$2"],
    ["¼", " 1⁄4"],
    ["½", " 1⁄2"],
    ["¾", " 3⁄4"],
];

pub(super) fn plain(text: &str, reading: Reading) -> String {
    static PATTERNS: LazyLock<[Regex; MARKUP.len()]> =
        LazyLock::new(|| MARKUP.map(|[from, _]| Regex::new(from).expect("a valid pattern")));
    let mut text = text.to_owned();
    for (pattern, [_, to]) in PATTERNS.iter().zip(MARKUP) {
        replace(&mut text, pattern, to);
    }
    let mut rewrite = |pattern: &Regex, with: &dyn Fn(&Captures) -> Option<String>| {
        let with = |found: &Captures| with(found).unwrap_or_else(|| found[0].into());
        replace(&mut text, pattern, with);
    };

    let spelled = |day: &str, month: &str, year: &str| {
        let day = day.parse().ok().filter(|day| (1..=31u8).contains(day))?;
        Some(format!("{day} {} {year}", month_name(month.parse().ok()?)?))
    };
    rewrite(
        pattern!(r"(?-u:\b)([0-9]{4})[./年]([0-9]{1,2})[./月]([0-9]{1,2})(?:日|(?-u:\b))"),
        &|found| spelled(&found[3], &found[2], &found[1]),
    );
    rewrite(numeric_date(), &|found| {
        let year = match (&found[5], &found[2]) {
            (_, mark) if *mark != found[4] => return None,
            (year, _) if year.len() == 4 => year.to_owned(),
            (year, "/") => format!("{}{year}", reading.century),
            _ => return None,
        };
        let is_day_first = reading.day_first || &found[2] == ".";
        let [day, month] = if is_day_first { [1, 3] } else { [3, 1] };
        spelled(&found[day], &found[month], &year).or(spelled(&found[month], &found[day], &year))
    });

    rewrite(
        pattern!(r"(^|[^0-9.,/:])([0-9]{1,3}(?:[ \u{a0}\u{2009}\u{202f}'’][0-9]{3})+)(?-u:\b)"),
        &|found| Some(found[1].to_owned() + &found[2].replace(|c: char| !c.is_ascii_digit(), "")),
    );
    rewrite(pattern!(r"[0-9]+(?:[.,][0-9]+)+"), &|found| {
        ungrouped(&found[0], reading.decimal_comma)
    });
    rewrite(
        pattern!(r"(?-u:\b)([0-9]+) +([0-9])[/⁄]([248])(?-u:\b)"),
        &|found| {
            let [whole, over, under] = [1, 2, 3].map(|at| found[at].parse::<f64>().ok());
            (over < under).then_some((whole? + over? / under?).to_string())
        },
    );
    rewrite(
        pattern!(
            r"(?-u:\b)([0-9.]+)(?:[eE]| ?(?:[×x*]|\\times|\\cdot) ?10\^\{?)([-+]?[0-9]{1,2})(?-u:\b)\}?"
        ),
        &|found| {
            let value = format!("{}e{}", &found[1], &found[2]).parse::<f64>();
            Some(value.ok()?.to_string())
        },
    );
    rewrite(
        pattern!(r"([$€£¥][0-9.]+) ?([kKmMbB])\b|(?-u:\b)([0-9.]+) ?(k|M|mn|bn|Mio|Mrd)\b"),
        &|found| {
            let [number, scale] = [1, 2].map(|at| found.get(at).or(found.get(at + 2)));
            let scale = match &*scale?.as_str().to_lowercase() {
                "k" => "thousand",
                "m" | "mn" | "mio" => "million",
                _ => "billion",
            };
            Some(format!("{} {scale}", number?.as_str()))
        },
    );
    rewrite(
        pattern!("[0-9.一二两三四五六七八九十][0-9.零一二两三四五六七八九十百千万萬亿億]*"),
        &|found| chinese(&found[0]),
    );
    let unit = pattern!(r"([0-9])(km|kg|cm|mm|ml|mi|ft|lbs?|mph|[aApP]\.?[mM])\b");
    replace(&mut text, unit, "$1 $2");
    text
}

fn replace(text: &mut String, pattern: &Regex, with: impl Replacer) {
    if let Cow::Owned(new) = pattern.replace_all(text, with) {
        *text = new;
    }
}

/// A number with a decimal point and no marks between its thousands. `None` if it is no number.
fn ungrouped(number: &str, decimal_comma: bool) -> Option<String> {
    let is_grouped =
        |text| pattern!(r"^[1-9][0-9]{0,2}((,[0-9]{2,3})*,[0-9]{3}|(\.[0-9]{3})+)$").is_match(text);
    let (whole, decimals) = number.rsplit_once(['.', ','])?;
    let is_comma = number[whole.len()..].starts_with(',');
    let has_marks = whole.contains(['.', ',']);
    if is_grouped(number) && (has_marks || is_comma != decimal_comma) {
        return Some(number.replace(['.', ','], ""));
    }
    // "May 5,2020" has no decimals.
    let is_decimal = (!has_marks || is_grouped(whole)) && (!is_comma || decimals.len() < 4);
    is_decimal.then(|| format!("{}.{decimals}", whole.replace(['.', ','], "")))
}

/// The value of `5万` or `三千二百`. Numerals without a power of ten are often part of a name.
fn chinese(text: &str) -> Option<String> {
    const POWERS: &str = "十百千万萬亿億";
    let (mut total, mut section) = (0.0, 0.0);
    for part in text.split_inclusive(|c| POWERS.contains(c)) {
        let digits = part.trim_end_matches(|c| POWERS.contains(c));
        let last = digits.replace('两', "二").pop();
        let value = "零一二三四五六七八九".chars().position(|c| Some(c) == last);
        let number = digits.parse().ok().or(value.map(|it| it as f64));
        match POWERS.chars().position(|power| part.ends_with(power)) {
            None => section += number.filter(|_| part != text)?,
            Some(power @ ..3) => section += number.unwrap_or(1.0) * [1e1, 1e2, 1e3][power],
            Some(power) => {
                let power = if power < 5 { 1e4 } else { 1e8 };
                let below = total % power + std::mem::take(&mut section) + number.unwrap_or(0.0);
                total += (below * power).round() - total % power;
            }
        }
    }
    Some((total + section).to_string())
}
