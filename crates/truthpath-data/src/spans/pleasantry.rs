//! The courtesies with which a chat model opens a reply.

use crate::words::words;

/// A pleasantry holds one of these.
const CORE: &str = "sure certainly absolutely course okay ok alright hello hi hey help assist question asking asked \
    problem thanks thank let based according ai";
/// Its other words are these, or function words.
const REST: &str = "happy glad delighted good great excellent interesting nice very really what thing answer think see \
    check explain go information provided given passage passages text context document knowledge language model \
    assistant out today";
/// To a question that asks for yes or no, these are the answer.
const ASSENT: &str = "sure certainly absolutely course";
const MOST_WORDS: usize = 48;

/// The bytes that "Sure, happy to help!" and its like take at the start of a reply, if more follows.
pub(crate) fn length(question: &str, reply: &str) -> usize {
    let (asked, mut all) = (words(question), words(reply));
    all.all.truncate(MOST_WORDS);
    let is_polar = asked.is(0, "is are was were do does did has have");
    let (mut start, mut passed) = (0, 0);
    for index in 0..all.len().saturating_sub(1) {
        let (word, gap) = (&all[index], all.gap(index));
        // "Good Question" may be a title.
        let is_title = index > start && word.capitalised && !word.among("i ai");
        let is_polite = word.is_function_word() || word.among(CORE) || word.among(REST);
        if is_title || !is_polite || (is_polar && word.among(ASSENT)) {
            break;
        }
        if !gap.contains([',', '.', '!', ':', ';', '\n', '—']) {
            continue;
        }
        let (clause, next) = (&all[start..=index], &all[index + 1]);
        let greets_a_name = word.among("hello hi hey")
            && gap.contains(',')
            && next.capitalised
            && !next.is_function_word();
        if greets_a_name || !clause.iter().any(|word| word.among(CORE)) {
            break;
        }
        start = index + 1;
        passed = word.bytes.end + gap.rfind(char::is_whitespace).unwrap_or(0);
    }
    passed
}
