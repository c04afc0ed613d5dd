//! Where the sentences and clauses of a reply end.

use crate::words::{Word, gap_after};

const ABBREVIATIONS: &str = "mr mrs ms dr st mt ft jr sr prof gen col lt capt sgt rev adm v vs c ca bros vol op \
    jan feb aug sept oct nov dec";
const OPENS_CLAUSE: &str =
    "which who whom whose where when while but because although though however";
const OPENS_CLAUSE_AFTER_COMMA: &str = "it he she they this that there i also not as in on at with from for so is was are were born \
    known or";

/// Whether a sentence ends after this word.
pub(crate) fn ends_sentence(text: &str, words: &[Word], index: usize) -> bool {
    let Some(next) = words.get(index + 1) else {
        return true;
    };
    let (word, gap) = (&words[index], gap_after(text, words, index));
    if gap.contains(['\n', '\r', '。', '！', '？', '।', '؟']) {
        return true;
    }
    if !gap.contains(char::is_whitespace) {
        return false;
    }
    if gap.contains(['!', '?']) {
        return !text[next.bytes.clone()].starts_with(char::is_lowercase);
    }
    let typed = &text[word.bytes.clone()];
    let initials = (word.capitalised && word.folded.chars().count() == 1)
        || (typed.contains('.') && typed.starts_with(char::is_alphabetic));
    let numbered = word.folded == "no" && next.folded.starts_with(|c: char| c.is_ascii_digit());
    let abbreviated = initials || numbered || word.among(ABBREVIATIONS);
    // "Vitamin C. It is…" ends; "J. K. Rowling" and "A. A. Milne" go on.
    let fresh_start = next.capitalised && next.among("it the he she they this that there in");
    gap.contains('.') && (!abbreviated || fresh_start)
}

/// Whether a clause ends after this word. A comma alone does not end one, since bare answers hold
/// commas: "July 4, 1776", "Portland, Oregon", "red, white and blue".
pub(super) fn ends_clause(text: &str, words: &[Word], index: usize) -> bool {
    if ends_sentence(text, words, index) {
        return true;
    }
    let (next, gap) = (&words[index + 1], gap_after(text, words, index));
    let lower_case = |word: &Word| text[word.bytes.clone()].starts_with(char::is_lowercase);
    let then = words.get(index + 2).filter(|word| lower_case(word));
    if gap.contains([';', '；', '，', '（', '—']) || gap.contains(" (") || gap.contains(" [") {
        return true;
    }
    if gap.contains(" - ") || gap.contains(" – ") {
        return !next.folded.starts_with(|c: char| c.is_ascii_digit());
    }
    if !lower_case(next) {
        return false;
    }
    // Without a comma, "the man who sold the world" is one answer, and "Austen who" is not.
    let after_name = gap.contains(',') || !lower_case(&words[index]);
    if (after_name && next.among(OPENS_CLAUSE))
        || (next.folded == "and"
            && then.is_some_and(|word| word.among("it he she they is was has had his her its")))
    {
        return true;
    }
    let participle =
        next.folded.len() > 5 && (next.folded.ends_with("ed") || next.folded.ends_with("ing"));
    gap.contains(',')
        && (next.among(OPENS_CLAUSE_AFTER_COMMA)
            || (then.is_some_and(|word| !word.among("and or"))
                && (next.is_article() || participle)))
}
