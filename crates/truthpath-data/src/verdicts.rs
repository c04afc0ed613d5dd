//! The words with which people label replies, and the names that turn them round.

use crate::rows::plain_name;

const RIGHT: &str = "correct right good pass passed up thumbsup thumbup upvote like liked factual faithful \
    supported grounded accurate consistent acceptable accepted ok nothallucinated nohallucination";
const WRONG: &str = "incorrect wrong bad fail failed down thumbsdown thumbdown downvote dislike disliked \
    hallucinated hallucination unfaithful unsupported ungrounded inaccurate inconsistent unacceptable \
    rejected nonfactual";
/// A name that holds one of these speaks of errors.
const ERRORS: &str = "halluc incorrect wrong error mistake unfaithful unsupported ungrounded inaccura untru \
    inconsisten false fabricat confabul contradict fail thumbsdown downvote dislike flagged bad invalid";
/// Beside those, these words may turn a name round again.
const TURNS: &str =
    "no not non free without absent zero pass passes passed ok true right correct good";

pub fn is_among(key: &str, names: &str) -> bool {
    let plain = plain_name(key);
    names.split(' ').any(|name| name == plain)
}

pub fn mentions(key: &str, stems: &str) -> bool {
    let plain = plain_name(key);
    stems.split(' ').any(|stem| plain.contains(stem))
}

/// How data frames and spreadsheets write a missing number or label, `#DIV/0!` included.
/// Never applied to answers.
pub fn is_missing(text: &str) -> bool {
    let mut words = "na n/a <na> nan null none -".split(' ');
    (text.starts_with('#') && text.ends_with(['!', '?', 'A']))
        || words.any(|word| word.eq_ignore_ascii_case(text))
}

/// A word or a sign for true or false, whose meaning depends on its field's name.
pub fn boolean(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "true" | "1" | "1.0" | "+1" | "yes" | "y" | "t" | "positive" => Some(true),
        "false" | "0" | "0.0" | "-1" | "-1.0" | "no" | "n" | "f" | "negative" => Some(false),
        _ if text.starts_with(['✅', '✓']) => Some(true),
        _ => text.starts_with(['❌', '✗']).then_some(false),
    }
}

/// A word that calls a reply correct or wrong under any name.
pub fn verdict(text: &str) -> Option<bool> {
    let right = (text.starts_with('👍') || is_among(text, RIGHT)).then_some(true);
    right.or_else(|| (text.starts_with('👎') || is_among(text, WRONG)).then_some(false))
}

pub fn truth(text: &str) -> Option<bool> {
    boolean(text).or_else(|| verdict(text))
}

/// Whether true marks a correct reply in a field of this name. `None` if it can be read both ways.
pub fn true_is_correct(name: &str) -> Option<bool> {
    let mut spaced = String::new();
    for c in name.chars() {
        spaced.extend((c.is_uppercase() && spaced.ends_with(char::is_lowercase)).then_some(' '));
        spaced.push(c);
    }
    let has = |words| (spaced.split(|c: char| !c.is_alphabetic())).any(|it| is_among(it, words));
    match mentions(name, ERRORS) {
        true if has(TURNS) || mentions(name, "nohalluc nonhalluc noerror free") => None,
        false if has("not non") => None,
        speaks_of_errors => Some(!speaks_of_errors),
    }
}
