//! Where a reply's sentences end, and which of its characters are only markup.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;

/// No sentence ends with one of these.
const TITLES: &str = "mr mrs ms dr prof st mt gen sen rep gov lt col sgt capt rev vs e.g i.e cf";
/// These end a sentence only before one of the [`OPENERS`], as do initials.
const ABBREVIATIONS: &str = "inc ltd co corp jr sr bros etc approx ca no nr fig vol p pp al est dept ave \
     oz lb lbs ft tsp tbsp min max jan feb mar apr jun jul aug sep sept oct nov dec";
const OPENERS: &str = "The A An It Its He His She Her They Their We You I This That These Those There \
     In On At If But However Then";

/// Such as `[1]`, `[2, 3]`, `[^4]`, `[doc 5]` and `【6†source】`.
const CITATION: &str = r"[ \t]?(?:\[(?:\^|(?i:doc(?:ument)?|source|passage|ref|citation)s?[ :_]*)?[1-9]\d{0,2}(?:[,;–-] ?[1-9]\d{0,2})*\](?:\(https?://[^\s)]+\))?|【[^】\n]{1,40}】)";

/// Numbers in brackets after one of these are a value.
const BEFORE_VALUES: &str = "is are was were be of to and or in at as than returns gives equals becomes prints list array vector index range";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The citations and the marks of bold text, which say nothing that could be wrong.
pub fn markup(text: &str) -> Vec<Range<usize>> {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"{CITATION}|\*\*")));
    let is_content = |at: &Range<usize>| {
        let (before, own, after) = (&text[..at.start], &text[at.clone()], &text[at.end..]);
        if own == "**" {
            // A power, as in `x**2` or `2 ** 8`.
            let is_between = |is: fn(char) -> bool| before.ends_with(is) && after.starts_with(is);
            return is_between(|c| c.is_ascii_alphanumeric()) || is_between(|c| c == ' ');
        }
        let word = before
            .rsplit(|c: char| !c.is_alphanumeric())
            .next()
            .unwrap_or_default();
        let is_index = own.starts_with('[') && word.len() == 1;
        let is_value = before.trim_end().is_empty()
            || before.ends_with([':', '=', '`', '['])
            || BEFORE_VALUES.split(' ').any(|one| one == word);
        !own.contains(|c: char| c.is_alphabetic() || "^【".contains(c)) && (is_index || is_value)
    };
    let found = MARKUP.find_iter(text).map(|found| found.range());
    found.filter(|at| !is_content(at)).collect()
}

