//! Cuts text of any script into folded words that remember where they stand.

use std::collections::HashSet;
use std::ops::{Deref, Range};
use std::sync::LazyLock;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// A word, or one character of a script that is written without spaces.
#[derive(Clone, Debug)]
pub(crate) struct Word {
    /// Without case and accents.
    pub folded: String,
    pub bytes: Range<usize>,
    pub capitalised: bool,
    /// The tail of a contraction or possessive: the "s" of "it's".
    pub clitic: bool,
    pub unspaced: bool,
}

impl Word {
    /// Whether it is one of the words of a list that spaces part.
    pub fn among(&self, list: &str) -> bool {
        list.contains(&self.folded) && list.split(' ').any(|word| word == self.folded)
    }

    pub fn is_article(&self) -> bool {
        matches!(&*self.folded, "a" | "an" | "the")
    }

    /// Whether it carries grammar and no topic.
    pub fn is_function_word(&self) -> bool {
        static KNOWN: LazyLock<HashSet<&str>> =
            LazyLock::new(|| FUNCTION_WORDS.split(' ').collect());
        let hiragana = self.folded.starts_with(|c| matches!(c, 'ぁ'..='ゖ'));
        self.clitic || hiragana || KNOWN.contains(&*self.folded)
    }

    pub fn opens_with_digit(&self) -> bool {
        leading_digits(&self.folded) > 0
    }
}

/// A text and its words.
pub(crate) struct Words<'a> {
    pub text: &'a str,
    pub all: Vec<Word>,
}

impl Deref for Words<'_> {
    type Target = [Word];

    fn deref(&self) -> &[Word] {
        &self.all
    }
}

impl<'a> Words<'a> {
    /// Whether there is such a word, and it is [`among`](Word::among) these.
    pub fn is(&self, index: usize, list: &str) -> bool {
        self.get(index).is_some_and(|word| word.among(list))
    }

    pub fn follows(&self, index: usize, list: &str) -> bool {
        index > 0 && self.is(index - 1, list)
    }

    pub fn has(&self, list: &str) -> bool {
        self.iter().any(|word| word.among(list))
    }

    pub fn typed(&self, index: usize) -> &'a str {
        &self.text[self[index].bytes.clone()]
    }

    /// The text between a word and the next, or after the last word.
    pub fn gap(&self, index: usize) -> &'a str {
        let next = self.get(index + 1).map(|next| next.bytes.start);
        &self.text[self[index].bytes.end..next.unwrap_or(self.text.len())]
    }

    /// The runs of words for which `holds`, cut at punctuation.
    pub fn runs_where(&self, holds: impl Fn(usize) -> bool) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for at in (0..self.len()).filter(|&at| holds(at)) {
            let is_close = || !self.gap(at - 1).contains([',', '?', '"', '(', ')']);
            match runs.last_mut() {
                Some(run) if run.end == at && is_close() => run.end += 1,
                _ => runs.push(at..at + 1),
            }
        }
        runs
    }
}

pub(crate) const CURRENCIES: [char; 4] = ['$', '€', '£', '¥'];
const FUNCTION_WORDS: &str = "a an the of in on at to for from by with as into about and or but if than that this \
    these those there here it its he she they him her his their them i you we us me my your our is are was were be \
    been being am do does did has have had can could will would shall should might must what which who whom whose \
    when where why how many much not no so also both 的 是 什 么 麼 吗 嗎 呢 哪 谁 誰 了 在 何";

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Gap,
    Mark,
    Spaced,
    /// A run of it is one loan word: India (インド) is not in Indonesia (インドネシア).
    Katakana,
    /// Includes Hangul, whose particles follow a name without a space.
    Unspaced,
}

fn class(c: char) -> Class {
    match c as u32 {
        _ if c.is_ascii_alphanumeric() => Class::Spaced,
        ..0x80 => Class::Gap,
        // Soft hyphens, joiners, Hangul vowels and finals, and half-width voicing marks.
        0xad | 0x200c | 0x200d | 0x1160..=0x11ff | 0xff9e | 0xff9f => Class::Mark,
        _ if is_combining_mark(c) => Class::Mark,
        // Apostrophes that Unicode files as letters.
        0x2b9..=0x2bf => Class::Gap,
        _ if !c.is_alphanumeric() => Class::Gap,
        _ if digit(c).is_some() => Class::Spaced,
        0x30a1..=0x30ff | 0xff66..=0xff9d => Class::Katakana,
        0xe00..=0x109f
        | 0x1100..=0x115f
        | 0x1780..=0x17ff
        | 0x3005..=0x9fff
        | 0xac00..=0xd7af
        | 0xf900..=0xfaff
        | 0x20000..=0x3ffff => Class::Unspaced,
        _ => Class::Spaced,
    }
}

/// The ASCII digit for a decimal digit of any widely used script.
fn digit(c: char) -> Option<char> {
    const ZEROS: [u32; 19] = [
        0x30, 0x660, 0x6f0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66, 0xce6, 0xd66, 0xe50,
        0xed0, 0xf20, 0x1040, 0x17e0, 0x1810, 0xff10,
    ];
    let zero = ZEROS
        .iter()
        .find(|&&zero| (zero..zero + 10).contains(&(c as u32)))?;
    char::from_digit(c as u32 - zero, 10)
}

