//! Takes out of a reply what names an answer without giving it.

use regex::{Captures, Regex};

use super::notation::pattern;

fn abstention() -> &'static Regex {
    pattern!(
        r"(?xi)
        (?: (?:\bnot|n['’]t|\bcannot|\bnever|\bunable\ to) \ (?:\w+ly\ )?
            (?:mention|say|state|specify|confirm|verify|find|determine|know|sure|tell|contain\ any)\b
          | \bno\ (?:\w+\ )?(?:mention|information|evidence|record)\b
        ) .*? (?<end>[.!?](?:\s|$) | [,;:\n] | \ but\  | $)
        | [^.,;:\n]* \b(?:is|are|was|were)(?:\ not|n['’]t|\ never)\ (?:mentioned|specified|stated)\b
        | (?:没有|未)(?:提到|提及)[^，。；]*"
    )
}

/// Without citations, the numbers of a list, addresses, file names and abstentions. Any of them
/// stays where the gold answer is of its kind.
pub(super) fn without_mentions(reply: &str, aliases: &[&str]) -> String {
    let is_gold = |text: &str| {
        let text = text.to_lowercase();
        let is_it =
            |alias: &&str| alias.contains(['.', '/', '[']) && text.contains(&alias.to_lowercase());
        aliases.iter().any(is_it)
    };
    let sources = pattern!(
        r"(?xi)
        \[\^?(?:(?:doc|document|passage|source|ref)\ ?)?[0-9]{1,3}(?:\ ?[,–-]\ ?[0-9]{1,3})*\^?\]
        | [\[(](?:sources?|ref|see|cf|citation|pp?\.)[:\ ][^\])]*[\])] | 【[^】]*†[^】]*】 | 【[0-9]+】
        | (?:https?://|www\.)[^\s<>)\]]*[^\s<>)\].,;]
        | [\w/-]+\.(?:pdf|docx?|txt|md|html?|csv|xlsx?|pptx?|jsonl?)\b"
    );
    let kept = |found: &Captures| {
        let before = reply[..found.get_match().start()].trim_end();
        let is_answer = found[0].starts_with('[') && before.ends_with(" is")
            || found[0] == *reply.trim() && !found[0].contains('.');
        let is_kept = is_answer || is_gold(&found[0]);
        String::from(if is_kept { &found[0] } else { " " })
    };
    let mut text = sources.replace_all(reply, kept).into_owned();

    let item = pattern!(r"(?m)^[ *#]*[0-9]{1,2}[.)]\** +(\S.*)$");
    let is_list = |first: Captures| first[0].starts_with("1. ") && first[1].split(' ').count() > 2;
    if item.find_iter(&text).count() > 1 || item.captures(&text).is_some_and(is_list) {
        text = item.replace_all(&text, "$1").into_owned();
    }
    let denial = pattern!(r"(?i)\bnot?\b|n['’]t\b|cannot");
    if !aliases.iter().any(|alias| denial.is_match(alias)) {
        text = abstention().replace_all(&text, " $end").into_owned();
    }
    text
}