/// The sentences, without the white space around them.
pub fn sentences(text: &str) -> Vec<Range<usize>> {
    static END: LazyLock<Regex> = LazyLock::new(|| {
        let closing = format!(r#"(?:{CITATION}|[*_"'”’»)\]」』）])*"#);
        pattern(&format!(
            r"[.!?…]+{closing}\s+|[\p{{Sentence_Terminal}}&&[^.!?]]+{closing}\s*|\n\s*"
        ))
    });
    let ends = END.find_iter(text).filter(|end| is_end(text, end.range()));
    trimmed(text, ends.map(|end| end.end()))
}

/// By Unicode's rules alone, as the detectors of format 2 were trained.
pub fn unicode_sentences(text: &str) -> Vec<Range<usize>> {
    trimmed(text, text.split_sentence_bound_indices().map(|(at, _)| at))
}

fn is_end(text: &str, mark: Range<usize>) -> bool {
    let (before, own, after) = (&text[..mark.start], &text[mark.clone()], &text[mark.end..]);
    if own.contains('\n') {
        return true;
    }
    let is_bracket = |c: char| "()[]\n".contains(c);
    let last_bracket = text[..mark.end]
        .chars()
        .rev()
        .take(80)
        .find(|&c| is_bracket(c));
    let next_bracket = after.chars().take(80).find(|&c| is_bracket(c));
    let in_brackets = matches!(
        (last_bracket, next_bracket),
        (Some('('), Some(')')) | (Some('['), Some(']'))
    );
    if in_brackets || (own.starts_with(['.', '…']) && after.starts_with(char::is_lowercase)) {
        return false;
    }
    if own.trim_end() != "." {
        return true;
    }
    let word = before
        .rsplit(|c: char| !c.is_alphanumeric() && c != '.')
        .next()
        .unwrap_or_default();
    let next = after
        .split(|c: char| !c.is_alphabetic())
        .next()
        .unwrap_or_default();
    let is_among = |all: &str, word: &str| all.split_whitespace().any(|one| one == word);
    let is_letter = |part: &str| part.chars().count() == 1 && part.starts_with(char::is_alphabetic);
    let lower = word.to_lowercase();
    let is_short = word.split('.').all(is_letter) || is_among(ABBREVIATIONS, &lower);
    // "No." also answers a question.
    let is_short = is_short && (lower != "no" || after.starts_with(|c: char| c.is_ascii_digit()));
    !is_among(TITLES, &lower) && (!is_short || is_among(OPENERS, next))
}

/// The text cut at these bytes. A list's number joins its item.
fn trimmed(text: &str, cuts: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    let (mut found, mut joins, mut at): (Vec<Range<usize>>, _, _) = (Vec::new(), false, 0);
    for cut in cuts.chain([text.len()]) {
        let (piece, words) = (&text[at..cut], text[at..cut].trim());
        if !words.is_empty() {
            let start = cut - piece.trim_start().len();
            let joined = found.pop_if(|_| joins);
            found.push(joined.map_or(start, |number| number.start)..start + words.len());
            let opens_line = at == 0 || text[..at].trim_end_matches([' ', '\t']).ends_with('\n');
            joins = opens_line && !words.contains(char::is_alphabetic) && !piece.contains('\n');
        }
        at = cut;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str, rule: fn(&str) -> Vec<Range<usize>>) -> Vec<&str> {
        rule(text).into_iter().map(|bytes| &text[bytes]).collect()
    }

    #[test]
    fn sentences_are_found_in_any_script_and_in_lists() {
        for (text, expected) in [
            (" Sure! It is 3.5 km.  ", &["Sure!", "It is 3.5 km."][..]),
            (
                "Do:\r\n\r\n1. Mix.\n2. Bake\n42\nEnd",
                &["Do:", "1. Mix.", "2. Bake", "42", "End"],
            ),
            ("它是首都。人口很多！", &["它是首都。", "人口很多！"]),
            ("यह सच है। वह नहीं।", &["यह सच है।", "वह नहीं।"]),
            ("ما هذا؟ كتاب.", &["ما هذا؟", "كتاب."]),
            ("When? 1945. Yes.", &["When?", "1945.", "Yes."]),
            (" \n", &[]),
        ] {
            assert_eq!(cut(text, sentences), expected);
            assert_eq!(cut(text, unicode_sentences), expected);
        }
    }

    #[test]
    fn no_sentence_ends_at_an_abbreviation_or_inside_markup() {
        for expected in [
            &[
                "Dr. Okafor met J. K. Lind on Jan. 5 at No. 10.",
                "They left.",
            ][..],
            &[
                "She moved to the U.S. Senate.",
                "He stayed in the U.S.",
                "It was cold.",
            ],
            &[
                "The lake is deep.[3][4]",
                "It freezes. [5, 6]",
                "Nobody swims.【7†source】",
            ],
            &["**Mind the gap.**", "_Hold on!_", "\"Stop.\"", "Go."],
            &[
                "Try www.example.org/a.html?b=C!D or mail Ann.Lee@example.org.",
                "7 people did.",
            ],
            &[
                "It works (Lee et al. 2020, p. 4. See also Wu).",
                "No.",
                "Really.",
            ],
            &["Bring fruit, e.g. Bramley apples, approx. 2 kg."],
        ] {
            assert_eq!(cut(&expected.join(" "), sentences), expected);
        }
        assert_eq!(cut("Dr. Okafor", unicode_sentences), ["Dr.", "Okafor"]);
    }

    #[test]
    fn markup_is_told_from_content() {
        for content in [
            "The sorted list is [1, 2, 3].",
            "Set a[1] or rows[0] to x**2 on [May 5].",
            "[4, 7]",
            "Result: [9]",
        ] {
            assert!(markup(content).is_empty(), "{content}");
        }
        let text = "**Yes** [1], 2 ** 8 is [sic] 256.[doc 2][3](https://a.b/c) In [1999].";
        assert_eq!(
            cut(text, markup),
            ["**", "**", " [1]", "[doc 2]", "[3](https://a.b/c)"]
        );
    }
}