fn push_folded(folded: &mut String, c: char) {
    if c.is_ascii() {
        return folded.push(c.to_ascii_lowercase());
    }
    decompose_compatible(c, |part| {
        for c in part.to_lowercase() {
            match c {
                // Accents and optional vowel points go. Indic and Thai vowel signs spell the word.
                '\u{300}'..='\u{36f}'
                | '\u{591}'..='\u{5c7}'
                | '\u{640}'
                | '\u{64b}'..='\u{65f}' => {}
                '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}' | ' ' => {}
                'ß' => folded.push_str("ss"),
                'æ' => folded.push_str("ae"),
                'œ' => folded.push_str("oe"),
                'þ' => folded.push_str("th"),
                'ø' => folded.push('o'),
                'ł' => folded.push('l'),
                'đ' | 'ð' => folded.push('d'),
                'ħ' => folded.push('h'),
                'ı' => folded.push('i'),
                'ς' => folded.push('σ'),
                _ => folded.push(digit(c).unwrap_or(c)),
            }
        }
    });
}

fn leading_digits(text: &str) -> usize {
    text.bytes().take(4).take_while(u8::is_ascii_digit).count()
}

/// What a punctuation mark inside a word folds to, or `None` where it ends the word.
fn inner_mark(before: &str, mark: char, after: &str) -> Option<&'static str> {
    let lone_letter = |chars: &mut dyn Iterator<Item = char>| {
        chars.next().is_some_and(|c| c.is_ascii_alphabetic())
            && !chars.next().is_some_and(char::is_alphanumeric)
    };
    let after_digit = before.ends_with(|c: char| c.is_ascii_digit());
    match mark {
        ',' if after_digit && leading_digits(after) == 3 => Some(""),
        '.' if after_digit && leading_digits(after) > 0 => Some("."),
        '.' if lone_letter(&mut before.chars().rev()) && lone_letter(&mut after.chars()) => {
            Some("")
        }
        // C++ and C# are not C.
        '+' | '#' | '♯' if !after_digit && !after.starts_with(char::is_alphanumeric) => {
            Some(if mark == '+' { "+" } else { "#" })
        }
        _ => None,
    }
}

pub(crate) fn words(text: &str) -> Words<'_> {
    let mut words: Vec<Word> = Vec::new();
    let mut open = Class::Gap;
    for (at, c) in text.char_indices() {
        let end = at + c.len_utf8();
        let (before, after) = (&text[..at], &text[end..]);
        let kind = class(c);
        if let Some(word) = words.last_mut().filter(|_| open != Class::Gap) {
            if kind == Class::Mark || (kind == open && kind != Class::Unspaced) {
                push_folded(&mut word.folded, c);
                word.bytes.end = end;
                continue;
            }
            if let Some(folded) = inner_mark(before, c, after).filter(|_| open == Class::Spaced) {
                word.folded.push_str(folded);
                word.bytes.end = end;
                continue;
            }
        }
        let mut folded = String::new();
        open = Class::Gap;
        match (kind, c) {
            (Class::Gap, '&') => folded.push_str("and"),
            (Class::Gap, '-' | '−')
                if leading_digits(after) > 0
                    && !before.ends_with(|c: char| !c.is_whitespace() && c != '(') =>
            {
                folded.push('-');
                open = Class::Spaced;
            }
            (Class::Gap | Class::Mark, _) => continue,
            _ => {
                push_folded(&mut folded, c);
                open = kind;
            }
        }
        let clitic = before
            .strip_suffix(['\'', '’', 'ʼ'])
            .is_some_and(|stem| stem.ends_with(|c: char| c.is_alphanumeric() || c == '.'));
        let unspaced = matches!(kind, Class::Katakana | Class::Unspaced);
        words.push(Word {
            folded,
            bytes: at..end,
            capitalised: c.is_uppercase(),
            clitic,
            unspaced,
        });
    }
    words.retain(|word| !word.folded.is_empty());
    for word in &mut words {
        word.clitic = word.clitic && word.among("s t d m ll re ve");
    }
    Words { text, all: words }
}

/// Words run together, so that "Spider-Man" is "Spiderman"; but "1 2" does not become "12".
pub(crate) fn joined<'a>(words: impl IntoIterator<Item = &'a Word>) -> String {
    let mut text = String::new();
    for word in words {
        if numbers_meet(&text, &word.folded) {
            text.push(' ');
        }
        text.push_str(&word.folded);
    }
    text
}

fn numbers_meet(left: &str, right: &str) -> bool {
    left.ends_with(|c: char| c.is_ascii_digit()) && leading_digits(right) > 0
}

/// Every run of whole words that spells a [`joined`] phrase. Articles within a run may be passed over.
pub(crate) fn runs<'a>(
    words: &'a [Word],
    phrase: &'a str,
) -> impl Iterator<Item = Range<usize>> + 'a {
    let run_from = move |start: usize, skip_articles: bool| {
        let mut rest = phrase;
        for (index, word) in words.iter().enumerate().skip(start) {
            let spelled = &phrase[..phrase.len() - rest.len()];
            let space = numbers_meet(spelled, &word.folded).then_some(" ");
            let expected = rest.strip_prefix(space.unwrap_or_default());
            let passable = index > start && word.is_article();
            match expected.and_then(|rest| rest.strip_prefix(&*word.folded)) {
                Some("") => return Some(start..index + 1),
                Some(after) if !(passable && skip_articles) => rest = after,
                _ if passable => {}
                _ => return None,
            }
        }
        None
    };
    (0..words.len())
        .filter(move |&start| !words[start].clitic && phrase.starts_with(&*words[start].folded))
        .filter_map(move |start| run_from(start, true).or_else(|| run_from(start, false)))
}

/// The bytes from the first of some words to the last.
pub(crate) fn extent(words: &[Word]) -> Option<Range<usize>> {
    Some(words.first()?.bytes.start..words.last()?.bytes.end)
}
