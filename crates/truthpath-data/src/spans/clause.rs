//! Where the sentences and clauses of a reply end.

use crate::words::Words;

const ABBREVIATIONS: &str = "mr mrs ms dr st mt ft jr sr prof gen col lt capt sgt rev adm v vs c ca bros vol op \
    jan feb aug sept oct nov dec";
const OPENS_CLAUSE: &str =
    "which who whom whose where when while but because although though however";
const OPENS_CLAUSE_AFTER_COMMA: &str = "it he she they this that there i also not as in on at with from for so is was are were born \
    known or";

/// The index after the first word from `start` on at which something `ends`.
pub(crate) fn end(words: &Words, start: usize, ends: fn(&Words, usize) -> bool) -> usize {
    let last = (start..words.len()).find(|&index| ends(words, index));
    last.map_or(words.len(), |last| last + 1)
}

/// Whether a sentence ends after this word.
pub(crate) fn ends_sentence(words: &Words, index: usize) -> bool {
    let Some(next) = words.get(index + 1) else {
        return true;
    };
    let (word, gap) = (&words[index], words.gap(index));
    if gap.contains(['\n', '\r', '。', '！', '？', '।', '؟']) {
        return true;
    }
    if !gap.contains(char::is_whitespace) {
        return false;
    }
    if gap.contains(['!', '?']) {
        return !words.typed(index + 1).starts_with(char::is_lowercase);
    }
    let typed = words.typed(index);
    let initials = (word.capitalised && word.folded.chars().count() == 1)
        || (typed.contains('.') && typed.starts_with(char::is_alphabetic));
    let numbered = word.folded == "no" && next.opens_with_digit();
    let abbreviated = initials || numbered || word.among(ABBREVIATIONS);
    // "Vitamin C. It is…" ends; "J. K. Rowling" and "A. A. Milne" go on.
    let fresh_start = next.capitalised && next.among("it the he she they this that there in");
    gap.contains('.') && (!abbreviated || fresh_start)
}

/// Whether a clause ends after this word. A comma alone does not end one, since bare answers hold
/// commas: "July 4, 1776", "Portland, Oregon", "red, white and blue".
pub(super) fn ends_clause(words: &Words, index: usize) -> bool {
    if ends_sentence(words, index) {
        return true;
    }
    let (next, gap) = (&words[index + 1], words.gap(index));
    let lower_case = |index: usize| words.typed(index).starts_with(char::is_lowercase);
    let then = words.get(index + 2).filter(|_| lower_case(index + 2));
    if gap.contains([';', '；', '，', '（', '—']) || gap.contains(" (") || gap.contains(" [") {
        return true;
    }
    if gap.contains(" - ") || gap.contains(" – ") {
        return !next.opens_with_digit();
    }
    if !lower_case(index + 1) {
        return false;
    }
    // Without a comma, "the man who sold the world" is one answer, and "Austen who" is not.
    let after_name = gap.contains(',') || !lower_case(index);
    let goes_on = then.is_some_and(|word| word.among("it he she they is was has had his her its"));
    if (after_name && next.among(OPENS_CLAUSE)) || (next.folded == "and" && goes_on) {
        return true;
    }
    let participle =
        next.folded.len() > 5 && (next.folded.ends_with("ed") || next.folded.ends_with("ing"));
    gap.contains(',')
        && (next.among(OPENS_CLAUSE_AFTER_COMMA)
            || (then.is_some_and(|word| !word.among("and or"))
                && (next.is_article() || participle)))
}
